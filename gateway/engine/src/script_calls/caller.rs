//! A script's caller, as one of its calls sees it.

use std::sync::Arc;

use async_trait::async_trait;
use clotho_gateway_base::caller::{Activity, Approval, Caller, CallerId, Verdict};
use clotho_gateway_base::watcher::CallWatcher;
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;

/// Stands between a call that needs permission and the user.
#[async_trait]
pub(crate) trait Approver: Sync {
    async fn approve(&self, approval: Approval<'_>) -> Verdict;
}

/// A step cannot hand a question back as its result, and the progress of many steps would not add up.
pub(super) struct StepCaller<'a> {
    pub(super) caller: &'a dyn Caller,
    pub(super) approver: Option<&'a dyn Approver>,
}

#[async_trait]
impl Caller for StepCaller<'_> {
    fn id(&self) -> CallerId {
        self.caller.id()
    }

    fn name(&self) -> &str {
        self.caller.name()
    }

    async fn approve(&self, approval: Approval<'_>) -> Verdict {
        match self.approver {
            Some(approver) => approver.approve(approval).await,
            None => self.caller.approve(approval).await,
        }
    }

    fn activity(&self) -> Option<&Activity> {
        self.caller.activity()
    }

    fn capabilities(&self) -> Json {
        self.caller.capabilities()
    }

    fn waits_in_background(&self) -> bool {
        self.caller.waits_in_background()
    }

    async fn answer(&self, method: &str, params: Json) -> Result<Json, RpcError> {
        self.caller.answer(method, params).await
    }

    fn waiting_for(&self, servers: &str) {
        self.caller.waiting_for(servers);
    }

    fn watcher(&self) -> Option<Arc<dyn CallWatcher>> {
        self.caller.watcher()
    }
}
