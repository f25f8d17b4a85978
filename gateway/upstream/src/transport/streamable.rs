//! Streamable HTTP, for the legacy and the stateless protocol. rmcp's own client parses each message into its types,
//! which drops unknown fields; this one passes messages on unchanged.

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
use super::remote::{EVENT_STREAM, Remote, events, is_event_stream, parse_message};
use crate::error::UpstreamError;

/// How the SDKs report an unknown session. A tool's own error must not match, since the call is then sent again.
const UNKNOWN_SESSION_MESSAGES: [&str; 4] =
    ["no valid session id", "invalid or missing session id", "invalid session id", "server not initialized"];
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const MIN_RETRY: Duration = Duration::from_millis(100);
const MAX_RETRY: Duration = Duration::from_secs(60);
/// A stream that has stayed open this long resets the backoff.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct StreamableTransport {
    pub(crate) remote: Remote,
    mux: Arc<Mux>,
    /// Both are set by `initialize`, and never in the stateless protocol.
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

    pub(crate) fn set_version(&self, version: &str) {
        if let Ok(version) = HeaderValue::try_from(version) {
            _ = self.version.set(version);
        }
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
            client
                .post(self.remote.url.clone())
                .headers(self.session_headers())
                .headers(headers.clone())
                .header(ACCEPT, "application/json, text/event-stream")
                .header(CONTENT_TYPE, "application/json")
                .body(line.clone())
        };
        let response = self.check(self.remote.send(post).await).await?;
        if may_open_session && let Some(session) = response.headers().get(SESSION) {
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
                    if opened.elapsed() > HEALTHY_AFTER {
                        backoff.reset();
                    }
                }
                // The stream worked before, so this is a restart or an outage, which a call would only find later.
                outcome if has_worked => {
                    cursor.last_event = None;
                    _ = self.check(outcome).await;
                }
                _ => return,
            }

            let requested_delay = cursor.retry.unwrap_or_default();
            sleep(requested_delay.max(backoff.next_delay())).await;
        }
    }

    pub(crate) async fn close(&self) {
        if self.session.get().is_some() {
            let delete =
                |client: &reqwest::Client| client.delete(self.remote.url.clone()).headers(self.session_headers());
            _ = timeout(CLOSE_TIMEOUT, self.remote.send(delete)).await;
        }
    }

    async fn await_reply(&self, mut response: Response, id: u64) -> Result<(), UpstreamError> {
        let mut cursor = Cursor::default();
        loop {
            let ending = self.relay(response, Some(id), &mut cursor).await;
            if !self.mux.is_waiting_for(id) {
                return Ok(());
            }

            let reason = ending.err().unwrap_or_else(|| "its stream ended before the reply".into());
            if cursor.last_event.is_none() || self.is_stateless() {
                return Err(UpstreamError::Lost(reason));
            }

            // Resuming fetches the rest of the same reply; it does not run the request again.
            sleep(cursor.retry.unwrap_or(DEFAULT_RETRY)).await;
            response = match self.open_stream(&cursor).await {
                Ok(resumed) if is_event_stream(&resumed) => resumed,
                _ => return Err(UpstreamError::Lost(reason)),
            };
        }
    }

    async fn relay(&self, response: Response, origin: Option<u64>, cursor: &mut Cursor) -> Result<(), String> {
        let mut events = events(response);
        while let Some(mut event) = events.next().await.transpose()? {
            if let Some(id) = event.id.take() {
                cursor.last_event = Some(id);
            }
            if let Some(millis) = event.retry {
                cursor.retry = Some(Duration::from_millis(millis).clamp(MIN_RETRY, MAX_RETRY));
            }

            if let Some(message) = parse_message(event) {
                self.mux.receive(message, origin);
            }
            if origin.is_some_and(|id| !self.mux.is_waiting_for(id)) {
                // Reading to the end lets the connection be used again.
                tokio::spawn(timeout(DEFAULT_RETRY, events.into_future()));
                break;
            }
            self.mux.wait_until_ready().await;
        }
        Ok(())
    }

    async fn open_stream(&self, cursor: &Cursor) -> Result<Response, UpstreamError> {
        let get = |client: &reqwest::Client| {
            let get = client.get(self.remote.url.clone()).headers(self.session_headers()).header(ACCEPT, EVENT_STREAM);
            match &cursor.last_event {
                Some(id) => get.header("last-event-id", id),
                None => get,
            }
        };
        self.remote.send(get).await
    }

    /// Turns any response but a success into an error. If the server is gone or has lost our session, the connection
    /// stops accepting requests.
    async fn check(&self, sent: Result<Response, UpstreamError>) -> Result<Response, UpstreamError> {
        let error = match sent {
            Ok(response) if response.status().is_success() => return Ok(response),
            Ok(response) => {
                let status = response.status();
                let error = self.remote.response_error(response).await;
                if self.session.get().is_some() && is_unknown_session(status, &error) {
                    UpstreamError::NotSent("it no longer recognises the session".into())
                } else {
                    error
                }
            }
            Err(error) => error,
        };
        if let UpstreamError::NotSent(reason) = &error {
            self.mux.stop_accepting(reason);
        }
        Err(error)
    }

    fn session_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if let Some(session) = self.session.get() {
            headers.insert(SESSION, session.clone());
        }
        if let Some(version) = self.version.get() {
            headers.insert(VERSION, version.clone());
        }
        headers
    }
}

/// The spec says 404. Servers modelled on the TypeScript SDK's examples say 400.
fn is_unknown_session(status: StatusCode, error: &UpstreamError) -> bool {
    match status {
        StatusCode::NOT_FOUND => true,
        StatusCode::BAD_REQUEST => {
            let message = error.to_string().to_lowercase();
            UNKNOWN_SESSION_MESSAGES.iter().any(|known| message.contains(known))
        }
        _ => false,
    }
}
