//! The `agent` tool: a turn of its own, with a fresh context, in its parent's session and under its parent's rules.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_core::meta_tools::{self, AGENT};
use clotho_gateway_core::{Grant, Output};
use clotho_shared::Selector;
use clotho_shared::config::Toolset;
use clotho_shared::json::Json;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::agent::transcript::CANCELLED;
use crate::agent::{Chat, ChatTools, Ending, Part, ToolUse, Turn, TurnObserver, TurnOptions, TurnWarning, Update};

/// A sub-agent at this depth has no `agent` tool.
pub(super) const MAX_DEPTH: usize = 3;
/// In one turn of the user's, at all depths together.
const MAX_AGENTS: usize = 10;
const ROLE: &str = "Another agent has handed you a task, and nobody will reply to you. It gets only your last message, \
    so put everything that it needs to know there.";

pub(super) fn definition() -> Value {
    json!({
        "name": AGENT,
        "description": "Hands a task to a sub-agent, and returns its final message. Use it for searches and other work whose \
            details you do not need. It sees nothing of this chat. Several calls in one answer run side by side.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "description": {"type": "string", "description": "A few words, for the user."},
                "prompt": {"type": "string", "description": "The whole task, and what to report."},
                "tools": {"type": "array", "items": {"type": "string"}, "description": "Its tools; all of yours by default."},
            },
            "required": ["description", "prompt"],
        },
    })
}

#[derive(Deserialize)]
struct Task {
    prompt: String,
    tools: Option<Vec<Selector>>,
}

impl Turn<'_> {
    /// Boxed, since it is recursive.
    pub(super) fn run_sub_agent<'a>(
        &'a self,
        tools: &'a ChatTools,
        call: &'a str,
        arguments: &'a Json,
    ) -> BoxFuture<'a, Result<Output>> {
        Box::pin(async move {
            let task: Task = serde_json::from_value(arguments.to_value()?).context("wrong arguments for agent")?;
            ensure!(!task.prompt.trim().is_empty(), "the prompt is empty; give the sub-agent its whole task");
            let grant = &self.narrow_grant(task.tools)?;
            let started = tools.sub_agent_count.fetch_add(1, Ordering::Relaxed);
            ensure!(started < MAX_AGENTS, "a turn may start {MAX_AGENTS} sub-agents; do the rest of the work yourself");

            let turn_options = &TurnOptions {
                agent_name: Some("sub-agent".into()),
                role: Some(ROLE.into()),
                max_steps: self.turn_options.max_steps,
                chat_tools: Some(ChatTools { depth: tools.depth + 1, ..tools.clone() }),
                ..TurnOptions::default()
            };
            let observer = &SubAgentObserver { parent: self.observer, call, open_calls: Mutex::default() };
            let turn = Turn { grant, observer, turn_options, ..*self };

            let mut chat = Chat::default();
            let ending = turn.run(&mut chat, vec![Part::text(task.prompt)], &CancellationToken::new()).await;
            Ok(report(ending.context("the sub-agent failed")?, chat.last_answer()))
        })
    }

    fn narrow_grant(&self, selectors: Option<Vec<Selector>>) -> Result<Grant> {
        let mut grant = self.grant.clone();
        // Models send an empty list for "not set".
        let Some(selectors) = selectors.filter(|selectors| !selectors.is_empty()) else { return Ok(grant) };

        let catalog = self.session.catalog();
        for selector in &selectors {
            let picks_one =
                catalog.tools.iter().any(|tool| selector.matches(&tool.identity) && grant.covers_tool(tool));
            let is_meta_tool = meta_tools::ALL.iter().any(|name| selector.matches_name(name));
            ensure!(picks_one || is_meta_tool, "you have no tool `{}` to hand on", selector.as_str());
        }
        grant.narrowed_to.push(Toolset { tools: Some(selectors), ..Toolset::default() });
        Ok(grant)
    }
}

fn report(ending: Ending, answer: &str) -> Output {
    let problem = match ending {
        Ending::Done if !answer.trim().is_empty() => return Output::text(answer),
        Ending::Done => "gave no answer",
        Ending::OutOfSteps => "reached its limit of steps",
        Ending::OutOfTokens => "reached the model's limit on an answer's length",
        Ending::Refused => "refused to answer",
        Ending::Cancelled => "was cancelled",
    };
    Output::failure(format!("{answer}\n[The sub-agent {problem}.]").trim_start())
}

/// Shows a sub-agent's calls and spending as part of its parent's turn, and nothing of what it says.
struct SubAgentObserver<'a> {
    parent: &'a dyn TurnObserver,
    call: &'a str,
    open_calls: Mutex<HashSet<String>>,
}

impl SubAgentObserver<'_> {
    /// Some providers number their calls from 0 in each answer.
    fn unique_id(&self, id: &str) -> String {
        format!("{}/{id}", self.call)
    }
}

impl TurnObserver for SubAgentObserver<'_> {
    fn show(&self, update: Update) {
        match update {
            Update::CallBegan { id, tool, arguments, parent } => {
                let id = &self.unique_id(id);
                let parent = &parent.map_or_else(|| self.call.into(), |parent| self.unique_id(parent));
                self.open_calls.lock().insert(id.clone());
                self.parent.show(Update::CallBegan { id, tool, arguments, parent: Some(parent) });
            }
            Update::CallOutput { id, text } => self.parent.show(Update::CallOutput { id: &self.unique_id(id), text }),
            Update::CallEnded { id, is_error, text, change } => {
                let id = &self.unique_id(id);
                self.open_calls.lock().remove(id);
                self.parent.show(Update::CallEnded { id, is_error, text, change });
            }
            Update::Warning(TurnWarning::Setup(_) | TurnWarning::TooManyTools(_))
            | Update::Offered { .. }
            | Update::Text(_)
            | Update::Thought(_)
            | Update::Usage { .. } => {}
            Update::Warning(_) | Update::OutcomeUnknown | Update::Spent { .. } => self.parent.show(update),
        }
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.parent.ready()
    }

    fn caller(&self, call: Option<&ToolUse>) -> Box<dyn Caller> {
        let id = call.map_or_else(|| self.call.into(), |call| self.unique_id(&call.id));
        self.parent.caller(Some(&ToolUse { id, name: String::new(), arguments: Value::Null }))
    }
}

impl Drop for SubAgentObserver<'_> {
    /// A cancelled turn drops its sub-agents in the middle of their calls.
    fn drop(&mut self) {
        for id in self.open_calls.get_mut().iter() {
            self.parent.show(Update::CallEnded { id, is_error: true, text: CANCELLED, change: None });
        }
    }
}
