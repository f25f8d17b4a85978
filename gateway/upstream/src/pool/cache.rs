//! What is remembered about a server between runs: its protocol era and what it offers.

use std::path::PathBuf;

use clotho_shared::Home;
use clotho_shared::config::Era;
use clotho_shared::files::Stored;
use serde::{Deserialize, Serialize};

use super::listing::RawListing;
use crate::launch::ServerSpec;

#[derive(Serialize, Deserialize)]
pub(crate) struct Remembered {
    /// Of the entry. Once that changes, it may be another program altogether.
    entry: String,
    pub(crate) era: Era,
    pub(crate) offer: RawListing,
}

impl Stored for Remembered {
    const VERSION: u32 = 1;
}

#[derive(Clone)]
pub(crate) struct Cache {
    path: PathBuf,
    entry: String,
}

impl Cache {
    pub(crate) fn new(home: &Home, spec: &ServerSpec) -> Self {
        let foreign = (!spec.is_home).then(|| spec.source.display().to_string());
        let entry = &spec.entry;
        let identity = match &entry.plugin {
            Some(plugin) => serde_json::json!(plugin),
            None => serde_json::json!([entry.command, entry.args, entry.env, entry.cwd, entry.url, entry.headers]),
        };
        Self {
            path: home.listings().join(Home::file_name(&spec.name, foreign.as_deref())),
            entry: clotho_shared::digest(identity.to_string()),
        }
    }

    /// A cache that cannot be read is only a slower start.
    pub(crate) fn load(&self) -> Option<Remembered> {
        Remembered::load(&self.path).ok()?.filter(|remembered| remembered.entry == self.entry)
    }

    pub(crate) fn save(&self, era: Era, offer: RawListing) {
        if let Err(error) = (Remembered { entry: self.entry.clone(), era, offer }).save(&self.path) {
            tracing::warn!("{error:#}");
        }
    }
}
