//! Hands each message from a server to the request that it belongs to.
//!
//! Progress and log messages may be dropped for a slow caller. A reply never is, and every request from the server
//! is answered or refused.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clotho_gateway_base::caller::CallerId;
use clotho_shared::backlog::{Backlog, ByteSize};
use clotho_shared::json::Json;
use clotho_shared::rpc::{Message, RpcError, tasks};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::frames::Frame;
use crate::error::UpstreamError;

const MAX_IN_FLIGHT: usize = 4096;
/// The most bytes of server requests that may wait for one caller.
const MAX_REQUEST_BYTES: usize = 16 << 20;
/// The most bytes of responses that the server may leave unread. Past it we stop reading too, for at most
/// `READ_TIMEOUT`.
const MAX_OUTGOING_BYTES: usize = 8 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a stray or broken reply waits for a proper one to follow.
const PROPER_REPLY_TIMEOUT: Duration = Duration::from_secs(1);
/// A stray reply counts only with one of these in its result, which another protocol's would not have.
const RESULT_KEYS: [&str; 9] = [
    "content",
    "contents",
    "messages",
    "prompts",
    "protocolVersion",
    "resources",
    "resourceTemplates",
    "supportedVersions",
    "tools",
];

/// Takes the method and the parameters of a notification that belongs to no request. It must not block.
pub(crate) type NotificationHandler = Box<dyn Fn(String, Json) + Send + Sync>;

pub(crate) struct Mux {
    state: Mutex<State>,
    /// Our responses and cancellations wait here until the channel has sent them.
    pub(crate) outgoing: Backlog<Bytes>,
    on_notification: NotificationHandler,
    /// The result of `roots/list`.
    roots: Json,
    ended: CancellationToken,
    answered: Notify,
}

#[derive(Default)]
struct State {
    last_id: u64,
    waiting: BTreeMap<u64, Waiter>,
    /// Why no more requests are accepted.
    end_reason: Option<String>,
}

struct Waiter {
    caller: Option<CallerId>,
    reply: oneshot::Sender<Result<Json, UpstreamError>>,
    inbox: Arc<Inbox>,
    /// The timer that will complete the request with a stray or broken reply.
    fallback: Option<AbortOnDropHandle<()>>,
    task: Option<Box<TaskNames>>,
}

/// What a server of the legacy protocol names a task by, in its messages about it.
pub(crate) struct TaskNames {
    pub(crate) progress_token: Json,
    pub(crate) id: Option<Json>,
}

/// What the server sends about a request before its reply.
pub(crate) struct Inbox {
    pub(crate) notifications: Backlog<Message>,
    pub(crate) requests: Backlog<ServerRequest>,
}

/// A request from the server, such as an elicitation.
#[derive(Clone)]
pub(crate) struct ServerRequest {
    pub(crate) id: Json,
    pub(crate) method: String,
    pub(crate) params: Json,
}

/// A request that waits for its reply. Dropping it unregisters it, and reassigns the server requests that are still
/// unanswered.
pub(crate) struct PendingRequest {
    pub(crate) id: u64,
    pub(crate) reply: oneshot::Receiver<Result<Json, UpstreamError>>,
    pub(crate) inbox: Arc<Inbox>,
    /// The server requests that have been taken from the inbox and not yet answered.
    pub(crate) open_requests: Vec<ServerRequest>,
    caller: Option<CallerId>,
    mux: Arc<Mux>,
}

impl Mux {
    pub(crate) fn new(root: Option<&Path>, on_notification: NotificationHandler) -> Arc<Self> {
        let root = root.and_then(|root| url::Url::from_file_path(root).ok());
        let roots = Vec::from_iter(root.map(|uri| json!({"uri": uri.as_str()})));
        Arc::new(Self {
            state: Mutex::default(),
            outgoing: Backlog::new(MAX_OUTGOING_BYTES),
            on_notification,
            roots: Json::of(&json!({"roots": roots})),
            ended: CancellationToken::new(),
            answered: Notify::new(),
        })
    }

    pub(crate) fn register(self: &Arc<Self>, caller: Option<CallerId>) -> Result<PendingRequest, UpstreamError> {
        let (reply_sender, reply) = oneshot::channel();
        let inbox = Arc::new(Inbox { notifications: Backlog::new(0), requests: Backlog::new(MAX_REQUEST_BYTES) });

        let mut state = self.state.lock();
        if let Some(reason) = &state.end_reason {
            return Err(UpstreamError::NotSent(reason.clone()));
        }
        if state.waiting.len() >= MAX_IN_FLIGHT {
            return Err(UpstreamError::Unusable(format!(
                "it has reached the limit of {MAX_IN_FLIGHT} calls in flight; try again later"
            )));
        }
        state.last_id += 1;
        let id = state.last_id;
        state
            .waiting
            .insert(id, Waiter { caller, reply: reply_sender, inbox: inbox.clone(), fallback: None, task: None });
        Ok(PendingRequest { id, reply, inbox, open_requests: Vec::new(), caller, mux: self.clone() })
    }

    /// `origin` is the request on whose stream the frame came, if any.
    pub(super) fn receive_frame(self: &Arc<Self>, frame: Frame, origin: Option<u64>) {
        let (id, outcome) = match frame {
            Frame::Message(message) => return self.receive(message, origin),
            Frame::StrayReply(Message::Response { id, outcome: Ok(result) }) if is_mcp_result(&result) => {
                (id, Ok(result))
            }
            Frame::BrokenReply { id, cause } => {
                (id, Err(UpstreamError::Protocol(format!("its reply is not valid JSON: {cause}"))))
            }
            Frame::StrayReply(_) | Frame::Text(_) => return,
        };

        let Some(id) = parse_request_id(&id) else { return };
        if origin == Some(id) {
            self.complete(id, outcome);
        } else if let Some(waiter) = self.state.lock().waiting.get_mut(&id) {
            let mux = self.clone();
            waiter.fallback = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(PROPER_REPLY_TIMEOUT).await;
                mux.complete(id, outcome);
            })));
        }
    }

    pub(crate) fn receive(&self, message: Message, origin: Option<u64>) {
        match message {
            Message::Response { id, outcome } => {
                // A reply may lack the id, and then belongs to the request on whose stream it came.
                let fallback_id = if outcome.is_err() || id == Json::NULL { origin } else { None };
                if let Some(id) = parse_request_id(&id).or(fallback_id) {
                    self.complete(id, outcome.map_err(UpstreamError::Rpc));
                }
            }
            Message::Notification { method, params } => self.route_notification(method, params, origin),
            Message::Request { id, method, params } => match self.local_response(&method) {
                Some(answer) => self.respond(id, Ok(answer)),
                None => {
                    let task = tasks::related_task(&params);
                    let state = self.state.lock();
                    let of_task = task.and_then(|task| state.find_task(|names| names.id.as_ref() == Some(&task)));
                    self.deliver(ServerRequest { id, method, params }, state.owner(of_task.or(origin)));
                }
            },
        }
    }

    /// A transport calls this after each message. It yields under a flood, and waits while the server is behind with
    /// reading our answers.
    pub(crate) async fn wait_until_ready(&self) {
        tokio::task::consume_budget().await;
        if !self.outgoing.is_full() {
            return;
        }

        if tokio::time::timeout(READ_TIMEOUT, self.outgoing.wait_for_room()).await.is_err() {
            let limit = MAX_OUTGOING_BYTES >> 20;
            self.close(&format!(
                "it kept sending requests, and left more than the limit of {limit} MiB of answers unread"
            ));
            std::future::pending().await
        }
    }

    /// The answer to a request that needs no caller.
    pub(crate) fn local_response(&self, method: &str) -> Option<Json> {
        match method {
            "ping" => Some(Json::EMPTY_OBJECT),
            "roots/list" => Some(self.roots.clone()),
            _ => None,
        }
    }

    pub(crate) fn respond(&self, id: Json, outcome: Result<Json, RpcError>) {
        self.outgoing.push(Message::Response { id, outcome }.to_line());
    }

    pub(crate) fn complete(&self, id: u64, outcome: Result<Json, UpstreamError>) {
        let waiter = self.state.lock().waiting.remove(&id);
        if let Some(waiter) = waiter {
            _ = waiter.reply.send(outcome);
        }
    }

    pub(crate) fn is_waiting_for(&self, id: u64) -> bool {
        self.state.lock().waiting.contains_key(&id)
    }

    /// Takes no more requests, and lets those in flight finish.
    pub(crate) fn stop_accepting(&self, reason: impl Into<String>) {
        self.state.lock().end_reason.get_or_insert_with(|| reason.into());
        self.ended.cancel();
    }

    /// Takes no more requests, and fails those in flight.
    pub(crate) fn close(&self, reason: &str) {
        self.stop_accepting(reason);
        let waiting = std::mem::take(&mut self.state.lock().waiting);
        for waiter in waiting.into_values() {
            _ = waiter.reply.send(Err(UpstreamError::Lost(reason.into())));
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state.lock().end_reason.is_some()
    }

    pub(crate) async fn ended(&self) -> String {
        self.ended.cancelled().await;
        self.state.lock().end_reason.clone().unwrap_or_default()
    }

    pub(crate) fn has_callers(&self) -> bool {
        self.has_more_calls_than(0)
    }

    pub(crate) fn has_more_calls_than(&self, count: usize) -> bool {
        self.state.lock().calls().nth(count).is_some()
    }

    pub(crate) async fn drained(&self) {
        loop {
            let answered = self.answered.notified();
            if !self.has_callers() {
                return;
            }
            answered.await;
        }
    }

    fn route_notification(&self, method: String, params: Json, origin: Option<u64>) {
        let inbox_of = |origin| self.state.lock().owner(origin).map(|owner| owner.inbox.clone());
        let inbox = match method.as_str() {
            "notifications/progress" => {
                let of_task = |token: &Json| self.state.lock().find_task(|names| names.progress_token == *token);
                let id =
                    params.get("progressToken").and_then(|token| parse_request_id(&token).or_else(|| of_task(&token)));
                id.and_then(|id| inbox_of(Some(id)))
            }
            "notifications/message" => inbox_of(origin),
            _ => None,
        };
        match inbox {
            Some(inbox) => inbox.notifications.push_lossy(method.clone(), Message::Notification { method, params }),
            None => (self.on_notification)(method, params),
        }
    }

    /// The caller keeps the state locked, so that the owner cannot be dropped before the request is in its inbox.
    fn deliver(&self, request: ServerRequest, owner: Option<&Waiter>) {
        match owner.map(|owner| &owner.inbox.requests) {
            Some(requests) if !requests.is_full() => requests.push(request),
            Some(_) => {
                let limit = MAX_REQUEST_BYTES >> 20;
                let message = format!("the requests that wait for this caller have reached the limit of {limit} MiB");
                self.respond(request.id, Err(RpcError::new(RpcError::INTERNAL, message)));
            }
            None => self.respond(request.id, Err(no_caller_error())),
        }
    }
}

impl State {
    /// The requests that have a caller, from the oldest.
    fn calls(&self) -> impl DoubleEndedIterator<Item = &Waiter> {
        self.waiting.values().filter(|waiter| waiter.caller.is_some())
    }

    /// The request that waits for a task.
    fn find_task(&self, is_wanted: impl Fn(&TaskNames) -> bool) -> Option<u64> {
        self.waiting.iter().find(|(_, waiter)| waiter.task.as_deref().is_some_and(&is_wanted)).map(|(id, _)| *id)
    }

    /// The call that a message is about. A message on a pipe does not say, so it has an owner only while all calls in
    /// flight come from one caller.
    fn owner(&self, origin: Option<u64>) -> Option<&Waiter> {
        if let Some(id) = origin {
            return self.waiting.get(&id).filter(|waiter| waiter.caller.is_some());
        }
        let mut calls = self.calls();
        let newest = calls.next_back()?;
        calls.all(|waiter| waiter.caller == newest.caller).then_some(newest)
    }
}

impl PendingRequest {
    pub(crate) fn belongs_to(&self, task: TaskNames) {
        if let Some(waiter) = self.mux.state.lock().waiting.get_mut(&self.id) {
            waiter.task = Some(Box::new(task));
        }
    }
}

impl Drop for PendingRequest {
    fn drop(&mut self) {
        let mut state = self.mux.state.lock();
        state.waiting.remove(&self.id);
        if state.end_reason.is_some() {
            self.mux.answered.notify_waiters();
        }

        // A pipe does not say which call a server request is about, so an unanswered one may belong to another call.
        let unread = std::iter::from_fn(|| self.inbox.requests.try_next());
        for request in self.open_requests.drain(..).chain(unread) {
            let next_owner = state.calls().find(|waiter| waiter.caller == self.caller);
            self.mux.deliver(request, next_owner);
        }
    }
}

/// A transport's task holds this, so that even its panic leaves no request waiting.
pub(crate) struct CloseOnDrop(pub(crate) Arc<Mux>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close("the connection closed");
    }
}

impl ByteSize for ServerRequest {
    fn byte_size(&self) -> usize {
        self.id.as_bytes().len() + self.method.len() + self.params.as_bytes().len()
    }
}

pub(crate) fn no_caller_error() -> RpcError {
    let message = r#"clotho cannot tell which caller this is for; "scope": "session" gives each its own server"#;
    RpcError::new(RpcError::INVALID_REQUEST, message)
}

pub(super) fn is_mcp_result(result: &Json) -> bool {
    result.object().is_some_and(|result| RESULT_KEYS.iter().any(|key| result.get(key).is_some()))
}

/// Some servers send a number back as a string, or as a float.
pub(super) fn parse_request_id(id: &Json) -> Option<u64> {
    let text = std::str::from_utf8(id.as_bytes()).ok()?.trim_matches('"');
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}

#[cfg(test)]
mod tests;
