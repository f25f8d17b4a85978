//! The folder of an installed `.mcpb` bundle. An entry runs in it, and it is deleted once no entry does.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::variables::{expand, literal};
use crate::{Home, files};

/// Whether it is the folder of one of this home's bundles, whichever data folder that is in.
pub fn is_folder(home: &Home, path: &Path) -> bool {
    let is_in_bundles = path.parent().is_some_and(|parent| parent.ends_with(home.bundles_in_data_folder()));
    is_in_bundles && path.is_absolute() && path.file_name().is_some()
}

/// `cwd` is as it is written in an entry.
pub fn folder_of(home: &Home, cwd: &str) -> Option<PathBuf> {
    let folder = PathBuf::from(expand(cwd, |_| None).ok()?);
    is_folder(home, &folder).then_some(folder)
}

/// Deletes it unless this config or the user's still mentions it, and returns whether it did. This blocks.
pub fn delete_if_unused(home: &Home, folder: &Path, config: &Path) -> Result<bool> {
    let name = literal(&folder.file_name().unwrap_or_default().to_string_lossy());
    for file in [config, &home.config()] {
        if files::read_text(file)?.is_some_and(|text| text.contains(&name)) {
            return Ok(false);
        }
    }
    if !folder.exists() {
        return Ok(false);
    }

    // A later install must not find half of it.
    let doomed = folder.with_added_extension("deleted");
    _ = fs::remove_dir_all(&doomed);
    let deleted = fs::rename(folder, &doomed).and_then(|()| fs::remove_dir_all(&doomed));
    deleted.map(|()| true).with_context(|| format!("cannot delete {}", folder.display()))
}
