//! What is kept for a client that asks the same questions again and again, as the dashboard does.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Operations;
use super::tool_costs::ToolCosts;
use super::usage::UsageCache;
use crate::agent::SearchCache;
use crate::call_history::CallIndex;
use crate::workflow::RunIndex;

/// A dashboard does not say when it is closed.
const KEEP_FOR: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(super) struct Caches {
    /// A page asks several questions of it at once, and they wait without a thread each.
    pub(super) calls: Arc<tokio::sync::Mutex<CallIndex>>,
    pub(super) runs: Mutex<RunIndex>,
    pub(super) chat_search: Mutex<SearchCache>,
    pub(super) usage: Mutex<UsageCache>,
    pub(super) tool_costs: Mutex<ToolCosts>,
}

/// The caches belong to a timer, so they are freed when that ends.
#[derive(Default)]
pub(super) struct ExpiringCaches {
    caches: Weak<Caches>,
    timer: Option<AbortOnDropHandle<()>>,
}

impl Operations {
    pub(super) fn caches(&self) -> Arc<Caches> {
        self.caches.lock().get()
    }
}

impl ExpiringCaches {
    /// Each use restarts the timer.
    fn get(&mut self) -> Arc<Caches> {
        let caches = self.caches.upgrade().unwrap_or_default();
        self.caches = Arc::downgrade(&caches);

        let kept = caches.clone();
        let expiry = tokio::time::sleep(KEEP_FOR);
        self.timer = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            expiry.await;
            drop(kept);
        })));
        caches
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// Limit: The dashboard's index of calls
    #[tokio::test(start_paused = true)]
    async fn the_caches_are_freed_five_minutes_after_their_last_use() {
        let mut expiring = ExpiringCaches::default();
        let first = Arc::downgrade(&expiring.get());
        sleep(Duration::from_secs(299)).await;
        assert!(first.ptr_eq(&Arc::downgrade(&expiring.get())));

        sleep(Duration::from_secs(299)).await;
        assert!(first.upgrade().is_some());
        sleep(Duration::from_secs(2)).await;
        assert!(first.upgrade().is_none());
    }
}
