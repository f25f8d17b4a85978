//! What is stored about each job: two files, which every run replaces. All of this blocks.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_shared::Home;
use clotho_shared::files::{self, Stored};
use clotho_shared::text::one_line;
use clotho_shared::wire::{DeliveryResult, DeliveryState, JobFailure, JobResult, RunState};
use jiff::Zoned;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::schedule::format_time;

const MAX_UNDELIVERED: usize = 100;
const MAX_CAUSE: usize = 300;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    /// Absent while the job is disabled or removed, so that it does not make up for that time.
    pub(super) followed: Option<Followed>,
    pub(super) last: Option<JobResult>,
    /// The failure that stood when `last` began.
    pub(super) earlier_failure: Option<JobFailure>,
    /// Those before `last`, the latest first. A run's own file ends before its deliveries begin.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    undelivered: Vec<Undelivered>,
}

/// A run that completed, with a delivery that did not certainly arrive.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Undelivered {
    pub(crate) run: String,
    pub(crate) cause: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Followed {
    pub(super) schedule: String,
    /// No time up to this one is due any more. It is in seconds since 1970.
    pub(super) until: i64,
}

impl Stored for State {
    const VERSION: u32 = 1;
}

impl State {
    /// A failure stands until the job completes, so a run that is under way or was cancelled does not hide it.
    pub(super) fn failure(&self) -> Option<JobFailure> {
        let last = self.last.as_ref().filter(|last| last.status != RunState::Completed)?;
        match last.failure() {
            Some(cause) => Some(JobFailure { at: last.at.clone(), cause }),
            None => self.earlier_failure.clone(),
        }
    }

    /// Replaces the last result with that of a run which begins now.
    pub(super) fn begin(&mut self, now: &Zoned) {
        self.mark_interrupted();
        self.earlier_failure = self.failure();
        self.undelivered = self.undelivered_runs();
        let interrupted = self.last.as_ref().filter(|last| last.status == RunState::Interrupted);
        let earlier_interruption = interrupted.and_then(JobResult::failure);
        self.last = Some(JobResult { at: format_time(now), earlier_interruption, ..JobResult::default() });
    }

    fn undelivered_runs(&self) -> Vec<Undelivered> {
        let last = self.last.as_ref().and_then(Undelivered::of);
        last.iter().chain(&self.undelivered).take(MAX_UNDELIVERED).cloned().collect()
    }

    /// What a stored result means once nothing runs its job any more.
    pub(super) fn mark_interrupted(&mut self) {
        let Some(result) = self.last.as_mut().filter(|last| last.status == RunState::Running) else { return };
        result.status = RunState::Interrupted;
        result.error = Some("the daemon stopped before the job had ended".into());
        for delivery in result.deliveries.iter_mut().filter(|delivery| delivery.status == DeliveryState::Sending) {
            delivery.status = DeliveryState::Unknown;
        }
    }
}

impl Undelivered {
    fn of(result: &JobResult) -> Option<Self> {
        let run = result.run.clone().filter(|_| result.status != RunState::Running)?;
        let missing = result.deliveries.iter().filter(|delivery| delivery.status != DeliveryState::Delivered);
        let causes: Vec<_> = missing.map(DeliveryResult::describe).collect();
        (!causes.is_empty()).then(|| Self { run, cause: one_line(&causes.join("; "), MAX_CAUSE) })
    }
}

pub(super) struct Store {
    folder: PathBuf,
    /// The schedule and a run both change a job's state.
    updating: Mutex<()>,
}

impl Store {
    pub(super) fn new(home: &Home) -> Self {
        Self { folder: home.job_state(), updating: Mutex::default() }
    }

    pub(super) fn load(&self, job: &str) -> Result<State> {
        Ok(State::load(&self.path(job))?.unwrap_or_default())
    }

    /// Returns the new state, once it is on the disk.
    pub(super) fn update(&self, job: &str, change: impl FnOnce(&mut State)) -> Result<State> {
        self.update_file(&self.path(job), change)
    }

    /// Stops following the schedule of every job but these. Results stay, since a file may come back.
    pub(super) fn unfollow_all_but<'a>(&self, jobs: impl Iterator<Item = &'a str>) {
        let kept: Vec<_> = jobs.map(|job| self.path(job)).collect();
        let is_gone = |path: &PathBuf| path.extension().is_some_and(|end| end == "json") && !kept.contains(path);
        for path in files::entries_of(&self.folder).filter(is_gone) {
            if let Err(error) = self.update_file(&path, |state| state.followed = None) {
                tracing::warn!("{error:#}");
            }
        }
    }

    pub(super) fn save_output(&self, job: &str, output: &str) -> Result<()> {
        files::write_atomically(&self.output_path(job), output.as_bytes())
    }

    pub(super) fn output(&self, job: &str) -> Result<Option<String>> {
        let path = self.output_path(job);
        let read = || files::open_regular(&path).and_then(std::io::read_to_string);
        path.exists().then(read).transpose().with_context(|| format!("cannot read {}", path.display()))
    }

    fn update_file(&self, path: &Path, change: impl FnOnce(&mut State)) -> Result<State> {
        let _one_at_a_time = self.updating.lock();
        let old = State::load(path)?.unwrap_or_default();
        let mut new = old.clone();
        change(&mut new);
        if new != old {
            new.save(path)?;
        }
        Ok(new)
    }

    fn path(&self, job: &str) -> PathBuf {
        self.folder.join(Home::file_name(job, None))
    }

    fn output_path(&self, job: &str) -> PathBuf {
        self.path(job).with_extension("txt")
    }
}

pub(crate) fn latest_run(home: &Home, job: &str) -> Result<Option<String>> {
    Ok(Store::new(home).load(job)?.last.and_then(|result| result.run))
}

/// A state that cannot be read has none, and the job itself reports that.
pub(crate) fn undelivered_runs(home: &Home, job: &str) -> Vec<Undelivered> {
    Store::new(home).load(job).map(|state| state.undelivered_runs()).unwrap_or_default()
}
