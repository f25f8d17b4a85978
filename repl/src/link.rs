//! The client's end of an ACP connection to the daemon.

use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol_schema::v1::InitializeResponse;
use anyhow::{Context, Result, anyhow};
use clotho_shared::backlog::Backlog;
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;
use clotho_shared::rpc::connection::{Connection, Incoming, Reader, RequestError};
use clotho_shared::wire::{Method, NOTICE, Protocol, SessionOptions};
use clotho_shared::{Home, UsageError, VERSION};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, BufReader};
use tokio::net::UnixStream;
use tokio_util::task::AbortOnDropHandle;

use crate::socket;

const DAEMON_TIMEOUT: Duration = Duration::from_secs(60);
/// A run goes on while its user thinks about a question, and its events wait here meanwhile.
const BACKLOG_BYTES: usize = 32 << 20;

pub(crate) struct Link {
    connection: Arc<Connection>,
    incoming: Arc<Backlog<Incoming>>,
    pub(crate) daemon_version: String,
    _driver: AbortOnDropHandle<()>,
}

impl Link {
    /// `can_ask` says whether a user is there to fill in a server's form.
    pub(crate) async fn open(
        mut stream: UnixStream,
        home: &Home,
        options: &SessionOptions,
        can_ask: bool,
    ) -> Result<Self> {
        socket::send_hello(&mut stream, home, Protocol::Acp, options).await?;
        let (input, output) = stream.into_split();
        // A reply is as large as what was asked for, such as a whole run.
        let (connection, reader) = Connection::new(BufReader::new(input), u64::MAX);
        let incoming = Arc::new(Backlog::new(BACKLOG_BYTES));

        let reading = read(reader, incoming.clone());
        let writer = connection.clone();
        let driver = tokio::spawn(async move {
            let writing = async {
                // After a failed write, what the daemon said before it left is still read.
                match writer.write_to(output, DAEMON_TIMEOUT).await {
                    Err(error) if error.kind() == std::io::ErrorKind::TimedOut => {}
                    _ => std::future::pending().await,
                }
            };
            tokio::select! {
                () = reading => {}
                () = writing => {}
            }
        });
        let mut link =
            Self { connection, incoming, daemon_version: String::new(), _driver: AbortOnDropHandle::new(driver) };

        let capabilities = if can_ask { json!({"elicitation": {"form": {}, "url": {}}}) } else { json!({}) };
        let client = json!({"name": "clotho", "version": VERSION});
        let params = json!({"protocolVersion": 1, "clientCapabilities": capabilities, "clientInfo": client});
        let answer = tokio::time::timeout(DAEMON_TIMEOUT, link.send::<InitializeResponse>("initialize", &params)).await;
        let answer = answer.context("the daemon does not answer; end its process, whose id is in its log")??;
        link.daemon_version = answer.agent_info.map(|info| info.version).unwrap_or_default();
        Ok(link)
    }

    pub(crate) fn request<M: Method>(&self, request: M) -> impl Future<Output = Result<M::Reply>> + use<M> {
        // A path that is not UTF-8 cannot be sent.
        let sent = serde_json::to_value(request).map(|params| self.send(M::NAME, &params));
        async move { sent?.await }
    }

    pub(crate) fn send<R: DeserializeOwned>(
        &self,
        method: &str,
        params: &Value,
    ) -> impl Future<Output = Result<R>> + use<R> {
        let sent = self.send_raw(method, params);
        async move { Ok(sent.await?.read()?) }
    }

    /// Dropping the future cancels the request.
    pub(crate) fn send_raw(&self, method: &str, params: &Value) -> impl Future<Output = Result<Json>> + use<> {
        let sent = self.connection.request(method, Json::of(params));
        async move { sent.await.map_err(to_error) }
    }

    pub(crate) fn cancel_turn(&self, chat: &str) {
        self.connection.notify("session/cancel", &json!({"sessionId": chat}));
    }

    /// The daemon then ends the chat's background commands.
    pub(crate) async fn close_chat(&self, chat: &str) {
        // An older daemon does not know the request, and has none.
        _ = self.send_raw("session/close", &json!({"sessionId": chat})).await;
    }

    /// The daemon's next request or notification, or `None` once it has gone. Cancel safe.
    pub(crate) async fn next_incoming(&self) -> Option<Incoming> {
        tokio::select! {
            incoming = self.incoming.next() => Some(incoming),
            () = self.connection.closed() => self.incoming.try_next(),
        }
    }

    /// What has arrived already.
    pub(crate) fn try_next_incoming(&self) -> Option<Incoming> {
        self.incoming.try_next()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }
}

async fn read(mut reader: Reader<impl AsyncBufRead + Unpin>, backlog: Arc<Backlog<Incoming>>) {
    while let Ok(Some(incoming)) = reader.next().await {
        if is_progress(&incoming) {
            backlog.push_lossy((), incoming);
        } else {
            backlog.send(incoming).await;
        }
    }
}

fn is_progress(incoming: &Incoming) -> bool {
    let has = |object: &Json, key, text| object.get(key).is_some_and(|value| value.as_str().as_deref() == Some(text));
    match incoming.method.as_str() {
        NOTICE => has(&incoming.params, "kind", "progress"),
        "session/update" => incoming.params.get("update").is_some_and(|update| {
            has(&update, "sessionUpdate", "tool_call_update") && has(&update, "status", "in_progress")
        }),
        _ => false,
    }
}

fn to_error(error: RequestError) -> anyhow::Error {
    let RequestError::Answered(error) = error else {
        return anyhow!("the daemon stopped before it answered, so the outcome is unknown; `clotho logs` may say why");
    };
    match error.code {
        RpcError::INVALID_PARAMS => UsageError(error.message).into(),
        RpcError::METHOD_NOT_FOUND => anyhow!("the running daemon is too old for this; run `clotho restart`"),
        _ => anyhow!(error.message),
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use super::*;

    /// Limit: Events that arrive while the REPL waits for your answer
    #[test]
    fn reading_stops_once_32_mib_wait_and_goes_on_when_one_event_is_taken() {
        // An event counts with its parameters, and 256 bytes more.
        let params = format!(r#"["{}"]"#, "x".repeat((1 << 20) - 256 - 4));
        let events = format!("{{\"jsonrpc\":\"2.0\",\"method\":\"event\",\"params\":{params}}}\n").repeat(33);
        let (_connection, reader) = Connection::new(events.as_bytes(), u64::MAX);
        let backlog = Arc::new(Backlog::new(BACKLOG_BYTES));
        let mut reading = Box::pin(read(reader, backlog.clone()));

        let mut has_ended = || reading.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready();
        assert!(!has_ended());
        assert_eq!(backlog.len(), 32);

        backlog.try_next();
        assert!(has_ended());
        assert_eq!(backlog.len(), 32);
    }
}
