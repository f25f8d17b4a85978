//! The jobs as their files were when last read. All of this blocks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use clotho_shared::files::{Stamp, stamp};
use clotho_shared::jobs::{self, JobFile};
use clotho_shared::{Home, UsageError};
use jiff::{Timestamp, Zoned};

use super::document;
use super::job::Job;
use super::schedule::Cursor;

/// A file may be unreadable for a reason that passes, such as a lack of file descriptors.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Table {
    stamps: Option<Vec<(PathBuf, Stamp)>>,
    retry_at: Option<Instant>,
    pub(super) entries: Vec<Entry>,
}

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) file: PathBuf,
    pub(super) is_enabled: bool,
    /// For a job of Python Clotho's, the error in `job` is only a warning.
    pub(super) is_unsupported: bool,
    pub(super) job: Result<Arc<Job>, UsageError>,
    /// Set once its state is in step with its file.
    pub(super) is_settled: bool,
    /// Absent unless it runs on its schedule.
    pub(super) cursor: Option<Cursor>,
    /// Why its state cannot be read or saved. It does not run meanwhile, since it might run twice.
    pub(super) problem: Option<String>,
}

impl Table {
    /// Reads the files again if one has changed, and returns whether it did.
    pub(super) fn reload(&mut self, home: &Home, now: Timestamp) -> Result<bool> {
        let paths = jobs::paths(home)?;
        let stamps = Some(paths.iter().map(|path| (path.clone(), stamp(path))).collect());
        if self.stamps == stamps && self.retry_at.is_none_or(|at| Instant::now() < at) {
            return Ok(false);
        }

        let files = JobFile::read_all(&paths);
        let retry_at = files.iter().any(|file| file.text.is_err()).then(|| Instant::now() + RETRY_INTERVAL);
        let mut entries: Vec<Entry> = Vec::new();
        for file in files {
            let entry = Entry::new(file, &entries, now);
            if let Some(error) = entry.error().filter(|error| !self.has_error(error)) {
                tracing::warn!("{error}");
            }
            entries.push(entry);
        }
        *self = Self { stamps, retry_at, entries };
        Ok(true)
    }

    pub(super) fn has_files(&self) -> bool {
        self.stamps.as_ref().is_some_and(|stamps| !stamps.is_empty())
    }

    fn has_error(&self, error: &str) -> bool {
        self.entries.iter().any(|entry| entry.error() == Some(error))
    }
}

impl Entry {
    fn new(file: JobFile, earlier: &[Self], now: Timestamp) -> Self {
        let JobFile { path, name, is_enabled, unsupported, text } = file;
        let is_unsupported = unsupported.is_some();
        let job = if let Some(warning) = unsupported {
            Err(UsageError(warning))
        } else if let Some(first) = earlier.iter().find(|entry| entry.name.to_lowercase() == name.to_lowercase()) {
            Err(UsageError(format!(
                "{}:1:1: {} has the name {name:?} too; change one",
                path.display(),
                first.file.display()
            )))
        } else {
            text.and_then(|text| document::parse(&path, &name, &text, now)).map(Arc::new)
        };
        Self { name, file: path, is_enabled, is_unsupported, job, is_settled: false, cursor: None, problem: None }
    }

    /// Why its file gives no job.
    pub(super) fn error(&self) -> Option<&str> {
        self.job.as_ref().err().map(|error| error.0.as_str())
    }

    pub(super) fn next(&mut self, now: Timestamp) -> Option<Zoned> {
        self.cursor.as_mut()?.next(&self.job.as_ref().ok()?.schedule, now)
    }

    /// Sets or clears `problem`.
    pub(super) fn note(&mut self, outcome: Result<()>) {
        let problem = outcome.err().map(|error| format!("{error:#}"));
        if let Some(new) = problem.as_ref().filter(|_| problem != self.problem) {
            tracing::warn!("the job {} cannot run: {new}", self.name);
        }
        self.problem = problem;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_could_not_be_read_is_read_again_though_it_has_not_changed() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path()).unwrap();
        let path = home.jobs().join("j.yaml");
        std::fs::create_dir_all(&path).unwrap();
        let mut table = Table::default();
        let reload = |table: &mut Table| table.reload(&home, Timestamp::UNIX_EPOCH).unwrap();
        assert!(reload(&mut table));
        assert!(table.entries[0].error().is_some());

        // The cause passes, and the stamp does not show that.
        std::fs::remove_dir(&path).unwrap();
        std::fs::write(&path, "trigger: {expression: '@daily'}\nprompt: p").unwrap();
        table.stamps = Some(vec![(path.clone(), stamp(&path))]);
        table.retry_at = table.retry_at.map(|at| at + Duration::from_secs(3600));
        assert!(!reload(&mut table));

        table.retry_at = table.retry_at.map(|_| Instant::now());
        assert!(reload(&mut table));
        assert_eq!(table.entries[0].error(), None);
        assert_eq!(table.retry_at, None);
    }
}
