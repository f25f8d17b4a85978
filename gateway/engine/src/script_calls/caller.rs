//! A script's caller, as one of its calls sees it.

use async_trait::async_trait;
use clotho_gateway_base::caller::{Approval, Caller, CallerId, Verdict};
use clotho_shared::json::Json;

/// Stands between a call that needs permission and the user.
#[async_trait]
pub(crate) trait Approver: Sync {
    async fn approve(&self, approval: Approval<'_>) -> Verdict;
}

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

    fn inner(&self) -> Option<&dyn Caller> {
        Some(self.caller)
    }

    async fn approve(&self, approval: Approval<'_>) -> Verdict {
        match self.approver {
            Some(approver) => approver.approve(approval).await,
            None => self.caller.approve(approval).await,
        }
    }

    /// A step cannot hand a question back as its result.
    fn is_stateless(&self) -> bool {
        false
    }

    fn expects_requests(&self) -> bool {
        false
    }

    /// The progress of many steps would not add up.
    fn notify(&self, _method: &str, _params: Json) {}
}
