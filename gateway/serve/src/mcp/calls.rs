//! The requests that go on to a server, and `tools/call` among them.

use std::sync::Arc;

use clotho_gateway_core::{Call, CallError, Finder, Found, Output};
use clotho_gateway_engine::pipeline::Pipeline;
use clotho_gateway_upstream::{Fault, Passing, Reply};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{RpcError, meta};
use clotho_shared::wire::Expose;
use tokio::sync::mpsc;

use super::caller::{Ear, McpCaller};
use super::parking::{Parking, Unfinished};
use super::request::Request;
use super::session::{Outcome, Outlet, Session};

impl Session {
    pub(super) async fn relay(self: &Arc<Self>, request: Request, outlet: Outlet) -> Outcome {
        if let Some(state) = Parking::state_in(&request) {
            return Box::pin(self.parking.resume(&state, &request, Ear::of(self, &request, outlet))).await;
        }
        let mut caller = McpCaller::new(self, &request, outlet);
        if !(request.is_stateless && caller.can_be_asked()) {
            return self.pass_on(request, &caller).await;
        }
        let (asker, questions) = mpsc::channel(1);
        caller.questions = Some(asker);
        let (session, caller) = (self.clone(), Arc::new(caller));
        let own = caller.clone();
        let work = Box::pin(async move { session.pass_on(request, &own).await });
        self.parking.drive(Unfinished { work, caller, questions }).await
    }

    async fn pass_on(&self, mut request: Request, caller: &McpCaller) -> Outcome {
        let passing = passing(&mut request, caller);
        let reply = match request.method.as_str() {
            "tools/call" => self.call_tool(&mut request, passing, caller).await?,
            _ => Box::pin(self.fetch(&mut request, passing, caller)).await?,
        };
        Ok(if request.is_stateless { reply.typed() } else { reply.json })
    }

    async fn call_tool(&self, request: &mut Request, passing: Passing, caller: &McpCaller) -> Result<Reply, RpcError> {
        let (mut name, grant) = (request.text("name")?, &self.grant());
        let mut arguments =
            request.params.take("arguments").filter(|given| *given != Json::NULL).unwrap_or(Json::EMPTY_OBJECT);
        if !arguments.is_object() {
            return Err(RpcError::invalid_params("`arguments` must be an object"));
        }
        if self.expose() == Expose::Pipeline {
            let output = Box::pin(Pipeline { view: &self.view, grant, caller }.handle(&name, &arguments)).await;
            let unknown = || RpcError::invalid_params("there are only toolflow and toolflow_registry here");
            return output.map(|output| Reply::of(output.0)).ok_or_else(unknown);
        }
        if self.expose() == Expose::Search {
            Box::pin(self.await_first_listing()).await;
            match (Finder { view: &self.view, catalog: &self.view.catalog(), grant }).handle(&name, &arguments) {
                Some(Found::Answer(output)) => return Ok(Reply::of(output.0)),
                Some(Found::Call(tool, inner)) => (name, arguments) = (tool.identity.exposed.clone(), inner),
                None => {
                    return Err(RpcError::invalid_params(format!("there are only {} here", Finder::NAMES.join(", "))));
                }
            }
        }
        match self.view.call(Call { tool: &name, arguments, caller, grant, passing }).await {
            Ok(reply) => Ok(reply),
            Err(CallError::NoSuchTool(problem)) => Err(RpcError::invalid_params(problem)),
            Err(CallError::Server { fault: Fault::Rpc(error) | Fault::Http { error: Some(error), .. }, .. }) => {
                Err(error)
            }
            // As a result, it reaches the model, which can tell its user.
            Err(error) => {
                Ok(Reply::of(Output::failure(error.to_string().replace("run /mcp auth", "run: clotho mcp auth")).0))
            }
        }
    }
}

/// What of a request is the server's business besides its name and arguments.
fn passing(request: &mut Request, caller: &McpCaller) -> Passing {
    let mut meta = std::mem::take(&mut request.meta);
    for key in [meta::VERSION, meta::CLIENT_INFO, meta::CAPABILITIES, meta::LOG_LEVEL, "progressToken"] {
        meta.take(key);
    }
    let mut params = Object::default();
    for key in ["inputResponses", "requestState"] {
        request.params.take(key).into_iter().for_each(|value| params.set(key, value));
    }
    Passing { params, meta, log_level: caller.log_level() }
}
