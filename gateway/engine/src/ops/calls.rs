//! Operations that page through the call log and add it up.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use clotho_gateway_core::meta_tools;
use clotho_shared::wire::{CallDetails, CallPage, CallSums, GetCall, PageCalls, SumCalls};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use super::Operations;
use crate::call_history::{self, CallIndex};

const KEEP_INDEX_FOR: Duration = Duration::from_secs(5 * 60);

/// A dashboard does not say when it is closed, so its index is emptied once it has not been used for a while.
#[derive(Default)]
pub(super) struct KeptIndex {
    index: Arc<tokio::sync::Mutex<CallIndex>>,
    expiry: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl KeptIndex {
    fn postpone_expiry(&self) {
        let index = self.index.clone();
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(KEEP_INDEX_FOR).await;
            *index.lock().await = CallIndex::default();
        });
        *self.expiry.lock() = Some(AbortOnDropHandle::new(expiry));
    }
}

impl Operations {
    pub async fn page_calls(&self, request: PageCalls) -> Result<CallPage> {
        self.with_call_index(move |index| call_history::page(index, &request)).await
    }

    pub async fn sum_calls(&self, request: SumCalls) -> Result<CallSums> {
        self.with_call_index(move |index| Ok(call_history::sums(index, &request, SystemTime::now()))).await
    }

    pub async fn get_call(&self, request: GetCall) -> Result<CallDetails> {
        let home = self.home()?;
        let config = home.config();
        let (record, line) = spawn_blocking(move || call_history::find(&home.calls(), &request.id)).await??;

        let is_unknown = record.server.is_none() && record.reason.is_some();
        let is_meta_tool = record.server.is_none() && meta_tools::ALL.contains(&record.tool.as_str());
        Ok(CallDetails {
            client: record.source().client,
            names_tool: record.method.is_none() && !is_unknown && !is_meta_tool,
            record,
            line,
            records_payloads: self.gateway.calls.keeps_payloads(),
            config,
        })
    }

    async fn with_call_index<T: Send + 'static>(
        &self,
        read: impl FnOnce(&CallIndex) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.home()?.calls();
        let log = self.gateway.calls.clone();
        let mut index = self.call_index.index.clone().lock_owned().await;
        self.call_index.postpone_expiry();

        let work = move || {
            log.flush();
            index.update(&path)?;
            read(&index)
        };
        spawn_blocking(work).await?
    }
}
