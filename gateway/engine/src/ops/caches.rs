//! A dashboard does not say when it is closed, so its index is emptied once it has not been used for a while.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio_util::task::AbortOnDropHandle;

use super::CallIndex;

#[derive(Default)]
pub(crate) struct KeptIndex {
    pub(super) index: Arc<tokio::sync::Mutex<CallIndex>>,
    expiry: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl KeptIndex {
    /// Each use replaces the expiry of the one before.
    pub(crate) async fn lock(&self, keep_for: Duration) -> OwnedMutexGuard<CallIndex> {
        let guard = self.index.clone().lock_owned().await;
        let index = self.index.clone();
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(keep_for).await;
            *index.lock().await = CallIndex::default();
        });
        *self.expiry.lock() = Some(AbortOnDropHandle::new(expiry));
        guard
    }
}
