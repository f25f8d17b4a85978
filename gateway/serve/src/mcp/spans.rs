//! The span of a request at the endpoint.

use clotho_gateway_base::traces::{Span, SpanKind, TraceContext};
use clotho_gateway_core::door::spans::{fail_with_rpc_error, mcp_span, redacted};
use clotho_gateway_upstream::headers::{SESSION, VERSION};
use clotho_shared::rpc::{RpcError, meta};
use http::HeaderMap;

use super::access::header_text;
use super::request::Request;
use super::session::{McpSession, Outcome};

/// The conventions do not count these against the server that answers with them.
const CALLER_MISTAKES: [i64; 5] = [
    RpcError::PARSE_ERROR,
    RpcError::INVALID_REQUEST,
    RpcError::METHOD_NOT_FOUND,
    RpcError::INVALID_PARAMS,
    RpcError::RESOURCE_NOT_FOUND,
];

impl McpSession {
    /// A request on the socket has no `headers`.
    pub(super) fn begin_span(&self, request: &Request, headers: Option<&HeaderMap>) -> Span {
        // A subscription lasts as long as its client, and always ends by being cancelled.
        if request.method == "subscriptions/listen" {
            return Span::default();
        }
        let span = mcp_span(&self.session, &request.method, &request.params, |name| {
            let own = TraceContext::of_meta(&request.meta);
            let transport = headers.map_or_else(|| self.session.client_trace(), TraceContext::of_headers);
            // The transport's trace is only linked, unless the request names no parent of its own.
            let link = if own.has_parent() { transport.clone() } else { TraceContext::default() };
            let span = self.session.gateway.traces.span(SpanKind::Server, name, || own.or(transport));
            span.link(&link);
            span
        });

        if request.method == "tools/call" {
            span.await_call();
        }
        if span.is_recorded() {
            self.describe_request(&span, request, headers);
        }
        span
    }

    pub(super) fn end_span(&self, span: &Span, outcome: &Outcome) {
        match outcome {
            Ok(_) => span.finish(),
            Err(error) if CALLER_MISTAKES.contains(&error.code) => {
                span.set("rpc.response.status_code", error.code);
                span.succeed();
            }
            Err(error) => fail_with_rpc_error(span, &self.session, error),
        }
    }

    fn describe_request(&self, span: &Span, request: &Request, headers: Option<&HeaderMap>) {
        let id = request.id.as_str().unwrap_or_else(|| request.id.to_string().into());
        span.set("jsonrpc.request.id", redacted(&self.session, &id));
        span.set("clotho.caller", redacted(&self.session, &self.client_name(request)));

        let negotiated = || Some(self.initialize_info.get()?.version.clone());
        let in_header = || Some(header_text(headers?, &VERSION)?.into());
        if let Some(version) = request.meta.text(meta::VERSION).or_else(negotiated).or_else(in_header) {
            span.set("mcp.protocol.version", redacted(&self.session, &version));
        }

        let Some(headers) = headers else { return span.set("network.transport", "pipe") };
        span.set("network.transport", "tcp");
        span.set("network.protocol.name", "http");
        if let Some(id) = header_text(headers, &SESSION).filter(|_| !self.is_shared()) {
            span.set("mcp.session.id", id);
        }
    }
}
