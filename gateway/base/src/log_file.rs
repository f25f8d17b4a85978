//! A private log of whole lines that keeps a few older generations beside it.
//!
//! Lines are buffered, and a thread writes them, so no disk error reaches a call. The file is opened for each
//! batch: several processes write it, and any of them, or the user, may rotate or delete it.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use clotho_shared::files;
use clotho_shared::lines::end_torn_line;
use parking_lot::Mutex;

const MAX_SIZE: u64 = 8 << 20;
/// If the disk falls this far behind, lines are dropped rather than calls delayed.
const MAX_BUFFERED: usize = 16 << 20;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

pub struct LogFile {
    shared: Arc<Shared>,
    writer: OnceLock<Option<Thread>>,
}

struct Shared {
    path: PathBuf,
    /// How long lines gather before they are written.
    delay: Duration,
    buffer: Mutex<Vec<u8>>,
    /// Held while a batch is written, so that batches stay in order. It has the last error, which is logged once.
    writing: Mutex<Option<io::ErrorKind>>,
    is_closed: AtomicBool,
}

impl LogFile {
    pub fn new(path: PathBuf, delay: Duration) -> Self {
        let shared =
            Shared { path, delay, buffer: Mutex::default(), writing: Mutex::default(), is_closed: false.into() };
        Self { shared: Arc::new(shared), writer: OnceLock::new() }
    }

    pub fn path(&self) -> &Path {
        &self.shared.path
    }

    /// `write` adds one line, with its line break. This never waits for the disk.
    pub fn append(&self, write: impl FnOnce(&mut Vec<u8>)) {
        let mut buffer = self.shared.buffer.lock();
        let was_empty = buffer.is_empty();
        if buffer.len() < MAX_BUFFERED {
            write(&mut buffer);
        }
        drop(buffer);

        if was_empty && let Some(writer) = self.writer.get_or_init(|| self.start_writer()) {
            writer.unpark();
        }
    }

    /// Writes what is buffered. This blocks.
    pub fn flush(&self) {
        self.shared.flush();
    }

    fn start_writer(&self) -> Option<Thread> {
        let shared = self.shared.clone();
        let write_batches = move || {
            while !shared.is_closed.load(Ordering::Relaxed) {
                std::thread::sleep(shared.delay);
                if shared.flush() {
                    std::thread::park();
                } else {
                    std::thread::sleep(RETRY_INTERVAL);
                }
            }
        };
        let spawned = std::thread::Builder::new().name("clotho-log".into()).spawn(write_batches);
        spawned.ok().map(|handle| handle.thread().clone())
    }
}

impl Drop for LogFile {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::Relaxed);
        if let Some(Some(writer)) = self.writer.get() {
            writer.unpark();
        }
    }
}

impl Shared {
    /// Returns whether it succeeded. Lines that the file did not take stay buffered, except for one that was torn.
    fn flush(&self) -> bool {
        let Some(mut last_error) = self.writing.try_lock_for(2 * LOCK_TIMEOUT) else { return false };
        let batch = std::mem::take(&mut *self.buffer.lock());
        let mut unwritten = batch.as_slice();
        let Err(error) = append_lines(&self.path, &mut unwritten) else {
            *last_error = None;
            return true;
        };

        let written = &batch[..batch.len() - unwritten.len()];
        let is_torn = written.last().is_some_and(|last| *last != b'\n');
        if is_torn {
            unwritten = memchr::memchr(b'\n', unwritten).map_or(&[], |end| &unwritten[end + 1..]);
        }
        self.buffer.lock().splice(..0, unwritten.iter().copied());
        if last_error.replace(error.kind()).is_none() {
            tracing::warn!("cannot write {}: {error}", self.path.display());
        }
        false
    }
}

/// Leaves in `lines` what it could not write.
fn append_lines(path: &Path, lines: &mut &[u8]) -> io::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let mut file = open_locked(path)?;
    if file.metadata()?.len() > MAX_SIZE {
        rotate(path)?;
        file = open_locked(path)?;
    }

    end_torn_line(&file)?;
    while !lines.is_empty() {
        match file.write(lines)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => *lines = &lines[written..],
        }
    }
    Ok(())
}

fn open_locked(path: &Path) -> io::Result<File> {
    loop {
        let file = files::private_append().open(path)?;
        files::lock_file(&file, LOCK_TIMEOUT)?;
        // Another process may have rotated it while we waited.
        if files::is_at(&file, path) {
            return Ok(file);
        }
    }
}

fn rotate(path: &Path) -> io::Result<()> {
    let generations: Vec<_> = files::generations(path).collect();
    for pair in generations.windows(2).rev() {
        if let Err(error) = std::fs::rename(&pair[0], &pair[1])
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_wait_until_the_file_can_be_written() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("later/log");
        let log = LogFile::new(path.clone(), Duration::ZERO);
        log.append(|buffer| buffer.extend(b"first\n"));
        log.flush();

        std::fs::create_dir(folder.path().join("later")).unwrap();
        log.append(|buffer| buffer.extend(b"second\n"));
        log.flush();
        assert_eq!(std::fs::read_to_string(path).unwrap(), "first\nsecond\n");
    }
}
