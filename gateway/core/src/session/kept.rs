//! Keeps a project's servers running for a while after their last session, so that the next command finds them ready.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use clotho_gateway_upstream::{Lease, Server};
use clotho_shared::files::{Stamp, stamp};
use clotho_shared::wire::ServerState;
use parking_lot::Mutex;

use super::{Client, OwnConfig, Session, SessionServer};

const KEEP_FOR: Duration = Duration::from_secs(300);
/// A script that visits many projects must not leave all their servers running.
const MAX_KEPT: usize = 32;

/// The one that has been unused for longest comes first.
#[derive(Default)]
pub(super) struct KeptServers(Mutex<VecDeque<(Arc<Lease>, Arc<Kept>)>>);

/// The lease is not in here, or one thread's check would keep alive a server that another has just let go of.
struct Kept {
    server: Arc<Server>,
    until: Instant,
    /// What it was chosen from. A change in either may have removed it, or its trust.
    own_config: Weak<OwnConfig>,
    source_stamp: Option<Stamp>,
}

impl Drop for Session {
    fn drop(&mut self) {
        // Without a home, nothing polls to stop them.
        if self.gateway.home.is_none() {
            return;
        }

        let config = self.config.load();
        for lease in config.servers.iter().filter_map(|server| server.lease_to_keep()) {
            let spec = &lease.server.spec;
            let kept = Kept {
                server: lease.server.clone(),
                until: Instant::now() + spec.entry.idle_timeout().unwrap_or(KEEP_FOR),
                own_config: config.own_config.clone(),
                source_stamp: self.files.get_mut().get(&spec.source).map(|(stamp, _)| *stamp),
            };
            self.gateway.kept.add(lease.clone(), kept);
        }
    }
}

impl Session {
    /// Starts again, once, the needed servers that an earlier command left failed. The cause may be fixed by now.
    pub(super) fn retry_earlier_failures(&self, is_needed: impl Fn(&SessionServer) -> bool) {
        let mut failures = self.earlier_failures.lock();
        if failures.is_empty() {
            return;
        }

        for server in self.servers().iter().filter(|server| is_needed(server)).filter_map(SessionServer::running) {
            let Some(index) = failures.iter().position(|failed| Arc::ptr_eq(failed, server)) else { continue };
            failures.remove(index);
            if server.state() == ServerState::Failed {
                server.restart(None);
            }
        }
    }
}

impl KeptServers {
    fn add(&self, lease: Arc<Lease>, kept: Kept) {
        let mut all = self.0.lock();
        all.retain(|(other, _)| !Arc::ptr_eq(other, &lease));
        all.push_back((lease, Arc::new(kept)));
        if all.len() > MAX_KEPT {
            all.pop_front();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(super) fn failed(&self) -> Vec<Arc<Server>> {
        let all = self.0.lock();
        all.iter()
            .map(|(_, kept)| &kept.server)
            .filter(|server| server.state() == ServerState::Failed)
            .cloned()
            .collect()
    }

    /// Lets go of those whose time is up, or whose config has changed. This blocks.
    pub(super) fn release_expired(&self, own_config: &Arc<OwnConfig>) {
        self.release(|kept| {
            kept.until <= Instant::now()
                || kept.own_config.as_ptr() != Arc::as_ptr(own_config)
                || kept.source_stamp.is_some_and(|last| stamp(&kept.server.spec.source) != last)
        });
    }

    /// Lets go of the servers of a client's folder that would not start the same way for it now. This blocks.
    pub(super) fn release_outdated_for(&self, client: &Client) {
        self.release(|kept| {
            let server = &kept.server;
            let is_here = match (&server.spec.folder, &server.spec.workspace) {
                (Some(folder), _) => *folder == client.folder,
                (None, project) => project.as_ref().is_some_and(|project| client.folder.starts_with(project)),
            };
            is_here && server.is_outdated(&client.env)
        });
    }

    /// The test reads files, so it runs without the lock.
    fn release(&self, should_go: impl Fn(&Kept) -> bool) {
        let mut going: Vec<_> = self.0.lock().iter().map(|(_, kept)| kept.clone()).collect();
        going.retain(|kept| should_go(kept));
        self.0.lock().retain(|(_, kept)| !going.iter().any(|gone| Arc::ptr_eq(gone, kept)));
    }
}
