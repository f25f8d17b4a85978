//! `goal`: a model writes the workflow.

use anyhow::{Context, Result, bail};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::journal;
use clotho_gateway_core::{Grant, STARTUP_TIMEOUT, Session, diagnostics};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Toolset;
use clotho_shared::files;
use clotho_shared::text::one_line;
use clotho_shared::wire::{Plan, RunEvent};
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::Host;
use super::load::Workflow;
use super::preflight::preflight;
use super::work::grant_of;
use crate::agent::{Chat, Model, Part, ToolUse, Turn, TurnObserver, TurnOptions, Update};

const MAX_DRAFTS: usize = 3;
const MAX_TOOLS: usize = 60;
const FORMAT: &str = include_str!("format.md");

/// Has a workflow written until it passes every check, and saves it in the home.
pub(crate) async fn plan(session: &Session, host: &dyn Host, goal: &str) -> Result<Plan> {
    let home = session.gateway.home.as_ref().context("this gateway has no home to save a workflow in")?;
    let (model, path) =
        (&Model::require(session, &host.model_options())?, home.goals().join(format!("{}.yaml", journal::new_id())));
    let caller = host.caller("goal".into());
    session.wait_for_startup(STARTUP_TIMEOUT, |_| true, |names| caller.waiting_for(names)).await;
    let turn_options = &TurnOptions {
        role: Some(format!("{FORMAT}\n{}", run_blocking(|| tools_for(session, goal)))),
        ..TurnOptions::default()
    };
    let grant = &Grant { toolset: Toolset { tools: Some(Vec::new()), ..Toolset::default() }, ..grant_of(None) };
    let turn = Turn { session, grant, model, observer: &Planner(host), turn_options };
    let (mut chat, mut message) = (Chat::open(None, "", &session.client.folder).await?, goal.to_owned());
    let mut fault = String::new();
    for _ in 0..MAX_DRAFTS {
        turn.run(&mut chat, vec![Part::text(message)], &CancellationToken::new()).await?;
        let text = unfenced(chat.last_answer());
        let checked = async {
            preflight(&run_blocking(|| Workflow::parse(&path, &text)?.with_files(session))?, session, host).await
        };
        match checked.await {
            Ok(_) => {
                run_blocking(|| files::write_atomically(&path, text.as_bytes()))?;
                return Ok(Plan { workflow: clotho_shared::yaml::parse(&path, &text)?, path, text });
            }
            Err(error) => fault = format!("{error:#}").replace(&*path.to_string_lossy(), "workflow"),
        }
        message = format!("That is not valid. Write all of it again.\n{fault}");
    }
    bail!("the model wrote no valid workflow in {MAX_DRAFTS} tries; the last had this fault:\n{fault}")
}

/// Those that fit the goal come first, in case there are too many.
fn tools_for(session: &Session, goal: &str) -> String {
    let (catalog, grant, mut seen) = (session.catalog(), grant_of(None), std::collections::HashSet::new());
    let usable = catalog
        .search(goal)
        .chain(&catalog.tools)
        .filter(|tool| session.is_available(tool) && !session.always_denies(&tool.identity));
    let lines = usable.filter(|tool| seen.insert(&tool.identity.exposed)).take(MAX_TOOLS).map(|tool| {
        let (description, schema) = (&tool.definition.description, tool.definition.input_schema.to_value_lossy());
        format!("- {} {}: {}", tool.identity.exposed, crate::pipeline::outline(&schema), one_line(description, 200))
    });
    lines.chain(diagnostics::unavailable_servers(session, &grant)).collect::<Vec<_>>().join("\n")
}

/// Models put a fence round code, whatever they are told.
fn unfenced(answer: &str) -> String {
    let is_fence = |line: &&str| line.starts_with("```");
    let fenced: Vec<_> =
        answer.lines().skip_while(|line| !is_fence(line)).skip(1).take_while(|line| !is_fence(line)).collect();
    if fenced.is_empty() { answer.trim_end().to_owned() + "\n" } else { fenced.join("\n") + "\n" }
}

struct Planner<'a>(&'a dyn Host);

impl TurnObserver for Planner<'_> {
    fn show(&self, update: Update) {
        if let Update::Warning(text) = update {
            self.0.show(RunEvent::message(text));
        }
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.0.ready()
    }

    fn caller(&self, _: Option<&ToolUse>) -> Box<dyn Caller> {
        self.0.caller("goal".into())
    }
}
