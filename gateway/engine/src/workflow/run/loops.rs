//! `forEach`, and repeating until a condition or a judge says to stop.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::wire::{RunState, StepRecord};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;

use super::runner::{RUN_STOPPED, Runner};
use super::scope::{Scope, VisibleStep};
use super::task::{Position, Task, Work, add_to_group};
use crate::workflow::definition::document::{Count, Loop, Step};
use crate::workflow::record::output::{Group, Output, Part, StepOutcome, Summary};

const MAX_ITEMS: usize = 10_000;
const MAX_CONCURRENCY: usize = 64;
/// An iteration whose steps are all skipped does not count towards the run's limit of steps.
const MAX_ITERATIONS_IN_A_RUN: usize = 20_000;

#[derive(Debug, thiserror::Error)]
#[error("the loop reached `maxIterations` before it was done")]
pub(super) struct IterationLimit;

impl Runner<'_> {
    pub(super) async fn run_loop(
        &self,
        id: &str,
        step: &Step,
        repetition: &Loop,
        scope: &Scope<'_>,
        record: &Mutex<StepRecord>,
    ) -> Result<Output> {
        let is_for_each = repetition.for_each.is_some();
        let is_cumulative = match repetition.output_mode.as_ref().map(|mode| mode.value.as_str()) {
            None | Some("") => is_for_each,
            Some(mode) => mode == "cumulative",
        };

        let run = LoopRun { runner: self, id, step, repetition, scope, record };
        let iterations = match &repetition.for_each {
            Some(items) => run.run_for_each(&items.value).await?,
            None => run.repeat(is_cumulative).await?,
        };
        Ok(Output::Group(Group { iterations, is_cumulative, is_for_each }))
    }
}

struct LoopRun<'a> {
    runner: &'a Runner<'a>,
    id: &'a str,
    step: &'a Step,
    repetition: &'a Loop,
    scope: &'a Scope<'a>,
    record: &'a Mutex<StepRecord>,
}

impl<'a> LoopRun<'a> {
    /// An item that fails does not stop the others, and every item that has started is awaited.
    async fn run_for_each(&self, items: &Value) -> Result<Vec<Vec<Part>>> {
        let items = match items {
            Value::String(source) => self.scope.evaluate(source).await?,
            list => list.clone(),
        };
        let Value::Array(items) = items else { bail!("the value of `forEach` is not a list") };
        let total = items.len();
        ensure!(total <= MAX_ITEMS, "`forEach` has a limit of {MAX_ITEMS} items, and this list has {total}");

        let runs = futures::stream::iter(items.into_iter().enumerate())
            .take_while(|_| ready(!self.scope.cancel.is_cancelled()))
            .map(|(index, item)| async move { (index, self.run_item(Position { index, total }, item).await) });
        let mut results: Vec<_> = runs.buffer_unordered(self.concurrency()).collect().await;
        results.sort_by_key(|(index, _)| *index);

        let mut iterations = Vec::new();
        let mut first_error = None;
        for (_, result) in results {
            let summary = result?;
            if let Err(error) = add_to_group(self.record, &summary) {
                first_error.get_or_insert(error);
            }
            iterations.push(summary.parts);
        }
        if let Some(error) = first_error {
            return Err(error);
        }
        ensure!(iterations.len() == total, RUN_STOPPED);
        Ok(iterations)
    }

    fn concurrency(&self) -> usize {
        let default = Count::if_set(self.scope.workflow.document.options.max_concurrency);
        let requested = Count::if_set(self.repetition.max_concurrency).or(default);
        requested.map_or(MAX_CONCURRENCY, |requested| requested.min(MAX_CONCURRENCY))
    }

    async fn run_item(&self, position: Position, item: Value) -> Result<Summary> {
        let mut scope = self.scope.clone();
        scope.notes.push(format!("## forEach Item (index: {})\n{item}", position.index).into());
        scope.set_variable("item", item);
        scope.set_variable("index", position.index.into());

        let (summary, _) = self.run_iteration(position, scope).await?;
        Ok(summary)
    }

    async fn repeat(&self, is_cumulative: bool) -> Result<Vec<Vec<Part>>> {
        let Loop { max_iterations, until, until_agent, delay, .. } = self.repetition;
        let total = Count::if_set(*max_iterations).unwrap_or(1);
        let mut iterations = Vec::new();
        let mut notes = Vec::new();
        for index in 0..total {
            if index > 0
                && let Some(delay) = delay
            {
                self.scope.cancel.run_until_cancelled(tokio::time::sleep(delay.0)).await.context(RUN_STOPPED)?;
            }

            let position = Position { index, total };
            let mut scope = self.scope.clone();
            scope.notes.append(&mut notes);
            scope.set_variable("iteration", index.into());
            let (summary, scope) = self.run_iteration(position, scope).await?;
            add_to_group(self.record, &summary)?;

            let output = summary.output();
            let description = self.describe_iteration(&output, &scope);
            notes.push(format!("## The previous iteration\n{description}").into());
            if !is_cumulative {
                iterations.clear();
            }
            iterations.push(summary.parts);

            if let Some(until) = until
                && self.scope_for_until(output, scope).is_true(&until.value).await?
            {
                return Ok(iterations);
            }
            if let Some(judge) = until_agent {
                let verdict = self.ask_judge(&judge.value, position, &description).await?;
                if verdict.result()["done"] == true {
                    return Ok(iterations);
                }
                notes.push(format!("## What the judge said of it\n{}", verdict.describe()).into());
            }
        }
        ensure!(until.is_none() && until_agent.is_none(), IterationLimit);
        Ok(iterations)
    }

    /// Returns the scope with the iteration's steps in it. The only error is a record that cannot be written.
    async fn run_iteration(&self, position: Position, scope: Scope<'a>) -> Result<(Summary, Scope<'a>)> {
        let id = format!("{}[{}]", self.id, position.index);
        let Some(steps) = self.step.inner_steps() else {
            let task = Task { id, work: Work::Single(self.step), step: None, position };
            let step = self.runner.run_task(&task, &scope).await?;
            return Ok((Summary::of_step(&step), scope));
        };

        if self.runner.iterations.fetch_add(1, Ordering::Relaxed) >= MAX_ITERATIONS_IN_A_RUN {
            let error = format!("the run passed its limit of {MAX_ITERATIONS_IN_A_RUN} iterations");
            return Ok((Summary { error: Some(error), ..Summary::default() }, scope));
        }
        self.runner.run_steps(steps, &Scope { prefix: id + ".", ..scope }).await
    }

    fn describe_iteration(&self, output: &Output, scope: &Scope) -> String {
        let Some(steps) = self.step.inner_steps() else { return output.describe() };
        let ids = steps.iter().map(|step| &step.id.value);
        ids.map(|id| format!("### {id}\n{}\n", scope.steps[id].output.describe())).collect()
    }

    /// `until` sees the iteration's fields as variables, and also under the loop's own id.
    fn scope_for_until(&self, output: Output, mut scope: Scope<'a>) -> Scope<'a> {
        let record = StepRecord { status: RunState::Completed, ..StepRecord::default() };
        let iteration = VisibleStep::new(&StepOutcome { record, output: Arc::new(output), hit_iteration_limit: false });
        scope.variables.extend(iteration.fields.clone());
        scope.steps.entry(self.step.id.value.clone()).or_insert(iteration);
        scope
    }

    /// A judge that fails has not said that the work is done, so the loop continues.
    async fn ask_judge(&self, agent: &str, position: Position, description: &str) -> Result<Arc<Output>> {
        let mut scope = self.scope.clone();
        scope.notes.push(format!("## Task\nJudge whether this work is done.\n\n{description}").into());
        let id = format!("{}[{}]:judge", self.id, position.index);
        let task = Task { id, work: Work::Judge(agent), step: None, position };
        let verdict = self.runner.run_task(&task, &scope).await?;

        let mut record = self.record.lock();
        record.tokens += verdict.record.tokens;
        record.outcome_unknown |= verdict.record.outcome_unknown;
        Ok(verdict.output)
    }
}
