//! One request and its reply over any wire, with its time limit, its asides and its cancellation.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use http::HeaderMap;
use serde_json::json;
use tokio::task::coop::cooperative;
use tokio::time::{Instant, sleep, timeout};

use super::Fault;
use super::mux::Mux;
use super::sse::SseWire;
use super::stdio::StdioWire;
use super::streamable::StreamableWire;
use crate::caller::Caller;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{Message, Outgoing, RpcError};

const MAX_OPEN_QUESTIONS: usize = 16;
/// How long a message that gets no reply may take to send.
const SEND_PATIENCE: Duration = Duration::from_secs(10);

pub(super) enum Wire {
    Stdio(StdioWire),
    Streamable(StreamableWire),
    Sse(SseWire),
}

pub(super) struct Channel {
    pub(super) wire: Wire,
    pub(super) mux: Arc<Mux>,
    pub(super) client_name: String,
    /// The folder that the server is told is its root.
    pub(super) root: Option<PathBuf>,
}

pub(super) struct Exchange<'a> {
    pub(super) method: &'a str,
    pub(super) params: &'a Object,
    pub(super) meta: Object,
    /// Only Streamable HTTP sends these.
    pub(super) headers: HeaderMap,
    pub(super) caller: Option<&'a dyn Caller>,
    /// The longest silence.
    pub(super) limit: Duration,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(method: &'a str, params: &'a Object, limit: Duration) -> Self {
        Self { method, params, meta: Object::default(), headers: HeaderMap::new(), caller: None, limit }
    }
}

impl Channel {
    pub(super) async fn exchange(self: &Arc<Self>, exchange: Exchange<'_>) -> Result<Json, Fault> {
        let Exchange { method, params, meta, headers, caller, limit } = exchange;
        let mut ticket = self.mux.ticket(caller.map(Caller::id))?;
        let line = Outgoing { id: ticket.id, method, params, meta: &meta, wants_progress: caller.is_some() }.to_line();
        let mut unfinished =
            CancelOnDrop((caller.is_some() || method == "subscriptions/listen").then_some((self, ticket.id)));

        let (mut sending, mut is_sent) = (pin!(self.send(line, Some(ticket.id), headers)), false);
        let mut silence = pin!(sleep(limit));
        // Most calls are asked nothing, and even an empty set of futures allocates.
        let (mut questions, mut unanswered) = (None::<FuturesUnordered<_>>, Vec::new());
        let outcome = loop {
            tokio::select! {
                // Asides come first, so that none that was sent before the reply is lost.
                biased;
                sent = &mut sending, if !is_sent => {
                    is_sent = true;
                    if let Err(fault) = sent {
                        self.mux.settle(ticket.id, Err(fault));
                    }
                }
                Ok(aside) = cooperative(ticket.asides.recv_async()), if unanswered.len() < MAX_OPEN_QUESTIONS => match (aside, caller) {
                    (Message::Notification { method, params }, Some(caller)) => {
                        if method == "notifications/progress" {
                            silence.as_mut().reset(Instant::now() + limit);
                        }
                        caller.notify(&method, params);
                    }
                    (Message::Request { id, method, params }, _) => {
                        unanswered.push((id.clone(), method.clone(), params.clone()));
                        let responding = self.respond(id.clone(), method, params, caller).map(|()| id);
                        questions.get_or_insert_default().push(Box::pin(responding));
                    }
                    _ => {}
                },
                reply = &mut ticket.reply => break reply.unwrap_or_else(|_| Err(Fault::Lost("the connection closed".into()))),
                Some(Some(answered)) = OptionFuture::from(questions.as_mut().map(StreamExt::next)) => {
                    // Only one goes, so that a server that repeats an id cannot get past the limit.
                    unanswered.extract_if(.., |(id, ..)| *id == answered).next();
                    silence.as_mut().reset(Instant::now() + limit);
                }
                // The clock stands still while a person thinks.
                () = &mut silence, if unanswered.is_empty() => return Err(Fault::TimedOut(limit)),
            }
        };
        unfinished.0 = None;
        // A pipe does not say which call a question is about, so one that is left open was another's.
        for (id, method, params) in unanswered {
            self.mux.hand_over(Message::Request { id, method, params }, caller.map(Caller::id));
        }
        outcome
    }

    /// Sends a message that gets no reply.
    pub(super) async fn tell(&self, message: Message) -> Result<(), Fault> {
        let sending = self.send(message.to_line(), None, HeaderMap::new());
        timeout(SEND_PATIENCE, sending).await.unwrap_or(Err(Fault::TimedOut(SEND_PATIENCE)))
    }

    /// Replies to a request from the server.
    pub(super) async fn respond(&self, id: Json, method: String, params: Json, caller: Option<&dyn Caller>) {
        let outcome = self.answer(&method, params, caller).await;
        _ = self.tell(Message::Response { id, outcome }).await;
    }

    pub(super) async fn answer(
        &self,
        method: &str,
        params: Json,
        caller: Option<&dyn Caller>,
    ) -> Result<Json, RpcError> {
        match (method, caller) {
            ("ping", _) => Ok(Json::EMPTY_OBJECT),
            ("roots/list", _) => {
                let uri = self.root.iter().filter_map(|root| url::Url::from_file_path(root).ok());
                Ok(Json::of(&json!({"roots": uri.map(|uri| json!({"uri": uri.as_str()})).collect::<Vec<_>>()})))
            }
            (_, Some(caller)) => caller.answer(method, params).await,
            (_, None) => Err(RpcError::new(
                RpcError::INVALID_REQUEST,
                r#"clotho cannot tell which caller this is for; "scope": "session" gives each its own server"#,
            )),
        }
    }

    /// Ends the child or the session.
    pub(super) async fn close(&self, reason: &str) {
        self.mux.close(reason);
        match &self.wire {
            Wire::Stdio(wire) => wire.close().await,
            Wire::Streamable(wire) => wire.close().await,
            Wire::Sse(_) => {}
        }
    }

    async fn send(&self, line: Bytes, request: Option<u64>, headers: HeaderMap) -> Result<(), Fault> {
        // The HTTP futures are large, and would be moved about on every stdio call.
        match &self.wire {
            Wire::Stdio(wire) => wire.send(line, request).await,
            Wire::Streamable(wire) => Box::pin(wire.send(line, request, headers)).await,
            Wire::Sse(wire) => Box::pin(wire.send(line)).await,
        }
    }
}

/// Tells the server when a caller stops waiting.
struct CancelOnDrop<'a>(Option<(&'a Arc<Channel>, u64)>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let (Some((channel, id)), Ok(runtime)) = (self.0, tokio::runtime::Handle::try_current()) else { return };
        // Over stateless HTTP, closing the request's stream is the cancellation.
        if matches!(&channel.wire, Wire::Streamable(wire) if wire.is_stateless()) {
            return;
        }
        let (channel, params) = (channel.clone(), Json::of(&json!({"requestId": id})));
        runtime.spawn(async move {
            channel.tell(Message::Notification { method: "notifications/cancelled".into(), params }).await
        });
    }
}
