//! An append-only file of JSON lines, each synced as it is added. Chats and runs are stored this way.

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_shared::blocking::run_blocking;
use clotho_shared::files;
use clotho_shared::lines::{ReversedLines, end_torn_line};
use clotho_shared::random_id;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

/// The format version of a journal whose owner does not name one.
const FIRST_VERSION: u32 = 1;
/// How long a writer waits for readers. On a busy machine, one may be paused while it has its lock.
const READER_TIMEOUT: Duration = Duration::from_secs(5);

/// The first line.
#[derive(Serialize, Deserialize)]
pub struct Versioned<H> {
    pub version: u32,
    #[serde(flatten)]
    pub header: H,
}

/// A journal that is open for writing. It holds a lock, so that two writers cannot interleave their lines.
pub struct Journal {
    path: PathBuf,
    file: Arc<File>,
}

pub struct Listed {
    pub updated: SystemTime,
    pub id: String,
    pub path: PathBuf,
}

impl Journal {
    pub fn create(path: &Path, header: &impl Serialize) -> Result<Self> {
        Self::create_versioned(path, FIRST_VERSION, header)
    }

    /// Creates it with its first entries, all or nothing.
    pub fn create_with(path: &Path, header: &impl Serialize, entries: &[impl Serialize]) -> Result<Self> {
        let mut lines = line_of(&Versioned { version: FIRST_VERSION, header })?;
        for entry in entries {
            lines += &line_of(entry)?;
        }
        Self::create_from_lines(path, &lines)
    }

    pub fn create_versioned(path: &Path, version: u32, header: &impl Serialize) -> Result<Self> {
        Self::create_from_lines(path, &line_of(&Versioned { version, header })?)
    }

    fn create_from_lines(path: &Path, lines: &str) -> Result<Self> {
        let file = run_blocking(|| files::Draft::create(path)?.commit_and_keep(lines.as_bytes()))?;
        Ok(Self { path: path.into(), file: Arc::new(file) })
    }

    /// Returns `None` if the file already has a writer.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        // Opening a FIFO for writing could wait for ever, so anything but a regular file is refused first.
        open_to_read(path)?;
        let file = files::private_append().open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let Some(file) = try_lock(file, path)? else { return Ok(None) };
        end_torn_line(&file).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Some(Self { path: path.into(), file: Arc::new(file) }))
    }

    /// Keeps writers out until the file is closed, and writes nothing. Returns `None` if it already has one.
    pub fn lock(path: &Path) -> Result<Option<File>> {
        try_lock(open_to_read(path)?, path)
    }

    /// Writes the line at once, and returns a future that waits until it is on the disk.
    pub fn append<T: Serialize>(&self, entry: &T) -> Result<impl Future<Output = Result<()>> + use<T>> {
        run_blocking(|| self.write_line(entry)).with_context(|| format!("cannot write {}", self.path.display()))?;

        let file = self.file.clone();
        Ok(async move {
            tokio::task::spawn_blocking(move || file.sync_data()).await??;
            Ok(())
        })
    }

    fn write_line(&self, entry: &impl Serialize) -> Result<()> {
        let mut file = &*self.file;
        let length = file.metadata()?.len();
        if let Err(error) = file.write_all(line_of(entry)?.as_bytes()) {
            // A full disk may have taken part of the line, which would corrupt the next one.
            _ = file.set_len(length);
            return Err(error.into());
        }
        Ok(())
    }
}

fn try_lock(file: File, path: &Path) -> Result<Option<File>> {
    let started = Instant::now();
    while started.elapsed() < READER_TIMEOUT {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if has_writer(path) => return Ok(None),
            // Someone else is asking `has_writer`, which holds a shared lock for a moment.
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", path.display()));
            }
        }
    }
    bail!(
        "cannot lock {} within {} s, since another program holds a lock on it; try again once that has ended",
        path.display(),
        READER_TIMEOUT.as_secs()
    )
}

pub fn new_id() -> String {
    random_id()[..12].into()
}

/// Returns `None` if `id` is not a valid id.
pub fn path_of(folder: &Path, id: &str) -> Option<PathBuf> {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_plain && (1..=64).contains(&id.len())).then(|| folder.join(format!("{id}.jsonl")))
}

pub fn has_writer(path: &Path) -> bool {
    files::open_regular(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// The journals in a folder, the latest first. None is opened.
pub fn latest(folder: &Path, id_prefix: &str) -> Vec<Listed> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let journals = files.filter_map(|file| {
        let name = file.file_name();
        let id = name.to_str()?.strip_suffix(".jsonl").filter(|id| id.starts_with(id_prefix))?;
        let updated = file.metadata().ok()?.modified().ok()?;
        Some(Listed { updated, id: id.into(), path: file.path() })
    });

    let mut journals: Vec<_> = journals.collect();
    journals.sort_by(|a, b| (b.updated, &b.id).cmp(&(a.updated, &a.id)));
    journals
}

/// Returns the header, and an iterator that reads the entries lazily.
pub fn read<H: DeserializeOwned, E: DeserializeOwned>(
    path: &Path,
) -> Result<(H, impl Iterator<Item = Result<E>> + use<H, E>)> {
    let (first_line, entries) = read_versioned(path, FIRST_VERSION)?;
    Ok((first_line.header, entries))
}

/// Like [`read`], for a journal of any version up to `newest_version`.
pub fn read_versioned<H: DeserializeOwned, E: DeserializeOwned>(
    path: &Path,
    newest_version: u32,
) -> Result<(Versioned<H>, impl Iterator<Item = Result<E>> + use<H, E>)> {
    let file = open_to_read(path)?;
    let mut lines = BufReader::new(file).split(b'\n');
    let first: Option<Versioned<H>> = lines.next().transpose()?.and_then(|line| serde_json::from_slice(&line).ok());
    let first = first.with_context(|| format!("{}:1:1: the file is damaged; move it away", path.display()))?;
    ensure!(first.version <= newest_version, "{} was written by a newer clotho; upgrade this one", path.display());
    let path = path.to_owned();
    Ok((first, lines.filter_map(move |line| parse_entry(line, &path))))
}

/// The entries from the latest to the first.
pub fn read_backwards<E: DeserializeOwned>(path: &Path) -> Result<impl Iterator<Item = Result<E>>> {
    // This checks the header and its version.
    drop(read::<IgnoredAny, IgnoredAny>(path)?);
    let mut lines = ReversedLines::new(open_to_read(path)?)?;
    let after_header = std::iter::from_fn(move || lines.next().filter(|_| !lines.is_at_start()));
    Ok(after_header.filter_map(move |line| parse_entry(line, path)))
}

pub fn open_to_read(path: &Path) -> Result<File> {
    files::open_regular(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Returns `None` for a line that was cut short.
pub fn parse_entry<E: DeserializeOwned>(line: std::io::Result<Vec<u8>>, path: &Path) -> Option<Result<E>> {
    let line = match line {
        Ok(line) => line,
        Err(error) => return Some(Err(error).with_context(|| format!("cannot read {}", path.display()))),
    };
    match serde_json::from_slice(&line) {
        Ok(entry) => Some(Ok(entry)),
        // Complete JSON was not cut short, even if it is nested too deeply to read. serde's message may quote the line.
        Err(error) if error.is_data() || serde_json::from_slice::<IgnoredAny>(&line).is_ok() => {
            Some(Err(anyhow!("{} has a line that clotho did not write; fix the file, or move it away", path.display())))
        }
        // A line that was cut short by a crash was never acknowledged, so it is skipped.
        Err(_) => None,
    }
}

pub fn line_of(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)? + "\n")
}
