//! Operations that list the call log, page through it and add it up.

use std::time::SystemTime;

use anyhow::Result;
use clotho_gateway_core::meta_tools;
use clotho_shared::blocking::spawn_blocking;
use clotho_shared::wire::{CallDetails, CallPage, CallSums, Calls, GetCall, ListCalls, PageCalls, SumCalls};

use super::Operations;
use crate::call_history::{self, CallIndex};

impl Operations {
    pub async fn list_calls(&self, request: ListCalls) -> Result<Calls> {
        let log = self.gateway.calls.clone();
        spawn_blocking(move || log.latest(request.limit, &request.filter)).await?
    }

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
        let mut index = self.caches().calls.clone().lock_owned().await;

        let work = move || {
            log.flush();
            index.update(&path)?;
            read(&index)
        };
        spawn_blocking(work).await?
    }
}
