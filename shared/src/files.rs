//! Reading what people save, and writing so that a crash loses nothing.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{UsageError, bail_usage};

pub(crate) const MAX_TEXT_MIB: u64 = 10;

pub fn user_folder() -> Option<PathBuf> {
    directories::BaseDirs::new().map(|folders| folders.home_dir().to_owned())
}

/// A path to this executable for other programs to keep. One on PATH is preferred: a package
/// manager keeps that link in place, while the file behind it moves with each upgrade.
pub fn stable_executable() -> Result<PathBuf> {
    let running = std::env::current_exe()?.canonicalize()?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut on_path =
        std::env::split_paths(&path).filter(|folder| folder.is_absolute()).map(|folder| folder.join("clotho"));
    Ok(on_path.find(|candidate| candidate.canonicalize().is_ok_and(|real| real == running)).unwrap_or(running))
}

/// The text of a file that a person wrote, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>, UsageError> {
    let (mut bytes, limit, name) = (Vec::new(), MAX_TEXT_MIB << 20, path.display());
    match File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => bail_usage!("cannot read {name}: {error}"),
        Ok(length) if length as u64 > limit => bail_usage!("{name}: larger than the limit of {MAX_TEXT_MIB} MiB"),
        Ok(_) => {}
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(Some(text.into_owned())),
        (.., true) => bail_usage!("{name}: not UTF-8 text; save it as UTF-8"),
    }
}

/// Saves our edit of a file that a person owns.
pub fn save_edit(path: &Path, text: &str) -> Result<()> {
    // Replacing a file needs only its folder to be writable, which would defeat the mark.
    if path.metadata().is_ok_and(|file| file.permissions().readonly()) {
        bail_usage!("{} is read-only, so it was not changed", path.display());
    }
    write_atomically(path, text.as_bytes())
}

pub fn create_private_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create the folder {}", path.display()))
}

/// Options that append to a file which only its owner can read.
pub fn private_append() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true).mode(0o600);
    options
}

/// Replaces a file in one step. A new file is private; an old one keeps its mode and, if it is a
/// link into someone's dotfiles, stays a link.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().context("a file needs a folder")?;
    create_private_folder(folder)?;
    let write = || -> std::io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(old) = target.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.as_file_mut().write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn remove_if_present(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Keeps other clotho processes from changing the files beside `path` until it is dropped.
/// The folder is what is locked, since an atomic write replaces the file.
pub fn lock_folder_of(path: &Path) -> Result<File> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().context("a file needs a folder")?;
    create_private_folder(folder)?;
    let locked = File::open(folder).and_then(|handle| handle.lock().map(|()| handle));
    locked.with_context(|| format!("cannot lock {}", folder.display()))
}

/// A JSON format of our own. Its files carry a `version`.
pub trait Stored: Serialize + DeserializeOwned {
    const VERSION: u32;

    fn load(path: &Path) -> Result<Option<Self>> {
        match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => {
                let bytes = read.with_context(|| format!("cannot read {}", path.display()))?;
                Self::decode(&bytes, path).map(Some)
            }
        }
    }

    fn save(&self, path: &Path) -> Result<()> {
        write_atomically(path, &self.encode()?)
    }

    fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            #[serde(default)]
            version: u32,
        }
        // serde's message may quote the file, and these files hold secrets.
        let damaged = |error: serde_json::Error| {
            let (line, column) = (error.line(), error.column());
            anyhow::anyhow!("{}:{line}:{column}: the file is damaged; mend it or move it away", path.display())
        };
        let Header { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        ensure!(version <= Self::VERSION, "{} was written by a newer clotho; upgrade this one", path.display());
        serde_json::from_slice(bytes).map_err(damaged)
    }

    fn encode(&self) -> Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            version: u32,
            #[serde(flatten)]
            body: &'a T,
        }
        Ok(serde_json::to_vec_pretty(&Versioned { version: Self::VERSION, body: self })?)
    }
}

/// How many older files a rotated log keeps.
pub const OLDER_LOGS: usize = 3;

/// The files of a rotated log, newest first.
pub fn generations(log: &Path) -> impl DoubleEndedIterator<Item = PathBuf> {
    [log.to_owned()].into_iter().chain((1..=OLDER_LOGS).map(|age| log.with_added_extension(age.to_string())))
}
