//! The requests that go on to a server, and `tools/call` among them.

use std::sync::Arc;

use clotho_gateway_core::{Call, CallError, Found, Output, SearchTools};
use clotho_gateway_engine::pipeline::Pipeline;
use clotho_gateway_upstream::{Passthrough, Reply, UpstreamError};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{RpcError, meta};
use clotho_shared::wire::Expose;
use tokio::sync::mpsc;

use super::caller::{McpCaller, NotificationSink};
use super::request::Request;
use super::session::{McpSession, Outbox, Outcome};
use super::suspended::{SuspendedCalls, Unfinished};

impl McpSession {
    pub(super) async fn relay(self: &Arc<Self>, request: Request, outbox: Outbox) -> Outcome {
        if let Some(state) = SuspendedCalls::state_in(&request) {
            return Box::pin(self.suspended.resume(&state, &request, NotificationSink::of(self, &request, outbox)))
                .await;
        }
        let mut caller = McpCaller::new(self, &request, outbox);
        if !(request.is_stateless && caller.can_be_asked()) {
            return self.pass_on(request, &caller).await;
        }
        let (asker, questions) = mpsc::channel(1);
        caller.questions = Some(asker);
        let (mcp_session, caller) = (self.clone(), Arc::new(caller));
        let own = caller.clone();
        let work = Box::pin(async move { mcp_session.pass_on(request, &own).await });
        self.suspended.drive(Unfinished { work, caller, questions }).await
    }

    async fn pass_on(&self, mut request: Request, caller: &McpCaller) -> Outcome {
        let passthrough = passthrough(&mut request, caller);
        let reply = match request.method.as_str() {
            "tools/call" => self.call_tool(&mut request, passthrough, caller).await?,
            _ => Box::pin(self.fetch(&mut request, passthrough, caller)).await?,
        };
        Ok(if request.is_stateless { reply.typed() } else { reply.json })
    }

    async fn call_tool(
        &self,
        request: &mut Request,
        passthrough: Passthrough,
        caller: &McpCaller,
    ) -> Result<Reply, RpcError> {
        let (mut name, grant) = (request.text("name")?, &self.grant());
        let mut arguments =
            request.params.take("arguments").filter(|given| *given != Json::NULL).unwrap_or(Json::EMPTY_OBJECT);
        if !arguments.is_object() {
            return Err(RpcError::invalid_params("`arguments` must be an object"));
        }
        if self.expose() == Expose::Pipeline {
            let output = Box::pin(Pipeline { session: &self.session, grant, caller }.handle(&name, &arguments)).await;
            let unknown = || RpcError::invalid_params("there are only toolflow and toolflow_registry here");
            return output.map(|output| Reply::of(output.0)).ok_or_else(unknown);
        }
        if self.expose() == Expose::Search {
            Box::pin(self.await_first_listing()).await;
            match (SearchTools { session: &self.session, catalog: &self.session.catalog(), grant })
                .handle(&name, &arguments)
            {
                Some(Found::Answer(output)) => return Ok(Reply::of(output.0)),
                Some(Found::Call(tool, inner)) => (name, arguments) = (tool.identity.exposed.clone(), inner),
                None => {
                    return Err(RpcError::invalid_params(format!(
                        "there are only {} here",
                        SearchTools::NAMES.join(", ")
                    )));
                }
            }
        }
        match self.session.call(Call { tool: &name, arguments, caller, grant, passthrough }).await {
            Ok(reply) => Ok(reply),
            Err(CallError::NoSuchTool(problem)) => Err(RpcError::invalid_params(problem)),
            Err(CallError::Server {
                fault: UpstreamError::Rpc(error) | UpstreamError::Http { error: Some(error), .. },
                ..
            }) => Err(error),
            // As a result, it reaches the model, which can tell its user.
            Err(error) => {
                Ok(Reply::of(Output::failure(error.to_string().replace("run /mcp auth", "run: clotho mcp auth")).0))
            }
        }
    }
}

/// What of a request is the server's business besides its name and arguments.
fn passthrough(request: &mut Request, caller: &McpCaller) -> Passthrough {
    let mut meta = std::mem::take(&mut request.meta);
    for key in [meta::VERSION, meta::CLIENT_INFO, meta::CAPABILITIES, meta::LOG_LEVEL, "progressToken"] {
        meta.take(key);
    }
    let mut params = Object::default();
    for key in ["inputResponses", "requestState"] {
        request.params.take(key).into_iter().for_each(|value| params.set(key, value));
    }
    Passthrough { params, meta, log_level: caller.log_level() }
}
