//! `forEach`, and repeating until a condition or a judge says to stop.

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::wire::StepRecord;
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;

use super::document::{Count, Loop, Step};
use super::runner::Runner;
use super::scope::{Scope, describe, value_of, variables_of};
use super::task::{Task, Work, absorb};

pub(super) const NEVER_MET: &str = "the loop reached `maxIterations` before it was done";
const MAX_ITEMS: usize = 10_000;
const MAX_AT_ONCE: usize = 64;
const SEPARATOR: &str = "\n\n---\n\n";

impl Runner<'_> {
    pub(super) async fn run_loop(
        &self,
        id: &str,
        step: &Step,
        repetition: &Loop,
        scope: &Scope<'_>,
        record: &Mutex<StepRecord>,
    ) -> Result<()> {
        let looping = Looping { runner: self, id, step, repetition, scope, record };
        let (parts, default_mode) = match &repetition.for_each {
            Some(items) => (looping.for_each(&items.value).await?, "cumulative"),
            None => (looping.repeat().await?, "last"),
        };
        let mut record = record.lock();
        let mode = repetition.output_mode.as_ref().map(|mode| &*mode.value).filter(|mode| !mode.is_empty());
        if mode.unwrap_or(default_mode) == "cumulative" {
            record.content = parts.iter().map(|part| &*part.content).collect::<Vec<_>>().join(SEPARATOR);
        }
        if repetition.for_each.is_some() {
            record.result = parts.iter().map(value_of).collect();
        }
        Ok(())
    }
}

struct Looping<'a> {
    runner: &'a Runner<'a>,
    id: &'a str,
    step: &'a Step,
    repetition: &'a Loop,
    scope: &'a Scope<'a>,
    record: &'a Mutex<StepRecord>,
}

impl<'a> Looping<'a> {
    /// An item that fails does not stop the others.
    async fn for_each(&self, items: &Value) -> Result<Vec<StepRecord>> {
        let items = match items {
            Value::String(source) => self.scope.evaluate(source).await?,
            list => list.clone(),
        };
        let Value::Array(items) = items else { bail!("the value of `forEach` is not a list") };
        let total = items.len();
        ensure!(total <= MAX_ITEMS, "`forEach` takes a limit of {MAX_ITEMS} items, not {total}");
        let options = &self.scope.workflow.document.options;
        let at_once = Count::if_set(self.repetition.max_concurrency).or(Count::if_set(options.max_concurrency));
        let iterations = futures::stream::iter(items.into_iter().enumerate()).map(|(index, item)| async move {
            let mut scope = self.scope.clone();
            scope.notes.push(format!("## forEach Item (index: {index})\n{item}"));
            scope.variables.extend([("item".into(), item), ("index".into(), index.into())]);
            (index, self.iterate((index, total), scope).await.map(|(part, _)| part))
        });
        let mut ended: Vec<_> =
            iterations.buffer_unordered(at_once.unwrap_or(MAX_AT_ONCE).min(MAX_AT_ONCE)).collect().await;
        ended.sort_by_key(|(index, _)| *index);
        let parts = ended.into_iter().map(|(_, part)| part).collect::<Result<Vec<_>>>()?;
        let outcomes: Vec<_> = parts.iter().map(|part| absorb(&mut self.record.lock(), part)).collect();
        outcomes.into_iter().collect::<Result<()>>().map(|()| parts)
    }

    async fn repeat(&self) -> Result<Vec<StepRecord>> {
        let Loop { max_iterations, until, until_agent, delay, .. } = self.repetition;
        let (total, mut parts, mut notes) = (Count::if_set(*max_iterations).unwrap_or(1), Vec::new(), Vec::new());
        for iteration in 0..total {
            if let Some(delay) = delay.filter(|_| iteration > 0) {
                self.scope
                    .cancel
                    .run_until_cancelled(tokio::time::sleep(delay.0))
                    .await
                    .context("the run was stopped")?;
            }
            let mut scope = self.scope.clone();
            scope.notes.append(&mut notes);
            scope.variables.insert("iteration".into(), iteration.into());
            let (part, mut after) = self.iterate((iteration, total), scope).await?;
            absorb(&mut self.record.lock(), &part)?;
            let output = match self.step.inner() {
                Some(steps) => steps
                    .iter()
                    .map(|step| format!("### {}\n{}\n", step.id.value, describe(&after.steps[&step.id.value])))
                    .collect(),
                None => describe(&part),
            };
            notes.push(format!("## The previous iteration\n{output}"));
            after.variables.extend(variables_of(&part));
            after.steps.entry(self.step.id.value.clone()).or_insert_with(|| part.clone().into());
            parts.push(part);
            if let Some(until) = until
                && after.holds(&until.value).await?
            {
                return Ok(parts);
            }
            if let Some(judge) = until_agent {
                let verdict = self.judge(&judge.value, (iteration, total), &output).await?;
                if verdict.result["done"] == true {
                    return Ok(parts);
                }
                notes.push(format!("## What the judge said of it\n{}", describe(&verdict)));
            }
        }
        ensure!(until.is_none() && until_agent.is_none(), NEVER_MET);
        Ok(parts)
    }

    async fn iterate(&self, place: (usize, usize), scope: Scope<'a>) -> Result<(StepRecord, Scope<'a>)> {
        let id = format!("{}[{}]", self.id, place.0);
        match self.step.inner() {
            Some(steps) => self.runner.run_steps(steps, &Scope { prefix: id + ".", ..scope }).await,
            None => {
                let part =
                    self.runner.perform(&Task { id, work: Work::Single(self.step), step: None, place }, &scope).await?;
                Ok((part, scope))
            }
        }
    }

    /// A judge that fails has not said that it is done, and the loop goes on.
    async fn judge(&self, agent: &str, place: (usize, usize), output: &str) -> Result<StepRecord> {
        let mut scope = self.scope.clone();
        scope.notes.push(format!("## Task\nJudge whether this work is done.\n\n{output}"));
        let task = Task { id: format!("{}[{}]:judge", self.id, place.0), work: Work::Judge(agent), step: None, place };
        let verdict = self.runner.perform(&task, &scope).await?;
        self.record.lock().tokens += verdict.tokens;
        Ok(verdict)
    }
}
