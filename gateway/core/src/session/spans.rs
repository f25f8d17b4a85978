//! Starting a span for a session's work.

use std::fmt::Display;

use clotho_gateway_base::traces::{Span, SpanKind, TraceContext};

use super::Session;

impl Session {
    /// Starts a span under the current one, or else in the client's trace.
    pub fn span(&self, kind: SpanKind, name: impl Display) -> Span {
        self.gateway.traces.span(kind, name, || {
            let current = Span::current().context();
            if current.has_parent() { current } else { self.client_trace() }
        })
    }

    /// The trace that the client's `TRACEPARENT` names.
    pub fn client_trace(&self) -> TraceContext {
        TraceContext::of_environment(&self.client.env)
    }
}
