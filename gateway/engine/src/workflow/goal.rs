//! `goal`: a model writes the workflow.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::journal;
use clotho_gateway_core::active_runs::Owner;
use clotho_gateway_core::{Grant, Ranking, STARTUP_TIMEOUT, Session, diagnostics};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Toolset;
use clotho_shared::files;
use clotho_shared::text::one_line;
use clotho_shared::wire::{Plan, RunEvent};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Map;
use tokio_util::sync::CancellationToken;

use super::Host;
use super::definition::load::Workflow;
use super::run::agent_step::grant_of;
use super::run::preflight::preflight;
use crate::agent::{Chat, Ledger, Model, Part, Reported, ToolUse, Turn, TurnObserver, TurnOptions, Update};
use crate::pipeline::outline;

const MAX_DRAFTS: usize = 3;
const MAX_TOOLS: usize = 60;
const FORMAT: &str = include_str!("format.md");

/// Asks the model for a workflow until one passes every check, and saves it in the home.
pub(crate) async fn plan(session: &Session, host: &dyn Host, goal: &str) -> Result<Plan> {
    let home = session.gateway.home.as_ref().context("this gateway has no home to save a workflow in")?;
    let model = &run_blocking(|| Model::require(session, &host.model_options()))?;
    let id = journal::new_id();
    let path = home.goals().join(format!("{id}.yaml"));

    let caller = host.caller("goal".into(), None);
    session.wait_for_startup(STARTUP_TIMEOUT, |_| true, |names| caller.waiting_for(names)).await;
    let ranking = session.search(goal).await;
    let tools = run_blocking(|| describe_tools(session, &ranking));
    let turn_options = &TurnOptions { role: Some(format!("{FORMAT}\n{tools}")), ..TurnOptions::default() };
    let no_tools = Toolset { tools: Some(Vec::new()), ..Toolset::default() };
    let grant = &Grant { toolset: no_tools, ..grant_of(None) };
    let observer =
        &Planner { host, ledger: Ledger::of_run(Some(home), &id, "(planning a goal)"), reported: Mutex::default() };
    let turn = Turn { session, grant, model, observer, turn_options };

    let mut chat = Chat::default();
    let mut message = goal.to_owned();
    let mut last_error = String::new();
    for _ in 0..MAX_DRAFTS {
        turn.run(&mut chat, vec![Part::text(message)], &CancellationToken::new()).await?;
        let text = strip_code_fence(chat.last_answer());
        let Err(error) = check_draft(session, host, &path, &text).await else {
            run_blocking(|| files::write_atomically(&path, text.as_bytes()))?;
            return Ok(Plan { workflow: clotho_shared::yaml::parse(&path, &text)?, path, text });
        };
        last_error = format!("{error:#}").replace(&*path.to_string_lossy(), "workflow");
        message = format!("That is not valid. Write all of it again.\n{last_error}");
    }
    bail!("the model wrote no valid workflow in {MAX_DRAFTS} tries; the last had this error:\n{last_error}")
}

async fn check_draft(session: &Session, host: &dyn Host, path: &Path, text: &str) -> Result<()> {
    let workflow = run_blocking(|| Workflow::parse(path, text)?.with_files(session))?;
    workflow.inputs.resolve(Map::new()).context("every input needs a default")?;
    preflight(&workflow, session, host, &Owner::Client).await?;
    Ok(())
}

/// The tools that match the goal come first, in case there are too many to list.
fn describe_tools(session: &Session, ranking: &Ranking) -> String {
    let catalog = session.catalog();
    let grant = grant_of(None);
    let mut seen = HashSet::new();
    let tools = ranking
        .tools()
        .chain(&catalog.tools)
        .filter(|tool| grant.covers_tool(tool) && session.is_available(tool) && !session.always_denies(&tool.identity))
        .filter(|tool| seen.insert(&tool.identity.exposed));

    let mut lines = Vec::new();
    for tool in tools.take(MAX_TOOLS) {
        let parameters = outline(&tool.definition.input_schema.to_value_lossy());
        let description = one_line(&tool.definition.description, 200);
        lines.push(format!("- {} {parameters}: {description}", tool.identity.exposed));
    }
    lines.extend(diagnostics::unavailable_servers(session, &grant));
    lines.join("\n")
}

/// Models put code in a Markdown fence even when they are told not to.
fn strip_code_fence(answer: &str) -> String {
    let is_not_fence = |line: &&str| !line.starts_with("```");
    let fenced: Vec<_> = answer.lines().skip_while(is_not_fence).skip(1).take_while(is_not_fence).collect();
    let text = if fenced.is_empty() { answer.trim_end().to_owned() } else { fenced.join("\n") };
    text + "\n"
}

struct Planner<'a> {
    host: &'a dyn Host,
    ledger: Ledger,
    reported: Mutex<Reported>,
}

impl TurnObserver for Planner<'_> {
    fn show(&self, update: Update) {
        match update {
            Update::Warning(warning) if self.reported.lock().add(&warning) => {
                self.host.show(RunEvent::message(warning.to_string()))
            }
            Update::Spent { model, tokens } => {
                if let Err(error) = self.ledger.record(model, tokens) {
                    self.host.show(RunEvent::message(format!("{error:#}")));
                }
            }
            _ => {}
        }
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.host.ready()
    }

    fn caller(&self, _: Option<&ToolUse>) -> Box<dyn Caller> {
        self.host.caller("goal".into(), None)
    }
}
