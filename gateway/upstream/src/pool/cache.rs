//! What is remembered about a server between runs: its protocol and what it offers.

use std::path::PathBuf;

use clotho_shared::Home;
use clotho_shared::config::Era;
use clotho_shared::files::Stored;
use serde::{Deserialize, Serialize};

use super::listing::RawListing;
use crate::launch::ServerSpec;

#[derive(Serialize, Deserialize)]
pub(crate) struct CachedServer {
    /// A digest of the entry. Once that changes, it may be another program altogether.
    entry: String,
    pub(crate) era: Era,
    pub(crate) offer: RawListing,
}

impl Stored for CachedServer {
    const VERSION: u32 = 1;
}

#[derive(Clone)]
pub(crate) struct Cache {
    path: PathBuf,
    entry: String,
}

impl Cache {
    pub(crate) fn new(home: &Home, spec: &ServerSpec) -> Self {
        let entry = &spec.entry;
        let identity = match &entry.plugin {
            Some(plugin) => serde_json::json!(plugin),
            None => serde_json::json!([entry.command, entry.args, entry.env, entry.cwd, entry.url, entry.headers]),
        };
        Self { path: home.listings().join(spec.file_name()), entry: clotho_shared::digest(identity.to_string()) }
    }

    /// A cache that cannot be read only makes the start slower.
    pub(crate) fn load(&self) -> Option<CachedServer> {
        CachedServer::load(&self.path).ok()?.filter(|cached| cached.entry == self.entry)
    }

    pub(crate) fn save(&self, era: Era, offer: RawListing) {
        let cached = CachedServer { entry: self.entry.clone(), era, offer };
        if let Err(error) = cached.save(&self.path) {
            tracing::warn!("{error:#}");
        }
    }
}
