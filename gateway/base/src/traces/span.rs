//! One piece of work in a trace. Text is taken as `Display`, so that none is formatted unless the span is recorded.

use std::fmt::Display;
use std::sync::Arc;

use clotho_shared::json::Object;
use clotho_shared::text::one_line;
use opentelemetry::trace::{Span as _, SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Array, Context, KeyValue, Value};
use opentelemetry_sdk::trace::SdkTracer;
use parking_lot::Mutex;
use url::Url;

use super::TraceContext;

const MAX_TEXT_CHARS: usize = 256;

tokio::task_local! {
    static CURRENT: Span;
}

/// It ends when its last clone is dropped, as cancelled unless it was told how it went. The default records nothing.
#[derive(Clone, Default)]
pub struct Span(Option<Arc<Open>>);

struct Open {
    tracer: SdkTracer,
    kind: SpanKind,
    context: TraceContext,
    state: Mutex<State>,
}

struct State {
    span: opentelemetry_sdk::trace::Span,
    /// The SDK would keep both values of an attribute that is set twice.
    attributes: Vec<KeyValue>,
    outcome: Outcome,
    awaits_call: bool,
}

enum Outcome {
    Unknown,
    Succeeded,
    Failed { kind: String, description: String },
}

impl Span {
    pub(super) fn start(tracer: &SdkTracer, kind: SpanKind, name: impl Display, parent: TraceContext) -> Self {
        let under = match &parent.span {
            Some(span) => Context::new().with_remote_span_context(span.clone()),
            None => Context::new(),
        };
        let span = SpanBuilder::from_name(bounded(name)).with_kind(kind.clone()).start_with_context(tracer, &under);
        let context = parent.moved_to(span.span_context().clone());
        let state = State { span, attributes: Vec::new(), outcome: Outcome::Unknown, awaits_call: false };
        Self(Some(Arc::new(Open { tracer: tracer.clone(), kind, context, state: Mutex::new(state) })))
    }

    /// The innermost span whose [`Span::scope`] this runs in. A task that is spawned starts with none.
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    pub fn child(&self, kind: SpanKind, name: impl Display) -> Self {
        self.0.as_ref().map_or_else(Self::default, |open| Self::start(&open.tracer, kind, name, open.context.clone()))
    }

    pub fn context(&self) -> TraceContext {
        self.0.as_ref().map(|open| open.context.clone()).unwrap_or_default()
    }

    /// Makes this span the parent of the server's, also if it is not sampled.
    pub fn propagate(&self, meta: &mut Object) {
        if let Some(open) = &self.0 {
            open.context.write_to(meta);
        }
    }

    pub fn is_recorded(&self) -> bool {
        self.recorded().is_some()
    }

    pub fn set(&self, key: &'static str, text: impl Display) {
        self.set_value(key, || bounded(text).into());
    }

    pub fn set_list(&self, key: &'static str, item: &'static str) {
        self.set_value(key, || Value::Array(Array::String(vec![item.into()])));
    }

    pub fn set_float(&self, key: &'static str, number: f64) {
        self.set_value(key, || number.into());
    }

    pub fn set_flag(&self, key: &'static str) {
        self.set_value(key, || true.into());
    }

    pub fn set_count(&self, key: &'static str, count: impl TryInto<i64>) {
        self.set_value(key, || count.try_into().unwrap_or(i64::MAX).into());
    }

    /// The rest of a URL may hold a key.
    pub fn set_server(&self, url: &Url) {
        self.set("server.address", url.host_str().unwrap_or_default());
        self.set_count("server.port", url.port_or_known_default().unwrap_or_default());
    }

    pub fn link(&self, other: &TraceContext) {
        if let (Some(state), Some(other)) = (self.recorded(), &other.span) {
            state.lock().span.add_link(other.clone(), Vec::new());
        }
    }

    /// Marks it as a tool's execution. An internal span is named for that, and an MCP request's keeps its name.
    pub fn set_tool(&self, name: impl Display) {
        let Some(state) = self.recorded() else { return };
        let name = name.to_string();
        if self.0.as_ref().is_some_and(|open| open.kind == SpanKind::Internal) {
            state.lock().span.update_name(bounded(format_args!("execute_tool {name}")));
        }
        self.set("gen_ai.operation.name", "execute_tool");
        self.set("gen_ai.tool.name", name);
    }

    /// Lets the first call that is made in its scope report to this span, rather than start another for the same work.
    pub fn await_call(&self) {
        if let Some(open) = &self.0 {
            open.state.lock().awaits_call = true;
        }
    }

    /// This span, if it has been waiting for a call.
    pub fn take_for_call(self) -> Option<Self> {
        let was_waiting = std::mem::take(&mut self.0.as_ref()?.state.lock().awaits_call);
        was_waiting.then_some(self)
    }

    /// Says that the work ran to its end. A failure that has been recorded stays.
    pub fn finish(&self) {
        let Some(state) = self.recorded() else { return };
        let mut state = state.lock();
        if matches!(state.outcome, Outcome::Unknown) {
            state.outcome = Outcome::Succeeded;
        }
    }

    /// Takes back a failure that has been recorded.
    pub fn succeed(&self) {
        if let Some(state) = self.recorded() {
            state.lock().outcome = Outcome::Succeeded;
        }
    }

    /// `kind` is one of a few words, or a code.
    pub fn fail(&self, kind: impl Display) {
        self.fail_because(kind, String::new);
    }

    /// The description must have been redacted.
    pub fn fail_because(&self, kind: impl Display, description: impl FnOnce() -> String) {
        if let Some(state) = self.recorded() {
            let outcome = Outcome::Failed { kind: bounded(kind), description: bounded(description()) };
            state.lock().outcome = outcome;
        }
    }

    /// For work whose error may quote a tool's result, which is why it gets no description.
    pub fn finish_or_fail(&self, has_succeeded: bool) {
        if has_succeeded { self.finish() } else { self.fail("failed") }
    }

    fn set_value(&self, key: &'static str, value: impl FnOnce() -> Value) {
        let Some(state) = self.recorded() else { return };
        let attribute = KeyValue::new(key, value());
        let attributes = &mut state.lock().attributes;
        attributes.retain(|old| old.key != attribute.key);
        attributes.push(attribute);
    }

    fn recorded(&self) -> Option<&Mutex<State>> {
        let open = self.0.as_ref()?;
        open.context.span.as_ref()?.is_sampled().then_some(&open.state)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.span.set_attributes(self.attributes.drain(..));
        let (kind, description) = match std::mem::replace(&mut self.outcome, Outcome::Unknown) {
            Outcome::Succeeded => return,
            Outcome::Unknown => ("cancelled".into(), String::new()),
            Outcome::Failed { kind, description } => (kind, description),
        };
        self.span.set_attribute(KeyValue::new("error.type", kind));
        self.span.set_status(Status::error(description));
    }
}

fn bounded(text: impl Display) -> String {
    one_line(&text.to_string(), MAX_TEXT_CHARS)
}
