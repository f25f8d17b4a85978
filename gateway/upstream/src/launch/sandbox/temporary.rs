//! A sandboxed server's `TMPDIR`, which no system cleans since it is among the user's caches.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_shared::files::{self, LOCK_TIMEOUT};

/// Several processes of one server may share the folder. It is not emptied while one of these exists, in any gateway.
pub(crate) struct TemporaryFolder {
    pub(super) path: PathBuf,
    _lock: File,
}

impl TemporaryFolder {
    /// Empties it first, unless it is in use. This blocks.
    pub(super) fn open(own_folder: &Path) -> Result<Self> {
        let path = own_folder.join("tmp");
        let lock = File::open(own_folder).with_context(|| format!("cannot open {}", own_folder.display()))?;

        // Neither a file that stays nor a disk without locks is a reason not to start.
        if lock.try_lock().is_ok() {
            // This follows no link that the server has left.
            _ = fs::remove_dir_all(&path);
            _ = lock.unlock();
        }
        _ = files::lock_file_shared(&lock, LOCK_TIMEOUT);

        files::create_private_folder(&path)?;
        Ok(Self { path, _lock: lock })
    }
}
