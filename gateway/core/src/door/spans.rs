//! The spans of a request: one for a tool's execution, and one for what is sent to a server.

use std::fmt::{self, Display};

use clotho_gateway_base::error::Describe;
use clotho_gateway_base::traces::{Span, SpanKind};
use clotho_gateway_upstream::{Reply, UpstreamError};
use clotho_shared::json::Object;
use clotho_shared::rpc::RpcError;
use clotho_shared::wire::CallOutcome;

use super::{CallError, summary};
use crate::call_log::Entry;
use crate::session::Session;

const TOOL_ERROR: &str = "tool_error";

/// A caller's or a server's text as a span may have it. Nothing is done until it is formatted.
pub fn redacted<'a>(session: &'a Session, text: &'a str) -> impl Display {
    fmt::from_fn(move |formatter| formatter.write_str(&summary::clean(session, text)))
}

pub fn tool_span(session: &Session, name: &str) -> Span {
    let span = session.span(SpanKind::Internal, "execute_tool");
    span.set_tool(redacted(session, name));
    span
}

/// Starts the span of an MCP request through `start`, which is given its name.
pub fn mcp_span(session: &Session, method: &str, params: &Object, start: impl FnOnce(&dyn Display) -> Span) -> Span {
    if !session.gateway.traces.is_on() {
        return Span::default();
    }
    let param = |key| params.text(key).map(|text| summary::clean(session, &text));
    let target = param("name").filter(|_| matches!(method, "tools/call" | "prompts/get"));
    let method_name = summary::clean(session, method);

    let span = start(&format_args!("{method_name} {}", target.as_deref().unwrap_or_default()));
    span.set("mcp.method.name", method_name);
    match target {
        Some(tool) if method == "tools/call" => span.set_tool(tool),
        Some(prompt) => span.set("gen_ai.prompt.name", prompt),
        None => {}
    }
    if let Some(uri) = param("uri").filter(|_| method.starts_with("resources/")) {
        span.set("mcp.resource.uri", uri);
    }
    span
}

pub fn fail_with_rpc_error(span: &Span, session: &Session, error: &RpcError) {
    span.set("rpc.response.status_code", error.code);
    span.fail_because(error.code, || summary::clean(session, &error.message));
}

/// The span that the caller has started for this very call, or else a new one.
pub(super) fn begin_call(session: &Session, name: &str) -> Span {
    Span::current().take_for_call().unwrap_or_else(|| tool_span(session, name))
}

/// A call's span says what its line in the call log does, without the arguments.
pub(super) fn end_call(span: &Span, session: &Session, entry: &Entry) {
    if !span.is_recorded() {
        return;
    }
    // A tool has several spellings, and the log has the one that it is listed under.
    span.set_tool(entry.name);
    span.set("clotho.caller", redacted(session, entry.caller));
    if let Some(server) = entry.server {
        span.set("clotho.server", server);
    }
    if !entry.approval.is_zero() {
        span.set_count("clotho.approval_ms", entry.approval.as_millis());
    }

    match error_type(entry.outcome) {
        Some(kind) => {
            span.fail_because(kind, || summary::clean(session, entry.rule.or(entry.reason).unwrap_or_default()))
        }
        None => span.finish(),
    }
}

pub(super) fn end_request(span: &Span, session: &Session, outcome: &Result<Reply, UpstreamError>) {
    match outcome {
        Ok(reply) if reply.is_error => span.fail(TOOL_ERROR),
        Ok(_) => span.finish(),
        Err(error) if let Some(error) = error.rpc_error() => fail_with_rpc_error(span, session, error),
        Err(error) => {
            let kind = error_type(CallError::outcome_of(error)).unwrap_or(TOOL_ERROR);
            // Later lines are a child's last output.
            span.fail_because(kind, || summary::clean(session, error.cause().lines().next().unwrap_or_default()));
        }
    }
}

fn error_type(outcome: CallOutcome) -> Option<&'static str> {
    match outcome {
        CallOutcome::Ok => None,
        CallOutcome::Error => Some(TOOL_ERROR),
        CallOutcome::Denied => Some("denied"),
        CallOutcome::Unavailable => Some("unavailable"),
        CallOutcome::TimedOut => Some("timeout"),
        CallOutcome::Cancelled => Some("cancelled"),
        CallOutcome::Unknown => Some("outcome_unknown"),
    }
}
