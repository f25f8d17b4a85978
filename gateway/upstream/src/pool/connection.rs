//! A server that has shaken hands. Requests are dressed for its protocol era here.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use clotho_gateway_base::backoff::Backoff;
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::timeouts::{NO_TIMEOUT, timeout_at};
use clotho_shared::config::{Era, Transport};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{LogLevel, meta};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::handshake::{self, Agreement};
use super::{Broadcast, Server};
use crate::error::UpstreamError;
use crate::launch;
use crate::transport::headers::{self, Mirror};
use crate::transport::{
    Channel, Exchange, Mux, NotificationHandler, OutputLog, Remote, SseTransport, StdioTransport, StreamableTransport,
    Wire,
};

/// Larger notifications that belong to no call are dropped, since every session may hold a copy.
const MAX_BROADCAST: usize = 64 << 10;
/// When the wall clock and the monotonic one part by this much, the machine has slept.
const CLOCK_JUMP: Duration = Duration::from_secs(10);

/// A request as the rest of the gateway sees it, the same in either era.
pub struct Request<'a> {
    pub method: &'a str,
    pub params: Object,
    /// What the caller put in `_meta`.
    pub meta: Object,
    /// The least severe log messages that the caller wants; none when absent.
    pub log_level: Option<LogLevel>,
    pub mirrors: &'a [Mirror],
    pub caller: Option<&'a dyn Caller>,
    /// The longest silence; the server's `call_timeout` by default.
    pub limit: Option<Duration>,
}

impl<'a> Request<'a> {
    pub fn new(method: &'a str, params: Object) -> Self {
        Self::passthrough(method, params, Passthrough::default())
    }

    pub fn passthrough(method: &'a str, params: Object, passthrough: Passthrough) -> Self {
        let Passthrough { params: more, meta, log_level } = passthrough;
        Self { method, params: params.followed_by(more), meta, log_level, mirrors: &[], caller: None, limit: None }
    }
}

/// What an MCP client put in its request for the server, and the gateway only passes on.
#[derive(Default)]
pub struct Passthrough {
    pub params: Object,
    pub meta: Object,
    pub log_level: Option<LogLevel>,
}

/// What to connect to, with every variable and credential resolved.
pub(crate) enum Target {
    Child(launch::Child),
    Remote(Remote),
    #[cfg(test)]
    Fake(Arc<crate::transport::fake::FakeServer>),
}

pub(crate) struct Connection {
    pub(crate) channel: Arc<Channel>,
    pub(crate) agreement: Agreement,
    /// Rung when the server says that one of its lists has changed.
    pub(crate) lists_changed: Arc<Notify>,
    /// What each stateless request repeats.
    identity: Object,
    all_capabilities: Json,
    default_limit: Duration,
    clocks: Mutex<(Instant, SystemTime)>,
    elder: tokio::sync::Mutex<LegacyConnection>,
    _sender: AbortOnDropHandle<()>,
}

/// A second connection to a stateless server, in the old era.
enum LegacyConnection {
    Untried,
    Open(Arc<Connection>),
    Refused,
}

impl Connection {
    /// Connects within the entry's time limit. `era` is the one that worked last time.
    pub(crate) async fn open(server: &Arc<Server>, target: &Target, era: Option<Era>) -> Result<Self, UpstreamError> {
        let entry = &server.spec.entry;
        let first = Self::open_as(server, target, entry.first_transport(), era, entry.era).await;
        match (&first, target) {
            // Some children exit on any first message but `initialize`.
            (Err(UpstreamError::Lost(_)), Target::Child(_)) if era != Some(Era::Initialize) && entry.era.is_none() => {
                Self::open_as(server, target, Transport::Stdio, Some(Era::Initialize), None).await
            }
            (Err(fault), Target::Remote(_)) if entry.transport.is_none() && may_be_sse(fault) => {
                match Self::open_as(server, target, Transport::Sse, None, entry.era).await {
                    second @ (Ok(_) | Err(UpstreamError::Auth(_))) => second,
                    Err(_) => first,
                }
            }
            _ => first,
        }
    }

    async fn open_as(
        server: &Arc<Server>,
        target: &Target,
        transport: Transport,
        era: Option<Era>,
        only: Option<Era>,
    ) -> Result<Self, UpstreamError> {
        let limit = server.connect_timeout();
        let deadline = tokio::time::Instant::now() + limit;
        let lists_changed = Arc::new(Notify::new());
        let mux = Mux::new(server.spec.folder.as_deref(), notification_handler(server, lists_changed.clone()));
        let wire = match target {
            Target::Child(child) => {
                let output_log =
                    OutputLog::new(server.name(), server.redactor.clone(), server.context.options.stderr.clone());
                let wire = StdioTransport::spawn(child, output_log, mux.clone(), server.context.spawn_context())?;
                server.note_pid(wire.pid);
                Wire::Stdio(wire)
            }
            Target::Remote(remote) if transport == Transport::Sse => {
                let opening = timeout_at(deadline, SseTransport::open(remote.clone(), mux.clone()));
                Wire::Sse(opening.await.map_err(|_| UpstreamError::TimedOut(limit))??)
            }
            Target::Remote(remote) => Wire::Streamable(StreamableTransport::new(remote.clone(), mux.clone())),
            #[cfg(test)]
            Target::Fake(fake) => {
                fake.start(&mux);
                Wire::Fake(fake.clone())
            }
        };
        // Only a child is remembered as old: asking a remote server again costs little, and it may have moved on.
        let era = match wire {
            Wire::Streamable(_) => None,
            Wire::Sse(_) => Some(Era::Initialize),
            _ => era,
        };
        let client_name = server.context.options.client_name.clone().unwrap_or_else(|| "clotho".into());
        let channel = Arc::new(Channel { wire, mux, client_name, root: server.spec.folder.clone() });
        let sender = AbortOnDropHandle::new(tokio::spawn(channel.clone().send_outgoing()));

        let handshake = async {
            match only {
                Some(era) => handshake::attempt(&channel, era).await,
                None => handshake::negotiate(&channel, era).await,
            }
        };
        let agreement = match (timeout_at(deadline, handshake).await, &channel.wire) {
            (Ok(Ok(agreement)), _) => agreement,
            // The child is on its way out, and its exit status says more than a closed pipe does.
            (Ok(Err(UpstreamError::NotSent(reason))), Wire::Stdio(_)) => {
                return Err(UpstreamError::Lost(timeout_at(deadline, channel.mux.ended()).await.unwrap_or(reason)));
            }
            (Ok(Err(fault)), _) => return Err(fault),
            (Err(_), wire) => {
                let output_tail =
                    if let Wire::Stdio(wire) = wire { wire.output_log.output_tail() } else { String::new() };
                return Err(UpstreamError::Unusable(format!(
                    "{} (its `timeout`){output_tail}",
                    UpstreamError::TimedOut(limit)
                )));
            }
        };
        let identity = Object::default()
            .with(meta::VERSION, Json::of(&agreement.version))
            .with(meta::CLIENT_INFO, Json::of(&handshake::client_info(&channel)));
        Ok(Self {
            all_capabilities: Json::of(&handshake::all_capabilities(&channel)),
            default_limit: server.spec.entry.call_timeout(),
            clocks: Mutex::new((Instant::now(), SystemTime::now())),
            elder: tokio::sync::Mutex::new(LegacyConnection::Untried),
            _sender: sender,
            channel,
            agreement,
            lists_changed,
            identity,
        })
    }

    /// The connection to use for a client that expects requests. A server that speaks both eras
    /// may have tools which can ask things only in the old one, as they would if that client called
    /// it directly. Over HTTP a second connection is cheap; a second child would not be.
    pub(crate) async fn legacy(self: Arc<Self>, server: &Arc<Server>) -> Arc<Self> {
        let Wire::Streamable(wire) = &self.channel.wire else { return self };
        if self.agreement.era == Era::Initialize || server.spec.entry.era.is_some() {
            return self;
        }
        let mut elder = self.elder.lock().await;
        if matches!(&*elder, LegacyConnection::Untried)
            || matches!(&*elder, LegacyConnection::Open(open) if open.channel.mux.has_ended())
        {
            let target = Target::Remote(wire.remote.clone());
            *elder = match Self::open_as(server, &target, Transport::StreamableHttp, None, Some(Era::Initialize)).await
            {
                Ok(opened) => LegacyConnection::Open(Arc::new(opened)),
                Err(UpstreamError::Rpc(_) | UpstreamError::Http { .. }) => LegacyConnection::Refused,
                Err(_) => LegacyConnection::Untried,
            };
        }
        if let LegacyConnection::Open(open) = &*elder { open.clone() } else { self.clone() }
    }

    /// Returns once no call is in flight, and takes no more.
    pub(crate) async fn drain(&self, reason: &str) {
        for channel in self.channels() {
            channel.mux.retire(reason);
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

    fn channels(&self) -> Vec<Arc<Channel>> {
        let elder = self.elder.try_lock().ok().and_then(|elder| {
            if let LegacyConnection::Open(open) = &*elder { Some(open.channel.clone()) } else { None }
        });
        [self.channel.clone()].into_iter().chain(elder).collect()
    }

    pub(crate) fn transport(&self) -> Transport {
        match self.channel.wire {
            Wire::Streamable(_) => Transport::StreamableHttp,
            Wire::Sse(_) => Transport::Sse,
            _ => Transport::Stdio,
        }
    }

    /// Whether arguments are repeated in headers, which is when their annotations must be valid.
    pub(crate) fn mirrors_arguments(&self) -> bool {
        self.agreement.era == Era::Stateless && self.transport() == Transport::StreamableHttp
    }

    pub(crate) async fn request(&self, request: &Request<'_>) -> Result<Json, UpstreamError> {
        let Request { method, ref params, ref meta, log_level, mirrors, caller, limit } = *request;
        let mut meta = meta.clone();
        if self.transport() != Transport::Stdio && self.has_clock_jumped() {
            self.channel.mux.retire("the machine has slept");
        }
        let mut headers = http::HeaderMap::new();
        if self.agreement.era == Era::Stateless {
            for key in [meta::VERSION, meta::CLIENT_INFO] {
                meta.set(key, self.identity.get(key).cloned().unwrap_or(Json::NULL));
            }
            meta.set(
                meta::CAPABILITIES,
                caller.map_or_else(|| self.all_capabilities.clone(), |caller| self.capabilities_of(caller)),
            );
            if let Some(level) = log_level.filter(|_| self.agreement.capabilities.get("logging").is_some()) {
                meta.set(meta::LOG_LEVEL, Json::of(&level));
            }
            if self.mirrors_arguments() {
                headers = headers::for_request(&self.agreement.version, method, params, mirrors);
            }
        }
        let limit = limit.unwrap_or(self.default_limit);
        self.channel.exchange(Exchange { method, params, meta, headers, caller, limit }).await
    }

    /// Asks for the notifications that belong to no request, in the era's way. It never returns.
    pub(crate) async fn subscribe(&self) {
        let changes = |list: &str| self.agreement.capabilities[list]["listChanged"] == true;
        match (self.agreement.era, &self.channel.wire) {
            (Era::Initialize, Wire::Streamable(wire)) => wire.follow_optional_stream().await,
            (Era::Stateless, _) if ["tools", "prompts", "resources"].into_iter().any(changes) => {
                let wanted = json!({
                    "toolsListChanged": changes("tools"),
                    "promptsListChanged": changes("prompts"),
                    "resourcesListChanged": changes("resources"),
                });
                let listen =
                    Request::new("subscriptions/listen", Object::default().with("notifications", Json::of(&wanted)));
                let listen = Request { limit: Some(NO_TIMEOUT), ..listen };
                let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
                while !matches!(self.request(&listen).await, Err(UpstreamError::Rpc(_))) {
                    backoff.wait().await;
                    // What changed while nobody listened is not sent again.
                    self.lists_changed.notify_one();
                }
            }
            _ => {}
        }
        std::future::pending().await
    }

    fn capabilities_of(&self, caller: &dyn Caller) -> Json {
        match self.channel.root {
            Some(_) => caller.capabilities().object().unwrap_or_default().with("roots", Json::EMPTY_OBJECT).to_json(),
            None => caller.capabilities(),
        }
    }

    fn has_clock_jumped(&self) -> bool {
        let (monotonic, wall) = std::mem::replace(&mut *self.clocks.lock(), (Instant::now(), SystemTime::now()));
        wall.elapsed().is_ok_and(|passed| passed > monotonic.elapsed() + CLOCK_JUMP)
    }
}

fn may_be_sse(fault: &UpstreamError) -> bool {
    match fault {
        UpstreamError::Http { status, .. } => {
            status.is_client_error() || *status == StatusCode::NOT_IMPLEMENTED || fault.rpc_error().is_some()
        }
        UpstreamError::Rpc(_) | UpstreamError::Protocol(_) | UpstreamError::Unusable(_) => true,
        _ => false,
    }
}

/// What to do with the notifications that belong to no call.
fn notification_handler(server: &Arc<Server>, lists_changed: Arc<Notify>) -> NotificationHandler {
    let server = Arc::downgrade(server);
    Box::new(move |method, params| {
        let Some(server) = server.upgrade() else { return };
        let is_broadcast = match method.as_str() {
            "notifications/resources/updated" => true,
            // Only a server that belongs to one session has anyone to show these to.
            "notifications/message" => server.spec.session.is_some(),
            "notifications/subscriptions/acknowledged" => return server.subscribed.notify_waiters(),
            other if other.ends_with("/list_changed") => return lists_changed.notify_one(),
            _ => false,
        };
        if is_broadcast && params.as_bytes().len() < MAX_BROADCAST {
            _ = server.context.broadcasts.send(Broadcast { server: Arc::downgrade(&server), method, params });
        }
    })
}
