//! What one step does: call a tool, run a pipeline, or give a model a turn.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::error::Describe;
use clotho_gateway_base::redact::replace_text;
use clotho_gateway_core::door::{self, Request};
use clotho_gateway_core::{Access, ApprovalMode, Grant, Session, meta_tools};
use clotho_shared::Selector;
use clotho_shared::blocking::{run_blocking, run_blocking_if_large};
use clotho_shared::config::Toolset;
use clotho_shared::json::Json;
use clotho_shared::wire::{EventKind, RunEvent, SessionOptions, StepRecord};
use clotho_shared::yaml::Spanned;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Host;
use super::document::{Agent, Count, Step};
use super::load::Workflow;
use super::runner::Runner;
use super::scope::Scope;
use super::template::as_text;
use crate::agent::{Chat, Ending, Model, Part, Submission, ToolUse, Tuning, Turn, TurnObserver, TurnOptions, Update};
use crate::pipeline::{Pipeline, value_of};

impl Runner<'_> {
    pub(super) async fn do_step(
        &self,
        id: &str,
        step: &Step,
        scope: &Scope<'_>,
        record: &Mutex<StepRecord>,
    ) -> Result<()> {
        self.host.ready().await;
        let arguments = step.arguments.as_ref().map(|arguments| &arguments.value);
        let (content, result) = match (&step.tool, &step.pipe) {
            (Some(tool), _) => self.call_tool(id, &tool.value, arguments.unwrap_or(&json!({})), scope, record).await?,
            (_, Some(script)) => self.run_pipeline(id, &script.value, arguments, scope, record).await?,
            _ => {
                return self
                    .ask_a_model(id, step.agent.as_ref().map(|name| &*name.value), Some(step), scope, record)
                    .await;
            }
        };
        let size = result.as_bytes().len() + content.as_ref().map_or(0, String::len);
        run_blocking_if_large(size, || {
            let result = replace_text(&result, |text| self.session.redact(text)).to_value_lossy();
            let content = self.session.redact(&content.unwrap_or_else(|| as_text(&result)));
            let mut record = record.lock();
            record.content = content;
            record.result = result;
        });
        Ok(())
    }

    async fn call_tool(
        &self,
        id: &str,
        name: &str,
        arguments: &Value,
        scope: &Scope<'_>,
        record: &Mutex<StepRecord>,
    ) -> Result<(Option<String>, Json)> {
        let caller = self.caller(id);
        let access = Access { session: self.session, grant: &grant_of(None), caller: &*caller };
        let style = self.session.client.command_style;
        let tool = door::find_tool(access, name).await.map_err(|error| {
            let message = error.describe(style);
            record.lock().lacked = vec![message.clone()];
            anyhow!(message)
        })?;
        let arguments = Json::of(&scope.fill(arguments, &tool.definition.input_schema.to_value_lossy()).await?);
        record.lock().called.push(tool.identity.exposed.clone());
        let reply = door::send(access, Request::tool(&tool.id(), arguments)).await.map_err(|error| {
            record.lock().outcome_unknown |= error.may_have_run();
            anyhow!(error.describe(style))
        })?;

        let reply = reply.succeeded()?;
        Ok((reply.text(), value_of(&reply)))
    }

    async fn run_pipeline(
        &self,
        id: &str,
        script: &str,
        arguments: Option<&Value>,
        scope: &Scope<'_>,
        record: &Mutex<StepRecord>,
    ) -> Result<(Option<String>, Json)> {
        let input = match arguments {
            Some(arguments) => scope.fill(arguments, &Value::Null).await?,
            None => scope.pipeline_input(),
        };
        record.lock().called.push(meta_tools::PIPELINE.into());
        let caller = self.caller(id);
        let grant = grant_of(None);
        let pipeline = Pipeline::new(Access { session: self.session, grant: &grant, caller: &*caller });
        let outcome = pipeline.run(script, Json::of(&input), None).await;
        record.lock().outcome_unknown |= outcome.is_unknown;
        outcome.error.map_or(Ok((None, outcome.value)), |error| bail!(error))
    }

    pub(super) async fn ask_a_model(
        &self,
        id: &str,
        agent: Option<&str>,
        step: Option<&Step>,
        scope: &Scope<'_>,
        record: &Mutex<StepRecord>,
    ) -> Result<()> {
        let (session, workflow) = (self.session, scope.workflow);
        let agent = agent.map(|name| &workflow.document.agents[name].value);
        let role = agent.map(|agent| {
            let prompt = agent.prompt.as_ref().map(|prompt| workflow.text(prompt)).unwrap_or_default();
            format!("Your role: {}\n\n{prompt}", agent.description.value)
        });
        let schema = agent.and_then(|agent| agent.result_schema.as_ref());
        let turn_options = &TurnOptions {
            role,
            max_steps: agent.and_then(|agent| Count::if_set(agent.max_turns)),
            submission: schema.map(|schema| run_blocking(|| Submission::new(&schema.value))).transpose()?,
        };
        let task =
            step.and_then(|step| step.instructions.as_ref()).map(|text| format!("## Task\n{}", workflow.text(text)));
        let files = step.into_iter().flat_map(|step| step.context_files.iter().flatten());
        let files = files.map(|path| format!("## The file {}\n{}", path.value, workflow.attachment(&path.value)));
        let message: Vec<_> = task.into_iter().chain(files).chain(scope.prompt_sections()).collect();

        let model = &model_for(session, self.host, workflow, agent, step)?;
        record.lock().content.clear();
        let observer = &StepObserver { runner: self, id, model, record, calls: Mutex::default() };
        let mut chat = Chat::open(None, "", &session.client.folder).await?;
        let turn = Turn { session, grant: &grant_of(agent), model, observer, turn_options };
        let message = self.session.redactor().apply(&message.join("\n\n"));
        let ending = turn.run(&mut chat, vec![Part::text(message)], &CancellationToken::new()).await?;
        observer.send(RunEvent::output(""));

        let mut record = record.lock();
        record.content = record.content.trim().into();
        match (turn_options.submission.as_ref().map(Submission::result), ending) {
            // A result that is nested too deeply could not be read back from the record.
            (Some(Some(result)), _) => record.result = Json::of(&result).to_value_lossy(),
            (_, Ending::OutOfTokens) => {
                bail!("the answer was cut at the model's limit; the profile's max_output_tokens sets it")
            }
            (_, Ending::Refused) => bail!("the model refused to answer"),
            (Some(None), _) => bail!("resultSchema defined but submit_result never called"),
            (None, Ending::OutOfSteps | Ending::Cancelled) => {
                bail!("the agent reached its `maxTurns` before it was done")
            }
            (None, Ending::Done) => {}
        }
        Ok(())
    }
}

pub(super) fn grant_of(agent: Option<&Agent>) -> Grant {
    let selectors = |written: &Vec<Spanned<Selector>>| written.iter().map(|selector| selector.value.clone()).collect();
    let toolset = agent.map(|agent| Toolset {
        tools: agent.tools.as_ref().map(selectors),
        disallowed_tools: selectors(&agent.disallowed_tools),
    });
    Grant { toolset: toolset.unwrap_or_default(), approval: ApprovalMode::AskUser }
}

/// `--model` comes first, so that a file which names a model that one lacks can still be run.
pub(super) fn model_for(
    session: &Session,
    host: &dyn Host,
    workflow: &Workflow,
    agent: Option<&Agent>,
    step: Option<&Step>,
) -> Result<Model> {
    let written =
        step.and_then(|step| step.model.clone()).or_else(|| agent?.model.clone()).filter(|model| !model.is_empty());
    let options = host.model_options();
    let mut model = Model::require(session, &SessionOptions { model: options.model.clone().or(written), ..options })?;
    model.tuning = Tuning {
        temperature: agent.and_then(|agent| Some(agent.temperature.as_ref()?.value)),
        top_p: agent.and_then(|agent| Some(agent.top_p.as_ref()?.value)),
        retries: step.and_then(|step| step.max_retries).or(workflow.document.options.max_retries).map(|count| count.0),
    };
    Ok(model)
}

/// Turns what happens in a turn into the step's record and events.
struct StepObserver<'a> {
    runner: &'a Runner<'a>,
    id: &'a str,
    model: &'a Model,
    record: &'a Mutex<StepRecord>,
    calls: Mutex<HashMap<String, (Value, Instant)>>,
}

impl StepObserver<'_> {
    fn send(&self, event: RunEvent) {
        let agent = self.record.lock().agent.clone();
        self.runner.show(self.id, RunEvent { agent, ..event });
    }
}

impl TurnObserver for StepObserver<'_> {
    fn show(&self, update: Update) {
        let mut record = self.record.lock();
        let event = match update {
            Update::Thought(_) | Update::Text("") => return,
            Update::Offered { tools, lacked } => return (record.offered, record.lacked) = (tools, lacked),
            Update::OutcomeUnknown => {
                record.outcome_unknown = true;
                return;
            }
            Update::Warning(text) => RunEvent::message(text),
            Update::Text(text) => {
                record.content.push_str(text);
                RunEvent::output(text)
            }
            Update::Usage { spent, .. } => {
                record.tokens += spent;
                if !record.content.is_empty() && !record.content.ends_with('\n') {
                    record.content.push('\n');
                }
                let data = json!({"phase": "response", "model": self.model.label()});
                RunEvent { tokens: Some(spent), ..RunEvent::new(EventKind::AgentTurn, data) }
            }
            Update::CallBegan { id, tool, arguments } => {
                record.called.push(tool.into());
                let input = self.runner.session.redact(&arguments.to_string());
                let data = json!({"phase": "start", "tool_name": tool, "tool_call_id": id, "input": input});
                self.calls.lock().insert(id.into(), (data.clone(), Instant::now()));
                RunEvent::new(EventKind::ToolCall, data)
            }
            Update::CallEnded { id, is_error, text } => {
                let Some((mut data, began)) = self.calls.lock().remove(id) else { return };
                (data["phase"], data["output"], data["error"]) =
                    ("end".into(), text.into(), json!(is_error.then_some(text)));
                RunEvent::new(EventKind::ToolCall, data).took(began.elapsed())
            }
        };
        drop(record);
        self.send(event);
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.runner.host.ready()
    }

    fn caller(&self, _: Option<&ToolUse>) -> Box<dyn Caller> {
        self.runner.caller(self.id)
    }
}
