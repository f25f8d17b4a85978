//! The questions about permission of calls that run side by side.

use std::sync::atomic::{AtomicUsize, Ordering};

use clotho_gateway_base::caller::{Approval, Caller, Verdict};
use tokio::sync::Mutex;

#[derive(Default)]
pub(super) struct Questions {
    one_at_a_time: Mutex<()>,
    refusals: AtomicUsize,
}

impl Questions {
    /// A no also answers the questions that wait behind it, since it most often ends the script.
    pub(super) async fn ask(&self, caller: &dyn Caller, approval: Approval<'_>) -> Verdict {
        let earlier_refusals = self.refusals.load(Ordering::Relaxed);
        let _turn = self.one_at_a_time.lock().await;
        if self.refusals.load(Ordering::Relaxed) > earlier_refusals {
            return Verdict::Refused { message: None };
        }

        let verdict = caller.approve(approval).await;
        if matches!(verdict, Verdict::Refused { .. }) {
            self.refusals.fetch_add(1, Ordering::Relaxed);
        }
        verdict
    }
}
