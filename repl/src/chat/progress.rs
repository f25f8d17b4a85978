//! A workflow's events, as lines for a user or as JSON.

use std::time::Duration;

use agent_client_protocol_schema::v1::{SessionUpdate, ToolCallStatus};
use clotho_shared::text::one_line;
use clotho_shared::wire::{EventKind, RunEvent};
use console::style;
use serde_json::json;

use super::screen::{output_of, text_in};
use crate::cli::Reporting;
use crate::terminal;

#[derive(Default)]
pub(crate) struct Progress {
    pub(super) reporting: Reporting,
    pub(super) running: Vec<String>,
    /// The id of the run that has started, and not yet ended.
    pub(crate) unfinished_run: Option<String>,
    /// Events that were on their way when the user stopped following are dropped.
    pub(crate) is_muted: bool,
}

impl Progress {
    pub(crate) fn new(reporting: Reporting) -> Self {
        Self { reporting, ..Self::default() }
    }

    pub(super) fn show(&mut self, event: &RunEvent) {
        if self.is_muted {
            return;
        }
        match event.kind {
            EventKind::WorkflowStart => self.unfinished_run = Some(event.run_id.clone()),
            EventKind::WorkflowEnd => self.unfinished_run = None,
            _ => {}
        }
        if self.reporting.json {
            return terminal::print_event(event);
        }

        let step = one_line(&event.step_id, 200);
        let data = &event.data;
        match event.kind {
            EventKind::StepStart => self.running.push(step.clone()),
            EventKind::StepEnd | EventKind::Error => self.running.retain(|other| *other != step),
            _ => {}
        }

        let text = |value: &serde_json::Value| one_line(value.as_str().unwrap_or_default(), 300);
        let message = event.message.as_deref().unwrap_or_default();
        let error = event.error.as_deref().unwrap_or_default();
        let is_handled = data["onError"].is_string() && data["status"] == "failed";

        let (mark, line) = match event.kind {
            EventKind::WorkflowStart => return terminal::note(&format!("Run {} of {message}", event.run_id)),
            EventKind::Message if step.is_empty() => return terminal::warning(message),
            EventKind::Message => return terminal::warning(&format!("{step}: {message}")),
            // A terminal has the spinner for this.
            EventKind::StepStart if !terminal::has_user() => (style("…").dim(), step),
            EventKind::StepEnd => (style("✓").green(), format!("{step} ({})", cost(event))),
            EventKind::StepSkipped => (style("-").dim(), format!("{step}: {}", text(&data["reason"]))),
            // The server's error text is meant for the workflow's author, so a handled failure hides it.
            EventKind::Error if is_handled && !self.reporting.verbose => {
                let handler = text(&data["onError"]);
                let line = format!("{step} failed, so {handler} takes over (`clotho runs {}` says why)", event.run_id);
                (style("!").yellow(), line)
            }
            EventKind::Error => (style("✗").red(), format!("{step}: {}", one_line(error, 600))),
            EventKind::ToolCall if self.reporting.verbose && data["phase"] == "start" => {
                (style(" ").dim(), format!("{step}: {} {}", text(&data["tool_name"]), text(&data["input"])))
            }
            _ => return,
        };
        terminal::write_stderr(format_args!("{} {line}", mark.for_stderr()));
    }
}

/// A chat's turn in the same events, for `agent --json`.
pub(super) fn as_event(update: &SessionUpdate) -> Option<RunEvent> {
    let data = match update {
        SessionUpdate::AgentMessageChunk(chunk) => return Some(RunEvent::output(text_in(&chunk.content))),
        SessionUpdate::ToolCall(call) => {
            let input = call.raw_input.as_ref().map(ToString::to_string);
            json!({"phase": "start", "tool_name": call.title, "tool_call_id": call.tool_call_id, "input": input})
        }
        SessionUpdate::ToolCallUpdate(update) if update.fields.status != Some(ToolCallStatus::InProgress) => {
            let output = output_of(update);
            let error = output.filter(|_| update.fields.status == Some(ToolCallStatus::Failed));
            json!({"phase": "end", "tool_call_id": update.tool_call_id, "output": output, "error": error})
        }
        _ => return None,
    };
    Some(RunEvent::new(EventKind::ToolCall, data))
}

fn cost(event: &RunEvent) -> String {
    let seconds = event.duration.as_ref().and_then(|text| text.trim_end_matches('s').parse().ok()).unwrap_or_default();
    let tokens = event.tokens.filter(|tokens| tokens.total > 0).map(|tokens| format!(", {} tokens", tokens.total));
    let duration = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    terminal::duration(duration) + &tokens.unwrap_or_default()
}
