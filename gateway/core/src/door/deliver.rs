//! Sending a permitted request. No other code sends a caller's request to a server.

use std::sync::Arc;

use clotho_gateway_base::timeouts::BACKGROUND_TIMEOUT;
use clotho_gateway_base::traces::SpanKind;
use clotho_gateway_upstream::{Passthrough, Reply, Request, Server, Watch};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Pin;
use clotho_shared::json::{Json, Object};
use clotho_shared::wire::ServerState;

use super::elicitations::TrackedCaller;
use super::request::ItemMethod;
use super::resolve::{Destination, holds_tool};
use super::{Access, CallError, links, spans};
use crate::grant::ApprovalMode;
use crate::local::Output;
use crate::tool::Tool;

pub(super) async fn deliver(
    access: Access<'_>,
    destination: Destination<'_>,
    arguments: &Json,
    passthrough: Passthrough,
) -> Result<Reply, CallError> {
    match destination {
        Destination::ServerTool { tool, server } => call_tool(access, &tool, &server, arguments, passthrough).await,
        Destination::LocalTool { tool, implementation, workspace } => {
            let output = match access.session.sandbox_for(&tool.identity.own).await {
                Ok(Some(sandbox)) => {
                    let mut workspace = workspace;
                    workspace.readable = run_blocking(|| access.session.instruction_paths_for_sandbox());
                    Box::pin(sandbox.call(&tool.identity.own, arguments, &workspace)).await
                }
                Ok(None) => implementation.call(arguments, &workspace).await,
                Err(error) => Err(error),
            };
            Ok(output.unwrap_or_else(|error| Output::failure(format!("{error:#}"))).into())
        }
        Destination::MetaTool { work, .. } => work.into_inner().await,
        Destination::Item { server, method: ItemMethod::Subscribe(subscription), name, .. } => {
            _ = subscription.set(Box::pin(Watch::start(server, name)).await);
            Ok(Reply::of(Json::EMPTY_OBJECT))
        }
        Destination::Item { server, method, .. } => {
            let params = arguments.object().unwrap_or_default();
            Box::pin(send(access, server, Request::passthrough(method.name(), params, passthrough))).await
        }
    }
}

async fn call_tool(
    access: Access<'_>,
    tool: &Tool,
    server: &Arc<Server>,
    arguments: &Json,
    mut passthrough: Passthrough,
) -> Result<Reply, CallError> {
    if server.state() != ServerState::Ready {
        access.caller.waiting_for(server.name());
    }
    // A server that has only now started may have changed the tool since it was listed from the cache.
    if server.spec.entry.pin == Pin::Hold {
        Box::pin(server.wait_until_ready()).await.map_err(|error| CallError::from_server(server, error))?;
        if holds_tool(server, |held| held == tool.identity.own) {
            return Err(CallError::Held { tool: tool.identity.exposed.clone(), server: server.name().into() });
        }
    }
    if let Some(watcher) = access.caller.watcher().filter(|_| !tool.is_read_only) {
        watcher.server_called(&tool.identity.exposed);
    }
    if tool.is_from_plugin {
        passthrough.meta.set("clotho/cwd", Json::of(&access.session.client.folder.to_string_lossy()));
    }

    let params =
        Object::default().with("name", tool.definition.quoted_name.clone()).with("arguments", arguments.clone());
    let is_in_background = access.caller.waits_in_background();
    let request = Request {
        mirrors: &tool.definition.mirrors,
        limit: (is_in_background && server.spec.entry.call_timeout.is_none()).then_some(BACKGROUND_TIMEOUT),
        asks_for_task: tool.definition.task_support.asks_for_task(is_in_background),
        ..Request::passthrough("tools/call", params, passthrough)
    };
    let mut reply = send(access, server, request).await?;
    if tool.definition.returns_object && access.grant.approval == ApprovalMode::ClientAsks {
        reply.supply_structured_content();
    }
    Ok(reply)
}

async fn send(access: Access<'_>, server: &Arc<Server>, mut request: Request<'_>) -> Result<Reply, CallError> {
    let session = access.session;
    let span = spans::mcp_span(session, request.method, &request.params, |name| session.span(SpanKind::Client, name));
    span.set("clotho.server", server.name());
    span.propagate(&mut request.meta);

    let caller = TrackedCaller { access, server };
    let outcome = server.request(Request { caller: Some(&caller), span: Some(&span), ..request }).await;
    spans::end_request(&span, session, &outcome);
    let mut reply = outcome.map_err(|error| {
        caller.track_error(&error);
        CallError::from_server(server, error)
    })?;

    // Other callers name the server of each resource that they read.
    if access.grant.approval == ApprovalMode::ClientAsks
        && !reply.is_plain
        && let Some(changed) = links::remember(access, server, &reply.json)
    {
        reply.json = changed;
    }
    Ok(reply)
}
