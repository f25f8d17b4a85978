//! The latest catalogs. They outlive their sessions, so that a run of short commands builds one only once.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use clotho_shared::blocking::run_blocking_if_large;
use parking_lot::Mutex;

use super::{Catalog, CatalogKey};
use crate::tool::Tool;

const CAPACITY: usize = 4;

pub(crate) struct CatalogCache {
    builtins: Vec<Arc<Tool>>,
    /// Without a home there is no `clotho mcp` to show a catalog's warnings.
    logs_warnings: bool,
    /// The most recently used comes first.
    entries: Mutex<VecDeque<Arc<Entry>>>,
}

/// It is added empty, so that the catalog is built once and outside the cache's lock.
struct Entry {
    key: Arc<CatalogKey>,
    catalog: OnceLock<Arc<Catalog>>,
}

impl CatalogCache {
    pub(crate) fn new(builtins: Vec<Arc<Tool>>, logs_warnings: bool) -> Self {
        Self { builtins, logs_warnings, entries: Mutex::default() }
    }

    pub(crate) fn get_or_build(&self, key: CatalogKey) -> Arc<Catalog> {
        let entry = self.entry(key);
        if let Some(catalog) = entry.catalog.get() {
            return catalog.clone();
        }
        run_blocking_if_large(entry.key.size(), || entry.catalog.get_or_init(|| self.build(&entry.key)).clone())
    }

    fn entry(&self, key: CatalogKey) -> Arc<Entry> {
        let mut entries = self.entries.lock();
        let position = entries.iter().position(|entry| *entry.key == key);
        let known = position.and_then(|position| entries.remove(position));
        let entry = known.unwrap_or_else(|| Arc::new(Entry { key: Arc::new(key), catalog: OnceLock::new() }));

        entries.push_front(entry.clone());
        entries.truncate(CAPACITY);
        entry
    }

    fn build(&self, key: &Arc<CatalogKey>) -> Arc<Catalog> {
        let latest = self.entries.lock().iter().find_map(|entry| entry.catalog.get().cloned());
        let catalog = Catalog::new(&self.builtins, key.clone(), latest.as_deref());
        if self.logs_warnings {
            for (server, warnings) in &catalog.warnings {
                for warning in warnings {
                    tracing::warn!(server, "{warning}");
                }
            }
        }
        Arc::new(catalog)
    }
}
