//! Deletes the `.mcpb` bundle of a server that was removed or replaced.

use std::path::Path;

use clotho_shared::config::ServerEntry;
use clotho_shared::{Home, installed_bundle};

use crate::terminal;

/// `file` is the config that had the entry.
pub(super) fn delete(home: &Home, removed: &ServerEntry, file: &Path) {
    let Some(folder) = removed.cwd.as_deref().and_then(installed_bundle::folder_of) else { return };
    let working_folder = std::env::current_dir().unwrap_or_default();
    match installed_bundle::delete_if_unused(home, &folder, file, &working_folder) {
        Ok(true) => terminal::note(&format!("Deleted its bundle, {}.", folder.display())),
        Ok(false) => {}
        Err(error) => terminal::warning(&format!("{error:#}")),
    }
}
