//! One request and its reply over any transport, with its timeout, its side messages and its cancellation.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::timeouts::{self, grace_period};
use clotho_gateway_base::traces::Span;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{Message, Outgoing, RpcError, tasks};
use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use http::HeaderMap;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::mux::{Mux, ServerRequest, TaskNames, no_caller_error};
use super::sse::SseTransport;
use super::stdio::StdioTransport;
use super::streamable::StreamableTransport;
use crate::error::UpstreamError;
use crate::repair;

const MAX_OPEN_REQUESTS: usize = 16;
const MAX_PARALLEL_SENDS: usize = 16;
/// How long an HTTP server may take to accept a message that gets no reply.
const SEND_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) enum Transport {
    Stdio(StdioTransport),
    Streamable(StreamableTransport),
    Sse(SseTransport),
    #[cfg(test)]
    Fake(Arc<super::fake::FakeServer>),
}

pub(crate) struct Channel {
    pub(crate) transport: Transport,
    pub(crate) mux: Arc<Mux>,
    pub(crate) client_name: String,
    /// The folder that the server is told is its root.
    pub(crate) root: Option<PathBuf>,
    /// Whether the server is told that its apps can be shown.
    pub(crate) shows_apps: bool,
}

pub(crate) struct Exchange<'a> {
    pub(crate) method: &'a str,
    pub(crate) params: &'a Object,
    pub(crate) meta: Object,
    /// Only Streamable HTTP sends these.
    pub(crate) headers: HeaderMap,
    pub(crate) caller: Option<&'a dyn Caller>,
    /// How long the server may go without replying or reporting progress.
    pub(crate) timeout: Duration,
    pub(crate) span: Option<&'a Span>,
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(method: &'a str, params: &'a Object, timeout: Duration) -> Self {
        Self { method, params, meta: Object::default(), headers: HeaderMap::new(), caller: None, timeout, span: None }
    }
}

impl Channel {
    pub(crate) async fn exchange(&self, exchange: Exchange<'_>) -> Result<Json, UpstreamError> {
        let Exchange { method, params, meta, headers, caller, timeout, span } = exchange;
        let mut pending = self.mux.register(caller.map(Caller::id))?;
        if let Some(span) = span {
            span.set("jsonrpc.request.id", pending.id);
        }
        // A task outlasts the request that made it, so its requests share a token in place of their ids.
        let task_token = meta.get("progressToken");
        if let Some(token) = task_token {
            pending.belongs_to(TaskNames { progress_token: token.clone(), id: params.get("taskId").cloned() });
        }
        let wants_progress = caller.is_some() && task_token.is_none();
        let line = Outgoing { id: pending.id, method, params, meta: &meta, wants_progress }.to_line();
        let is_cancellable = caller.is_some() || method == "subscriptions/listen";
        let mut cancellation = CancelOnDrop(is_cancellable.then_some((self, pending.id)));

        let mut sending = pin!(self.send_line(line, Some(pending.id), headers));
        let mut is_sent = false;
        let mut silence = pin!(sleep(timeout));
        let mut is_in_grace_period = false;
        // Most calls get no request from the server, and even an empty set of futures allocates.
        let mut answers = None::<FuturesUnordered<_>>;
        loop {
            let mut is_alive = false;
            tokio::select! {
                // Side messages come first, so that none that was sent before the reply is lost.
                biased;
                sent = &mut sending, if !is_sent => {
                    is_sent = true;
                    if let Err(error) = sent {
                        self.mux.complete(pending.id, Err(error));
                    }
                }
                message = pending.inbox.notifications.next() => {
                    if let (Message::Notification { method, params }, Some(caller)) = (message, caller) {
                        is_alive = method == "notifications/progress";
                        let params = if task_token.is_some() { tasks::without_related_task(params) } else { params };
                        caller.notify(&method, repair::params(&method, params));
                    }
                }
                request = pending.inbox.requests.next(), if pending.open_requests.len() < MAX_OPEN_REQUESTS => {
                    pending.open_requests.push(request.clone());
                    let ServerRequest { id, method, params } = request;
                    let answering = async move { (id, self.answer(&method, params, caller).await) };
                    answers.get_or_insert_default().push(Box::pin(answering));
                }
                Some(Some((id, answer))) = OptionFuture::from(answers.as_mut().map(StreamExt::next)) => {
                    // Only one is removed, so that a server that repeats an id cannot get past the limit.
                    pending.open_requests.extract_if(.., |request| request.id == id).next();
                    self.mux.respond(id, answer);
                    is_alive = true;
                }
                reply = &mut pending.reply => {
                    cancellation.0 = None;
                    return reply.unwrap_or_else(|_| Err(UpstreamError::Lost("the connection closed".into())));
                }
                // The timeout is suspended while the user answers.
                () = &mut silence, if pending.open_requests.is_empty() => {
                    if is_in_grace_period {
                        return Err(UpstreamError::TimedOut(timeout));
                    }
                    is_in_grace_period = true;
                    let grace = grace_period(silence.deadline());
                    silence.as_mut().reset(Instant::now() + grace);
                }
            }
            if is_alive {
                silence.as_mut().reset(Instant::now() + timeout);
                is_in_grace_period = false;
            }
        }
    }

    /// Sends a message that gets no reply.
    pub(crate) async fn send(&self, line: Bytes) -> Result<(), UpstreamError> {
        let sending = self.send_line(line, None, HeaderMap::new());
        match self.transport {
            // A busy child reads its input later, and the mux bounds how much may wait for it.
            Transport::Stdio(_) => sending.await,
            _ => timeouts::timeout(SEND_TIMEOUT, sending).await.unwrap_or(Err(UpstreamError::TimedOut(SEND_TIMEOUT))),
        }
    }

    /// Sends the mux's answers and cancellations. It never returns.
    pub(crate) async fn send_outgoing(self: Arc<Self>) {
        let lines = futures::stream::repeat(()).then(|()| self.mux.outgoing.next());
        lines.for_each_concurrent(MAX_PARALLEL_SENDS, async |line| _ = self.send(line).await).await;
    }

    /// Answers a request from the server.
    pub(crate) async fn answer(
        &self,
        method: &str,
        params: Json,
        caller: Option<&dyn Caller>,
    ) -> Result<Json, RpcError> {
        if let Some(answer) = self.mux.local_response(method) {
            return Ok(answer);
        }
        let caller = caller.ok_or_else(no_caller_error)?;
        let params = repair::params(method, params);
        let Some(task) = tasks::related_task(&params) else { return caller.answer(method, params).await };

        // A server's id for a task means nothing to the caller.
        let answer = caller.answer(method, tasks::without_related_task(params)).await?;
        Ok(tasks::with_related_task(answer, task))
    }

    /// Ends the child or the session.
    pub(crate) async fn close(&self, reason: &str) {
        self.mux.close(reason);
        match &self.transport {
            Transport::Stdio(transport) => transport.close().await,
            Transport::Streamable(transport) => transport.close().await,
            _ => {}
        }
    }

    async fn send_line(&self, line: Bytes, request: Option<u64>, headers: HeaderMap) -> Result<(), UpstreamError> {
        // The HTTP futures are large, and would be moved about on every stdio call.
        match &self.transport {
            Transport::Stdio(transport) => transport.send(line, request).await,
            Transport::Streamable(transport) => Box::pin(transport.send(line, request, headers)).await,
            Transport::Sse(transport) => Box::pin(transport.send(line, request)).await,
            #[cfg(test)]
            Transport::Fake(server) => {
                server.receive(&line);
                Ok(())
            }
        }
    }
}

/// Tells the server when a caller stops waiting.
struct CancelOnDrop<'a>(Option<(&'a Channel, u64)>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let Some((channel, id)) = self.0 else { return };
        // Over stateless HTTP, closing the request's stream is the cancellation.
        let is_implied = matches!(&channel.transport, Transport::Streamable(transport) if transport.is_stateless());
        if is_implied || channel.mux.outgoing.is_full() {
            return;
        }

        let params = Json::of(&json!({"requestId": id}));
        let cancelled = Message::Notification { method: "notifications/cancelled".into(), params };
        channel.mux.outgoing.push(cancelled.to_line());
    }
}

#[cfg(test)]
mod tests;
