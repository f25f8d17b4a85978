//! What a script may use.

use std::time::Duration;

use clotho_gateway_base::caller::CallerId;
use parking_lot::Mutex;

pub(super) const MAX_SOURCE: usize = 256 << 10;
pub(super) const MAX_CPU_SECONDS: u64 = 5;
/// This clock stops while a call is in flight, since a tool has its own limit and a person has none.
pub(super) const MAX_OWN_TIME: Duration = Duration::from_secs(120);
pub(super) const MAX_HEAP: usize = 256 << 20;
pub(super) const MAX_STACK: usize = 8 << 20;
pub(super) const MAX_CALLS: usize = 1000;
pub(super) const MAX_LOGS: usize = 64 << 10;
pub(super) const MAX_ATTACHMENTS: usize = 100;
pub(super) const MAX_VALUE_FOR_MODEL: usize = 1 << 20;
/// How long calls may go on after their script has returned or failed. Cancelling one leaves its outcome unknown.
pub(super) const GRACE_PERIOD: Duration = Duration::from_secs(5);

pub(super) const MAX_SCRIPTS: usize = 32;
pub(super) const MAX_SCRIPTS_OF_CALLER: usize = 8;

/// The caller of each script that is running.
static RUNNING: Mutex<Vec<CallerId>> = Mutex::new(Vec::new());

/// A place among the scripts that run at once, until it is dropped.
pub(super) struct Slot(CallerId);

impl Slot {
    pub(super) fn take(caller: CallerId) -> Option<Self> {
        let mut running = RUNNING.lock();
        let own = running.iter().filter(|other| **other == caller).count();
        if own >= MAX_SCRIPTS_OF_CALLER || running.len() >= MAX_SCRIPTS {
            return None;
        }
        running.push(caller);
        Some(Self(caller))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut running = RUNNING.lock();
        if let Some(position) = running.iter().position(|caller| *caller == self.0) {
            running.swap_remove(position);
        }
    }
}
