//! The spans of a job's firing and of its deliveries.

use clotho_gateway_base::traces::{Span, SpanKind, TraceContext, Traces};
use clotho_shared::wire::{DeliveryState, RunState};

use super::delivery::Delivery;

pub(super) fn begin_job(traces: &Traces, name: &str, parent: TraceContext) -> Span {
    let span = traces.span(SpanKind::Internal, format_args!("job {name}"), || parent);
    span.set("clotho.job.name", name);
    span
}

pub(super) fn end_job(span: Span, status: RunState) {
    match status {
        RunState::Cancelled | RunState::Interrupted => span.fail("cancelled"),
        status => span.finish_or_fail(status == RunState::Completed),
    }
}

pub(super) fn begin_delivery(delivery: &Delivery) -> Span {
    let target = delivery.tool().map_or("file", |tool| &tool.value);
    Span::current().child(SpanKind::Internal, format_args!("deliver {target}"))
}

pub(super) fn end_delivery(span: Span, status: DeliveryState) {
    match status {
        DeliveryState::Unknown => span.fail("outcome_unknown"),
        status => span.finish_or_fail(status == DeliveryState::Delivered),
    }
}
