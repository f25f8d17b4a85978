//! A connection whose handshake is done. It adapts each request to the protocol version that was negotiated.

mod legacy;
mod open;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::traces::Span;
use clotho_shared::config::{Era, Transport as TransportKind};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{apps, meta, tasks};
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::legacy::LegacyConnection;
pub(crate) use self::open::Target;
use super::Request;
use super::handshake::Negotiated;
use crate::error::UpstreamError;
use crate::transport::{Channel, Exchange, Transport, headers};

/// When the wall clock and the monotonic one differ by this much, the machine has slept.
const CLOCK_JUMP: Duration = Duration::from_secs(10);

pub(crate) struct Connection {
    pub(crate) channel: Arc<Channel>,
    pub(crate) negotiated: Negotiated,
    /// Notified when the server says that one of its lists has changed.
    pub(crate) lists_changed: Arc<Notify>,
    /// What each stateless request repeats.
    identity: Object,
    all_capabilities: Json,
    default_timeout: Duration,
    clocks: Mutex<(Instant, SystemTime)>,
    legacy: tokio::sync::Mutex<LegacyConnection>,
    _sender: AbortOnDropHandle<()>,
}

impl Connection {
    /// Returns once no call is in flight, and takes no more.
    pub(crate) async fn drain(&self, reason: &str) {
        for channel in self.channels() {
            channel.mux.stop_accepting(reason);
            channel.mux.drained().await;
        }
    }

    pub(crate) async fn close(&self, reason: &str) {
        for channel in self.channels() {
            channel.close(reason).await;
        }
    }

    pub(crate) fn has_callers(&self) -> bool {
        self.channels().iter().any(|channel| channel.mux.has_callers())
    }

    pub(crate) fn transport(&self) -> TransportKind {
        match self.channel.transport {
            Transport::Streamable(_) => TransportKind::StreamableHttp,
            Transport::Sse(_) => TransportKind::Sse,
            _ => TransportKind::Stdio,
        }
    }

    /// Whether arguments are repeated in headers, which is when their annotations must be valid.
    pub(crate) fn mirrors_arguments(&self) -> bool {
        self.negotiated.era == Era::Stateless && self.transport() == TransportKind::StreamableHttp
    }

    pub(crate) async fn request(&self, request: &Request<'_>) -> Result<Json, UpstreamError> {
        let Request { method, ref params, ref meta, log_level, mirrors, caller, limit, span, .. } = *request;
        if let Some(span) = span {
            self.describe_in(span);
        }
        if self.transport() != TransportKind::Stdio && self.has_clock_jumped() {
            self.channel.mux.stop_accepting("the machine has slept");
        }

        let mut meta = meta.clone();
        let mut headers = HeaderMap::new();
        if self.negotiated.era == Era::Stateless {
            for key in [meta::VERSION, meta::CLIENT_INFO] {
                meta.set(key, self.identity.get(key).cloned().unwrap_or(Json::NULL));
            }
            meta.set(meta::CAPABILITIES, self.with_tasks_extension(self.capabilities_of(caller)));
            if let Some(level) = log_level
                && self.negotiated.capabilities.get("logging").is_some()
            {
                meta.set(meta::LOG_LEVEL, Json::of(&level));
            }
            if self.mirrors_arguments() {
                headers = headers::for_request(&self.negotiated.version, method, params, mirrors);
            }
        }

        let timeout = limit.unwrap_or(self.default_timeout);
        self.channel.exchange(Exchange { method, params, meta, headers, caller, timeout, span }).await
    }

    fn describe_in(&self, span: &Span) {
        span.set("mcp.protocol.version", &self.negotiated.version);
        let remote = match &self.channel.transport {
            Transport::Streamable(transport) => &transport.remote,
            Transport::Sse(transport) => &transport.remote,
            _ => return span.set("network.transport", "pipe"),
        };
        span.set("network.transport", "tcp");
        span.set("network.protocol.name", "http");
        span.set_server(&remote.url);
    }

    fn capabilities_of(&self, caller: Option<&dyn Caller>) -> Json {
        let Some(caller) = caller else { return self.all_capabilities.clone() };
        let mut capabilities = caller.capabilities();
        if self.channel.root.is_some() {
            capabilities = capabilities.object().unwrap_or_default().with("roots", Json::EMPTY_OBJECT).to_json();
        }
        if self.channel.shows_apps { capabilities } else { apps::removed_from(capabilities) }
    }

    /// The gateway follows a task for any caller. Only a server that has the extension needs to be told.
    fn with_tasks_extension(&self, capabilities: Json) -> Json {
        if self.negotiated.capabilities["extensions"].get(tasks::EXTENSION).is_none() {
            return capabilities;
        }
        let capabilities = capabilities.object().unwrap_or_default();
        let extensions = capabilities.get("extensions").and_then(Json::object).unwrap_or_default();
        capabilities.with("extensions", extensions.with(tasks::EXTENSION, Json::EMPTY_OBJECT).to_json()).to_json()
    }

    fn has_clock_jumped(&self) -> bool {
        let (monotonic, wall) = std::mem::replace(&mut *self.clocks.lock(), (Instant::now(), SystemTime::now()));
        wall.elapsed().is_ok_and(|passed| passed > monotonic.elapsed() + CLOCK_JUMP)
    }
}
