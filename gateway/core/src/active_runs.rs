//! The workflow runs that are in flight, so that any client can follow or stop one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Result, ensure};
use clotho_shared::backlog::{Backlog, ByteSize};
use clotho_shared::json::Json;
use clotho_shared::wire::{ActiveRunInfo, RunEvent, RunState, StepRecord};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

const MAX_DETACHED: usize = 32;
/// A run that is stopped only has to record its steps, but the disk may hang.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct ActiveRuns(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    runs: Vec<Arc<ActiveRun>>,
    is_closed: bool,
}

/// Who a run belongs to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Owner {
    /// It ends with the request that started it.
    Client,
    /// The daemon, after `--detach`.
    Daemon,
    /// The job of this name.
    Job(String),
}

pub struct ActiveRun {
    pub info: ActiveRunInfo,
    owner: Owner,
    stop: OnceLock<Stop>,
    stopping: CancellationToken,
    ended: CancellationToken,
    followers: Mutex<Vec<Weak<Backlog<LiveEvent>>>>,
    published: AtomicU64,
    /// The steps in flight, whose tools, tokens and text the run's file gets only when they end.
    steps: Mutex<Vec<Weak<Mutex<StepRecord>>>>,
}

/// How a run that is stopped from outside is recorded.
#[derive(Debug, Clone)]
pub struct Stop {
    pub status: RunState,
    pub reason: String,
}

/// An event that the run's file does not keep, such as a piece of a model's answer.
pub struct LiveEvent {
    /// A gap in these shows that events were dropped.
    pub number: u64,
    /// How many entries the run's file had when it happened.
    pub entries_before: usize,
    pub event: Json,
}

/// The run is in flight until this is dropped.
pub struct Registration {
    state: Arc<Mutex<State>>,
    pub run: Arc<ActiveRun>,
}

impl ActiveRuns {
    pub fn register(&self, info: ActiveRunInfo, owner: Owner) -> Result<Registration> {
        let mut state = self.0.lock();
        ensure!(!state.is_closed, "the daemon is stopping; try again");
        let detached = state.runs.iter().filter(|run| run.owner == Owner::Daemon).count();
        ensure!(
            owner != Owner::Daemon || detached < MAX_DETACHED,
            "the daemon has reached its limit of {MAX_DETACHED} detached runs; wait for one to end, or use \
             `clotho runs cancel ID`"
        );

        let run = Arc::new(ActiveRun {
            info,
            owner,
            stop: OnceLock::new(),
            stopping: CancellationToken::new(),
            ended: CancellationToken::new(),
            followers: Mutex::default(),
            published: AtomicU64::new(0),
            steps: Mutex::default(),
        });
        state.runs.push(run.clone());
        Ok(Registration { state: self.0.clone(), run })
    }

    pub fn get(&self, id: &str) -> Option<Arc<ActiveRun>> {
        self.0.lock().runs.iter().rfind(|run| run.info.id == id).cloned()
    }

    /// The oldest first.
    pub fn list(&self) -> Vec<ActiveRunInfo> {
        self.0.lock().runs.iter().map(|run| run.info.clone()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().runs.is_empty()
    }

    /// Refuses new runs, and lets each of the others record that it was interrupted.
    pub async fn close(&self) {
        let runs = {
            let mut state = self.0.lock();
            state.is_closed = true;
            state.runs.clone()
        };
        for run in &runs {
            run.stop(Stop { status: RunState::Interrupted, reason: "the daemon was stopped".into() });
        }
        futures::future::join_all(runs.iter().map(|run| run.wait_until_stopped())).await;
    }
}

impl ActiveRun {
    /// The first reason holds.
    pub fn stop(&self, stop: Stop) {
        _ = self.stop.set(stop);
        self.stopping.cancel();
    }

    pub fn cancel(&self) {
        self.stop(Stop { status: RunState::Cancelled, reason: "the run was cancelled".into() });
    }

    pub fn why_stopped(&self) -> Option<Stop> {
        self.stop.get().cloned()
    }

    /// A token that is cancelled when the run is stopped.
    pub fn stop_token(&self) -> CancellationToken {
        self.stopping.child_token()
    }

    /// Returns whether it ended in time.
    pub async fn wait_until_stopped(&self) -> bool {
        tokio::time::timeout(STOP_TIMEOUT, self.ended.cancelled()).await.is_ok()
    }

    /// Its live events from now on. The run never waits for a follower, so a slow one loses the oldest.
    pub fn follow(&self) -> Arc<Backlog<LiveEvent>> {
        let backlog = Arc::new(Backlog::new(0));
        let mut followers = self.followers.lock();
        followers.retain(|follower| follower.strong_count() > 0);
        followers.push(Arc::downgrade(&backlog));
        backlog
    }

    /// Lets [`Self::inspect_steps`] see the record until it is dropped.
    pub fn share_step(&self, record: StepRecord) -> Arc<Mutex<StepRecord>> {
        let record = Arc::new(Mutex::new(record));
        let mut steps = self.steps.lock();
        steps.retain(|step| step.strong_count() > 0);
        steps.push(Arc::downgrade(&record));
        record
    }

    /// What `inspect` takes from each step in flight.
    pub fn inspect_steps<T>(&self, inspect: impl Fn(&StepRecord) -> Option<T>) -> Vec<T> {
        let steps: Vec<_> = self.steps.lock().iter().filter_map(Weak::upgrade).collect();
        steps.iter().filter_map(|step| inspect(&step.lock())).collect()
    }

    pub fn publish(&self, entries_before: usize, event: &RunEvent) {
        let followers: Vec<_> = self.followers.lock().iter().filter_map(Weak::upgrade).collect();
        if followers.is_empty() {
            return;
        }

        let number = self.published.fetch_add(1, Ordering::Relaxed);
        let event = Json::of(event);
        for follower in followers {
            follower.push_lossy((), LiveEvent { number, entries_before, event: event.clone() });
        }
    }
}

impl ByteSize for LiveEvent {
    fn byte_size(&self) -> usize {
        self.event.as_bytes().len()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.state.lock().runs.retain(|run| !Arc::ptr_eq(run, &self.run));
        self.run.ended.cancel();
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    fn register(runs: &ActiveRuns) -> Registration {
        runs.register(ActiveRunInfo { id: "id".into(), workflow: "w".into(), job: None }, Owner::Daemon).unwrap()
    }

    /// Limit: A model's text, tool calls and warnings waiting for one follower of a run
    #[test]
    fn a_follower_loses_the_oldest_event_past_256_or_1_mib() {
        let oldest_kept = |count: usize, bytes: usize| {
            let registration = register(&ActiveRuns::default());
            let follower = registration.run.follow();
            let event = RunEvent::output(&"x".repeat(bytes));
            for _ in 0..count {
                registration.run.publish(0, &event);
            }
            follower.try_next().unwrap().number
        };

        assert_eq!([oldest_kept(256, 1), oldest_kept(257, 1)], [0, 1]);
        // The newest event is added to those that wait, whatever its size.
        assert_eq!([oldest_kept(5, 255 << 10), oldest_kept(5, 256 << 10)], [0, 1]);
    }

    /// Limit: Waiting for a run to record that it was stopped
    #[tokio::test(start_paused = true)]
    async fn a_stopped_run_is_awaited_for_10_s() {
        for (millis, is_in_time) in [(9_990, true), (10_010, false)] {
            let registration = register(&ActiveRuns::default());
            let run = registration.run.clone();
            let ending = async move {
                sleep(Duration::from_millis(millis)).await;
                drop(registration);
            };
            assert_eq!(tokio::join!(run.wait_until_stopped(), ending).0, is_in_time);
        }

        let runs = ActiveRuns::default();
        let _never_ends = register(&runs);
        let began = Instant::now();
        runs.close().await;
        assert_eq!(began.elapsed().as_secs(), 10);
    }
}
