//! Which step runs when, and what a failure means for the others.

use std::collections::BTreeSet;

use anyhow::Result;
use clotho_shared::wire::{RunState, StepRecord};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::runner::{RUN_STOPPED, Runner};
use super::scope::{Scope, VisibleStep};
use super::task::{Position, Task, Work};
use crate::workflow::definition::document::{Count, OnFailure, Step};
use crate::workflow::definition::graph::Graph;
use crate::workflow::record::output::{StepOutcome, Summary};

const DEFAULT_CONCURRENCY: usize = 5;

/// What a step that has ended means for those that depend on it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Branch {
    Open,
    /// It failed and has a handler, or it is a handler that was not needed.
    NotTaken,
    Blocked,
}

struct EndedStep {
    outcome: StepOutcome,
    branch: Branch,
}

/// Why a step does not run.
struct Skip {
    status: RunState,
    reason: String,
    branch: Branch,
}

/// The state of one list of steps. A step is identified by its index in the list.
struct Schedule<'a> {
    steps: &'a [Step],
    graph: Graph,
    waiting: Vec<usize>,
    ended: Vec<Option<EndedStep>>,
}

impl Runner<'_> {
    /// Returns how the steps ended as a whole, and the scope with them in it.
    pub(super) async fn run_steps<'s>(&'s self, steps: &'s [Step], outer: &Scope<'s>) -> Result<(Summary, Scope<'s>)> {
        let options = &outer.workflow.document.options;
        let concurrency = Count::if_set(options.max_concurrency).unwrap_or(DEFAULT_CONCURRENCY);
        let mut scope = outer.child();
        let mut schedule = Schedule::new(steps);
        let mut running = FuturesUnordered::new();
        loop {
            for index in schedule.take_ready(concurrency - running.len()) {
                let position = Position { index, total: steps.len() };
                let step_scope = schedule.scope_for(index, &scope);
                let skip = schedule.reason_to_skip(index, &scope);
                running.push(self.run_step(&steps[index], position, step_scope, skip).map(move |end| (index, end)));
            }

            let Some((index, result)) = running.next().await else { break };
            let ended = match result {
                Ok(ended) => ended,
                Err(error) => {
                    // Dropping the steps in flight would leave their outcomes unknown.
                    while running.next().await.is_some() {}
                    return Err(error);
                }
            };
            if ended.branch == Branch::Blocked && options.on_step_failure == OnFailure::Abort {
                scope.cancel.cancel();
            }
            scope.steps.insert(steps[index].id.value.clone(), VisibleStep::new(&ended.outcome));
            schedule.ended[index] = Some(ended);
        }
        Ok((schedule.summarize(), Scope { cancel: outer.cancel.clone(), ..scope }))
    }

    async fn run_step(
        &self,
        step: &Step,
        position: Position,
        scope: Scope<'_>,
        mut skip: Option<Skip>,
    ) -> Result<EndedStep> {
        if skip.is_none()
            && let Some(condition) = &step.condition
        {
            skip = match scope.is_true(&condition.value).await {
                Ok(true) => None,
                Ok(false) => Some(Skip::new(RunState::Skipped, "its condition is false", Branch::Open)),
                Err(error) => Some(Skip::new(RunState::Failed, format!("{error:#}"), Branch::Blocked)),
            };
        }

        let work = match (&step.include, &step.repetition) {
            (Some(name), _) => Work::Include(step, &scope.workflow.included[&name.value]),
            (_, Some(repetition)) => Work::Loop(step, &repetition.value),
            _ => Work::Single(step),
        };
        let task = Task { id: format!("{}{}", scope.prefix, step.id.value), work, step: Some(step), position };
        let branch = skip.as_ref().map_or(Branch::Open, |skip| skip.branch);
        let outcome = match skip {
            None => self.run_task(&task, &scope).await?,
            Some(skip) => self.skip_task(&task, &scope, skip.status, skip.reason).await?,
        };

        let branch = match outcome.record.status {
            RunState::Failed if step.on_error.is_some() => Branch::NotTaken,
            RunState::Failed | RunState::Cancelled => Branch::Blocked,
            _ => branch,
        };
        Ok(EndedStep { outcome, branch })
    }
}

impl Skip {
    fn new(status: RunState, reason: impl Into<String>, branch: Branch) -> Self {
        Self { status, reason: reason.into(), branch }
    }
}

impl<'a> Schedule<'a> {
    fn new(steps: &'a [Step]) -> Self {
        let ended = steps.iter().map(|_| None).collect();
        Self { steps, graph: Graph::of(steps), waiting: (0..steps.len()).collect(), ended }
    }

    fn take_ready(&mut self, limit: usize) -> Vec<usize> {
        let is_ready = |index: &mut usize| self.graph.before(*index).all(|earlier| self.ended[earlier].is_some());
        self.waiting.extract_if(.., is_ready).take(limit).collect()
    }

    /// A step's dependencies, except those whose failure it handles.
    fn dependencies(&self, index: usize) -> impl Iterator<Item = usize> {
        let guarded = &self.graph.guarded[index];
        self.graph.dependencies[index].iter().copied().filter(move |other| !guarded.contains(other))
    }

    fn scope_for<'s>(&self, index: usize, outer: &Scope<'s>) -> Scope<'s> {
        let mut scope = outer.clone();
        for other in self.dependencies(index).chain(self.graph.guarded[index].iter().copied()) {
            let id = &self.steps[other].id.value;
            scope.dependencies.push((id.clone(), outer.steps[id].clone()));
        }
        scope
    }

    fn reason_to_skip(&self, index: usize, scope: &Scope) -> Option<Skip> {
        if scope.cancel.is_cancelled() {
            return Some(Skip::new(RunState::Cancelled, RUN_STOPPED, Branch::Blocked));
        }

        let guarded = &self.graph.guarded[index];
        if !guarded.is_empty() && !guarded.iter().any(|other| self.has_status(*other, RunState::Failed)) {
            return Some(Skip::new(RunState::Skipped, "there was no failure for it to handle", Branch::NotTaken));
        }

        if let Some(reason) = self.describe_dependency(index, Branch::Blocked) {
            let status = match scope.workflow.document.options.on_step_failure {
                OnFailure::SkipDependents => RunState::Skipped,
                OnFailure::Cascade | OnFailure::Abort => RunState::Cancelled,
            };
            return Some(Skip::new(status, reason, Branch::Blocked));
        }

        // A step with a condition decides for itself, so that two branches can join again.
        if self.steps[index].condition.is_some() || !guarded.is_empty() {
            return None;
        }
        let reason = self.describe_dependency(index, Branch::NotTaken)?;
        Some(Skip::new(RunState::Skipped, reason, Branch::NotTaken))
    }

    /// Describes the first dependency of a step that ended with this branch.
    fn describe_dependency(&self, index: usize, branch: Branch) -> Option<String> {
        let mut dependencies = self.dependencies(index).filter_map(|other| self.ended[other].as_ref());
        let record = &dependencies.find(|ended| ended.branch == branch)?.outcome.record;
        let what_happened = if record.status == RunState::Failed { "failed" } else { "did not run" };
        Some(format!("it depends on {}, which {what_happened}", record.id))
    }

    fn has_status(&self, index: usize, status: RunState) -> bool {
        self.ended[index].as_ref().is_some_and(|ended| ended.outcome.record.status == status)
    }

    fn records(&self) -> impl Iterator<Item = &StepRecord> {
        self.ended.iter().flatten().map(|ended| &ended.outcome.record)
    }

    /// The output of the list is that of the completed steps that no other completed step follows.
    fn summarize(&self) -> Summary {
        let indexes = 0..self.steps.len();
        let completed: BTreeSet<_> = indexes.filter(|index| self.has_status(*index, RunState::Completed)).collect();
        let followed: BTreeSet<_> = completed.iter().flat_map(|index| self.graph.ancestors(*index)).collect();
        let last = completed.difference(&followed).filter_map(|index| self.ended[*index].as_ref());

        let parts = last.map(|ended| ended.outcome.to_part()).collect();
        let mut summary = Summary { parts, error: self.unhandled_error(), ..Summary::default() };
        for record in self.records() {
            summary.tokens += record.tokens;
            summary.outcome_unknown |= record.outcome_unknown;
        }
        summary
    }

    fn unhandled_error(&self) -> Option<String> {
        let is_handled = |record: &StepRecord| {
            let handler = self.records().find(|handler| Some(&handler.id) == record.on_error.as_ref());
            handler.is_some_and(|handler| matches!(handler.status, RunState::Completed | RunState::Failed))
        };
        let unhandled = |status| self.records().find(|record| record.status == status && !is_handled(record));

        if let Some(failed) = unhandled(RunState::Failed) {
            return Some(format!("the step {} failed", failed.id));
        }
        unhandled(RunState::Cancelled).map(|_| RUN_STOPPED.into())
    }
}
