//! How exports go, for `status` and for the log.

use std::time::{Duration, Instant};

use clotho_shared::wire::TraceStatus;
use parking_lot::Mutex;

/// A collector that comes and goes must not flood the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(600);

pub(super) struct Health {
    collector: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    exported: u64,
    lost: u64,
    problem: Option<String>,
    /// Whether the log's last word is that exports fail.
    is_reported: bool,
    last_warning: Option<Instant>,
}

impl Health {
    pub(super) fn new(collector: String) -> Self {
        tracing::info!("exporting traces to {collector}");
        Self { collector, state: Mutex::default() }
    }

    pub(super) fn status(&self) -> TraceStatus {
        let State { exported, lost, ref problem, .. } = *self.state.lock();
        TraceStatus::On { collector: self.collector.clone(), exported, lost, problem: problem.clone() }
    }

    pub(super) fn is_failing(&self) -> bool {
        self.state.lock().problem.is_some()
    }

    pub(super) fn count_exported(&self, spans: usize) {
        self.state.lock().exported += spans as u64;
    }

    pub(super) fn count_lost(&self, spans: usize) {
        self.state.lock().lost += spans as u64;
    }

    pub(super) fn succeed(&self) {
        let mut state = self.state.lock();
        state.problem = None;
        let was_reported = std::mem::take(&mut state.is_reported);
        drop(state);
        if was_reported {
            tracing::info!("traces reach {} again", self.collector);
        }
    }

    pub(super) fn fail(&self, problem: &str) {
        let mut state = self.state.lock();
        state.problem = Some(problem.into());
        if state.is_reported || state.last_warning.is_some_and(|at| at.elapsed() < WARNING_INTERVAL) {
            return;
        }
        state.is_reported = true;
        state.last_warning = Some(Instant::now());
        drop(state);
        tracing::warn!("traces do not reach {}: {problem}", self.collector);
    }
}
