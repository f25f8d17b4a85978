//! The requests that are relayed to a server, above all `tools/call`.

use std::sync::Arc;

use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::error::{CommandStyle, Describe};
use clotho_gateway_core::{
    Access, CallError, Found, Grant, Output, SearchTools, arguments_from_client, door, meta_tools,
};
use clotho_gateway_engine::{Pipeline, code};
use clotho_gateway_upstream::{Passthrough, Reply};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{RpcError, meta};
use clotho_shared::wire::Expose;

use super::caller::{McpCaller, NotificationSink};
use super::legacy;
use super::outbox::Outbox;
use super::request::Request;
use super::session::{McpSession, Outcome};
use super::suspended::{ResumableCall, Resumed, SuspendedCalls};

impl McpSession {
    pub(super) async fn relay(self: &Arc<Self>, request: Request, outbox: Outbox) -> Outcome {
        if let Some(state) = SuspendedCalls::state_of(&request) {
            let sink = NotificationSink::new(self, &request, outbox);
            return Box::pin(async { self.run_resumable(self.suspended.resume(&state, &request, sink)?).await }).await;
        }
        if self.is_wait_tool(&request) {
            return Box::pin(self.wait_for_result(request, outbox)).await;
        }

        let caller = McpCaller::new(self, &request, outbox.clone());
        if caller.takes_url_elicitations() {
            return Box::pin(self.with_completions(&outbox, self.start(request, caller))).await;
        }
        self.start(request, caller).await
    }

    async fn start(self: &Arc<Self>, request: Request, caller: McpCaller) -> Outcome {
        // A stateless client is asked by a reply, so its call must be able to outlive this request too.
        let may_outlive_request = caller.detaching.is_some() || (request.is_stateless && caller.can_be_asked());
        if !may_outlive_request {
            return self.forward(request, &caller).await;
        }

        let session = self.clone();
        let call =
            ResumableCall::new(caller, |caller| Box::pin(async move { session.forward(request, &caller).await }));
        Box::pin(self.run_resumable(Resumed::Running(call))).await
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
        if request.is_stateless {
            return Ok(reply.typed());
        }
        Ok(if reply.is_plain { reply.json } else { legacy::tool_result(reply.json) })
    }

    async fn call_tool(
        &self,
        request: &mut Request,
        passthrough: Passthrough,
        caller: &McpCaller,
    ) -> Result<Reply, RpcError> {
        let name = request.required_text("name")?;
        let arguments = arguments_from_client(request.params.take("arguments"));
        if !arguments.is_object() {
            return Err(RpcError::invalid_params("`arguments` must be an object"));
        }

        let grant = self.grant_for_call(caller);
        let access = self.access(&grant, caller);
        let call = match self.expose() {
            Expose::All => door::Request::tool_named(&name, arguments).with_passthrough(passthrough),
            Expose::Pipeline => pipeline_request(access, &name, arguments)?,
            Expose::Code => {
                Box::pin(self.wait_for_first_listing()).await;
                code_request(access, &name, arguments)?
            }
            Expose::Search => {
                Box::pin(self.wait_for_first_listing()).await;
                search_request(access, &name, arguments, passthrough)?
            }
        };
        door::send(access, call).await.or_else(|error| match error {
            CallError::NoSuchTool { .. } if name == meta_tools::PIPELINE => {
                let remedy = self.client().how_to_get_toolflow();
                Err(RpcError::invalid_params(format!("there is no tool `{name}`; {remedy}")))
            }
            error => error_to_reply(&error),
        })
    }
}

fn pipeline_request<'a>(access: Access<'a>, name: &'a str, arguments: Json) -> Result<door::Request<'a>, RpcError> {
    if ![meta_tools::PIPELINE, meta_tools::PIPELINE_REGISTRY].contains(&name) {
        door::record_unknown_tool(access, name, &arguments);
        return Err(RpcError::invalid_params("the only tools here are toolflow and toolflow_registry"));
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

fn code_request<'a>(access: Access<'a>, name: &'a str, arguments: Json) -> Result<door::Request<'a>, RpcError> {
    if ![meta_tools::SEARCH, meta_tools::RUN_CODE].contains(&name) {
        door::record_unknown_tool(access, name, &arguments);
        return Err(RpcError::invalid_params(
            "the only tools here are search_tools and run_code, which calls the others",
        ));
    }
    Ok(door::Request::meta_tool(name, arguments.clone(), async move {
        let output = match name {
            meta_tools::RUN_CODE => code::run_as_tool(access, &arguments).await.0,
            _ => SearchTools::search_for_code(access, &arguments).await,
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
    let catalog = session.catalog();
    let search_tools = SearchTools { session, catalog: &catalog, grant };
    let Some(found) = search_tools.handle(name, &arguments) else {
        door::record_unknown_tool(access, name, &arguments);
        return Err(RpcError::invalid_params(format!("the only tools here are {}", SearchTools::NAMES.join(", "))));
    };

    Ok(door::Request::meta_tool(name, arguments.clone(), async move {
        match found {
            Found::Search => Ok(Box::pin(SearchTools::search(access, &arguments)).await.into()),
            Found::Answer(output) => Ok(output.into()),
            Found::Unknown(unknown) => Ok(unknown.reject(access)),
            Found::Call(tool, arguments) => {
                door::send(access, door::Request::tool(&tool.id(), arguments).with_passthrough(passthrough)).await
            }
        }
    }))
}

/// A server's own error is returned unchanged. Ours become results, so that they reach the model and its user.
fn error_to_reply(error: &CallError) -> Result<Reply, RpcError> {
    let text = error.describe(CommandStyle::Shell);
    match error {
        CallError::NoSuchTool { .. } | CallError::Ambiguous { .. } | CallError::AmbiguousForApps { .. } => {
            Err(RpcError::invalid_params(text))
        }
        CallError::Server { error, .. } if let Some(rpc_error) = error.rpc_error() => Err(rpc_error.clone()),
        _ => Ok(Output::failure(text).into()),
    }
}

/// Takes the parts of a request, besides its name and arguments, that are passed on to the server.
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
