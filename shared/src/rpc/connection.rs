//! One end of an ACP connection: JSON-RPC in both directions, one message to a line, with every queue bounded.

use std::collections::HashMap;
use std::hash::Hash;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Message, RpcError};
use crate::backlog::{Backlog, ByteSize};
use crate::json::{Json, Object};

const CANCEL_REQUEST: &str = "$/cancel_request";
/// With this much unwritten, replies and the work that makes notifications wait.
const BACKLOG_BYTES: usize = 4 << 20;

type Outcome = Result<Json, RpcError>;

pub struct Connection {
    outgoing: Backlog<Bytes>,
    next_id: AtomicU64,
    /// Our requests that have no reply yet.
    waiting: Mutex<HashMap<Json, oneshot::Sender<Outcome>>>,
    /// The peer's requests that have no reply yet.
    in_flight: Mutex<HashMap<Json, CancellationToken>>,
    closed: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the connection closed before the reply")]
    Closed,
    #[error(transparent)]
    Answered(RpcError),
}

/// A request or, without a responder, a notification.
pub struct Incoming {
    pub method: String,
    pub params: Json,
    pub responder: Option<Responder>,
}

/// The means to answer one request.
pub struct Responder {
    connection: Arc<Connection>,
    id: Json,
    cancelled: CancellationToken,
}

/// The reading half. Dropping it closes the connection.
pub struct Reader<R> {
    connection: Arc<Connection>,
    input: R,
    max_line: u64,
}

impl Connection {
    pub fn new<R>(input: R, max_line: u64) -> (Arc<Self>, Reader<R>) {
        let connection = Arc::new(Self {
            outgoing: Backlog::new(BACKLOG_BYTES),
            next_id: AtomicU64::new(0),
            waiting: Mutex::default(),
            in_flight: Mutex::default(),
            closed: CancellationToken::new(),
        });
        (connection.clone(), Reader { connection, input, max_line })
    }

    /// It is never dropped, so whoever sends many must [wait for room](Self::wait_for_room).
    pub fn notify(&self, method: &str, params: &impl Serialize) {
        self.outgoing.push(notification(method, params));
    }

    /// If the peer is slow, a later notification on the same subject may replace this one.
    pub fn notify_lossy(&self, subject: impl Hash, method: &str, params: &impl Serialize) {
        self.outgoing.push_lossy(subject, notification(method, params));
    }

    pub async fn wait_for_room(&self) {
        self.closed.run_until_cancelled(self.outgoing.wait_for_room()).await;
    }

    /// The request is sent at once. Dropping the future cancels it.
    pub fn request(
        self: &Arc<Self>,
        method: &str,
        params: Json,
    ) -> impl Future<Output = Result<Json, RequestError>> + use<> {
        let id = Json::of(&self.next_id.fetch_add(1, Ordering::Relaxed));
        let (sender, reply) = oneshot::channel();
        self.waiting.lock().insert(id.clone(), sender);
        self.outgoing.push(Message::Request { id: id.clone(), method: method.into(), params }.to_line());

        let request = CancelOnDrop { connection: self.clone(), id };
        async move {
            tokio::select! {
                biased;
                Ok(outcome) = reply => outcome.map_err(RequestError::Answered),
                () = request.connection.closed() => Err(RequestError::Closed),
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Writes until the connection is closed and nothing is left, or the peer takes nothing for too long.
    pub async fn write_to(&self, mut output: impl AsyncWrite + Unpin, time_limit: Duration) -> io::Result<()> {
        loop {
            let next = self.closed.run_until_cancelled(self.outgoing.next()).await;
            let Some(mut line) = next.or_else(|| self.outgoing.try_next()) else { return Ok(()) };
            let stalled = |_| io::Error::new(io::ErrorKind::TimedOut, "it stopped reading");
            while !line.is_empty() {
                if timeout(time_limit, output.write_buf(&mut line)).await.map_err(stalled)?? == 0 {
                    return Err(io::ErrorKind::WriteZero.into());
                }
            }
        }
    }

    async fn send(&self, message: Message) {
        self.wait_for_room().await;
        self.outgoing.push(message.to_line());
    }
}

fn notification(method: &str, params: &impl Serialize) -> Bytes {
    Message::Notification { method: method.into(), params: Json::of(params) }.to_line()
}

impl<R: AsyncBufRead + Unpin> Reader<R> {
    /// The next request or notification, or `None` at the end. Replies and cancellations are handled on the way.
    pub async fn next(&mut self) -> io::Result<Option<Incoming>> {
        while let Some(line) = self.read_line().await? {
            let connection = &self.connection;
            match Message::parse(&line) {
                None if line.trim_ascii().is_empty() => {}
                None => connection.send(Message::parse_error(&line)).await,
                Some(Message::Response { id, outcome }) => {
                    if let Some(sender) = connection.waiting.lock().remove(&id) {
                        _ = sender.send(outcome);
                    }
                }
                Some(Message::Notification { method, params }) if method == CANCEL_REQUEST => {
                    if let Some(request) =
                        params.get("requestId").and_then(|id| connection.in_flight.lock().remove(&id))
                    {
                        request.cancel();
                    }
                }
                Some(Message::Notification { method, params }) => {
                    return Ok(Some(Incoming { method, params, responder: None }));
                }
                Some(Message::Request { id, method, params }) => {
                    return Ok(Some(Incoming { method, params, responder: Some(Responder::new(connection, id)) }));
                }
            }
        }
        Ok(None)
    }

    async fn read_line(&mut self) -> io::Result<Option<Bytes>> {
        tokio::task::consume_budget().await;
        let mut line = Vec::new();
        let length = (&mut self.input).take(self.max_line.saturating_add(1)).read_until(b'\n', &mut line).await?;
        if length as u64 > self.max_line && !line.ends_with(b"\n") {
            let limit = self.max_line >> 20;
            return Err(io::Error::other(format!("it sent a message larger than the limit of {limit} MiB")));
        }
        Ok((length > 0).then(|| line.into()))
    }
}

impl<R> Drop for Reader<R> {
    fn drop(&mut self) {
        self.connection.closed.cancel();
    }
}

impl Responder {
    fn new(connection: &Arc<Connection>, id: Json) -> Self {
        let cancelled = connection.closed.child_token();
        connection.in_flight.lock().insert(id.clone(), cancelled.clone());
        Self { connection: connection.clone(), id, cancelled }
    }

    /// Replies with the outcome of `work`, which is dropped if the peer cancels the request or goes away.
    pub async fn respond_with(self, work: impl Future<Output = Outcome>) {
        let outcome = self.cancelled.run_until_cancelled(work).await;
        self.respond(outcome.unwrap_or_else(|| Err(RpcError::new(RpcError::CANCELLED, "the request was cancelled"))))
            .await;
    }

    pub async fn respond(self, outcome: Outcome) {
        self.connection.send(Message::Response { id: self.id.clone(), outcome }).await;
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.connection.in_flight.lock().remove(&self.id);
    }
}

impl ByteSize for Incoming {
    fn byte_size(&self) -> usize {
        self.params.as_bytes().len()
    }
}

struct CancelOnDrop {
    connection: Arc<Connection>,
    id: Json,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        let is_unanswered = self.connection.waiting.lock().remove(&self.id).is_some();
        if is_unanswered && !self.connection.is_closed() {
            self.connection.notify(CANCEL_REQUEST, &Object::default().with("requestId", self.id.clone()).to_json());
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{BufReader, DuplexStream, ReadHalf};

    use super::*;

    type End = (Arc<Connection>, Reader<BufReader<ReadHalf<DuplexStream>>>);

    fn pair() -> [End; 2] {
        <[_; 2]>::from(tokio::io::duplex(1024)).map(|stream| {
            let (input, output) = tokio::io::split(stream);
            let (connection, reader) = Connection::new(BufReader::new(input), 1 << 20);
            let writer = connection.clone();
            tokio::spawn(async move { writer.write_to(output, Duration::from_secs(30)).await });
            (connection, reader)
        })
    }

    /// Limit: Replies and events that the REPL or an editor leaves unread
    #[test]
    fn there_is_room_until_4_mib_are_unwritten() {
        // A message counts with its envelope, and 256 bytes more.
        let overhead = notification("event", &"").len() + 256;
        for (unwritten, has_room) in [((4 << 20) - 1, true), (4 << 20, false)] {
            let (connection, _reader) = Connection::new(tokio::io::empty(), 0);
            connection.notify("event", &"x".repeat(unwritten - overhead));
            assert_eq!(connection.wait_for_room().now_or_never().is_some(), has_room);
        }
    }

    #[tokio::test]
    async fn dropping_a_request_stops_the_peers_work() {
        let [(client, _replies), (_server, mut requests)] = pair();
        let request = client.request("slow", Json::EMPTY_OBJECT);
        let responder = requests.next().await.unwrap().unwrap().responder.unwrap();
        tokio::spawn(async move { requests.next().await.map(drop) });

        drop(request);
        timeout(Duration::from_secs(30), responder.respond_with(std::future::pending())).await.unwrap();
    }

    #[tokio::test]
    async fn a_reply_that_arrived_before_the_close_is_kept_and_the_others_fail() {
        let [(client, mut replies), (_server, mut requests)] = pair();
        let answered = client.request("first", Json::EMPTY_OBJECT);
        let unanswered = client.request("second", Json::EMPTY_OBJECT);
        requests.next().await.unwrap().unwrap().responder.unwrap().respond(Ok(Json::literal("1"))).await;
        drop(requests);

        assert!(replies.next().await.unwrap().is_none());
        drop(replies);
        assert_eq!(answered.await.unwrap(), Json::literal("1"));
        assert!(matches!(unanswered.await, Err(RequestError::Closed)));
    }
}
