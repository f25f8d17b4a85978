//! Replacing a file in one step, so that a crash loses nothing.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::fs::OFlags;

use super::{LOCK_TIMEOUT, create_private_folder, lock_file, open_regular};
use crate::digest;

const PREFIX: &str = ".clotho-draft-";

/// The next contents of a file, beside it. A file has only one draft at a time, so a draft is also a lock on it,
/// and one that a killed process left behind is removed by the next write.
pub struct Draft {
    file: File,
    path: PathBuf,
    target: PathBuf,
}

/// A new file is private; an old one keeps its mode and, if it is a link into someone's dotfiles, stays a link.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    Draft::create(path)?.commit(bytes)
}

impl Draft {
    /// Waits while another process has a draft of the same file.
    pub fn create(target: &Path) -> Result<Self> {
        let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
        let (Some(folder), Some(name)) = (target.parent(), target.file_name()) else { bail!("a file needs a folder") };
        create_private_folder(folder)?;

        let path = folder.join(format!("{PREFIX}{}", &digest(name.as_encoded_bytes())[..12]));
        let file = create_locked(&path).with_context(|| format!("cannot write {}", target.display()))?;
        Ok(Self { file, path, target })
    }

    /// Reserves disk space, so that a later commit of up to this size cannot find the disk full.
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        let reserved = self.file.write_all_at(&vec![b' '; bytes], 0).and_then(|()| self.file.sync_data());
        reserved.with_context(|| format!("cannot write {}", self.target.display()))
    }

    pub fn commit(self, bytes: &[u8]) -> Result<()> {
        let commit = || {
            self.replace_target(bytes)?;
            // The lock would now be the target's, which has locks of its own.
            self.file.unlock()?;
            self.sync_folder()
        };
        commit().with_context(|| format!("cannot write {}", self.target.display()))
    }

    /// Returns the file, open for appending and still locked, so that nobody finds it without a writer.
    pub fn commit_and_keep(self, bytes: &[u8]) -> Result<File> {
        let commit = || {
            self.replace_target(bytes)?;
            self.sync_folder()?;
            rustix::fs::fcntl_setfl(&self.file, OFlags::APPEND)?;
            self.file.try_clone()
        };
        commit().with_context(|| format!("cannot write {}", self.target.display()))
    }

    fn replace_target(&self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, 0)?;
        self.file.set_len(bytes.len() as u64)?;
        if let Ok(old) = self.target.metadata() {
            self.file.set_permissions(old.permissions())?;
        }
        self.file.sync_all()?;
        std::fs::rename(&self.path, &self.target)
    }

    fn sync_folder(&self) -> io::Result<()> {
        File::open(self.target.parent().unwrap_or(&self.target))?.sync_all()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if is_at(&self.file, &self.path) {
            _ = std::fs::remove_file(&self.path);
        }
    }
}

/// Removes the drafts that killed processes left in a folder of ours, those of the first release too.
pub fn remove_stale_drafts(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let is_from_first_release = name.len() == 10 && name.starts_with(".tmp");
        if name.starts_with(PREFIX) || is_from_first_release {
            _ = remove_once_unlocked(&entry.path(), Duration::ZERO);
        }
    }
}

fn create_locked(path: &Path) -> io::Result<File> {
    loop {
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
            Ok(file) => {
                lock_file(&file, LOCK_TIMEOUT)?;
                // Before it was locked, another process may have taken it for a stale one.
                if is_at(&file, path) {
                    return Ok(file);
                }
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => remove_once_unlocked(path, LOCK_TIMEOUT)?,
            Err(error) => return Err(error),
        }
    }
}

fn remove_once_unlocked(path: &Path, timeout: Duration) -> io::Result<()> {
    if path.is_symlink() {
        return std::fs::remove_file(path);
    }
    let file = match open_regular(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    lock_file(&file, timeout)?;
    if is_at(&file, path) {
        std::fs::remove_file(path)?;
    }
    Ok(())
}

/// Whether the path still names this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.metadata()) {
        (Ok(open), Ok(named)) => open.dev() == named.dev() && open.ino() == named.ino(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_in(folder: &Path) -> Vec<String> {
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().display().to_string()).collect()
    }

    #[test]
    fn the_next_write_removes_what_a_killed_one_left() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("a.json");
        let left = Draft::create(&target).unwrap().path.clone();
        std::fs::write(left, "half").unwrap();

        write_atomically(&target, b"whole").unwrap();
        assert_eq!(names_in(folder.path()), ["a.json"]);
    }

    #[test]
    fn a_draft_in_use_is_not_stale() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("a.json");
        let draft = Draft::create(&target).unwrap();
        draft.reserve(4096).unwrap();
        remove_stale_drafts(folder.path());

        draft.commit(b"short").unwrap();
        assert_eq!(std::fs::read(target).unwrap(), b"short");
    }

    #[test]
    fn writers_of_one_file_take_turns() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("count");
        std::fs::write(&target, "0").unwrap();
        let add_one = || {
            let draft = Draft::create(&target).unwrap();
            let count: u32 = std::fs::read_to_string(&target).unwrap().parse().unwrap();
            draft.commit((count + 1).to_string().as_bytes()).unwrap();
        };
        std::thread::scope(|threads| {
            for _ in 0..16 {
                threads.spawn(add_one);
            }
        });
        assert_eq!(std::fs::read_to_string(&target).unwrap(), "16");
    }
}
