//! Opening a connection: starting its transport, the handshake, and the fallbacks when those fail.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clotho_gateway_base::timeouts::timeout_at;
use clotho_shared::config::{Era, Transport as TransportKind};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::meta;
use clotho_shared::wire::SandboxMode;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{Connection, LegacyConnection};
use crate::error::UpstreamError;
use crate::pool::handshake::{self, Negotiated};
use crate::pool::{Broadcast, Server};
use crate::transport::{
    Channel, Mux, NotificationHandler, OutputLog, Process, Remote, SseTransport, StdioTransport, StreamableTransport,
    Transport,
};
use crate::{launch, repair};

/// Larger notifications that belong to no call are dropped, since every session may hold a copy.
const MAX_BROADCAST: usize = 64 << 10;

/// What to connect to, with every variable and credential resolved.
pub(crate) enum Target {
    Child(launch::Child),
    Remote(Remote),
    #[cfg(test)]
    Fake(Arc<crate::transport::fake::FakeServer>),
}

/// When an attempt to connect must be done, and the timeout that it was computed from.
#[derive(Clone, Copy)]
struct Deadline {
    at: Instant,
    timeout: Duration,
}

impl Connection {
    /// Connects within the entry's timeout. `cached_era` is the protocol that worked last time.
    pub(crate) async fn open(
        server: &Arc<Server>,
        target: &Target,
        cached_era: Option<Era>,
    ) -> Result<Self, UpstreamError> {
        let entry = &server.spec.entry;
        let first = Self::open_as(server, target, entry.first_transport(), cached_era, entry.era).await;
        let may_have_probed = cached_era != Some(Era::Initialize) && entry.era.is_none();

        match (&first, target) {
            // Some children exit, or refuse all that follows, after any first message but `initialize`.
            (Err(UpstreamError::Lost(_) | UpstreamError::Rpc(_)), Target::Child(_)) if may_have_probed => {
                Self::open_as(server, target, TransportKind::Stdio, Some(Era::Initialize), None).await
            }
            (Err(error), Target::Remote(_)) if entry.transport.is_none() && may_be_sse(error) => {
                match Self::open_as(server, target, TransportKind::Sse, None, entry.era).await {
                    second @ (Ok(_) | Err(UpstreamError::Auth(_))) => second,
                    Err(_) => first,
                }
            }
            _ => first,
        }
    }

    /// With a `required_era`, no other protocol is tried.
    pub(super) async fn open_as(
        server: &Arc<Server>,
        target: &Target,
        kind: TransportKind,
        cached_era: Option<Era>,
        required_era: Option<Era>,
    ) -> Result<Self, UpstreamError> {
        let timeout = server.connect_timeout();
        let deadline = Deadline { at: Instant::now() + timeout, timeout };
        let lists_changed = Arc::new(Notify::new());
        let mux = Mux::new(server.spec.folder.as_deref(), notification_handler(server, lists_changed.clone()));
        let transport = start_transport(server, target, kind, &mux, deadline).await?;

        let client_name = server.context.options.client_name.clone().unwrap_or_else(|| "clotho".into());
        let shows_apps = server.spec.entry.apps != Some(false);
        let channel = Arc::new(Channel { transport, mux, client_name, root: server.spec.folder.clone(), shows_apps });
        let sender = AbortOnDropHandle::new(tokio::spawn(channel.clone().send_outgoing()));
        let negotiated = run_handshake(&channel, cached_era, required_era, deadline).await?;

        let identity = Object::default()
            .with(meta::VERSION, Json::of(&negotiated.version))
            .with(meta::CLIENT_INFO, Json::of(&handshake::client_info(&channel)));
        Ok(Self {
            all_capabilities: Json::of(&handshake::all_capabilities(&channel)),
            default_timeout: server.spec.entry.call_timeout(),
            clocks: Mutex::new((std::time::Instant::now(), SystemTime::now())),
            legacy: tokio::sync::Mutex::new(LegacyConnection::Untried),
            _sender: sender,
            channel,
            negotiated,
            lists_changed,
            identity,
        })
    }
}

async fn start_transport(
    server: &Server,
    target: &Target,
    kind: TransportKind,
    mux: &Arc<Mux>,
    deadline: Deadline,
) -> Result<Transport, UpstreamError> {
    match target {
        Target::Child(child) => start_child(server, child, mux, deadline).await.map(Transport::Stdio),
        Target::Remote(remote) if kind == TransportKind::Sse => {
            match timeout_at(deadline.at, SseTransport::open(remote.clone(), mux.clone())).await {
                Ok(opened) => opened.map(Transport::Sse),
                Err(_) => Err(UpstreamError::TimedOut(deadline.timeout)),
            }
        }
        Target::Remote(remote) => Ok(Transport::Streamable(StreamableTransport::new(remote.clone(), mux.clone()))),
        #[cfg(test)]
        Target::Fake(fake) => {
            fake.start(mux);
            Ok(Transport::Fake(fake.clone()))
        }
    }
}

async fn start_child(
    server: &Server,
    child: &launch::Child,
    mux: &Arc<Mux>,
    deadline: Deadline,
) -> Result<StdioTransport, UpstreamError> {
    let context = &server.context;
    let executable = context.executable.as_deref();
    let starting = Process::start(server.name(), child, executable, &context.reaper, &server.redactor);
    let process = timeout_at(deadline.at, starting).await.map_err(|_| UpstreamError::TimedOut(deadline.timeout))??;

    let mut output_log = OutputLog::new(server.name(), server.redactor.clone(), context.options.stderr.clone());
    if let (launch::Child::Confined(confined), Some(enforcement)) = (child, &process.enforcement) {
        output_log.advice = (enforcement.mode != SandboxMode::Unconfined).then(|| confined.advice.clone());
        server.set_enforcement(enforcement.clone());
    }

    let transport = StdioTransport::attach(process, output_log, mux.clone(), &context.tasks)?;
    server.record_child(transport.pid);
    Ok(transport)
}

async fn run_handshake(
    channel: &Arc<Channel>,
    cached_era: Option<Era>,
    required_era: Option<Era>,
    deadline: Deadline,
) -> Result<Negotiated, UpstreamError> {
    // The cache is used only for a child: probing a remote server again costs little, and it may have been upgraded.
    let preferred_era = match channel.transport {
        Transport::Streamable(_) => None,
        Transport::Sse(_) => Some(Era::Initialize),
        _ => cached_era,
    };
    let handshake = async {
        match required_era {
            Some(era) => handshake::attempt(channel, era).await,
            None => handshake::negotiate(channel, preferred_era).await,
        }
    };

    match (timeout_at(deadline.at, handshake).await, &channel.transport) {
        // The child is exiting, and its exit status says more than a closed pipe does.
        (Ok(Err(UpstreamError::NotSent(reason))), Transport::Stdio(_)) => {
            let reason = timeout_at(deadline.at, channel.mux.ended()).await.unwrap_or(reason);
            Err(UpstreamError::Lost(reason))
        }
        (Ok(outcome), _) => outcome,
        (Err(_), transport) => {
            let timed_out = UpstreamError::TimedOut(deadline.timeout);
            let output_tail = match transport {
                Transport::Stdio(transport) => transport.output_log.output_tail(),
                _ => String::new(),
            };
            Err(UpstreamError::Unusable(format!("{timed_out} (its `timeout`){output_tail}")))
        }
    }
}

fn may_be_sse(error: &UpstreamError) -> bool {
    match error {
        UpstreamError::Http { status, .. } => {
            status.is_client_error() || *status == StatusCode::NOT_IMPLEMENTED || error.rpc_error().is_some()
        }
        UpstreamError::Rpc(_) | UpstreamError::Protocol(_) | UpstreamError::Unusable(_) => true,
        _ => false,
    }
}

/// Handles the notifications that belong to no call.
fn notification_handler(server: &Arc<Server>, lists_changed: Arc<Notify>) -> NotificationHandler {
    let server = Arc::downgrade(server);
    Box::new(move |method, params| {
        let Some(server) = server.upgrade() else { return };
        match method.as_str() {
            "notifications/resources/updated" | "notifications/elicitation/complete" => {
                broadcast(&server, method, params)
            }
            // Only a server that belongs to one session has anyone to show these to.
            "notifications/message" if server.spec.session.is_some() => {
                let params = repair::params(&method, params);
                broadcast(&server, method, params)
            }
            "notifications/subscriptions/acknowledged" => server.subscribed.notify_waiters(),
            other if other.ends_with("/list_changed") => lists_changed.notify_one(),
            _ => {}
        }
    })
}

fn broadcast(server: &Arc<Server>, method: String, params: Json) {
    if params.as_bytes().len() < MAX_BROADCAST {
        _ = server.context.broadcasts.send(Broadcast { server: Arc::downgrade(server), method, params });
    }
}
