//! A slip in a config file must not lift its `deny` rules, not even after a restart.

use std::path::{Path, PathBuf};

use clotho_shared::blocking::run_blocking;
use clotho_shared::config::{Config, LastPermissions, Permissions, Settings};
use clotho_shared::files::Stored;
use clotho_shared::{Home, UsageError};
use parking_lot::Mutex;

pub(crate) struct PermissionBackup {
    path: Option<PathBuf>,
    kept: Mutex<LastPermissions>,
}

impl PermissionBackup {
    pub(crate) fn new(home: Option<&Home>) -> Self {
        let kept = home.and_then(|home| LastPermissions::read(home).ok()).unwrap_or_default();
        Self { path: home.map(Home::last_permissions), kept: Mutex::new(kept) }
    }

    pub(crate) fn load(&self, path: &Path) -> Result<Config, UsageError> {
        let config = Config::load(path)?;
        let now = Some(&config.settings.permissions).filter(|permissions| **permissions != Permissions::default());
        let mut kept = self.kept.lock();
        if kept.files.get(path) != now {
            kept.files.retain(|other, _| other != path && other.exists());
            kept.files.extend(now.map(|permissions| (path.into(), permissions.clone())));
            self.path
                .iter()
                .filter_map(|file| run_blocking(|| kept.save(file)).err())
                .for_each(|error| tracing::warn!("{error:#}"));
        }
        Ok(config)
    }

    /// What stands in for a file that has been broken for as long as its reader has run.
    pub(crate) fn fallback(&self, path: &Path) -> Config {
        let permissions = self.kept.lock().of(path);
        Config { settings: Settings { permissions, ..Settings::default() }, ..Config::default() }
    }
}
