//! Deletes the `.mcpb` bundle of a server that was removed.

use std::path::Path;

use clotho_shared::config::ServerEntry;
use clotho_shared::{Home, installed_bundle};

use crate::terminal;

/// `file` is the config that had the entry.
pub(super) fn delete(home: &Home, removed: &ServerEntry, file: &Path) {
    let Some(folder) = removed.cwd.as_deref().and_then(|cwd| installed_bundle::folder_of(home, cwd)) else { return };
    match installed_bundle::delete_if_unused(home, &folder, file) {
        Ok(true) => terminal::note(&format!("Deleted its bundle, {}.", folder.display())),
        Ok(false) => {}
        Err(error) => terminal::warning(&format!("{error:#}")),
    }
}
