//! How long a call waits for a user's answer, which is no part of its own time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

tokio::task_local! {
    /// The clock of the meta tool that makes this call.
    static ENCLOSING: ApprovalClock;
}

/// It runs while at least one question is open, since the steps of a pipeline may wait side by side.
#[derive(Clone, Default)]
pub(super) struct ApprovalClock(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    open_questions: usize,
    running_since: Option<Instant>,
    total: Duration,
}

/// One open question, until it is dropped.
pub(super) struct Waiting(Vec<ApprovalClock>);

impl ApprovalClock {
    pub(super) fn start(&self) -> Waiting {
        let clocks: Vec<_> = ENCLOSING.try_with(Self::clone).into_iter().chain([self.clone()]).collect();
        for clock in &clocks {
            let mut state = clock.0.lock();
            state.open_questions += 1;
            state.running_since.get_or_insert_with(Instant::now);
        }
        Waiting(clocks)
    }

    /// Has this clock run for the questions of each call that `work` makes.
    pub(super) fn enclose<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        ENCLOSING.scope(self, work)
    }

    pub(super) fn total(&self) -> Duration {
        self.0.lock().total
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        for clock in &self.0 {
            let mut state = clock.0.lock();
            state.open_questions -= 1;
            if state.open_questions == 0
                && let Some(since) = state.running_since.take()
            {
                state.total += since.elapsed();
            }
        }
    }
}
