//! Deletes the `.mcpb` bundle of a server that was removed or replaced.

use std::path::Path;

use clotho_shared::config::ServerEntry;
use clotho_shared::{Home, installed_bundle};

use crate::terminal;

/// `file` is the config that had the entry.
pub(super) fn delete(home: &Home, removed: &ServerEntry, file: &Path) {
    let working_folder = std::env::current_dir().unwrap_or_default();
    match installed_bundle::delete_for_removed(home, removed, file, &working_folder) {
        Ok(Some(folder)) => terminal::note(&format!("Deleted its bundle, {}.", folder.display())),
        Ok(None) => {}
        Err(error) => terminal::warning(&format!("{error:#}")),
    }
}
