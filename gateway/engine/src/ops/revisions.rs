//! Telling a client that shows live data whether any of it has changed, at less cost than sending it again.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use clotho_gateway_core::{Session, diagnostics};
use clotho_shared::Home;
use clotho_shared::blocking::spawn_blocking;
use clotho_shared::files::{entries_of, stamp};
use clotho_shared::json::Json;
use clotho_shared::wire::{GetRevisions, Revisions, Topic};

use super::Operations;

/// Some 30 times what it takes to look at a file, so that a large folder leaves the daemon mostly idle.
const PAUSE_PER_FILE: Duration = Duration::from_micros(100);

/// The last look at the files of each folder.
#[derive(Default)]
pub(super) struct FolderScans(HashMap<PathBuf, Scan>);

struct Scan {
    hash: u64,
    next_at: Instant,
}

impl Operations {
    pub async fn revisions(self: &Arc<Self>, request: GetRevisions) -> Result<Revisions> {
        let (operations, session, home) = (self.clone(), self.session().await?.clone(), self.home()?);

        // `run_blocking` would move this worker's calls to another thread at each poll.
        let revisions = spawn_blocking(move || {
            let scans = &mut operations.folder_scans.lock();
            let topics = BTreeSet::from_iter(request.topics).into_iter();
            topics.map(|topic| (topic, revision(topic, &session, &home, scans))).collect()
        });
        Ok(Revisions { revisions: revisions.await? })
    }
}

/// Files are asked rather than counters, since a command with `--no-daemon` writes them too.
fn revision(topic: Topic, session: &Session, home: &Home, scans: &mut FolderScans) -> String {
    // It counts the changes of the config and of any server's tools.
    let generation = session.gateway.upstream().generation();

    let hasher = &mut DefaultHasher::new();
    match topic {
        Topic::Servers => (generation, Json::of(&diagnostics::statuses(session)).to_string()).hash(hasher),
        Topic::Config => generation.hash(hasher),
        Topic::Calls => stamp(&home.calls()).hash(hasher),
        Topic::Runs => scans.hash(&[home.runs()], hasher),
        Topic::Jobs => scans.hash(&[home.jobs(), home.job_state()], hasher),
        Topic::Chats => scans.hash(&[home.chats(), home.python_chats(), home.usage()], hasher),
    }
    format!("{:x}", hasher.finish())
}

impl FolderScans {
    /// A file that comes or goes shows at once, in its folder's stamp. One that grows shows with the next scan.
    fn hash(&mut self, folders: &[PathBuf], hasher: &mut DefaultHasher) {
        for folder in folders {
            let scan = self.0.entry(folder.clone()).or_insert_with(|| Scan { hash: 0, next_at: Instant::now() });
            if scan.next_at <= Instant::now() {
                let mut files = DefaultHasher::new();
                let mut pause = Duration::ZERO;
                for file in entries_of(folder) {
                    stamp(&file).hash(&mut files);
                    pause += PAUSE_PER_FILE;
                }
                *scan = Scan { hash: files.finish(), next_at: Instant::now() + pause };
            }
            (stamp(folder), scan.hash).hash(hasher);
        }
    }
}
