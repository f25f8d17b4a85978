//! The pool of running servers, which sessions share through counted leases.

mod cache;
mod connection;
mod context;
mod events;
mod handshake;
mod listing;
mod pages;
mod pins;
mod reply;
mod request;
mod server;
mod subscriptions;
mod supervisor;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::context::{UpstreamContext, UpstreamOptions};
pub use self::events::{Announcement, Broadcast, Event};
pub use self::listing::{Listing, RawListing, TaskSupport, ToolDefinition};
pub use self::pins::describe_changes;
pub use self::reply::Reply;
pub use self::request::{Passthrough, Request};
pub use self::server::Server;
pub use self::subscriptions::Watch;
use self::supervisor::Supervisor;
use crate::launch::{ClientVariables, ServerSpec};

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
        _ = tokio::task::spawn_blocking(move || reaper.shut_down()).await;
    }
}
