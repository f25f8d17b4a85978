//! Telling a client that shows live data whether any of it has changed, at less cost than sending it again.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use anyhow::Result;
use clotho_gateway_core::{Session, diagnostics};
use clotho_shared::Home;
use clotho_shared::blocking::run_blocking;
use clotho_shared::files::{entries_of, stamp};
use clotho_shared::json::Json;
use clotho_shared::wire::{GetRevisions, Revisions, Topic};

use super::Operations;

impl Operations {
    pub async fn revisions(&self, request: GetRevisions) -> Result<Revisions> {
        let session = self.session().await?;
        let home = self.home()?;

        let mut revisions = BTreeMap::new();
        for topic in BTreeSet::from_iter(request.topics) {
            revisions.insert(topic, run_blocking(|| revision(topic, session, &home)));
        }
        Ok(Revisions { revisions })
    }
}

/// Files are asked rather than counters, since a command with `--no-daemon` writes them too.
fn revision(topic: Topic, session: &Session, home: &Home) -> String {
    // It counts the changes of the config and of any server's tools.
    let generation = session.gateway.upstream().generation();

    let hasher = &mut DefaultHasher::new();
    match topic {
        Topic::Servers => (generation, Json::of(&diagnostics::statuses(session)).to_string()).hash(hasher),
        Topic::Config => generation.hash(hasher),
        Topic::Calls => stamp(&home.calls()).hash(hasher),
        Topic::Runs => hash_folders(&[home.runs()], hasher),
        Topic::Jobs => hash_folders(&[home.jobs(), home.job_state()], hasher),
        Topic::Chats => hash_folders(&[home.chats(), home.python_chats(), home.usage()], hasher),
    }
    format!("{:x}", hasher.finish())
}

fn hash_folders(folders: &[PathBuf], hasher: &mut DefaultHasher) {
    for file in folders.iter().flat_map(|folder| entries_of(folder)) {
        stamp(&file).hash(hasher);
    }
}
