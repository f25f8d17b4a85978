//! The routes of `zil serve`: `/invoke` and `/sessions`.

use std::sync::Arc;

use axum::response::Response;
use clotho_shared::bundle_agent::AgentSettings;
use clotho_shared::random_id;
use futures::StreamExt;
use http::StatusCode;
use http::request::Parts;
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::conversation::Conversation;
use super::progress::{Log, Outcome, Piece, Results, TurnEvent};
use super::responses::{ApiError, event_stream, json_response};
use super::route::ZilRoute;
use super::store::Store;
use super::turns::{RunningTurn, Turns};
use super::{MAX_BODY, spans};
use crate::mcp::{HttpCaller, read_body};

/// Outside a stream, each event has these keys, if only as null. In a stream, no key is null.
const EVENT_KEYS: [&str; 4] = ["type", "text", "tool_name", "args"];

pub(super) struct Zil {
    turns: Arc<Turns>,
    sessions: Store<Conversation>,
}

#[derive(Default, Deserialize)]
struct Body {
    message: Option<String>,
    session_id: Option<String>,
    workspace: Option<String>,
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
        route: ZilRoute,
        head: &Parts,
        body: Incoming,
        caller: HttpCaller,
    ) -> Result<Response, ApiError> {
        let body = read_body(body, MAX_BODY).await?;
        match route {
            ZilRoute::Invoke => {
                let admitted = self.turns.admit(caller, Body::parse(&body)?.message()?)?;
                Ok(self.reply(admitted.start(Arc::default(), Results::Dropped)?, &random_id()).await)
            }
            ZilRoute::Open => {
                let id = Body::parse(&body)?.session_id.filter(|id| !id.is_empty()).unwrap_or_else(random_id);
                self.sessions.get_or_insert(&caller.holder, &id, Conversation::default)?;
                Ok(json_response(StatusCode::CREATED, &json!({"session_id": id, "workspace": ""})))
            }
            ZilRoute::Send(id) => {
                spans::set_conversation(&caller, &id);
                let session = self.sessions.get(&caller.holder, &id).ok_or_else(no_such_session)?;
                let admitted = self.turns.admit(caller, Body::parse(&body)?.message()?)?;
                Ok(self.reply(admitted.start(session, Results::Dropped)?, &id).await)
            }
            ZilRoute::Stream(id) => {
                spans::set_conversation(&caller, &id);
                let admitted = self.turns.admit(caller, message_in_query(head)?)?;
                let session = self.sessions.get_or_insert(&admitted.caller().holder, &id, Conversation::default)?;
                Ok(self.stream(admitted.start(session, Results::Kept)?, id))
            }
            ZilRoute::Cancel(id) => match self.sessions.get(&caller.holder, &id) {
                Some(session) if session.cancel_turn().await => Ok(status_reply("cancelled", &id)),
                _ => Ok(status_reply("no_active_task", &id)),
            },
            ZilRoute::Close(id) => {
                self.sessions.remove(&caller.holder, &id).ok_or_else(no_such_session)?.cancel_turn().await;
                Ok(status_reply("closed", &id))
            }
        }
    }

    /// A turn that fails has the same reply as any other, since its caller needs to know which calls were made.
    async fn reply(&self, turn: RunningTurn, id: &str) -> Response {
        let outcome = turn.progress.outcome().await;
        let mut body = turn.progress.read(|log| {
            // As in Zil, what the model said before a call is left out, so the text events add up to `text`.
            let calls = log.events.iter().filter(|event| event.as_text().is_none()).map(event_json);
            let answer = Some(log.answer()).filter(|text| !text.is_empty()).map(text_json);
            let events = calls.chain(answer).chain(last_events(&outcome, log, self.turns.agent.name(), id));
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
        let error = if turn.progress.read(Log::has_calls) { error.without_retry() } else { error };
        body["detail"] = error.message.as_str().into();
        error.apply_to(json_response(StatusCode::OK, &body))
    }

    fn stream(&self, turn: RunningTurn, id: String) -> Response {
        let progress = turn.progress.clone();
        let agent = self.turns.agent.name().to_owned();
        let events = turn.follow().flat_map(move |piece| {
            futures::stream::iter(match piece {
                Piece::Event(event) => vec![event_json(&event)],
                Piece::End(outcome) => progress.read(|log| last_events(&outcome, log, &agent, &id)),
            })
        });
        event_stream(events.map(|event| without_nulls(event).to_string()))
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

fn text_json(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn event_json(event: &TurnEvent) -> Value {
    match event {
        TurnEvent::Text(text) => text_json(text),
        TurnEvent::ToolCall { tool, arguments } => {
            json!({"type": "tool_call", "tool_name": tool, "args": arguments.as_object()})
        }
        TurnEvent::ToolResult { tool, text, is_error } => {
            json!({"type": "tool_result", "tool_name": tool, "result": text, "metadata": {"is_error": is_error}})
        }
    }
}

fn last_events(outcome: &Outcome, log: &Log, agent: &str, id: &str) -> Vec<Value> {
    let usage = token_usage(log);
    let metadata = json!({"session_id": id, "app_name": agent, "stop_reason": outcome.name(), "token_usage": usage});
    let mut done = json!({"type": "done", "token_usage": usage, "metadata": without_nulls(metadata)});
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

fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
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
