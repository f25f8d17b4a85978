//! One session's calls in the background, and their limits. No other session can find them.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::error::catch_panic;
use clotho_gateway_base::traces::Span;
use clotho_shared::rpc::RpcError;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::session::{McpSession, Outcome};
use super::task::{Ending, MAX_LIFETIME, Task};

pub(super) const KEEP_RESULT: Duration = Duration::from_hours(1);
const MAX_RUNNING: usize = 64;
const MAX_RESULTS: usize = 256;
const MAX_RESULT_BYTES: usize = 64 << 20;
/// How long a result that has not been fetched keeps a newer version from replacing the daemon.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// The same limits for all sessions together.
const MAX_ALL_RUNNING: usize = 4096;
const MAX_ALL_RESULT_BYTES: usize = 512 << 20;
static ALL_RUNNING: Semaphore = Semaphore::const_new(MAX_ALL_RUNNING);
static ALL_RESULT_BYTES: Semaphore = Semaphore::const_new(MAX_ALL_RESULT_BYTES);

pub(super) struct TaskTable {
    /// From the oldest.
    entries: Mutex<Vec<Entry>>,
    running: Arc<Semaphore>,
    closed: CancellationToken,
}

struct Entry {
    task: Arc<Task>,
    /// Stops the call, or the timer of its result.
    _removed: DropGuard,
}

/// The room for one call to run in.
pub(super) struct Slot {
    _of_session: OwnedSemaphorePermit,
    _of_gateway: SemaphorePermit<'static>,
}

impl Default for TaskTable {
    fn default() -> Self {
        let running = Arc::new(Semaphore::new(MAX_RUNNING));
        Self { entries: Mutex::default(), running, closed: CancellationToken::new() }
    }
}

impl TaskTable {
    pub(super) fn reserve(&self) -> Result<Slot, RpcError> {
        let refuse = |limit: &str| {
            RpcError::new(RpcError::INTERNAL, format!("{limit}, so this call was not made; wait for one or cancel one"))
        };
        let of_session = self.running.clone().try_acquire_owned();
        Ok(Slot {
            _of_session: of_session.map_err(|_| refuse(&format!("a client may have {MAX_RUNNING} tasks running")))?,
            _of_gateway: ALL_RUNNING
                .try_acquire()
                .map_err(|_| refuse(&format!("the gateway may have {MAX_ALL_RUNNING} tasks running")))?,
        })
    }

    pub(super) fn find(&self, id: &str) -> Option<Arc<Task>> {
        self.entries.lock().iter().find(|entry| entry.task.id == id).map(|entry| entry.task.clone())
    }

    pub(super) fn all(&self) -> Vec<Arc<Task>> {
        self.entries.lock().iter().map(|entry| entry.task.clone()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.lock().is_empty()
    }

    /// Cancels every call, and any that is added later.
    pub(super) fn close(&self) {
        self.closed.cancel();
    }

    fn remove(&self, id: &str) {
        self.entries.lock().retain(|entry| entry.task.id != id);
    }

    /// Drops the results that are beyond the limits, and first those that have been fetched.
    fn make_room_for(&self, newest: &Task) {
        let size = |task: &Task| task.state.borrow().result_size();
        loop {
            let mut others = self.all();
            others.retain(|task| task.ended.is_cancelled() && task.id != newest.id);
            let is_too_large = size(newest) + others.iter().map(|task| size(task)).sum::<usize>() > MAX_RESULT_BYTES;

            let is_awaited = |task: &Task| !task.state.borrow().is_fetched;
            let dropped = match others.len() {
                _ if is_too_large => others.iter().min_by_key(|task| (is_awaited(task), Reverse(size(task)))),
                MAX_RESULTS.. => others.iter().min_by_key(|task| is_awaited(task)),
                _ => None,
            };
            let Some(task) = dropped else { return };
            self.remove(&task.id);
        }
    }
}

impl McpSession {
    pub(super) fn run_task(self: &Arc<Self>, task: Arc<Task>, work: BoxFuture<'static, Outcome>, slot: Slot) {
        let removed = self.tasks.closed.child_token();
        self.tasks.entries.lock().push(Entry { task: task.clone(), _removed: removed.clone().drop_guard() });

        let session = self.clone();
        let work = Box::pin(Span::current().scope(work));
        let running = async move {
            removed.run_until_cancelled(session.run_and_keep(&task, work, slot)).await;
            task.end(Ending::Cancelled);
            session.tasks.remove(&task.id);
        };
        tokio::spawn(running.boxed());
    }

    async fn run_and_keep(&self, task: &Task, work: BoxFuture<'static, Outcome>, slot: Slot) {
        let busy = self.session.gateway.busy();
        let outcome = task.ended.run_until_cancelled(within_limits(work)).await;
        drop(slot);

        let mut room = None;
        if let Some(outcome) = outcome {
            let ending = Ending::Finished(outcome);
            room = u32::try_from(ending.size()).ok().and_then(|size| ALL_RESULT_BYTES.try_acquire_many(size).ok());
            task.end(if room.is_some() { ending } else { not_kept() });
        }
        self.tasks.make_room_for(task);

        let until_fetched = async {
            let mut state = task.state.subscribe();
            let is_done_with =
                state.wait_for(|state| state.is_fetched || matches!(state.ending, Some(Ending::Cancelled)));
            _ = timeout(FETCH_TIMEOUT.min(task.keep_result), is_done_with).await;
            drop(busy);
        };
        tokio::join!(until_fetched, sleep(task.keep_result));
        drop(room);
    }
}

async fn within_limits(work: BoxFuture<'static, Outcome>) -> Outcome {
    let message = match timeout(MAX_LIFETIME, catch_panic(work)).await {
        // A result may be a small part of a large buffer.
        Ok(Ok(outcome)) => return outcome.map(|result| result.detached()),
        Ok(Err(panic)) => panic.to_string(),
        Err(_) => {
            format!("the call ran for the limit of {}, and was cancelled", humantime::format_duration(MAX_LIFETIME))
        }
    };
    Err(RpcError::new(RpcError::INTERNAL, message))
}

fn not_kept() -> Ending {
    let limit = MAX_ALL_RESULT_BYTES >> 20;
    let message = format!("the call ran to its end, but the gateway's {limit} MiB for results have no room for it");
    Ending::Finished(Err(RpcError::new(RpcError::INTERNAL, message)))
}
