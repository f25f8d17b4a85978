//! The spans of a run and of its steps.

use clotho_gateway_base::traces::{Span, SpanKind};

use super::runner::Runner;
use super::scope::Scope;

impl Runner<'_> {
    pub(super) fn begin_workflow_span(&self, name: &str) -> Span {
        let span = self.session.span(SpanKind::Internal, format_args!("invoke_workflow {name}"));
        span.set("gen_ai.operation.name", "invoke_workflow");
        span.set("gen_ai.workflow.name", name);
        span.set("clotho.run.id", &self.record.id);
        span
    }

    pub(super) fn begin_step_span(&self, id: &str) -> Span {
        let span = self.session.span(SpanKind::Internal, format_args!("step {id}"));
        span.set("clotho.run.id", &self.record.id);
        span.set("clotho.step.id", id);
        span
    }
}

/// `outer` is the scope around the work, which is cancelled only from outside it.
pub(super) fn end_span(span: Span, has_succeeded: bool, timeout_error: Option<&str>, outer: &Scope) {
    if has_succeeded {
        span.finish();
    } else if timeout_error.is_some() {
        span.fail("timeout");
    } else if outer.cancel.is_cancelled() {
        span.fail("cancelled");
    } else {
        span.fail("failed");
    }
}
