//! The folder of an installed `.mcpb` bundle. An entry runs in it, and it is deleted once no entry does.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use walkdir::{DirEntry, WalkDir};

use crate::config::{ProjectFile, ServerEntry};
use crate::variables::expand;
use crate::{Home, digest, files};

/// What Python and uv add to a folder, and can make again.
const GENERATED: [&str; 4] = ["__pycache__", ".venv", "uv.lock", ".DS_Store"];

/// The time of change that every unpacked file is given, which tells it from one that the server has written.
pub fn unpacked_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)
}

/// The name of a bundle's folder. It says which config installed it, since an entry elsewhere may name any folder.
pub fn name(short_name: &str, sha256: &str, config: &Path) -> String {
    format!("{short_name}-{sha256:.12}{}", ending_for(config))
}

fn ending_for(config: &Path) -> String {
    format!("-{:.8}", digest(config.as_os_str().as_encoded_bytes()))
}

/// Whether it is the folder of one of this home's bundles, whichever data folder that is in. This blocks.
pub fn is_folder(home: &Home, path: &Path) -> bool {
    let is_in_bundles = path.parent().is_some_and(|parent| parent.ends_with(home.bundles_in_data_folder()));
    // A project could have links with these names.
    is_in_bundles && path.is_absolute() && path.file_name().is_some() && !path.ancestors().take(2).any(Path::is_symlink)
}

/// `cwd` is as it is written in an entry.
pub fn folder_of(cwd: &str) -> Option<PathBuf> {
    expand(cwd, |_| None).ok().map(PathBuf::from)
}

/// The folder appears whole or not at all. One that exists has this very bundle in it. This blocks.
pub fn create(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let draft = Draft::beside(folder)?;
    if folder.exists() {
        return Ok(());
    }

    files::create_private_folder(&draft.path)?;
    fill(&draft.path)?;
    fs::rename(&draft.path, folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// The first file that was added or changed since the bundle was unpacked, as a path from its folder. This blocks.
pub fn stored_file(folder: &Path) -> Option<PathBuf> {
    let is_generated = |entry: &DirEntry| {
        entry.file_name().to_str().is_some_and(|name| GENERATED.contains(&name) || name.ends_with(".egg-info"))
    };
    let is_stored = |entry: &DirEntry| {
        let changed = entry.metadata().ok().and_then(|file| file.modified().ok());
        entry.file_type().is_file() && changed != Some(unpacked_time())
    };

    let entries = WalkDir::new(folder).into_iter().filter_entry(|entry| !is_generated(entry));
    let stored = entries.flatten().find(is_stored)?;
    stored.path().strip_prefix(folder).map(PathBuf::from).ok()
}

/// Deletes a bundle that `config` installed, and returns whether it did. It stays while that file, the user's config or
/// the project around `working_folder` mentions it. It is an error if the server has stored files in it. This blocks.
pub fn delete_if_unused(home: &Home, folder: &Path, config: &Path, working_folder: &Path) -> Result<bool> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    if !is_folder(home, folder) || !name.ends_with(&ending_for(config)) || !folder.exists() {
        return Ok(false);
    }

    let of_project = ProjectFile::around(working_folder, home).into_iter().map(|file| file.path);
    for file in [config.into(), home.config()].into_iter().chain(of_project) {
        if files::read_text(&file)?.is_some_and(|text| text.contains(&*name)) {
            return Ok(false);
        }
    }
    if let Some(file) = stored_file(folder) {
        bail!(
            "its bundle is kept, since the server has stored files in it, such as {file:?}; if you do not need them, \
             delete {}",
            folder.display()
        );
    }

    // A later install must not find half of it.
    let draft = Draft::beside(folder)?;
    let deleted = fs::rename(folder, &draft.path).and_then(|()| fs::remove_dir_all(&draft.path));
    deleted.map(|()| true).with_context(|| format!("cannot delete {}", folder.display()))
}

/// As [`delete_if_unused`], for an entry that `config` no longer has. Returns the folder that it deleted.
pub fn delete_for_removed(
    home: &Home,
    removed: &ServerEntry,
    config: &Path,
    working_folder: &Path,
) -> Result<Option<PathBuf>> {
    let Some(folder) = removed.cwd.as_deref().and_then(folder_of) else { return Ok(None) };
    Ok(delete_if_unused(home, &folder, config, working_folder)?.then_some(folder))
}

/// The place of a bundle that is half unpacked or half deleted. There is only one, so the next process that takes it
/// deletes what a killed one left.
struct Draft {
    path: PathBuf,
    _lock: File,
}

impl Draft {
    fn beside(folder: &Path) -> Result<Self> {
        let draft = Self { path: folder.with_file_name(".draft"), _lock: files::lock_folder_of(folder)? };
        if draft.path.exists() {
            fs::remove_dir_all(&draft.path).with_context(|| format!("cannot delete {}", draft.path.display()))?;
        }
        Ok(draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.path);
    }
}
