//! Streamable HTTP, in both eras. rmcp's own client parses each message into its types, which
//! drops unknown fields; this one hands them on whole.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use clotho_gateway_base::backoff::Backoff;
use clotho_gateway_base::net;
use clotho_shared::rpc::Message;
use clotho_shared::wire::MAX_MESSAGE;
use futures::StreamExt;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use reqwest::Response;
use tokio::time::{sleep, timeout};

use super::headers::{SESSION, VERSION};
use super::mux::Mux;
use super::remote::{EVENT_STREAM, Remote, events, is_event_stream, message_in};
use crate::error::UpstreamError;

/// How the SDKs word a session that they do not know. A tool's own complaint must not match, since the call is sent again.
const FORGOTTEN: [&str; 4] =
    ["no valid session id", "invalid or missing session id", "invalid session id", "server not initialized"];
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const MIN_RETRY: Duration = Duration::from_millis(100);
const MAX_RETRY: Duration = Duration::from_secs(60);

pub(crate) struct StreamableTransport {
    pub(crate) remote: Remote,
    mux: Arc<Mux>,
    /// Both are set by `initialize`, and never in the stateless era.
    session: OnceLock<HeaderValue>,
    version: OnceLock<HeaderValue>,
}

/// Where an event stream stopped, and how soon the server wants it opened again.
#[derive(Default)]
struct Cursor {
    last_event: Option<String>,
    retry: Option<Duration>,
}

impl StreamableTransport {
    pub(crate) fn new(remote: Remote, mux: Arc<Mux>) -> Self {
        Self { remote, mux, session: OnceLock::new(), version: OnceLock::new() }
    }

    pub(crate) fn initialized_as(&self, version: &str) {
        _ = HeaderValue::try_from(version).map(|version| self.version.set(version));
    }

    pub(crate) fn is_stateless(&self) -> bool {
        self.version.get().is_none()
    }

    /// Posts a message. For a request, it returns once the reply is with the mux.
    pub(crate) async fn send(
        &self,
        line: Bytes,
        request: Option<u64>,
        headers: HeaderMap,
    ) -> Result<(), UpstreamError> {
        let may_open_session = self.is_stateless() && !headers.contains_key(VERSION);
        let post = |client: &reqwest::Client| {
            let post = client.post(self.remote.url.clone()).headers(self.session_headers()).headers(headers.clone());
            post.header(ACCEPT, "application/json, text/event-stream")
                .header(CONTENT_TYPE, "application/json")
                .body(line.clone())
        };
        let response = self.check(self.remote.send(post).await).await?;
        if let Some(session) = response.headers().get(SESSION).filter(|_| may_open_session) {
            _ = self.session.set(session.clone());
        }
        let Some(id) = request else { return Ok(()) };
        if is_event_stream(&response) {
            return self.await_reply(response, id).await;
        }
        let body =
            net::read_body(response, MAX_MESSAGE).await.map_err(|error| UpstreamError::Lost(error.to_string()))?;
        let Some(Message::Response { outcome, .. }) = Message::parse(&body) else {
            return Err(UpstreamError::Protocol("its answer is not MCP; check its `url`".into()));
        };
        self.mux.complete(id, outcome.map_err(UpstreamError::Rpc));
        Ok(())
    }

    /// Follows the optional stream of messages that belong to no request. A server without one is
    /// not asked again.
    pub(crate) async fn follow_optional_stream(&self) {
        let mut cursor = Cursor::default();
        let mut has_worked = false;
        let mut backoff = Backoff::new(DEFAULT_RETRY, MAX_RETRY);
        loop {
            match self.open_stream(&cursor).await {
                Ok(response) if is_event_stream(&response) => {
                    let opened = std::time::Instant::now();
                    _ = self.relay(response, None, &mut cursor).await;
                    has_worked = true;
                    if opened.elapsed() > 10 * DEFAULT_RETRY {
                        backoff.reset();
                    }
                }
                // What worked before tells of a restart or an outage, which a call would only find later.
                outcome if has_worked => {
                    cursor.last_event = None;
                    _ = self.check(outcome).await;
                }
                _ => return,
            }
            sleep(cursor.retry.unwrap_or_default().max(backoff.next_delay())).await;
        }
    }

    pub(crate) async fn close(&self) {
        if self.session.get().is_some() {
            let delete =
                |client: &reqwest::Client| client.delete(self.remote.url.clone()).headers(self.session_headers());
            _ = timeout(Duration::from_secs(1), self.remote.send(delete)).await;
        }
    }

    async fn await_reply(&self, mut response: Response, id: u64) -> Result<(), UpstreamError> {
        let mut cursor = Cursor::default();
        loop {
            let ending = self.relay(response, Some(id), &mut cursor).await;
            if !self.mux.is_waiting_for(id) {
                return Ok(());
            }
            let lost = || {
                UpstreamError::Lost(ending.clone().err().unwrap_or_else(|| "its stream ended before the reply".into()))
            };
            if cursor.last_event.is_none() || self.is_stateless() {
                return Err(lost());
            }
            // Resuming fetches the rest of the same reply; it does not run the request again.
            sleep(cursor.retry.unwrap_or(DEFAULT_RETRY)).await;
            response = self.open_stream(&cursor).await.ok().filter(is_event_stream).ok_or_else(lost)?;
        }
    }

    async fn relay(&self, response: Response, origin: Option<u64>, cursor: &mut Cursor) -> Result<(), String> {
        let mut events = events(response);
        while let Some(mut event) = events.next().await.transpose()? {
            cursor.last_event = event.id.take().or(cursor.last_event.take());
            cursor.retry =
                event.retry.map(|millis| Duration::from_millis(millis).clamp(MIN_RETRY, MAX_RETRY)).or(cursor.retry);
            if let Some(message) = message_in(event) {
                self.mux.receive(message, origin);
            }
            if origin.is_some_and(|id| !self.mux.is_waiting_for(id)) {
                // Reading to the end lets the connection be used again.
                tokio::spawn(timeout(DEFAULT_RETRY, events.into_future()));
                break;
            }
            self.mux.ready_for_more().await;
        }
        Ok(())
    }

    async fn open_stream(&self, cursor: &Cursor) -> Result<Response, UpstreamError> {
        let get = |client: &reqwest::Client| {
            let get = client.get(self.remote.url.clone()).headers(self.session_headers()).header(ACCEPT, EVENT_STREAM);
            cursor.last_event.iter().fold(get, |get, id| get.header("last-event-id", id))
        };
        self.remote.send(get).await
    }

    /// Lets a success through, and retires the connection when the server is gone or has forgotten us.
    async fn check(&self, sent: Result<Response, UpstreamError>) -> Result<Response, UpstreamError> {
        let fault = match sent {
            Ok(response) if response.status().is_success() => return Ok(response),
            Ok(response) => {
                let status = response.status();
                let refusal = self.remote.refusal(response).await;
                // The spec says 404. Servers modelled on the TypeScript SDK's examples say 400.
                let names_session = status == StatusCode::BAD_REQUEST
                    && FORGOTTEN.iter().any(|words| refusal.to_string().to_lowercase().contains(words));
                let is_forgotten = self.session.get().is_some() && (status == StatusCode::NOT_FOUND || names_session);
                if is_forgotten { UpstreamError::NotSent("it has forgotten our session".into()) } else { refusal }
            }
            Err(fault) => fault,
        };
        if let UpstreamError::NotSent(reason) = &fault {
            self.mux.retire(reason);
        }
        Err(fault)
    }

    fn session_headers(&self) -> HeaderMap {
        [(SESSION, &self.session), (VERSION, &self.version)]
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.get()?.clone())))
            .collect()
    }
}
