//! What the daemon's connections share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use clotho_gateway_core::GatewayState;
use clotho_shared::wire::{Status, Stop, Stopping};
use clotho_shared::{Home, VERSION};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) struct Daemon {
    pub(crate) gateway: Arc<GatewayState>,
    pub(crate) home: Home,
    pub(crate) stop: CancellationToken,
    /// Where the HTTP endpoint listens, while it does.
    pub(crate) http: Mutex<Option<SocketAddr>>,
    started: Instant,
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("the daemon has reached its limit of {0} clients; close some, or run `clotho restart`")]
pub(crate) struct TooManyClients(pub(crate) usize);

impl Daemon {
    pub(crate) fn new(gateway: Arc<GatewayState>, home: Home) -> Arc<Self> {
        Arc::new(Self {
            gateway,
            home,
            stop: CancellationToken::new(),
            http: Mutex::default(),
            started: Instant::now(),
        })
    }

    pub(crate) fn status(&self) -> Status {
        let servers = self.gateway.pool.servers();
        Status {
            pid: std::process::id(),
            version: VERSION.into(),
            home: self.home.path().into(),
            uptime_seconds: self.started.elapsed().as_secs(),
            sessions: self.gateway.sessions().len(),
            http: self.http.lock().map(|address| format!("http://{address}/mcp")),
            servers: servers.len(),
            servers_working: servers.iter().filter(|server| server.state().works()).count(),
        }
    }

    pub(crate) fn request_stop(&self, request: &Stop) -> Stopping {
        let stopping = !request.only_if_idle || self.gateway.is_idle();
        if stopping {
            self.stop.cancel();
        }
        Stopping { stopping }
    }
}
