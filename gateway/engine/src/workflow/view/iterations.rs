//! How each iteration of a loop went. An iteration with several steps has no record of its own.

use clotho_shared::wire::{Iterations, RunState, StepRecord};

use crate::workflow::record::outline::OutlinedLoop;

pub(super) const JUDGE: &str = ":judge";
const PAGE: usize = 50;
const MAX_FAILED: usize = 20;

/// `steps` has the records of each iteration that has begun. Unless one is `chosen`, the one that matters most is shown.
pub(super) fn summarize(
    steps: &[&[&StepRecord]],
    outline: Option<&OutlinedLoop>,
    loop_state: Option<RunState>,
    chosen: Option<usize>,
) -> Iterations {
    let expected = outline.map_or(0, |outline| outline.steps.len());
    let states: Vec<_> = steps.iter().map(|steps| state_of(steps, expected, loop_state)).collect();
    let with_state = |wanted| states.iter().enumerate().filter(move |(_, state)| **state == wanted).map(|(at, _)| at);

    let notable = [RunState::Running, RunState::Failed, RunState::Interrupted, RunState::Cancelled];
    let last = states.len().saturating_sub(1);
    let shown = chosen.or_else(|| notable.into_iter().find_map(|state| with_state(state).next())).unwrap_or(last);
    let page_start = shown.min(last) / PAGE * PAGE;
    Iterations {
        is_for_each: outline.is_some_and(|outline| outline.is_for_each),
        limit: outline.and_then(|outline| outline.limit),
        begun: states.len(),
        completed: with_state(RunState::Completed).count(),
        failed: with_state(RunState::Failed).count(),
        shown,
        page_start,
        page: states.iter().skip(page_start).take(PAGE).copied().collect(),
        first_failed: with_state(RunState::Failed).take(MAX_FAILED).collect(),
    }
}

/// Neither a judge that fails nor a step that has a handler makes its iteration fail.
fn state_of(steps: &[&StepRecord], expected: usize, loop_state: Option<RunState>) -> RunState {
    let is_harmless =
        |step: &StepRecord| step.status == RunState::Failed && (step.on_error.is_some() || step.id.ends_with(JUDGE));
    let has = |state: &RunState| steps.iter().any(|step| step.status == *state && !is_harmless(step));

    let found = [RunState::Running, RunState::Interrupted, RunState::Failed, RunState::Cancelled].into_iter().find(has);
    let between_steps = loop_state.filter(|state| steps.len() < expected && *state != RunState::Failed);
    found.or(between_steps).unwrap_or(RunState::Completed)
}
