//! URL elicitations, whose end a server announces by id, often long after the call.

use std::sync::Arc;

use async_trait::async_trait;
use clotho_gateway_base::caller::{Caller, CallerId};
use clotho_gateway_upstream::{Server, UpstreamError};
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;

use super::Access;

/// The error with which a server refuses a call until the user has visited a URL.
const URL_ELICITATION_REQUIRED: i64 = -32042;

/// The caller of one request to one server. It remembers in the session which elicitations that server begins.
pub(super) struct TrackedCaller<'a> {
    pub(super) access: Access<'a>,
    pub(super) server: &'a Arc<Server>,
}

impl TrackedCaller<'_> {
    pub(super) fn track_error(&self, error: &UpstreamError) {
        let error = error.rpc_error().filter(|error| error.code == URL_ELICITATION_REQUIRED);
        let elicitations = error.and_then(|error| error.data.as_ref()?.get("elicitations")?.items());
        for elicitation in elicitations.iter().flatten() {
            self.track(elicitation);
        }
    }

    fn track(&self, elicitation: &Json) {
        if let Some(id) = elicitation.object().and_then(|params| params.text("elicitationId")) {
            self.access.session.origins.add_elicitation(self.server, &id);
        }
    }
}

#[async_trait]
impl Caller for TrackedCaller<'_> {
    async fn answer(&self, method: &str, params: Json) -> Result<Json, RpcError> {
        if method == "elicitation/create" {
            self.track(&params);
        }
        self.access.caller.answer_server(self.server.name(), method, params).await
    }

    fn id(&self) -> CallerId {
        self.access.caller.id()
    }

    fn name(&self) -> &str {
        self.access.caller.name()
    }

    fn inner(&self) -> Option<&dyn Caller> {
        Some(self.access.caller)
    }
}
