//! What a step can see from where it stands.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use clotho_shared::text::one_line;
use clotho_shared::wire::{RunState, StepRecord};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::expression::Expression;
use super::load::Workflow;
use super::template;

#[derive(Clone)]
pub(super) struct Scope<'a> {
    pub(super) workflow: &'a Workflow,
    /// Goes before each step's id.
    pub(super) prefix: String,
    /// The steps that have ended, under the ids that the document has for them.
    pub(super) steps: BTreeMap<String, Arc<StepRecord>>,
    /// The output that is passed on: that of the step's dependencies, after that of its loop's or include's.
    pub(super) inputs: Vec<(String, Arc<StepRecord>)>,
    /// Such as `item` and `iteration`.
    pub(super) variables: Map<String, Value>,
    /// What else a model is told, such as how the last iteration went.
    pub(super) notes: Vec<String>,
    pub(super) cancel: CancellationToken,
}

impl<'a> Scope<'a> {
    pub(super) fn new(workflow: &'a Workflow) -> Self {
        Self {
            workflow,
            prefix: String::new(),
            steps: BTreeMap::new(),
            inputs: Vec::new(),
            variables: Map::from_iter([("content".into(), "".into())]),
            notes: Vec::new(),
            cancel: CancellationToken::new(),
        }
    }

    pub(super) async fn evaluate(&self, source: &str) -> Result<Value> {
        let (expression, mut variables) = (Expression::new(source), self.variables.clone());
        let used = self.steps.iter().filter(|(id, _)| expression.may_use_any_step || expression.steps.contains(id));
        variables.insert("steps".into(), used.map(|(id, step)| (id, Value::from(variables_of(step)))).collect());
        let evaluating = tokio::task::spawn_blocking(move || expression.evaluate(&variables));
        let value = self.cancel.run_until_cancelled(evaluating).await.context("it was stopped")??;
        value.with_context(|| format!("cannot work out `{}`", one_line(source, 200)))
    }

    pub(super) async fn holds(&self, condition: &str) -> Result<bool> {
        let value = self.evaluate(condition).await?;
        value.as_bool().with_context(|| format!("`{}` is neither true nor false", one_line(condition, 200)))
    }

    pub(super) async fn fill(&self, arguments: &Value, schema: &Value) -> Result<Value> {
        let mut values = Vec::new();
        for source in template::expressions(arguments)? {
            values.push(self.evaluate(source).await?);
        }
        template::fill(arguments, schema, &mut values.into_iter())
    }

    /// A pipeline's first value: the loop's item, else the one dependency's output, else each by its id.
    pub(super) fn input(&self) -> Value {
        match (self.variables.get("item"), self.inputs.as_slice()) {
            (Some(item), _) => item.clone(),
            (None, []) => Value::Null,
            (None, [(_, only)]) => value_of(only),
            (None, inputs) => inputs.iter().map(|(id, step)| (id, value_of(step))).collect(),
        }
    }

    /// The same, for a model. It is told that a step failed, and never in a server's words.
    pub(super) fn sections(&self) -> impl Iterator<Item = String> {
        let inputs = self.inputs.iter().map(|(id, step)| match step.status {
            RunState::Completed => format!("## Output of the step {id}\n{}", describe(step)),
            status => format!("## The step {id} has no output\nIts status is {status}."),
        });
        inputs.chain(self.notes.iter().cloned())
    }
}

pub(super) fn variables_of(step: &StepRecord) -> Map<String, Value> {
    let error = step.error.as_deref().unwrap_or_default();
    let fields = [
        ("content", json!(step.content)),
        ("status", json!(step.status)),
        ("result", step.result.clone()),
        ("error", json!(error)),
    ];
    fields.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

pub(super) fn value_of(step: &StepRecord) -> Value {
    if step.result.is_null() { step.content.as_str().into() } else { step.result.clone() }
}

/// Its content, and its result if that says more.
pub(super) fn describe(step: &StepRecord) -> String {
    let says_more = !step.result.is_null()
        && step.result != step.content
        && serde_json::from_str::<Value>(&step.content).ok().as_ref() != Some(&step.result);
    if says_more { format!("{}\nResult: {}", step.content, step.result) } else { step.content.clone() }
}
