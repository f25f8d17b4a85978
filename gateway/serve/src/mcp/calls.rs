//! The requests that go on to a server, and `tools/call` among them.

use std::sync::Arc;

use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::error::{CommandStyle, Describe};
use clotho_gateway_core::{Access, CallError, Found, Grant, Output, SearchTools, door, meta_tools};
use clotho_gateway_engine::Pipeline;
use clotho_gateway_upstream::{Passthrough, Reply};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{RpcError, meta};
use clotho_shared::wire::Expose;
use tokio::sync::mpsc;

use super::caller::{McpCaller, NotificationSink};
use super::outbox::Outbox;
use super::request::Request;
use super::session::{McpSession, Outcome};
use super::suspended::{SuspendedCalls, Unfinished};

impl McpSession {
    pub(super) async fn relay(self: &Arc<Self>, request: Request, outbox: Outbox) -> Outcome {
        if let Some(state) = SuspendedCalls::state_in(&request) {
            let sink = NotificationSink::of(self, &request, outbox);
            return Box::pin(self.suspended.resume(&state, &request, sink)).await;
        }
        let mut caller = McpCaller::new(self, &request, outbox);
        if !(request.is_stateless && caller.can_be_asked()) {
            return self.forward(request, &caller).await;
        }

        let (asker, questions) = mpsc::channel(1);
        caller.questions = Some(asker);
        let caller = Arc::new(caller);
        let work = Box::pin({
            let mcp_session = self.clone();
            let caller = caller.clone();
            async move { mcp_session.forward(request, &caller).await }
        });
        self.suspended.drive(Unfinished { work, caller, questions }).await
    }

    pub(super) fn access<'a>(&'a self, grant: &'a Grant, caller: &'a dyn Caller) -> Access<'a> {
        Access { session: &self.session, grant, caller }
    }

    async fn forward(&self, mut request: Request, caller: &McpCaller) -> Outcome {
        let passthrough = take_passthrough(&mut request, caller);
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
        let name = request.text("name")?;
        let arguments = request.params.take("arguments").filter(|given| *given != Json::NULL);
        let arguments = arguments.unwrap_or(Json::EMPTY_OBJECT);
        if !arguments.is_object() {
            return Err(RpcError::invalid_params("`arguments` must be an object"));
        }

        let grant = self.grant();
        let access = self.access(&grant, caller);
        let call = match self.expose() {
            Expose::All => door::Request::tool_named(&name, arguments).with_passthrough(passthrough),
            Expose::Pipeline => pipeline_request(access, &name, arguments)?,
            Expose::Search => {
                Box::pin(self.wait_for_first_listing()).await;
                search_request(access, &name, arguments, passthrough)?
            }
        };
        door::send(access, call).await.or_else(|error| as_result(&error))
    }
}

fn pipeline_request<'a>(access: Access<'a>, name: &'a str, arguments: Json) -> Result<door::Request<'a>, RpcError> {
    if ![meta_tools::PIPELINE, meta_tools::PIPELINE_REGISTRY].contains(&name) {
        return Err(RpcError::invalid_params("there are only toolflow and toolflow_registry here"));
    }
    Ok(door::Request::meta_tool(name, arguments.clone(), async move {
        let pipeline = Pipeline::new(access);
        let output = match name {
            meta_tools::PIPELINE => pipeline.run_as_tool(&arguments).await.0,
            _ => pipeline.list_as_tool(&arguments).await,
        };
        Ok(output.into())
    }))
}

fn search_request<'a>(
    access: Access<'a>,
    name: &'a str,
    arguments: Json,
    passthrough: Passthrough,
) -> Result<door::Request<'a>, RpcError> {
    let Access { session, grant, .. } = access;
    let Some(found) = (SearchTools { session, catalog: &session.catalog(), grant }).handle(name, &arguments) else {
        return Err(RpcError::invalid_params(format!("there are only {} here", SearchTools::NAMES.join(", "))));
    };
    Ok(door::Request::meta_tool(name, arguments, async move {
        match found {
            Found::Answer(output) => Ok(output.into()),
            Found::Call(tool, arguments) => {
                door::send(access, door::Request::tool(&tool.id(), arguments).with_passthrough(passthrough)).await
            }
        }
    }))
}

/// A server's own error goes back as it is. Ours become results, so that they reach the model and its user.
fn as_result(error: &CallError) -> Result<Reply, RpcError> {
    let text = error.describe(CommandStyle::Shell);
    match error {
        CallError::NoSuchTool { .. } | CallError::Ambiguous { .. } => Err(RpcError::invalid_params(text)),
        CallError::Server { error, .. } if let Some(own) = error.rpc_error() => Err(own.clone()),
        _ => Ok(Output::failure(text).into()),
    }
}

/// What of a request is the server's business besides its name and arguments.
fn take_passthrough(request: &mut Request, caller: &McpCaller) -> Passthrough {
    let mut meta = std::mem::take(&mut request.meta);
    for key in [meta::VERSION, meta::CLIENT_INFO, meta::CAPABILITIES, meta::LOG_LEVEL, "progressToken"] {
        meta.take(key);
    }
    let mut params = Object::default();
    for key in ["inputResponses", "requestState"] {
        if let Some(value) = request.params.take(key) {
            params.set(key, value);
        }
    }
    Passthrough { params, meta, log_level: caller.log_level() }
}
