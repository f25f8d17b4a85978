//! The spans of a run and of its steps.

use clotho_gateway_base::traces::{Span, SpanKind};
use clotho_shared::wire::{RunState, StepRecord};

use super::runner::Runner;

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

pub(super) fn end_step_span(span: Span, step: &StepRecord) {
    span.set_count("clotho.step.attempts", step.attempts);
    match step.status {
        RunState::Cancelled => span.fail("cancelled"),
        status => span.finish_or_fail(status == RunState::Completed),
    }
}
