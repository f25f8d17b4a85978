//! A step that gives a model a turn.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Result, bail};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_core::{ApprovalMode, Grant, Session};
use clotho_shared::Selector;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Toolset;
use clotho_shared::json::Json;
use clotho_shared::wire::{EventKind, RunEvent, SessionOptions, StepRecord};
use clotho_shared::yaml::Spanned;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::runner::Runner;
use super::scope::Scope;
use crate::agent::{
    Chat, Ending, Ledger, Model, Part, Submission, ToolUse, Tuning, Turn, TurnObserver, TurnOptions, Update,
};
use crate::workflow::definition::document::{Agent, Count, Step};
use crate::workflow::definition::load::Workflow;

impl Runner<'_> {
    /// A judge has no `step`. Its task is in the scope's notes.
    pub(super) async fn run_agent(
        &self,
        id: &str,
        agent: Option<&str>,
        step: Option<&Step>,
        scope: &Scope<'_>,
        record: &Mutex<StepRecord>,
    ) -> Result<()> {
        let session = self.session;
        let workflow = scope.workflow;
        let agent_name = agent.map(Into::into);
        let agent = agent.map(|name| &workflow.document.agents[name].value);
        let turn_options = &TurnOptions { agent_name, ..turn_options_for(session, scope, agent)? };
        let model = &model_for(session, self.host.model_options(), workflow, agent, step)?;
        let message = session.redactor().apply(&user_message(step, scope));

        record.lock().content.clear();
        let ledger = Ledger::of_run(session.gateway.home.as_ref(), &self.record.id, &self.workflow_name);
        let ledger = ledger.for_job(session.job_name());
        let observer = &StepObserver { runner: self, workflow, id, ledger, record, calls: Mutex::default() };
        let servers = session.servers();
        let servers: Vec<_> = servers.iter().map(|server| server.name.as_str()).collect();
        let mut grant = grant_of(agent);
        grant.toolset = grant.toolset.with_patterns_widened(&servers);
        grant.narrowed_to.extend(session.job_toolset());
        let turn = Turn { session, grant: &grant, model, observer, turn_options };
        let mut chat = Chat::default();
        let ending = turn.run(&mut chat, vec![Part::text(message)], &CancellationToken::new()).await?;
        observer.send(RunEvent::output(""));

        let mut record = record.lock();
        record.content = record.content.trim().into();
        record.result = result_of_turn(&turn, ending)?;
        Ok(())
    }
}

pub(crate) fn grant_of(agent: Option<&Agent>) -> Grant {
    let selectors = |written: &Vec<Spanned<Selector>>| written.iter().map(|selector| selector.value.clone()).collect();
    let toolset = agent.map(|agent| Toolset {
        tools: agent.tools.as_ref().map(selectors),
        disallowed_tools: selectors(&agent.disallowed_tools),
        read_only: false,
    });
    Grant { toolset: toolset.unwrap_or_default(), ..Grant::all(ApprovalMode::AskUser) }
}

/// `--model` takes precedence, so that a user can run a file that names a model they do not have.
pub(crate) fn model_for(
    session: &Session,
    mut options: SessionOptions,
    workflow: &Workflow,
    agent: Option<&Agent>,
    step: Option<&Step>,
) -> Result<Model> {
    if options.model.is_none() {
        let written = step.and_then(|step| step.model.clone()).or_else(|| agent?.model.clone());
        options.model = written.filter(|model| !model.is_empty());
    }

    let mut model = run_blocking(|| Model::require(session, &options))?;
    let max_retries = step.and_then(|step| step.max_retries).or(workflow.document.options.max_retries);
    model.tuning = Tuning {
        temperature: agent.and_then(|agent| Some(agent.temperature.as_ref()?.value)),
        top_p: agent.and_then(|agent| Some(agent.top_p.as_ref()?.value)),
        retries: max_retries.map(|count| count.0),
    };
    Ok(model)
}

/// `--max-steps` takes precedence, as `--model` does.
fn turn_options_for(session: &Session, scope: &Scope, agent: Option<&Agent>) -> Result<TurnOptions> {
    let Some(agent) = agent else { return Ok(TurnOptions::default()) };
    let prompt = agent.prompt.as_ref().map(|prompt| scope.text_for_model(prompt)).unwrap_or_default();
    let prompt = session.redactor().apply(&prompt);
    let submission = agent.result_schema.as_ref().map(|schema| run_blocking(|| Submission::new(&schema.value)));
    Ok(TurnOptions {
        role: Some(format!("Your role: {}\n\n{prompt}", agent.description.value)),
        max_steps: Count::if_set(agent.max_turns).filter(|_| session.client.options.max_steps.is_none()),
        submission: submission.transpose()?,
        ..TurnOptions::default()
    })
}

fn user_message(step: Option<&Step>, scope: &Scope) -> String {
    let mut sections = Vec::new();
    if let Some(step) = step {
        if let Some(instructions) = &step.instructions {
            sections.push(format!("## Task\n{}", scope.text_for_model(instructions)));
        }
        for path in step.context_files.iter().flatten() {
            sections.push(format!("## The file {}\n{}", path.value, scope.workflow.attachment(&path.value)));
        }
    }
    sections.extend(scope.prompt_sections());
    sections.join("\n\n")
}

/// The submitted result, or null if the agent has no `resultSchema`.
fn result_of_turn(turn: &Turn, ending: Ending) -> Result<Value> {
    let submission = turn.turn_options.submission.as_ref();
    if let Some(result) = submission.and_then(Submission::result) {
        // A result that is nested too deeply could not be read back from the record.
        return Ok(Json::of(&result).to_value_lossy());
    }
    match ending {
        Ending::OutOfTokens => {
            bail!("the answer was cut at the model's limit; the profile's max_output_tokens sets it")
        }
        Ending::Refused => bail!("the model refused to answer"),
        _ if submission.is_some() => bail!("resultSchema defined but submit_result never called"),
        Ending::OutOfSteps | Ending::Cancelled => bail!(
            "the agent reached its limit of steps, {}, before it was done; raise its `maxTurns`, or --max-steps",
            turn.step_limit()
        ),
        Ending::Done => Ok(Value::Null),
    }
}

/// Turns what happens in a turn into the step's record and events.
struct StepObserver<'a> {
    runner: &'a Runner<'a>,
    workflow: &'a Workflow,
    id: &'a str,
    ledger: Ledger,
    record: &'a Mutex<StepRecord>,
    /// For each call in flight, the data of its start event and its start time.
    calls: Mutex<HashMap<String, (Value, Instant)>>,
}

impl StepObserver<'_> {
    fn send(&self, event: RunEvent) {
        let agent = self.record.lock().agent.clone();
        self.runner.show(self.id, RunEvent { agent, ..event });
    }

    /// Applies an update to the record, and returns its event if it has one.
    fn apply(&self, update: Update) -> Option<RunEvent> {
        let mut record = self.record.lock();
        match update {
            Update::Thought(_) | Update::Text("") | Update::CallOutput { .. } => None,
            Update::Offered { tools, lacked } => {
                record.offered = tools;
                record.lacked = lacked;
                None
            }
            Update::OutcomeUnknown => {
                record.outcome_unknown = true;
                None
            }
            Update::Warning(warning) => {
                let is_new = self.runner.reported.lock().add(&warning);
                is_new.then(|| RunEvent::message(warning.to_string()))
            }
            Update::Text(text) => {
                record.content.push_str(text);
                Some(RunEvent::output(text))
            }
            Update::Usage { .. } => {
                if !record.content.is_empty() && !record.content.ends_with('\n') {
                    record.content.push('\n');
                }
                None
            }
            Update::Spent { model, tokens } => {
                record.tokens += tokens.into();
                let data = json!({"phase": "response", "model": model.label()});
                Some(RunEvent { tokens: Some(tokens.into()), ..RunEvent::new(EventKind::AgentTurn, data) })
            }
            Update::CallBegan { id, tool, arguments, .. } => {
                record.called.push(tool.into());
                if self.workflow.is_job_prompt {
                    record.content.clear();
                }
                let input = self.runner.session.redact(&arguments.to_string());
                let data = json!({"phase": "start", "tool_name": tool, "tool_call_id": id, "input": input});
                self.calls.lock().insert(id.into(), (data.clone(), Instant::now()));
                Some(RunEvent::new(EventKind::ToolCall, data))
            }
            Update::CallEnded { id, is_error, text, .. } => {
                let (mut data, started) = self.calls.lock().remove(id)?;
                data["phase"] = "end".into();
                data["output"] = text.into();
                data["error"] = json!(is_error.then_some(text));
                Some(RunEvent::new(EventKind::ToolCall, data).took(started.elapsed()))
            }
        }
    }
}

impl TurnObserver for StepObserver<'_> {
    fn show(&self, update: Update) {
        if let Update::Spent { model, tokens } = update
            && let Err(error) = self.ledger.record(model, tokens)
        {
            self.send(RunEvent::message(format!("{error:#}")));
        }
        if let Some(event) = self.apply(update) {
            self.send(event);
        }
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.runner.host.ready()
    }

    fn caller(&self, _: Option<&ToolUse>) -> Box<dyn Caller> {
        self.runner.caller(self.id)
    }
}
