//! The counted pool of servers, and what they all share.

mod cache;
mod connection;
mod events;
mod handshake;
mod listing;
mod pins;
mod reply;
mod requests;
mod server;
mod subscriptions;
mod supervisor;

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use clotho_gateway_base::process::Reaper;
use clotho_shared::json::Json;
use clotho_shared::variables::Environment;
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

pub use self::connection::{Passthrough, Request};
pub use self::events::{Announcement, Event};
pub use self::listing::{Listing, RawListing, ToolDefinition};
pub use self::pins::describe_changes;
pub use self::reply::Reply;
pub use self::server::Server;
pub use self::subscriptions::Watch;
use self::supervisor::Supervisor;
use crate::auth::{Shutdown, Vault};
use crate::launch::{ClientVariables, ServerSpec, StoredVariables, Variables};
use crate::transport::{SpawnContext, StderrSink};

/// A notification from a server that belongs to no call.
#[derive(Clone)]
pub struct Broadcast {
    pub server: Weak<Server>,
    pub method: String,
    pub params: Json,
}

/// How the gateway deals with every server. Only a program that embeds it changes these.
#[derive(Default)]
pub struct UpstreamOptions {
    pub client_name: Option<String>,
    pub connect_timeout: Option<Duration>,
    pub stderr: Option<StderrSink>,
    #[cfg(test)]
    pub(crate) fake_server: Option<Arc<crate::transport::fake::FakeServer>>,
}

/// What every server's tasks need from the gateway.
pub struct UpstreamContext {
    pub executable: Option<Arc<Path>>,
    pub vault: Option<Arc<Vault>>,
    pub env: Arc<Environment>,
    pub(crate) options: UpstreamOptions,
    pub stored: ArcSwap<StoredVariables>,
    pub reaper: Arc<Reaper>,
    pub tasks: TaskTracker,
    pub closing: CancellationToken,
    pub events: broadcast::Sender<Announcement>,
    pub broadcasts: broadcast::Sender<Broadcast>,
    /// Tells this gateway from any other.
    pub instance: String,
    /// Marked on any change of any server's state.
    pub changes: watch::Sender<()>,
    /// Goes up whenever a catalog may have become stale.
    generation: AtomicU64,
}

impl UpstreamContext {
    pub fn new(
        executable: Option<Arc<Path>>,
        vault: Option<Arc<Vault>>,
        env: Environment,
        options: UpstreamOptions,
    ) -> Self {
        Self {
            reaper: Arc::new(Reaper::new(executable.clone())),
            executable,
            vault,
            env: Arc::new(env),
            options,
            stored: ArcSwap::default(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            events: broadcast::Sender::new(64),
            broadcasts: broadcast::Sender::new(256),
            instance: uuid::Uuid::new_v4().simple().to_string(),
            changes: watch::Sender::new(()),
            generation: AtomicU64::new(0),
        }
    }

    pub fn shutdown(&self) -> Shutdown {
        Shutdown { tasks: self.tasks.clone(), closing: self.closing.clone() }
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub fn outdate_catalogs(&self) {
        self.generation.fetch_add(1, Ordering::Release);
        self.changes.send_replace(());
    }

    pub(crate) fn spawn_context(&self) -> SpawnContext<'_> {
        SpawnContext { home: self.vault.as_deref().map(Vault::home), reaper: &self.reaper, tasks: &self.tasks }
    }

    pub(crate) fn variables(&self, spec: &ServerSpec, client: ClientVariables) -> Variables {
        Variables { stored: self.stored.load_full(), client, daemon: self.env.clone(), is_home: spec.is_home }
    }
}

/// A share in a running server. The server stops when the last one is dropped.
pub struct Lease {
    pub server: Arc<Server>,
    _release: DropGuard,
}

pub struct Pool {
    pub context: Arc<UpstreamContext>,
    leases: Mutex<HashMap<String, Weak<Lease>>>,
}

impl Pool {
    pub fn new(context: UpstreamContext) -> Self {
        Self { context: Arc::new(context), leases: Mutex::default() }
    }

    /// The running server that fits this spec, or else a new one. This blocks, to read what is stored about it.
    pub fn lease(&self, spec: ServerSpec) -> Arc<Lease> {
        // A client's variables that a home server only borrows do not make it another server.
        let client = if spec.is_home { ClientVariables::default() } else { spec.client_variables() };
        let key = spec.fingerprint(&self.context.variables(&spec, client));
        let running = |leases: &HashMap<String, Weak<Lease>>| leases.get(&key).and_then(Weak::upgrade);
        if let Some(lease) = running(&self.leases.lock()) {
            return lease;
        }
        let released = CancellationToken::new();
        let (server, supervisor) = Supervisor::new(spec, self.context.clone(), released.clone());

        // The files were read without the lock, so another session may have been faster.
        let mut leases = self.leases.lock();
        if let Some(lease) = running(&leases) {
            return lease;
        }
        self.context.tasks.spawn(supervisor.run());
        let lease = Arc::new(Lease { server, _release: released.drop_guard() });
        leases.retain(|_, lease| lease.strong_count() > 0);
        leases.insert(key, Arc::downgrade(&lease));
        lease
    }

    pub fn servers(&self) -> Vec<Arc<Server>> {
        self.leases.lock().values().filter_map(Weak::upgrade).map(|lease| lease.server.clone()).collect()
    }

    /// Stops every server, and waits until no child and no renewal is left.
    pub async fn close(&self) {
        self.context.closing.cancel();
        self.context.tasks.close();
        self.context.tasks.wait().await;
        let reaper = self.context.reaper.clone();
        _ = tokio::task::spawn_blocking(move || reaper.dismiss()).await;
    }
}
