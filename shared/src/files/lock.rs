//! Locks between clotho's processes. Every wait for one has a timeout.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::create_private_folder;

pub const LOCK_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Takes the file's exclusive lock, which lasts until the file is closed.
pub fn lock_file(file: &File, timeout: Duration) -> io::Result<()> {
    wait_for_lock(|| file.try_lock(), timeout)
}

/// The same for its shared lock.
pub fn lock_file_shared(file: &File, timeout: Duration) -> io::Result<()> {
    wait_for_lock(|| file.try_lock_shared(), timeout)
}

fn wait_for_lock(try_lock: impl Fn() -> Result<(), TryLockError>, timeout: Duration) -> io::Result<()> {
    let deadline = Instant::now() + timeout;
    loop {
        match try_lock() {
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => std::thread::sleep(POLL_INTERVAL),
            Err(TryLockError::WouldBlock) => {
                let seconds = timeout.as_secs();
                return Err(io::Error::other(format!(
                    "another process has held its lock for {seconds} s; end that one"
                )));
            }
            locked => return Ok(locked?),
        }
    }
}

/// Keeps other clotho processes from changing the files beside `path` until it is dropped.
/// The folder is what is locked, since an atomic write replaces the file.
pub fn lock_folder_of(path: &Path) -> Result<File> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().context("a file needs a folder")?;
    create_private_folder(folder)?;

    let cannot_lock = || format!("cannot lock {}", folder.display());
    let handle = File::open(folder).with_context(cannot_lock)?;
    lock_file(&handle, LOCK_TIMEOUT).with_context(cannot_lock)?;
    Ok(handle)
}
