//! What a step can see: earlier steps, loop variables and notes for a model.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use clotho_gateway_core::Tool;
use clotho_shared::blocking::spawn_blocking;
use clotho_shared::text::one_line;
use clotho_shared::wire::RunState;
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::runner::RUN_STOPPED;
use crate::workflow::definition::document::{Step, Text};
use crate::workflow::definition::load::Workflow;
use crate::workflow::expression::prose::{self, Placeholder};
use crate::workflow::expression::variable::{Variable, Variables};
use crate::workflow::expression::{self, Expression, template};
use crate::workflow::record::output::{Output, StepOutcome};

/// Each expression has a memory limit, and this keeps a `forEach` from multiplying it.
const MAX_CONCURRENT_EVALUATIONS: usize = 2;

/// Every iteration clones its scope, so all the data in it is shared.
#[derive(Clone)]
pub(super) struct Scope<'a> {
    pub(super) workflow: &'a Workflow,
    /// Goes before each step's id in the record.
    pub(super) prefix: String,
    /// The steps that have ended, by their ids in the document.
    pub(super) steps: BTreeMap<String, Arc<VisibleStep>>,
    /// The dependencies of the enclosing loop or include, and then those of the step itself.
    pub(super) dependencies: Vec<(String, Arc<VisibleStep>)>,
    /// Such as `inputs`, `run` and `item`.
    pub(super) variables: Variables,
    /// What else a model is told, such as how the last iteration went.
    pub(super) notes: Vec<Arc<str>>,
    pub(super) cancel: CancellationToken,
    /// Shared by the whole run.
    pub(super) evaluations: Arc<Semaphore>,
}

/// A step that has ended, as later steps see it.
pub(super) struct VisibleStep {
    status: RunState,
    pub(super) output: Arc<Output>,
    /// `content`, `result`, `status` and `error`, for expressions.
    pub(super) fields: Variables,
}

impl VisibleStep {
    pub(super) fn new(step: &StepOutcome) -> Arc<Self> {
        let from_output = |read: fn(&Output) -> Value| {
            let output = step.output.clone();
            Variable::lazy(move || read(&output))
        };
        let fields = Variables::from([
            ("content", from_output(|output| output.content().into())),
            ("result", from_output(Output::result)),
            ("status", Variable::new(json!(step.record.status))),
            ("error", Variable::new(step.record.error.clone().unwrap_or_default().into())),
        ]);
        Arc::new(Self { status: step.record.status, output: step.output.clone(), fields })
    }
}

impl<'a> Scope<'a> {
    pub(super) fn new(workflow: &'a Workflow, cancel: CancellationToken) -> Self {
        Self {
            workflow,
            prefix: String::new(),
            steps: BTreeMap::new(),
            dependencies: Vec::new(),
            variables: Variables::from([("content", Variable::new("".into()))]),
            notes: Vec::new(),
            cancel,
            evaluations: Arc::new(Semaphore::new(MAX_CONCURRENT_EVALUATIONS)),
        }
    }

    /// A copy that can be cancelled without cancelling this one.
    pub(super) fn child(&self) -> Self {
        Self { cancel: self.cancel.child_token(), ..self.clone() }
    }

    pub(super) fn for_include(&self, id: &str, workflow: &'a Workflow, inputs: Map<String, Value>) -> Self {
        let mut scope = Self { workflow, prefix: format!("{id}."), steps: BTreeMap::new(), ..self.clone() };
        scope.set_variable("inputs", inputs.into());
        scope
    }

    pub(super) async fn inputs_for_include(&self, step: &Step, included: &Workflow) -> Result<Map<String, Value>> {
        let arguments = match &step.arguments {
            Some(arguments) => self.fill(&arguments.value).await?,
            None => Value::Null,
        };
        included.inputs.resolve_included(arguments, &self.variables["inputs"].to_json())
    }

    pub(super) fn set_variable(&mut self, name: &'static str, value: Value) {
        self.variables.insert(name, Variable::new(value));
    }

    /// The evaluation stops when the scope is cancelled, or when this future is dropped.
    pub(super) async fn evaluate(&self, source: &str) -> Result<Value> {
        let expression = Expression::new(source);
        let variables = self.variables.clone();
        let used_steps = self.steps.iter().filter(|(id, _)| expression.may_use_step(id));
        let steps: Vec<_> = used_steps.map(|(id, step)| (id.clone(), step.fields.clone())).collect();

        let cancel = self.cancel.child_token();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let evaluation = async {
            let permit = self.evaluations.clone().acquire_owned().await?;
            let evaluate = move || {
                let _permit = permit;
                expression.evaluate(variables, steps, cancel)
            };
            spawn_blocking(evaluate).await?
        };

        let value = self.cancel.run_until_cancelled(evaluation).await.context(RUN_STOPPED)?;
        value.with_context(|| expression::cannot_evaluate(source))
    }

    pub(super) async fn is_true(&self, condition: &str) -> Result<bool> {
        let value = self.evaluate(condition).await?;
        value.as_bool().with_context(|| format!("`{}` is neither true nor false", one_line(condition, 200)))
    }

    pub(super) async fn fill(&self, arguments: &Value) -> Result<Value> {
        template::fill(arguments, &Value::Null, &mut self.values_of(arguments).await?.into_iter())
    }

    pub(super) async fn fill_for_tool(&self, arguments: &Value, tool: &Tool) -> Result<Value> {
        let values = self.values_of(arguments).await?;
        expression::fill_for_tool(arguments, tool, values, self.workflow.quotes_values())
    }

    async fn values_of(&self, arguments: &Value) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for source in template::expressions(arguments)? {
            values.push(self.evaluate(source).await?);
        }
        Ok(values)
    }

    /// Instructions or a prompt, as a model gets them.
    pub(super) fn text_for_model(&self, written: &Text) -> String {
        let value_of = |placeholder: &Placeholder| {
            let value = self.variables[placeholder.variable].to_json().get_mut(placeholder.field)?.take();
            // In a workflow that declares no inputs, the braces may be meant as they are.
            (self.workflow.inputs.are_declared || !value.is_null()).then_some(value)
        };
        prose::fill(self.workflow.text(written), value_of)
    }

    /// A pipeline's first value: the loop's item, else the only dependency's output, else each output by its id.
    pub(super) fn pipeline_input(&self) -> Value {
        if let Some(item) = self.variables.get("item") {
            return item.to_json();
        }
        match self.dependencies.as_slice() {
            [] => Value::Null,
            [(_, only)] => only.output.value(),
            several => several.iter().map(|(id, step)| (id, step.output.value())).collect(),
        }
    }

    /// The dependencies and notes, for a model. It is told that a step failed, but never sees the server's error.
    pub(super) fn prompt_sections(&self) -> impl Iterator<Item = String> {
        let outputs = self.dependencies.iter().map(|(id, step)| match step.status {
            RunState::Completed => format!("## Output of the step {id}\n{}", step.output.describe()),
            status => format!("## The step {id} has no output\nIts status is {status}."),
        });
        outputs.chain(self.notes.iter().map(ToString::to_string))
    }
}
