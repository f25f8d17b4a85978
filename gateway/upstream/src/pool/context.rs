//! What all servers share.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use clotho_gateway_base::process::Reaper;
use clotho_shared::random_id;
use clotho_shared::variables::Environment;
use tokio::sync::{Mutex, broadcast, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Announcement, Broadcast};
use crate::auth::{Shutdown, Vault};
use crate::launch::{ClientVariables, ServerSpec, StoredVariables, Variables};
use crate::transport::StderrSink;

const EVENT_CAPACITY: usize = 64;
const BROADCAST_CAPACITY: usize = 256;
const WRITE_DELAY: Duration = Duration::from_millis(500);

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
    /// Identifies this gateway among others.
    pub instance: String,
    /// Signalled on any change of any server's state.
    pub changes: watch::Sender<()>,
    /// Goes up whenever a catalog may have become stale.
    generation: AtomicU64,
    write_turn: Arc<Mutex<()>>,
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
            events: broadcast::Sender::new(EVENT_CAPACITY),
            broadcasts: broadcast::Sender::new(BROADCAST_CAPACITY),
            instance: random_id(),
            changes: watch::Sender::new(()),
            generation: AtomicU64::new(0),
            write_turn: Arc::default(),
        }
    }

    pub fn shutdown(&self) -> Shutdown {
        Shutdown { tasks: self.tasks.clone(), closing: self.closing.clone() }
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub fn invalidate_catalogs(&self) {
        self.generation.fetch_add(1, Ordering::Release);
        self.changes.send_replace(());
    }

    /// For a write that only the gateway's exit waits for. Such writes are delayed and take turns, so that they leave
    /// the disk and the cores to the servers that are still starting.
    pub(super) fn write_later(&self, write: impl FnOnce() + Send + 'static) {
        let turn = self.write_turn.clone();
        let delay = self.closing.clone().run_until_cancelled_owned(sleep(WRITE_DELAY));
        self.tasks.spawn(async move {
            let _turn = turn.lock().await;
            delay.await;
            _ = tokio::task::spawn_blocking(write).await;
        });
    }

    pub(crate) fn variables(&self, spec: &ServerSpec, client: ClientVariables) -> Variables {
        Variables { stored: self.stored.load_full(), client, daemon: self.env.clone(), is_home: spec.is_home }
    }
}
