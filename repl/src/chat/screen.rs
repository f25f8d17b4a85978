//! Shows what the daemon sends while a request is open, and puts its questions to the user.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use agent_client_protocol_schema::v1::{
    ContentBlock, SessionNotification, SessionUpdate, ToolCallContent, ToolCallStatus, ToolCallUpdate,
};
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;
use clotho_shared::rpc::connection::{Incoming, Responder};
use clotho_shared::text::{one_line, printable};
use clotho_shared::wire::{NOTICE, Notice, NoticeKind, RUN_EVENT, RunEvent};
use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::markdown::Markdown;
use super::progress::{Progress, as_event};
use super::{form, permission};
use crate::terminal::{self, Input};

/// A wait shorter than this gets no spinner.
const SPINNER_DELAY: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Showing {
    #[default]
    Everything,
    AnswerAndFailures,
    /// A stored chat, which has no times.
    History,
    /// JSON, one event to a line.
    Events,
    Nothing,
}

#[derive(Default)]
pub(crate) struct Screen {
    pub(crate) showing: Showing,
    /// Whether to show changes in the daemon, which a single command has no use for.
    pub(crate) shows_events: bool,
    pub(crate) progress: Progress,
    answer: Markdown,
    calls: BTreeMap<String, (String, Instant)>,
    waiting: Option<(String, Instant)>,
    spinner: Option<ProgressBar>,
    typed: String,
}

pub(crate) fn notice_in(incoming: &Incoming) -> Option<Notice> {
    if incoming.method == NOTICE { incoming.params.read().ok() } else { None }
}

impl Screen {
    pub(crate) async fn handle(&mut self, incoming: Incoming, input: &mut Input) {
        let Incoming { method, params, responder } = incoming;
        if let Some(responder) = responder {
            return self.ask(&method, &params, responder, input).await;
        }

        let shown = match method.as_str() {
            NOTICE => params.read().map(|notice| self.show_notice(&notice)),
            RUN_EVENT => params.read().map(|event| self.show_progress(&event)),
            "session/update" if self.showing != Showing::Nothing => {
                params.read().map(|notification: SessionNotification| self.show(notification.update))
            }
            _ => Ok(()),
        };
        if let Err(error) = shown {
            self.start_line();
            terminal::warning(&format!("cannot show a {method} from the daemon: {error}"));
        }
    }

    async fn ask(&mut self, method: &str, params: &Json, responder: Responder, input: &mut Input) {
        let question = async {
            let answer = match method {
                "session/request_permission" => permission::ask(params, input).await?,
                "elicitation/create" => form::fill(&params.to_value_lossy(), input).await,
                _ => return Err(RpcError::new(RpcError::METHOD_NOT_FOUND, format!("there is no method {method}"))),
            };
            Ok(Json::of(&answer))
        };
        self.start_line();

        // The call that asked may be over before the user answers.
        let asked = Instant::now();
        responder.respond_with(question).await;
        for (_, started) in self.calls.values_mut() {
            *started += asked.elapsed();
        }
    }

    fn show_notice(&mut self, notice: &Notice) {
        match notice.kind {
            NoticeKind::Progress => self.wait_for(&notice.text),
            NoticeKind::Event if !self.shows_events => {}
            NoticeKind::Event => {
                self.start_line();
                terminal::note(&notice.text);
            }
            NoticeKind::Warning => {
                self.start_line();
                terminal::warning(&notice.text);
            }
        }
    }

    /// Draws the spinner, when there is something to wait for.
    pub(crate) async fn tick(&mut self) {
        let Some((text, since)) = self.waiting.clone() else { return std::future::pending().await };
        tokio::time::sleep(Duration::from_millis(80)).await;
        if since.elapsed() > SPINNER_DELAY && !self.answer.is_mid_line() {
            let style = ProgressStyle::with_template("{spinner} {wide_msg:.dim}").expect("the template is valid");
            let spinner = self.spinner.get_or_insert_with(|| ProgressBar::new_spinner().with_style(style));
            spinner.set_message(if self.typed.is_empty() { text } else { format!("{text} > {}", self.typed) });
            spinner.tick();
        }
    }

    /// Shows what the user has typed ahead during a turn. An empty text removes it.
    pub(crate) fn set_typed(&mut self, text: &str) {
        self.typed = one_line(text, 200);
    }

    pub(crate) fn begin_turn(&mut self) {
        self.calls.clear();
        self.wait_for("thinking");
    }

    /// Ends the line on which the terminal has echoed `^C`.
    pub(crate) fn interrupt(&mut self) {
        let has_own_line = self.answer.is_mid_line() || self.spinner.is_some();
        self.reset();
        if !has_own_line && terminal::has_user() {
            terminal::write_stderr("");
        }
    }

    /// Leaves the cursor at the start of a clean line, with nothing spinning.
    pub(crate) fn reset(&mut self) {
        self.waiting = None;
        self.start_line();
        self.answer = Markdown::default();
    }

    fn wait_for(&mut self, what: &str) {
        let since = self.waiting.take().map_or_else(Instant::now, |(_, since)| since);
        self.waiting = Some((one_line(what, 200), since));
    }

    pub(super) fn start_line(&mut self) {
        self.hide_spinner();
        terminal::write(self.answer.end_line());
    }

    fn hide_spinner(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }

    fn show_progress(&mut self, event: &RunEvent) {
        if event.delta.is_none() || self.progress.reporting.json {
            self.start_line();
        }
        self.progress.show(event);
        if !self.progress.running.is_empty() {
            self.wait_for(&self.progress.running.join(", "));
        }
    }

    fn show(&mut self, update: SessionUpdate) {
        if self.showing == Showing::Events {
            self.start_line();
            if let Some(event) = as_event(&update) {
                terminal::print_event(&event);
            }
            return;
        }

        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                self.waiting = None;
                self.hide_spinner();
                terminal::write(self.answer.push(text_in(&chunk.content)));
            }
            SessionUpdate::UserMessageChunk(chunk) => {
                self.reset();
                let message = one_line(text_in(&chunk.content), 400);
                terminal::write(format_args!("{}\n", style(format!("> {message}")).bold()));
            }
            SessionUpdate::ToolCall(call) => {
                self.reset();
                let line = format!("{} {}", one_line(&call.title, 64), summarise(&call.raw_input.unwrap_or_default()));
                self.wait_for(&line);
                self.calls.insert(call.tool_call_id.to_string(), (line.trim_end().into(), Instant::now()));
            }
            SessionUpdate::ToolCallUpdate(update) => self.show_call(&update),
            _ => {}
        }
    }

    fn show_call(&mut self, update: &ToolCallUpdate) {
        let id = update.tool_call_id.to_string();
        let Some((line, started)) = self.calls.get(&id).cloned() else { return };
        let output = output_of(update).unwrap_or_default();
        let time = if self.showing == Showing::History {
            String::new()
        } else {
            format!(" ({})", terminal::duration(started.elapsed()))
        };
        let time = style(time).for_stderr().dim();

        match update.fields.status {
            Some(ToolCallStatus::Completed) if self.showing == Showing::AnswerAndFailures => {}
            Some(ToolCallStatus::Completed) => {
                self.start_line();
                terminal::write_stderr(format_args!("{} {line}{time}", style("✓").for_stderr().green()));
            }
            Some(ToolCallStatus::Failed) => {
                self.start_line();
                let mark = style("✗").for_stderr().red();
                terminal::write_stderr(format_args!("{mark} {line}{time}: {}", one_line(output, 300)));
            }
            _ => return self.wait_for(&format!("{line}: {output}")),
        }

        self.calls.remove(&id);
        let next = self.calls.values().next().map_or("thinking".into(), |(line, _)| line.clone());
        self.wait_for(&next);
    }
}

pub(super) fn text_in(block: &ContentBlock) -> &str {
    if let ContentBlock::Text(content) = block { &content.text } else { "" }
}

fn summarise(arguments: &Value) -> String {
    let pair = |(name, value): (&String, &Value)| {
        format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), printable))
    };
    let pairs: Vec<_> = arguments.as_object().into_iter().flatten().map(pair).collect();
    one_line(&pairs.join(" "), 60)
}

pub(super) fn output_of(update: &ToolCallUpdate) -> Option<&str> {
    update.fields.content.iter().flatten().find_map(|content| match content {
        ToolCallContent::Content(content) => Some(text_in(&content.content)),
        _ => None,
    })
}
