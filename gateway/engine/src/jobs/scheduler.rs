//! Keeps the jobs' files in view, and starts each job when it is due.
//!
//! It reads the wall clock at least once a second. A longer timer would stand still while the machine sleeps.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clotho_gateway_core::GatewayState;
use clotho_shared::files::{Stamp, stamp};
use clotho_shared::jobs::{self, JobFile};
use clotho_shared::wire::{JobInfo, JobResult, RunState};
use clotho_shared::{Home, UsageError, bail_usage};
use jiff::{Timestamp, Zoned};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::document;
use super::firing::Firing;
use super::job::Job;
use super::schedule::{Cursor, format_time};
use super::state::{Followed, State, Store, mark_interrupted};

const MAX_SLEEP: Duration = Duration::from_secs(1);

pub struct Scheduler {
    pub(super) gateway: Arc<GatewayState>,
    pub(super) store: Store,
    pub(super) home: Home,
    /// A private gateway only lists jobs. The daemon holds the home's lock, so no other process runs them.
    is_private: bool,
    table: Mutex<Table>,
    running: Mutex<Vec<Arc<Job>>>,
}

#[derive(Default)]
struct Table {
    /// The files as they were when last read.
    stamps: Option<Vec<(PathBuf, Stamp)>>,
    entries: Vec<Entry>,
}

struct Entry {
    name: String,
    file: PathBuf,
    is_enabled: bool,
    job: Result<Arc<Job>, UsageError>,
    /// Set once its state is in step with its file.
    is_settled: bool,
    /// Absent unless it runs on its schedule.
    cursor: Option<Cursor>,
    /// Why its state cannot be read or saved. It does not run meanwhile, since it might run twice.
    problem: Option<String>,
}

/// Keeps a job from starting again until it is dropped.
pub(super) struct Claim {
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) job: Arc<Job>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.scheduler.running.lock().retain(|job| !Arc::ptr_eq(job, &self.job));
    }
}

impl Scheduler {
    pub fn new(gateway: Arc<GatewayState>, home: Home, is_private: bool) -> Arc<Self> {
        let store = Store::new(&home);
        Arc::new(Self { gateway, store, home, is_private, table: Mutex::default(), running: Mutex::default() })
    }

    /// Follows the schedules, and never returns. A job that is due after `stop` is left for the next daemon.
    pub async fn run(self: &Arc<Self>, stop: &CancellationToken) {
        stop.run_until_cancelled(self.follow_schedules()).await;
        std::future::pending().await
    }

    /// Without jobs, it only waits for their folder to change.
    async fn follow_schedules(self: &Arc<Self>) {
        let mut folder = self.gateway.jobs_folder.subscribe();
        loop {
            let scheduler = self.clone();
            let pause = spawn_blocking(move || scheduler.tick(Timestamp::now())).await.unwrap_or(Some(MAX_SLEEP));
            match pause {
                Some(pause) => tokio::time::sleep(pause).await,
                None => _ = folder.changed().await,
            }
        }
    }

    /// Each job as its file is now, with what is known without opening a session. This blocks.
    pub(super) fn snapshot(&self) -> Vec<(JobInfo, Option<Arc<Job>>)> {
        let now = Timestamp::now();
        let mut table = self.table.lock();
        self.refresh(&mut table, now);
        table.entries.iter_mut().map(|entry| (self.describe(entry, now), entry.job.clone().ok())).collect()
    }

    /// Records that a job starts now, whatever its schedule says. This blocks.
    pub(crate) fn begin_by_name(self: &Arc<Self>, name: &str) -> Result<Firing> {
        if self.is_private {
            bail_usage!("only the daemon runs jobs, so that none runs twice at once; leave out --no-daemon");
        }
        let now = Timestamp::now();
        let mut table = self.table.lock();
        self.refresh(&mut table, now);

        let Some(entry) = table.entries.iter().find(|entry| entry.name == name) else {
            bail!(jobs::no_such_job(name, table.entries.iter().map(|entry| entry.name.as_str())));
        };
        let job = entry.job.clone()?;
        if let Some(warning) = &job.unsupported {
            bail_usage!("{warning}");
        }
        let Some(claim) = self.claim(&job) else {
            let run = self.store.load(name)?.last.and_then(|last| last.run);
            let advice = run.map(|id| format!("; `clotho runs {id} -f` follows it")).unwrap_or_default();
            bail!("the job {name} is running already{advice}");
        };
        self.store.update(name, |state| begin(state, &job, now))?;
        Ok(Firing::new(claim, now, now))
    }

    /// Starts the jobs that are due. Returns how long to wait, or `None` if there are no files. This blocks.
    fn tick(self: &Arc<Self>, now: Timestamp) -> Option<Duration> {
        let mut table = self.table.lock();
        self.refresh(&mut table, now);

        let mut pause = MAX_SLEEP;
        for entry in &mut table.entries {
            if let Some(due) = entry.next(now).filter(|next| next.timestamp() <= now) {
                let outcome = self.fire(entry, due.timestamp(), now);
                entry.note(outcome);
            }
            if let Some(next) = entry.next(now).filter(|next| next.timestamp() > now) {
                pause = pause.min(next.timestamp().duration_since(Timestamp::now()).try_into().unwrap_or_default());
            }
        }
        table.stamps.iter().flatten().next().map(|_| pause)
    }

    /// The time counts as handled on the disk before anything runs, so that a crash cannot repeat it.
    fn fire(self: &Arc<Self>, entry: &mut Entry, due: Timestamp, now: Timestamp) -> Result<()> {
        let job = entry.job.clone()?;
        let claim = self.claim(&job);
        let mut was_failing = false;
        self.store.update(&job.name, |state| {
            was_failing = state.last.as_ref().is_some_and(|last| last.status == RunState::Failed);
            state.followed = Some(Followed { schedule: job.schedule.describe(), until: now.as_second() });
            if claim.is_some() {
                begin(state, &job, now);
            } else if let Some(last) = &mut state.last {
                last.skipped += 1;
            }
        })?;

        entry.cursor = Some(Cursor::at(now));
        match claim {
            Some(claim) => Firing::new(claim, due, now).start_unattended(was_failing),
            None => tracing::info!("the job {} is still running, so it skips this time", job.name),
        }
        Ok(())
    }

    /// A job whose name has been edited during a run is still known by its file.
    fn claim(self: &Arc<Self>, job: &Arc<Job>) -> Option<Claim> {
        let mut running = self.running.lock();
        if running.iter().any(|other| other.name == job.name || other.file == job.file) {
            return None;
        }
        running.push(job.clone());
        Some(Claim { scheduler: self.clone(), job: job.clone() })
    }

    fn refresh(&self, table: &mut Table, now: Timestamp) {
        let paths = jobs::paths(&self.home);
        let stamps = Some(paths.iter().map(|path| (path.clone(), stamp(path))).collect());
        if table.stamps != stamps {
            *table = Table { stamps, entries: read_entries(&paths, &table.entries, now) };
            if !self.is_private {
                let enabled = table.entries.iter().filter(|entry| entry.is_enabled);
                self.store.unfollow_all_but(enabled.map(|entry| entry.name.as_str()));
            }
        }
        // A file with a mistake keeps its place in its schedule, so that a quick fix misses nothing.
        for entry in table.entries.iter_mut().filter(|entry| !entry.is_settled) {
            let outcome = self.settle(entry, now);
            entry.note(outcome);
        }
    }

    /// A job that is new, enabled or rescheduled is followed from now on.
    fn settle(&self, entry: &mut Entry, now: Timestamp) -> Result<()> {
        if let Ok(job) = &entry.job {
            let is_scheduled = entry.is_enabled && job.unsupported.is_none();
            let follow = |state: &mut State| {
                let schedule = job.schedule.describe();
                let unchanged = state.followed.take().filter(|followed| followed.schedule == schedule);
                state.followed =
                    is_scheduled.then(|| unchanged.unwrap_or(Followed { schedule, until: now.as_second() }));
            };
            let state = if self.is_private {
                let mut state = self.store.load(&job.name)?;
                follow(&mut state);
                state
            } else {
                self.store.update(&job.name, follow)?
            };
            let until = state.followed.map(|followed| Timestamp::from_second(followed.until)).transpose()?;
            entry.cursor = until.map(Cursor::at);
        }
        entry.is_settled = true;
        Ok(())
    }

    fn describe(&self, entry: &mut Entry, now: Timestamp) -> JobInfo {
        let next = entry.next(now).filter(|_| entry.problem.is_none());
        let job = entry.job.as_ref().ok();
        let (last, unreadable) = match self.last_result(&entry.name) {
            Ok(last) => (last, None),
            Err(error) => (None, Some(format!("{error:#}"))),
        };
        let of_job = job.into_iter().flat_map(|job| job.warnings());

        JobInfo {
            name: entry.name.clone(),
            enabled: entry.is_enabled,
            next: next.as_ref().map(format_time),
            file: entry.file.clone(),
            schedule: job.map(|job| job.schedule.describe()),
            error: entry.job.as_ref().err().map(UsageError::to_string).or(entry.problem.clone()).or(unreadable),
            needs_login: Vec::new(),
            warnings: of_job.chain(last.iter().flat_map(JobResult::warnings)).collect(),
            last,
        }
    }

    fn last_result(&self, name: &str) -> Result<Option<JobResult>> {
        // Under this lock, a job cannot end between the two readings.
        let running = self.running.lock();
        let mut last = self.store.load(name)?.last;
        if !self.is_private && running.iter().all(|job| job.name != name) {
            last.iter_mut().for_each(mark_interrupted);
        }
        Ok(last)
    }
}

impl Entry {
    fn next(&mut self, now: Timestamp) -> Option<Zoned> {
        self.cursor.as_mut()?.next(&self.job.as_ref().ok()?.schedule, now)
    }

    fn note(&mut self, outcome: Result<()>) {
        let problem = outcome.err().map(|error| format!("{error:#}"));
        if let Some(new) = problem.as_ref().filter(|_| problem != self.problem) {
            tracing::warn!("the job {} cannot run: {new}", self.name);
        }
        self.problem = problem;
    }
}

fn read_entries(paths: &[PathBuf], before: &[Entry], now: Timestamp) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for JobFile { path, name, is_enabled, text } in JobFile::read_all(paths) {
        let job = match entries.iter().find(|entry| entry.name.to_lowercase() == name.to_lowercase()) {
            Some(first) => {
                let (path, first) = (path.display(), first.file.display());
                Err(UsageError(format!("{path}:1:1: {first} has the name {name:?} too; change one")))
            }
            None => text.and_then(|text| document::parse(&path, &name, &text, now)).map(Arc::new),
        };
        if let Err(error) = &job
            && !before.iter().any(|entry| entry.job.as_ref().is_err_and(|known| known.0 == error.0))
        {
            tracing::warn!("{error}");
        }
        entries.push(Entry { name, file: path, is_enabled, job, is_settled: false, cursor: None, problem: None });
    }
    entries
}

fn begin(state: &mut State, job: &Job, now: Timestamp) {
    let mut interrupted = state.last.take().filter(|last| last.status == RunState::Running);
    interrupted.iter_mut().for_each(mark_interrupted);
    state.last = Some(JobResult {
        at: format_time(&job.schedule.local(now)),
        earlier_interruption: interrupted.and_then(|last| last.failure()),
        ..JobResult::default()
    });
}
