//! The key that a client's hello must hold. A sandbox may leave the socket in reach, but never the home's files.

use std::fs::{OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_shared::random_id;
use clotho_shared::{Home, Secret, digest};
use rustix::fs::OFlags;

use crate::daemon_state::Refusal;

pub(crate) struct SocketKey {
    path: PathBuf,
    /// Digests are compared, so that the time taken says nothing about the key.
    sha256: String,
}

impl SocketKey {
    /// Each daemon has a new key. It must hold the home's lock, and not listen yet.
    pub(crate) fn create(home: &Home) -> Result<Self> {
        let path = home.socket_key();
        let key = format!("{}{}", random_id(), random_id());
        let written = match overwrite(&path, &key) {
            // What is in the way may be a link, or a file that cannot be written.
            Err(_) if std::fs::remove_file(&path).is_ok() => overwrite(&path, &key),
            written => written,
        };

        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, sha256: digest(key) })
    }

    pub(crate) fn check(&self, shown: Option<&Secret>) -> Result<(), Refusal> {
        match shown {
            Some(key) if digest(key.expose()) == self.sha256 => Ok(()),
            Some(_) => Err(Refusal::WrongKey(self.path.clone())),
            None => Err(Refusal::NoKey(self.path.clone())),
        }
    }
}

/// In place, so that a daemon still starts on a full disk. No client reads the file before the socket answers.
fn overwrite(path: &Path, key: &str) -> io::Result<()> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut file =
        OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).custom_flags(flags).open(path)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    file.write_all(key.as_bytes())?;
    file.set_len(key.len() as u64)
}
