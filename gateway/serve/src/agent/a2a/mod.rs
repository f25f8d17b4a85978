//! A2A 0.3 over JSON-RPC. Each message is one task, and the tasks of a context share a conversation.

mod card;
mod params;
mod task;

use std::sync::Arc;

use axum::response::Response;
use clotho_gateway_base::traces::Span;
use clotho_gateway_core::door::spans::redacted;
use clotho_shared::bundle_agent::AgentSettings;
use clotho_shared::json::Json;
use clotho_shared::random_id;
use clotho_shared::rpc::{Message, RpcError};
use clotho_shared::text::one_line;
use futures::StreamExt;
use futures::stream::BoxStream;
use http::StatusCode;
use hyper::body::Incoming;
use serde_json::{Value, json};

pub(super) use self::card::Card;
use self::params::{SendParams, TaskParams};
use self::task::Task;
use super::conversation::Conversation;
use super::progress::Results;
use super::responses::{ApiError, event_stream};
use super::store::{Expires, Store};
use super::turns::{RunningTurn, Turns};
use super::{MAX_BODY, spans};
use crate::mcp::{HttpCaller, read_body, rpc_response};

const TASK_NOT_FOUND: i64 = -32001;
const TASK_NOT_CANCELABLE: i64 = -32002;
const PUSH_NOT_SUPPORTED: i64 = -32003;
const UNSUPPORTED_OPERATION: i64 = -32004;
const CONTENT_TYPE_NOT_SUPPORTED: i64 = -32005;

pub(super) struct A2a {
    turns: Arc<Turns>,
    contexts: Store<Conversation>,
    tasks: Store<Task>,
}

enum Reply {
    One(Value),
    Stream(BoxStream<'static, Value>),
}

enum Failure {
    Rpc(RpcError),
    /// It has an HTTP status of its own, such as the one that tells a client to come back later.
    Http(ApiError),
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        Self::Rpc(error)
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        match error.status {
            StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE => {
                Self::Rpc(RpcError::invalid_params(error.message))
            }
            _ => Self::Http(error),
        }
    }
}

async fn read_request(body: Incoming) -> Result<(Json, String, Json), Failure> {
    let body = read_body(body, MAX_BODY).await.map_err(|error| Failure::Http(error.into()))?;
    let error = match Message::parse(&body) {
        Some(Message::Request { id, method, params }) => return Ok((id, method, params)),
        None if Json::parse(body).is_err() => RpcError::new(RpcError::PARSE_ERROR, "the body is not JSON"),
        _ => RpcError::new(RpcError::INVALID_REQUEST, "expected one JSON-RPC request, with an `id` and a `method`"),
    };
    Err(error.into())
}

impl A2a {
    pub(super) fn new(turns: Arc<Turns>, settings: &AgentSettings) -> Self {
        Self { turns, contexts: Store::new(settings), tasks: Store::new(settings) }
    }

    pub(super) fn sweep(&self) {
        self.contexts.sweep();
        self.tasks.sweep();
    }

    pub(super) async fn answer(&self, body: Incoming, caller: HttpCaller) -> Response {
        let (id, method, params) = match read_request(body).await {
            Ok(request) => request,
            Err(failure) => return failure.into_response(Json::NULL),
        };
        Span::current().set("rpc.method", redacted(&caller.session, &method));

        match self.dispatch(&method, &params, caller).await {
            Ok(Reply::One(result)) => {
                rpc_response(StatusCode::OK, &Message::Response { id, outcome: Ok(Json::of(&result)) })
            }
            Ok(Reply::Stream(results)) => {
                let id = id.to_value_lossy();
                let as_response = move |result| json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string();
                event_stream(results.map(as_response))
            }
            Err(failure) => failure.into_response(id),
        }
    }

    async fn dispatch(&self, method: &str, params: &Json, caller: HttpCaller) -> Result<Reply, Failure> {
        let named_task = || self.task(&caller, &params::read::<TaskParams>(params)?.id);
        match method {
            "message/send" => {
                let params: SendParams = params::read(params)?;
                let (task, turn) = self.start(&params, caller)?;
                if params.is_blocking() {
                    turn.progress.outcome().await;
                } else {
                    turn.detach();
                }
                Ok(Reply::One(task.to_json()))
            }
            "message/stream" => {
                let (task, turn) = self.start(&params::read(params)?, caller)?;
                Ok(Reply::Stream(task.updates(turn.follow())))
            }
            "tasks/get" => Ok(Reply::One(named_task()?.to_json())),
            "tasks/resubscribe" => {
                let task = named_task()?;
                let pieces = task.progress.follow(());
                Ok(Reply::Stream(task.updates(pieces)))
            }
            "tasks/cancel" => {
                let task = named_task()?;
                if task.idle_since().is_some() {
                    return Err(RpcError::new(TASK_NOT_CANCELABLE, "the task has ended").into());
                }
                task.progress.cancel_and_wait().await;
                Ok(Reply::One(task.to_json()))
            }
            _ if method.starts_with("tasks/pushNotificationConfig/") => Err(push_not_supported().into()),
            _ => {
                let message = format!("there is no method `{}`; this agent speaks A2A 0.3", one_line(method, 100));
                Err(RpcError::new(RpcError::METHOD_NOT_FOUND, message).into())
            }
        }
    }

    fn start(&self, params: &SendParams, caller: HttpCaller) -> Result<(Arc<Task>, RunningTurn), Failure> {
        if params.wants_push() {
            return Err(push_not_supported().into());
        }
        if let Some(id) = params.task_id() {
            self.task(&caller, id)?;
            let message = "a task takes one message; to go on, send its `contextId` without a `taskId`";
            return Err(RpcError::new(UNSUPPORTED_OPERATION, message).into());
        }

        let holder = caller.holder.clone();
        let context_id = params.context_id().map_or_else(random_id, Into::into);
        spans::set_conversation(&caller, &context_id);
        let admitted = self.turns.admit(caller, params.text()?)?;
        let context = self.contexts.get_or_insert(&holder, &context_id, Conversation::default)?;
        let turn = admitted.start(context, Results::Dropped)?;

        let id = random_id();
        let new_task = || Task { id: id.clone(), context_id, progress: turn.progress.clone() };
        Ok((self.tasks.get_or_insert(&holder, &id, new_task)?, turn))
    }

    fn task(&self, caller: &HttpCaller, id: &str) -> Result<Arc<Task>, RpcError> {
        let unknown =
            || RpcError::new(TASK_NOT_FOUND, "there is no such task: it has expired, or another replica has it");
        self.tasks.get(&caller.holder, id).ok_or_else(unknown)
    }
}

impl Failure {
    fn into_response(self, id: Json) -> Response {
        let respond = |error| rpc_response(StatusCode::OK, &Message::Response { id, outcome: Err(error) });
        match self {
            Self::Rpc(error) => {
                // The error's message may quote the request.
                let span = Span::current();
                span.set("rpc.response.status_code", error.code);
                span.fail(error.code);
                respond(error)
            }
            Self::Http(error) => {
                let code = if error.status.is_server_error() { RpcError::INTERNAL } else { RpcError::INVALID_REQUEST };
                let response = respond(RpcError::new(code, error.message.clone()));
                error.apply_to(response)
            }
        }
    }
}

fn push_not_supported() -> RpcError {
    RpcError::new(PUSH_NOT_SUPPORTED, "this agent sends no push notifications; use message/stream or tasks/get")
}
