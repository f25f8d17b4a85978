//! What the daemon's connections share.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use clotho_gateway_core::GatewayState;
use clotho_gateway_engine::ops::Operations;
use clotho_gateway_engine::{Scheduler, requests};
use clotho_shared::json::Json;
use clotho_shared::wire::{GetStatus, Method, Status, Stop, Stopping};
use clotho_shared::{Home, VERSION};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) struct Daemon {
    pub(crate) gateway: Arc<GatewayState>,
    pub(crate) home: Home,
    pub(crate) jobs: Arc<Scheduler>,
    pub(crate) stop: CancellationToken,
    /// Where the HTTP endpoint listens, while it does.
    pub(crate) http: Mutex<Option<SocketAddr>>,
    /// The same for the dashboard.
    pub(crate) dashboard: Mutex<Option<SocketAddr>>,
    started: Instant,
}

/// Why a client is not served. It may still stop the daemon, so that any version can replace any other.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the daemon has reached its limit of {0} clients; close some, or run `clotho restart`")]
    TooManyClients(usize),
    #[error(
        "this client did not send the daemon's key; if {0} is missing or unreadable, run `clotho restart`; \
         if the client is an older clotho, start it again with the new one"
    )]
    NoKey(PathBuf),
    #[error("this client's key is not the daemon's, as when {0} has been replaced; run `clotho restart`")]
    WrongKey(PathBuf),
}

impl Daemon {
    pub(crate) fn new(gateway: Arc<GatewayState>, home: Home, is_private: bool) -> Arc<Self> {
        Arc::new(Self {
            jobs: Scheduler::new(gateway.clone(), home.clone(), is_private),
            gateway,
            home,
            stop: CancellationToken::new(),
            http: Mutex::default(),
            dashboard: Mutex::default(),
            started: Instant::now(),
        })
    }

    /// What the socket's clients and the dashboard can both ask for.
    pub(crate) async fn answer(&self, operations: &Arc<Operations>, method: &str, params: &Json) -> Result<Json> {
        match method {
            GetStatus::NAME => requests::encode(self.status()),
            _ => requests::start(operations, &self.jobs, method, params)?.await,
        }
    }

    fn status(&self) -> Status {
        let servers = self.gateway.pool.servers();
        // Each session may have its own process of one server.
        let mut sandbox_warnings = BTreeSet::new();
        for server in &servers {
            let warnings = server.status().enforcement.into_iter().flat_map(|enforcement| enforcement.warnings);
            sandbox_warnings.extend(warnings.map(|warning| format!("{}: {warning}", server.name())));
        }

        Status {
            pid: std::process::id(),
            version: VERSION.into(),
            home: self.home.path().into(),
            uptime_seconds: self.started.elapsed().as_secs(),
            sessions: self.gateway.sessions().len(),
            config_problems: self.gateway.own.load().problems.clone(),
            http: self.http.lock().map(|address| format!("http://{address}/mcp")),
            http_problem: self.gateway.http_problem(),
            dashboard: self.dashboard.lock().map(|address| format!("http://{address}/")),
            servers: servers.len(),
            servers_working: servers.iter().filter(|server| server.state().works()).count(),
            sandbox_warnings: sandbox_warnings.into_iter().collect(),
            runs: self.gateway.runs.list(),
            traces: self.gateway.traces.status(),
            embeddings: self.gateway.embedding_status(),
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
