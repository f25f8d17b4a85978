//! A script's caller, as one of its calls sees it.

use std::sync::Arc;

use async_trait::async_trait;
use clotho_gateway_base::caller::{Activity, Approval, Caller, CallerId, Verdict};
use clotho_gateway_base::watcher::CallWatcher;
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;

/// A step cannot hand a question back as its result, and the progress of many steps would not add up.
pub(super) struct StepCaller<'a>(pub(super) &'a dyn Caller);

#[async_trait]
impl Caller for StepCaller<'_> {
    fn id(&self) -> CallerId {
        self.0.id()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    async fn approve(&self, approval: Approval<'_>) -> Verdict {
        self.0.approve(approval).await
    }

    fn activity(&self) -> Option<&Activity> {
        self.0.activity()
    }

    fn capabilities(&self) -> Json {
        self.0.capabilities()
    }

    fn waits_in_background(&self) -> bool {
        self.0.waits_in_background()
    }

    async fn answer(&self, method: &str, params: Json) -> Result<Json, RpcError> {
        self.0.answer(method, params).await
    }

    fn waiting_for(&self, servers: &str) {
        self.0.waiting_for(servers);
    }

    fn watcher(&self) -> Option<Arc<dyn CallWatcher>> {
        self.0.watcher()
    }
}
