//! The routes of `zil serve`: `/invoke` and `/sessions`.

use std::sync::Arc;

use axum::response::Response;
use clotho_shared::bundle_agent::AgentSettings;
use futures::StreamExt;
use http::StatusCode;
use http::request::Parts;
use hyper::body::Incoming;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::MAX_BODY;
use super::conversation::Conversation;
use super::progress::{Log, Outcome, Piece, Results, TurnEvent};
use super::responses::{ApiError, event_stream, json_response};
use super::store::{Store, new_id};
use super::turns::{RunningTurn, Turns};
use crate::mcp::{HttpCaller, read_body};

/// Outside a stream, each event has these keys, if only as null.
const EVENT_KEYS: [&str; 4] = ["type", "text", "tool_name", "args"];

pub(super) struct Zil {
    turns: Arc<Turns>,
    sessions: Store<Conversation>,
}

/// Each text is a session's id.
pub(super) enum Route {
    Invoke,
    Open,
    Send(String),
    Stream(String),
    Cancel(String),
    Close(String),
}

#[derive(Default, Deserialize)]
struct Body {
    message: Option<String>,
    session_id: Option<String>,
    workspace: Option<String>,
}

impl Route {
    pub(super) fn of(head: &Parts) -> Result<Self, ApiError> {
        let segments: Vec<_> = head.uri.path().trim_matches('/').split('/').collect();
        let decode = |id: &str| percent_decode_str(id).decode_utf8_lossy().into_owned();
        let (method, route) = match segments[..] {
            ["invoke"] => ("POST", Self::Invoke),
            ["sessions"] => ("POST", Self::Open),
            ["sessions", id, "messages"] if !id.is_empty() => ("POST", Self::Send(decode(id))),
            ["sessions", id, "stream"] if !id.is_empty() => ("GET", Self::Stream(decode(id))),
            ["sessions", id, "cancel"] if !id.is_empty() => ("POST", Self::Cancel(decode(id))),
            ["sessions", id] => ("DELETE", Self::Close(decode(id))),
            _ => {
                let message =
                    "there is no such route; the agent answers at /invoke, /sessions and /a2a, and its tools at /mcp";
                return Err(ApiError::new(StatusCode::NOT_FOUND, message));
            }
        };
        ApiError::require_method(head, method)?;
        Ok(route)
    }
}

impl Zil {
    pub(super) fn new(turns: Arc<Turns>, settings: &AgentSettings) -> Self {
        Self { turns, sessions: Store::new(settings) }
    }

    pub(super) fn sweep(&self) {
        self.sessions.sweep();
    }

    pub(super) async fn answer(
        &self,
        route: Route,
        head: &Parts,
        body: Incoming,
        caller: HttpCaller,
    ) -> Result<Response, ApiError> {
        let body = Body::parse(&read_body(head, body, MAX_BODY).await?)?;
        match route {
            Route::Invoke => {
                let turn = self.turns.admit(caller, body.message()?)?.start(Arc::default(), Results::Dropped)?;
                Ok(reply(turn, &new_id()).await)
            }
            Route::Open => {
                let id = body.session_id.filter(|id| !id.is_empty()).unwrap_or_else(new_id);
                self.sessions.get_or_insert(&caller.holder, &id, Conversation::default)?;
                Ok(json_response(StatusCode::CREATED, &json!({"session_id": id, "workspace": ""})))
            }
            Route::Send(id) => {
                let session = self.sessions.get(&caller.holder, &id).ok_or_else(no_such_session)?;
                let turn = self.turns.admit(caller, body.message()?)?.start(session, Results::Dropped)?;
                Ok(reply(turn, &id).await)
            }
            Route::Stream(id) => {
                let admitted = self.turns.admit(caller, message_in_query(head)?)?;
                let session = self.sessions.get_or_insert(admitted.holder(), &id, Conversation::default)?;
                Ok(stream(admitted.start(session, Results::Kept)?, id))
            }
            Route::Cancel(id) => {
                let was_in_turn = self.sessions.get(&caller.holder, &id).is_some_and(|session| session.cancel_turn());
                Ok(status_reply(if was_in_turn { "cancelled" } else { "no_active_task" }, &id))
            }
            Route::Close(id) => {
                self.sessions.remove(&caller.holder, &id).ok_or_else(no_such_session)?.cancel_turn();
                Ok(status_reply("closed", &id))
            }
        }
    }
}

impl Body {
    fn parse(bytes: &[u8]) -> Result<Self, ApiError> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
        if bytes.is_empty() {
            return Ok(Self::default());
        }

        let members = serde_json::from_slice::<Map<String, Value>>(bytes);
        let body = members
            .and_then(Self::deserialize)
            .map_err(|error| bad_request(format!(r#"the body must be JSON like {{"message": "Hello"}}: {error}"#)))?;
        if body.workspace.as_ref().is_some_and(|folder| !folder.is_empty()) {
            return Err(bad_request("a caller cannot choose a `workspace`; leave it out"));
        }
        Ok(body)
    }

    fn message(self) -> Result<String, ApiError> {
        self.message.ok_or_else(|| bad_request("the body needs a `message`"))
    }
}

fn message_in_query(head: &Parts) -> Result<String, ApiError> {
    let mut pairs = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let message = pairs.find(|(key, _)| key == "message").map(|(_, message)| message.into_owned());
    message.ok_or_else(|| bad_request("the query needs a `message`"))
}

/// A turn that fails has the same reply as any other, since its caller needs to know which calls were made.
async fn reply(turn: RunningTurn, id: &str) -> Response {
    let outcome = turn.progress.outcome().await;
    let mut body = turn.progress.read(|log| {
        let events = log.events.iter().map(event_json).chain(last_events(&outcome, log, id));
        let with_fixed_keys = |event: Value| Value::from_iter(EVENT_KEYS.map(|key| (key, event[key].clone())));
        json!({
            "text": log.answer(),
            "session_id": id,
            "stop_reason": outcome.name(),
            "token_usage": token_usage(log),
            "events": Value::from_iter(events.map(with_fixed_keys)),
        })
    });

    let Outcome::Failed(error) = outcome else { return json_response(StatusCode::OK, &body) };
    body["detail"] = error.message.as_str().into();
    error.apply_to(json_response(StatusCode::OK, &body))
}

fn stream(turn: RunningTurn, id: String) -> Response {
    let progress = turn.progress.clone();
    let events = turn.follow().flat_map(move |piece| {
        futures::stream::iter(match piece {
            Piece::Event { event, .. } => vec![event_json(&event)],
            Piece::End(outcome) => progress.read(|log| last_events(&outcome, log, &id)),
        })
    });
    event_stream(events.map(|event| event.to_string()))
}

fn event_json(event: &TurnEvent) -> Value {
    match event {
        TurnEvent::Text(text) => json!({"type": "text", "text": text}),
        TurnEvent::ToolCall { tool, arguments } => json!({"type": "tool_call", "tool_name": tool, "args": arguments}),
        TurnEvent::ToolResult { tool, text, is_error } => {
            json!({"type": "tool_result", "tool_name": tool, "result": text, "metadata": {"is_error": is_error}})
        }
    }
}

fn last_events(outcome: &Outcome, log: &Log, id: &str) -> Vec<Value> {
    let usage = token_usage(log);
    let metadata = json!({"session_id": id, "stop_reason": outcome.name(), "token_usage": usage});
    let mut done = json!({"type": "done", "token_usage": usage, "metadata": metadata});
    match outcome {
        Outcome::Cancelled => {
            done["text"] = "Cancelled by user".into();
            vec![done]
        }
        Outcome::Failed(error) => vec![json!({"type": "error", "text": error.message}), done],
        _ => vec![done],
    }
}

/// It is null if the provider gave no counts.
fn token_usage(log: &Log) -> Value {
    let total = log.input_tokens.saturating_add(log.output_tokens);
    if total == 0 {
        Value::Null
    } else {
        json!({"input": log.input_tokens, "output": log.output_tokens, "total": total})
    }
}

fn status_reply(status: &str, id: &str) -> Response {
    json_response(StatusCode::OK, &json!({"status": status, "session_id": id}))
}

fn bad_request(message: impl Into<String>) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, message)
}

fn no_such_session() -> ApiError {
    let message = "there is no such session: it has ended, or another replica has it; POST /sessions opens one";
    ApiError::new(StatusCode::NOT_FOUND, message)
}
