//! Reading what people save, and writing so that a crash loses nothing.

mod draft;
mod executable;
mod lock;
mod read;
mod stored;

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
pub use draft::{Draft, is_at, remove_stale_drafts, write_atomically};
pub use executable::{check_own_executable, runner_cache_of, stable_executable, warning_if_temporary};
pub use lock::{LOCK_TIMEOUT, lock_file, lock_file_shared, lock_folder_of};
pub(crate) use read::MAX_TEXT_MIB;
pub use read::{open_regular, read_text, read_text_or_pipe};
pub use stored::Stored;

use crate::bail_usage;

pub fn user_folder() -> Option<PathBuf> {
    directories::BaseDirs::new().map(|folders| folders.home_dir().to_owned())
}

/// Whether a path is relative and has no `..`. A link in it may still lead elsewhere.
pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Expands a leading `~`, for a path that no shell has seen.
pub fn expand_tilde(path: &Path) -> PathBuf {
    match path.strip_prefix("~").ok().zip(user_folder()) {
        Some((rest, user_folder)) => user_folder.join(rest),
        None => path.into(),
    }
}

pub fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

/// Saves our edit of a file that the user owns.
pub fn save_edit(path: &Path, text: &str) -> Result<()> {
    // Replacing a file needs only its folder to be writable, which would bypass the read-only flag.
    if path.metadata().is_ok_and(|file| file.permissions().readonly()) {
        bail_usage!("{} is read-only, so it was not changed", path.display());
    }
    if text.len() as u64 > MAX_TEXT_MIB << 20 {
        bail_usage!("{} would exceed the limit of {MAX_TEXT_MIB} MiB, so it was not changed", path.display());
    }
    write_atomically(path, text.as_bytes())
}

pub fn create_private_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create the folder {}", path.display()))
}

/// Options that append to a file which only its owner can read. They never wait for a pipe or a terminal.
pub fn private_append() -> OpenOptions {
    let mut options = OpenOptions::new();
    let flags = rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::NOCTTY;
    options.read(true).append(true).create(true).mode(0o600).custom_flags(flags.bits().cast_signed());
    options
}

/// Changes whenever its file does: its inode, length and time of change. `None` if there is no file.
pub type Stamp = Option<(u64, u64, i64, i64)>;

pub fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// The paths in a folder, which are none if it cannot be read.
pub fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn remove_if_present(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// How many older files a rotated log keeps.
pub const OLDER_LOGS: usize = 3;

/// The files of a rotated log, newest first.
pub fn generations(log: &Path) -> impl DoubleEndedIterator<Item = PathBuf> {
    [log.to_owned()].into_iter().chain((1..=OLDER_LOGS).map(|age| log.with_added_extension(age.to_string())))
}

/// Opens those of the [`generations`] that exist. This blocks.
pub fn open_generations(log: &Path) -> Result<Vec<File>> {
    let mut opened = Vec::new();
    let mut inodes = Vec::new();
    for path in generations(log) {
        let file = match open_regular(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            file => file.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // A file that is rotated meanwhile is found under both its names.
        let inode = file.metadata()?.ino();
        if !inodes.contains(&inode) {
            inodes.push(inode);
            opened.push(file);
        }
    }
    Ok(opened)
}
