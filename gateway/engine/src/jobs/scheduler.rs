//! Starts each job when it is due.
//!
//! It reads the wall clock at least once a second. A longer timer would stand still while the machine sleeps.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clotho_gateway_core::GatewayState;
use clotho_shared::blocking::spawn_blocking;
use clotho_shared::wire::{JobInfo, JobResult};
use clotho_shared::{Home, bail_usage, jobs};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::firing::Firing;
use super::job::Job;
use super::running::RunningJobs;
use super::schedule::{Cursor, format_time};
use super::state::{Followed, State, Store};
use super::table::{Entry, Table};

const MAX_SLEEP: Duration = Duration::from_secs(1);

pub struct Scheduler {
    pub(super) gateway: Arc<GatewayState>,
    pub(super) store: Store,
    pub(super) home: Home,
    pub(super) started: Instant,
    /// A private gateway only lists jobs. The daemon holds the home's lock, so no other process runs them.
    is_private: bool,
    table: Mutex<Table>,
    running: Mutex<RunningJobs>,
}

/// Keeps a job from starting again until it is dropped.
pub(super) struct Claim {
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) job: Arc<Job>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.scheduler.running.lock().remove(&self.job);
    }
}

impl Scheduler {
    pub fn new(gateway: Arc<GatewayState>, home: Home, is_private: bool) -> Arc<Self> {
        Arc::new(Self {
            gateway,
            store: Store::new(&home),
            home,
            started: Instant::now(),
            is_private,
            table: Mutex::default(),
            running: Mutex::default(),
        })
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
            match spawn_blocking(move || scheduler.tick(Timestamp::now())).await {
                Ok(Ok(Some(pause))) => tokio::time::sleep(pause).await,
                Ok(Ok(None)) => _ = folder.changed().await,
                // `jobs` and `status` say why the folder cannot be read.
                Ok(Err(_)) | Err(_) => tokio::time::sleep(MAX_SLEEP).await,
            }
        }
    }

    /// Each job as its file is now, with what is known without opening a session. This blocks.
    pub(super) fn snapshot(&self) -> Result<Vec<(JobInfo, Option<Arc<Job>>)>> {
        let now = Timestamp::now();
        let mut table = self.table.lock();
        self.refresh(&mut table, now)?;
        Ok(table.entries.iter_mut().map(|entry| (self.describe(entry, now), entry.job.clone().ok())).collect())
    }

    /// Records that a job starts now, whatever its schedule says. This blocks.
    pub(crate) fn begin_by_name(self: &Arc<Self>, name: &str) -> Result<Firing> {
        if self.is_private {
            bail_usage!("only the daemon runs jobs, so that none runs twice at once; leave out --no-daemon");
        }
        let now = Timestamp::now();
        let mut table = self.table.lock();
        self.refresh(&mut table, now)?;

        let Some(entry) = table.entries.iter().find(|entry| entry.name == name) else {
            bail!(jobs::no_such_job(name, table.entries.iter().map(|entry| entry.name.as_str())));
        };
        let job = entry.job.clone()?;
        let claim = match self.claim(&job) {
            Ok(claim) => claim,
            Err(running_as) => {
                let run = self.store.load(&running_as)?.last.and_then(|last| last.run);
                let advice = run.map(|id| format!("; `clotho runs {id} -f` follows it")).unwrap_or_default();
                bail!("the job {name} is running already{advice}");
            }
        };
        let state = self.store.update(name, |state| state.begin(&job.schedule.local(now)))?;
        Ok(Firing::new(claim, &state, now, now))
    }

    /// Starts the jobs that are due. Returns how long to wait, or `None` if there are no files. This blocks.
    fn tick(self: &Arc<Self>, now: Timestamp) -> Result<Option<Duration>> {
        let mut table = self.table.lock();
        self.refresh(&mut table, now)?;

        let mut pause = MAX_SLEEP;
        for entry in &mut table.entries {
            let mut next = entry.next(now);
            if let Some(due) = next.take_if(|next| next.timestamp() <= now) {
                let outcome = self.fire(entry, due.timestamp(), now);
                entry.note(outcome);
                next = entry.next(now);
            }
            if let Some(next) = next.filter(|next| next.timestamp() > now) {
                pause = pause.min(next.timestamp().duration_since(Timestamp::now()).try_into().unwrap_or_default());
            }
        }
        Ok(table.has_files().then_some(pause))
    }

    /// The time counts as handled on the disk before anything runs, so that a crash cannot repeat it.
    fn fire(self: &Arc<Self>, entry: &mut Entry, due: Timestamp, now: Timestamp) -> Result<()> {
        let job = entry.job.clone()?;
        let claim = self.claim(&job);
        let state = self.store.update(&job.name, |state| {
            state.followed = Some(Followed { schedule: job.schedule.describe(), until: now.as_second() });
            if claim.is_ok() {
                state.begin(&job.schedule.local(now));
            }
        })?;
        entry.cursor = Some(Cursor::at(now));

        match claim {
            Ok(claim) => drop(Firing::new(claim, &state, due, now).start_unattended()),
            Err(running_as) => {
                tracing::info!("the job {} is still running, so it skips this time", job.name);
                self.store.update(&running_as, |state| state.last.get_or_insert_default().skipped += 1)?;
            }
        }
        Ok(())
    }

    /// If the job is running already, the error is the name under which it began.
    fn claim(self: &Arc<Self>, job: &Arc<Job>) -> Result<Claim, String> {
        self.running.lock().add(job)?;
        Ok(Claim { scheduler: self.clone(), job: job.clone() })
    }

    fn refresh(&self, table: &mut Table, now: Timestamp) -> Result<()> {
        if table.reload(&self.home, now)? && !self.is_private {
            let jobs: Vec<_> = table.entries.iter().filter_map(|entry| entry.job.as_ref().ok()).collect();
            self.running.lock().follow_edits(&jobs);

            // A file with a mistake keeps its place in its schedule, so that a quick fix misses nothing.
            let enabled = table.entries.iter().filter(|entry| entry.is_enabled && !entry.is_unsupported);
            self.store.unfollow_all_but(enabled.map(|entry| entry.name.as_str()));
        }
        for entry in table.entries.iter_mut().filter(|entry| !entry.is_settled) {
            let outcome = self.settle(entry, now);
            entry.note(outcome);
        }
        Ok(())
    }

    /// A job that is new, enabled or rescheduled is followed from now on.
    fn settle(&self, entry: &mut Entry, now: Timestamp) -> Result<()> {
        if let Ok(job) = &entry.job {
            let follow = |state: &mut State| {
                let schedule = job.schedule.describe();
                let unchanged = state.followed.take().filter(|followed| followed.schedule == schedule);
                state.followed =
                    entry.is_enabled.then(|| unchanged.unwrap_or(Followed { schedule, until: now.as_second() }));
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
        let (state, unreadable) = match self.current_state(&entry.name) {
            Ok(state) => (state, None),
            Err(error) => (State::default(), Some(format!("{error:#}"))),
        };

        let mut in_file = entry.error().map(String::from);
        let mut warnings = Vec::from_iter(in_file.take_if(|_| entry.is_unsupported));
        warnings.extend(job.and_then(|job| job.schedule.warning()));
        warnings.extend(state.last.iter().flat_map(JobResult::warnings));
        JobInfo {
            name: entry.name.clone(),
            enabled: entry.is_enabled,
            next: next.as_ref().map(format_time),
            failure: state.failure(),
            last: state.last,
            file: entry.file.clone(),
            schedule: job.map(|job| job.schedule.describe()),
            error: in_file.or(entry.problem.clone()).or(unreadable),
            needs_login: Vec::new(),
            warnings,
        }
    }

    fn current_state(&self, name: &str) -> Result<State> {
        // Under this lock, a job cannot end between the two readings.
        let running = self.running.lock();
        let mut state = self.store.load(name)?;
        if !self.is_private && !running.began_as(name) {
            state.mark_interrupted();
        }
        Ok(state)
    }
}
