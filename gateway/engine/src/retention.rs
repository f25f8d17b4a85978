//! Deletes the chats, runs and results that are older than the config's `retention`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use clotho_gateway_base::journal::{self, Journal};
use clotho_gateway_core::GatewayState;
use clotho_shared::blocking::spawn_blocking;
use clotho_shared::config::{Period, Retention};
use clotho_shared::{Home, files};

use crate::agent::SavedChat;
use crate::jobs;
use crate::workflow::Record;

/// An edit does not start a sweep, since an editor may save `3d` while the user is typing `30d`.
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// Sweeps now, and again every hour until it is dropped.
pub async fn delete_expired_files(gateway: Arc<GatewayState>, home: Home) {
    loop {
        if let Some(retention) = configured_retention(&gateway, &home) {
            let sweep = Sweep { home: home.clone(), now: SystemTime::now() };
            _ = spawn_blocking(move || sweep.run(retention)).await;
        }
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

/// A config that has never loaded may ask to keep what the defaults delete.
fn configured_retention(gateway: &GatewayState, home: &Home) -> Option<Retention> {
    let config = &gateway.own.load().config;
    (config.path == home.config()).then_some(config.settings.retention)
}

/// All of it blocks.
struct Sweep {
    home: Home,
    now: SystemTime,
}

impl Sweep {
    fn run(&self, retention: Retention) {
        let home = &self.home;
        self.delete_expired("chats", retention.chats, &home.chats(), "jsonl", |path| self.delete_chat(path));
        self.delete_expired("runs", retention.runs.unwrap_or_default(), &home.runs(), "jsonl", delete_users_run);
        if home.job_state().exists() {
            let period = retention.for_job_runs();
            self.delete_expired("job_runs", period, &home.runs(), "jsonl", |path| self.delete_jobs_run(path));
        }
        self.delete_expired("results", retention.results, &home.results(), "txt", delete_file);
        self.delete_expired("usage", retention.usage, &home.usage(), "jsonl", delete_file);
    }

    /// `delete` returns false for a file that must stay. One that fails does not stop the rest.
    fn delete_expired(
        &self,
        setting: &str,
        period: Period,
        folder: &Path,
        extension: &str,
        delete: impl Fn(&Path) -> Result<bool>,
    ) {
        let Some(cutoff) = period.cutoff(self.now) else { return };
        let is_expired = |path: &PathBuf| {
            let modified =
                path.symlink_metadata().ok().filter(|file| file.is_file()).and_then(|file| file.modified().ok());
            path.extension().is_some_and(|found| found == extension) && modified.is_some_and(|time| time < cutoff)
        };

        let mut deleted = 0;
        let mut first_error = None;
        for path in files::entries_of(folder).filter(is_expired) {
            match delete(&path) {
                Ok(was_deleted) => deleted += usize::from(was_deleted),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }

        if deleted > 0 {
            tracing::info!("deleted {deleted} from {}, by retention.{setting}", folder.display());
        }
        if let Some(error) = first_error {
            tracing::warn!("retention.{setting} could not delete all that has expired: {error:#}");
        }
    }

    fn delete_chat(&self, path: &Path) -> Result<bool> {
        if journal::has_writer(path) {
            return Ok(false);
        }
        let id = path.file_stem().unwrap_or_default().to_string_lossy();
        SavedChat::require(&self.home, &id)?.delete(&self.home)?;
        Ok(true)
    }

    /// The latest stays, since `clotho jobs` refers to it.
    fn delete_jobs_run(&self, path: &Path) -> Result<bool> {
        let Some(job) = Record::job_of(path) else { return Ok(false) };
        let latest = jobs::latest_run(&self.home, &job)?;
        if latest.is_some_and(|id| path.file_stem() == Some(id.as_ref())) {
            return Ok(false);
        }
        delete_run(path)
    }
}

fn delete_users_run(path: &Path) -> Result<bool> {
    if Record::job_of(path).is_some() {
        return Ok(false);
    }
    delete_run(path)
}

/// A run that is under way holds its file's lock, however long its step takes.
fn delete_run(path: &Path) -> Result<bool> {
    let Some(_lock) = Journal::lock(path)? else { return Ok(false) };
    delete_file(path)
}

fn delete_file(path: &Path) -> Result<bool> {
    files::remove_if_present(path)?;
    Ok(true)
}
