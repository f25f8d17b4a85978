//! Shows what the daemon sends while a request is open, and puts its questions to the user.

use std::time::{Duration, Instant};

use agent_client_protocol_schema::v1::{
    ContentBlock, RequestPermissionRequest, SessionNotification, SessionUpdate, ToolCallContent, ToolCallStatus,
    ToolCallUpdate,
};
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;
use clotho_shared::rpc::connection::{Incoming, Responder};
use clotho_shared::wire::{NOTICE, Notice, NoticeKind, RUN_EVENT, RunEvent};

use super::calls::Calls;
use super::parts::Parts;
use super::progress::{Progress, as_event};
use super::status::{Status, typed_rows};
use super::{form, permission};
use crate::terminal::{self, Input, live};

/// The live area is redrawn this often.
const FRAME: Duration = Duration::from_millis(50);
const THINKING: &str = "thinking";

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
    /// Whether to say that Esc interrupts this turn.
    pub(super) offers_escape: bool,
    parts: Parts,
    calls: Calls,
    /// There is a live area only while there is something to wait for.
    status: Option<Status>,
    typed: String,
    next_frame: Option<Instant>,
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

        let was_live = live::is_shown();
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

        // Printing has erased it, and it would flicker if it waited for the next frame.
        if was_live && !live::is_shown() {
            self.draw();
        }
    }

    async fn ask(&mut self, method: &str, params: &Json, responder: Responder, input: &mut Input) {
        self.start_line();
        let question = async {
            let answer = match method {
                "session/request_permission" => {
                    let request: RequestPermissionRequest =
                        params.read().map_err(|error| RpcError::invalid_params(error.to_string()))?;
                    self.calls.note_question(&request.tool_call);
                    permission::ask(request, input).await?
                }
                "elicitation/create" => form::fill(&params.to_value_lossy(), input).await,
                _ => return Err(RpcError::new(RpcError::METHOD_NOT_FOUND, format!("there is no method {method}"))),
            };
            Ok(Json::of(&answer))
        };

        // The call that asked may be over before the user answers.
        let asked = Instant::now();
        responder.respond_with(question).await;
        self.calls.discount(asked.elapsed());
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

    /// Draws the next frame of the live area, when there is one.
    pub(crate) async fn tick(&mut self) {
        if self.status.is_none() || !live::is_available() {
            return std::future::pending().await;
        }
        tokio::time::sleep_until(self.next_frame.unwrap_or_else(Instant::now).into()).await;
        self.draw();
    }

    fn draw(&mut self) {
        let Some(status) = self.status.as_ref().filter(|_| live::is_available()) else { return };
        let width = terminal::stderr_width().unwrap_or_default();
        if !self.parts.may_hold_terminal() {
            let mut rows = self.parts.preview(width);
            rows.extend(self.calls.live_rows(&status.spinner()));
            rows.extend(status.row(width, self.offers_escape).filter(|_| self.calls.is_empty()));
            rows.extend(typed_rows(&self.typed, width));
            live::show(&rows);
        }
        self.next_frame = Some(Instant::now() + FRAME);
    }

    /// Shows what the user has typed ahead during a turn. An empty text removes it.
    pub(crate) fn set_typed(&mut self, text: &str) {
        text.clone_into(&mut self.typed);
    }

    pub(crate) fn begin_turn(&mut self) {
        self.calls = Calls::default();
        self.wait_for(THINKING);
    }

    /// Stops the live area, and ends the line on which the terminal has echoed `^C`.
    pub(crate) fn interrupt(&mut self) {
        let has_own_line = self.parts.may_hold_terminal() || live::is_shown();
        self.status = None;
        self.start_line();
        if !has_own_line && terminal::has_user() {
            terminal::write_stderr("");
        }
    }

    /// Leaves the cursor at the start of a clean line, with nothing live.
    pub(crate) fn reset(&mut self) {
        live::erase();
        self.parts.end_turn();
        terminal::note_lines(&self.calls.abandon());
        self.status = None;
        self.offers_escape = false;
    }

    fn wait_for(&mut self, what: &str) {
        match &mut self.status {
            Some(status) => status.set(what),
            None => self.status = Some(Status::new(what)),
        }
    }

    pub(super) fn start_line(&mut self) {
        live::erase();
        self.parts.flush();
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

        if let Some(status) = &mut self.status {
            status.saw_output();
        }
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => self.parts.push_answer(text_in(&chunk.content)),
            SessionUpdate::AgentThoughtChunk(chunk) if self.showing == Showing::Everything => {
                self.parts.push_thought(text_in(&chunk.content));
            }
            SessionUpdate::UserMessageChunk(chunk) => {
                terminal::note_lines(&self.calls.abandon());
                self.parts.show_message(text_in(&chunk.content));
            }
            SessionUpdate::ToolCall(call) => {
                self.parts.begin_calls();
                self.calls.begin(&call);
            }
            SessionUpdate::ToolCallUpdate(update) => self.show_call(&update),
            _ => {}
        }
    }

    fn show_call(&mut self, update: &ToolCallUpdate) {
        match update.fields.status {
            Some(ToolCallStatus::Completed) if self.showing == Showing::AnswerAndFailures => self.calls.forget(update),
            Some(ToolCallStatus::Completed | ToolCallStatus::Failed) => {
                terminal::note_lines(&self.calls.end(update, self.showing != Showing::History));
            }
            _ => return self.calls.set_output(update),
        }

        if let Some(status) = &mut self.status {
            *status = Status::new(THINKING);
        }
    }
}

pub(super) fn text_in(block: &ContentBlock) -> &str {
    if let ContentBlock::Text(content) = block { &content.text } else { "" }
}

pub(super) fn output_of(update: &ToolCallUpdate) -> Option<&str> {
    update.fields.content.iter().flatten().find_map(|content| match content {
        ToolCallContent::Content(content) => Some(text_in(&content.content)),
        _ => None,
    })
}
