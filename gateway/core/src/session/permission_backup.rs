//! A typo in a config file must not lift its `deny` rules, not even after a restart.

use std::path::{Path, PathBuf};

use clotho_shared::config::{Config, LastPermissions, Permissions, Settings};
use clotho_shared::files::Stored;
use clotho_shared::{Home, UsageError};
use parking_lot::Mutex;

/// Its methods block.
pub(super) struct PermissionBackup {
    path: Option<PathBuf>,
    saved: Mutex<LastPermissions>,
}

impl PermissionBackup {
    pub(super) fn new(home: Option<&Home>) -> Self {
        let saved = home.map(LastPermissions::read).transpose().unwrap_or_else(|error| {
            tracing::warn!("the last good permissions are not known: {error:#}");
            None
        });
        Self { path: home.map(Home::last_permissions), saved: Mutex::new(saved.unwrap_or_default()) }
    }

    /// Loads a config, and keeps a copy of its permissions.
    pub(super) fn load(&self, path: &Path) -> Result<Config, UsageError> {
        let config = Config::load(path)?;
        let current = Some(&config.settings.permissions).filter(|permissions| **permissions != Permissions::default());

        let mut saved = self.saved.lock();
        if saved.files.get(path) == current {
            return Ok(config);
        }
        saved.files.retain(|other, _| other != path && other.exists());
        if let Some(permissions) = current {
            saved.files.insert(path.into(), permissions.clone());
        }
        if let Some(backup) = &self.path
            && let Err(error) = saved.save(backup)
        {
            tracing::warn!("{error:#}");
        }
        Ok(config)
    }

    /// The config to use for a file that has been broken for as long as its reader has run.
    pub(super) fn fallback(&self, path: &Path) -> Config {
        let permissions = self.saved.lock().of(path);
        Config { settings: Settings { permissions, ..Settings::default() }, ..Config::default() }
    }
}
