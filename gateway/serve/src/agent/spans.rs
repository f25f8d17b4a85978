//! The span of a request to the agent, by OpenTelemetry's conventions for HTTP. It has neither the request's path nor
//! its query, which may hold a message.

use clotho_gateway_base::traces::{Span, SpanKind, TraceContext};
use clotho_gateway_core::door::spans::redacted;
use http::StatusCode;
use http::request::Parts;

use crate::mcp::HttpCaller;

pub(super) fn begin(head: &Parts, template: &str, caller: &HttpCaller) -> Span {
    let parent = || TraceContext::of_headers(&head.headers);
    let span = caller.session.gateway.traces.span(SpanKind::Server, format_args!("{} {template}", head.method), parent);
    span.set("http.request.method", &head.method);
    span.set("http.route", template);
    span.set("clotho.caller", redacted(&caller.session, &caller.holder));
    span
}

/// A request that is wrong is the client's failure, not the server's.
pub(super) fn end(span: &Span, status: StatusCode) {
    span.set_count("http.response.status_code", status.as_u16());
    if status.is_server_error() { span.fail(status.as_u16()) } else { span.finish() }
}

/// Names the session or the context that the current request continues.
pub(super) fn set_conversation(caller: &HttpCaller, id: &str) {
    Span::current().set("gen_ai.conversation.id", redacted(&caller.session, id));
}
