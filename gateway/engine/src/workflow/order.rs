//! Which step runs when, and what a failure means for the rest.

use std::sync::Arc;

use anyhow::Result;
use clotho_shared::wire::{RunState, StepRecord};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::document::{Count, OnFailure, Step};
use super::graph::Graph;
use super::runner::Runner;
use super::scope::Scope;
use super::task::{Task, Work};

const DEFAULT_CONCURRENCY: usize = 5;

/// What a step that has ended means for those that depend on it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Open,
    /// It failed and was handled, or it is a handler that was not needed.
    NotTaken,
    Blocked,
}

impl Runner<'_> {
    /// Returns what the steps come to as a whole, and the scope with them in it.
    pub(super) async fn run_steps<'s>(
        &'s self,
        steps: &'s [Step],
        outer: &Scope<'s>,
    ) -> Result<(StepRecord, Scope<'s>)> {
        let (graph, options) = (Graph::of(steps), &outer.workflow.document.options);
        let mut scope = Scope { cancel: outer.cancel.child_token(), ..outer.clone() };
        let mut ended: Vec<Option<(Arc<StepRecord>, Way)>> = vec![None; steps.len()];
        let (mut waiting, mut running) = (Vec::from_iter(0..steps.len()), FuturesUnordered::new());
        loop {
            let room = Count::if_set(options.max_concurrency).unwrap_or(DEFAULT_CONCURRENCY) - running.len();
            let is_ready = |place: &mut usize| graph.before(*place).all(|earlier| ended[earlier].is_some());
            for place in waiting.extract_if(.., is_ready).take(room).collect::<Vec<_>>() {
                let (step, mut own) = (&steps[place], scope.clone());
                let earlier = |places: &[usize]| {
                    places.iter().filter_map(|place| Some((*place, ended[*place].clone()?))).collect::<Vec<_>>()
                };
                let (guarded, mut dependencies) = (earlier(&graph.guarded[place]), earlier(&graph.dependencies[place]));
                dependencies.retain(|(other, _)| !graph.guarded[place].contains(other));
                own.inputs.extend(
                    dependencies
                        .iter()
                        .chain(&guarded)
                        .map(|(other, (record, _))| (steps[*other].id.value.clone(), record.clone())),
                );
                let obstacle = obstacle(step, &own, &guarded, &dependencies);
                running.push(self.run_step(step, (place, steps.len()), own, obstacle).map(move |ran| (place, ran)));
            }
            let Some((place, ran)) = running.next().await else { break };
            let (record, way) = ran?;
            if way == Way::Blocked && options.on_step_failure == OnFailure::Abort {
                scope.cancel.cancel();
            }
            let record = Arc::new(record);
            scope.steps.insert(steps[place].id.value.clone(), record.clone());
            ended[place] = Some((record, way));
        }
        let records: Vec<_> = ended.into_iter().flatten().map(|(record, _)| record).collect();
        Ok((sum_up(&records, &graph), Scope { cancel: outer.cancel.clone(), ..scope }))
    }

    async fn run_step(
        &self,
        step: &Step,
        place: (usize, usize),
        scope: Scope<'_>,
        obstacle: Option<Obstacle>,
    ) -> Result<(StepRecord, Way)> {
        let work = match (&step.include, &step.repetition) {
            (Some(name), _) => Work::Include(&scope.workflow.included[&name.value]),
            (_, Some(repetition)) => Work::Loop(step, &repetition.value),
            _ => Work::Single(step),
        };
        let task = Task { id: format!("{}{}", scope.prefix, step.id.value), work, step: Some(step), place };
        let obstacle = match (obstacle, &step.condition) {
            (None, Some(condition)) => match scope.holds(&condition.value).await {
                Ok(true) => None,
                Ok(false) => Some((RunState::Skipped, "its condition is false".into(), Way::Open)),
                Err(error) => Some((RunState::Failed, format!("{error:#}"), Way::Blocked)),
            },
            (obstacle, _) => obstacle,
        };
        let (record, way) = match obstacle {
            None => (self.perform(&task, &scope).await?, Way::Open),
            Some((status, why, way)) => (self.pass_over(&task, &scope, status, why).await?, way),
        };
        let way = match record.status {
            RunState::Failed if step.on_error.is_some() => Way::NotTaken,
            RunState::Failed | RunState::Cancelled => Way::Blocked,
            _ => way,
        };
        Ok((record, way))
    }
}

/// Why a step does not run: its state, the reason, and what that means for those after it.
type Obstacle = (RunState, String, Way);
type Ended = (usize, (Arc<StepRecord>, Way));

fn obstacle(step: &Step, scope: &Scope, guarded: &[Ended], dependencies: &[Ended]) -> Option<Obstacle> {
    let because_of = |wanted: Way| {
        let (_, (record, _)) = dependencies.iter().find(|(_, (_, way))| *way == wanted)?;
        Some(format!(
            "it depends on {}, which {}",
            record.id,
            if record.status == RunState::Failed { "failed" } else { "did not run" }
        ))
    };
    if scope.cancel.is_cancelled() {
        return Some((RunState::Cancelled, "the run was stopped".into(), Way::Blocked));
    }
    if !guarded.is_empty() && guarded.iter().all(|(_, (record, _))| record.status != RunState::Failed) {
        return Some((RunState::Skipped, "there was no failure for it to handle".into(), Way::NotTaken));
    }
    if let Some(why) = because_of(Way::Blocked) {
        let skips = scope.workflow.document.options.on_step_failure == OnFailure::SkipDependents;
        return Some((if skips { RunState::Skipped } else { RunState::Cancelled }, why, Way::Blocked));
    }
    // A step with a condition decides for itself, so that two ways can join again.
    let why = because_of(Way::NotTaken).filter(|_| step.condition.is_none() && guarded.is_empty())?;
    Some((RunState::Skipped, why, Way::NotTaken))
}

/// The output of a list of steps is that of the last ones to have completed.
fn sum_up(records: &[Arc<StepRecord>], graph: &Graph) -> StepRecord {
    let completed = || (0..records.len()).filter(|place| records[*place].status == RunState::Completed);
    let passed_on: Vec<_> = completed().flat_map(|place| graph.ancestors(place)).collect();
    let last: Vec<_> = completed().filter(|place| !passed_on.contains(place)).map(|place| &records[place]).collect();
    let is_handled = |record: &StepRecord| {
        let has_run = |handler: &StepRecord| matches!(handler.status, RunState::Completed | RunState::Failed);
        records.iter().any(|handler| Some(&handler.id) == record.on_error.as_ref() && has_run(handler))
    };
    let with = |status| records.iter().find(|record| record.status == status && !is_handled(record));
    let error = match (with(RunState::Failed), with(RunState::Cancelled)) {
        (Some(failed), _) => Some(format!("the step {} failed", failed.id)),
        (None, cancelled) => cancelled.map(|_| "the run was stopped".into()),
    };
    let contents: Vec<_> = last.iter().map(|record| &*record.content).filter(|content| !content.is_empty()).collect();
    let mut whole = StepRecord {
        status: if error.is_some() { RunState::Failed } else { RunState::Completed },
        content: contents.join("\n\n"),
        result: last.last().map(|record| record.result.clone()).unwrap_or_default(),
        outcome_unknown: records.iter().any(|record| record.outcome_unknown),
        error,
        ..StepRecord::default()
    };
    records.iter().for_each(|record| whole.tokens += record.tokens);
    whole
}
