//! OpenTelemetry traces. While no endpoint is set, there is no tracer and no task, and a [`Span`] is an empty value.

mod collector;
mod context;
mod export;
mod health;
mod settings;
mod span;
mod variables;

use std::fmt::Display;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use clotho_shared::traces;
use clotho_shared::variables::Environment;
use clotho_shared::wire::TraceStatus;
pub use opentelemetry::trace::SpanKind;
use opentelemetry_sdk::trace::SdkTracer;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::context::TraceContext;
use self::health::Health;
use self::settings::Settings;
pub use self::span::Span;
use self::variables::Variables;

#[derive(Default)]
pub struct Traces {
    tracer: ArcSwapOption<SdkTracer>,
    /// The variables in force, and what came of them.
    configured: Mutex<(Variables, State)>,
    /// An exporter that has been replaced still sends the spans that began under it.
    exporters: TaskTracker,
    closing: CancellationToken,
}

enum State {
    Idle(TraceStatus),
    Exporting(Arc<Health>),
}

impl Default for State {
    fn default() -> Self {
        Self::Idle(TraceStatus::Off)
    }
}

impl Traces {
    /// Starts, stops or replaces the exporter if the variables have changed.
    pub fn configure(&self, process: &Environment, home: Option<Environment>) {
        let variables = Variables::choose(process, home);
        let mut configured = self.configured.lock();
        if configured.0 == variables || self.closing.is_cancelled() {
            return;
        }

        self.tracer.store(None);
        let state = self.start(&variables);
        *configured = (variables, state);
    }

    fn start(&self, variables: &Variables) -> State {
        let Some(endpoint) = traces::endpoint(&variables.values) else { return State::default() };
        if let Some(variable) = traces::disabled_by(&variables.values) {
            return State::Idle(TraceStatus::Disabled { by: variable.name.into() });
        }

        match Settings::read(endpoint, &variables.values) {
            Ok(settings) => {
                let (tracer, health, exporter) = export::start(settings, self.closing.clone());
                self.exporters.spawn(exporter);
                self.tracer.store(Some(Arc::new(tracer)));
                State::Exporting(health)
            }
            Err(error) if variables.is_inherited => {
                tracing::info!("traces are off: {error}");
                State::Idle(TraceStatus::Ignored { problem: error.to_string() })
            }
            Err(error) => {
                tracing::warn!("traces are off: {error}");
                State::Idle(TraceStatus::Invalid { problem: error.to_string() })
            }
        }
    }

    pub fn is_on(&self) -> bool {
        self.tracer.load().is_some()
    }

    /// Starts a span under `parent`, which is asked for only if traces are on.
    pub fn span(&self, kind: SpanKind, name: impl Display, parent: impl FnOnce() -> TraceContext) -> Span {
        match &*self.tracer.load() {
            Some(tracer) => Span::start(tracer, kind, name, parent()),
            None => Span::default(),
        }
    }

    pub fn status(&self) -> TraceStatus {
        match &self.configured.lock().1 {
            State::Idle(status) => status.clone(),
            State::Exporting(health) => health.status(),
        }
    }

    /// Exports the spans that are left, within a time limit.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tracer.store(None);
        self.exporters.close();
        self.exporters.wait().await;
    }
}
