//! A run, from its first step to its end.

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use anyhow::Result;
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::timeouts::timeout;
use clotho_gateway_core::Session;
use clotho_gateway_core::active_runs::Registration;
use clotho_shared::wire::{RunEnding, RunEvent, RunState};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::prepare::Prepared;
use super::scope::Scope;
use super::spans::end_span;
use crate::agent::Reported;
use crate::workflow::Host;
use crate::workflow::definition::document::TimeSpan;
use crate::workflow::record::Record;
use crate::workflow::record::events::{self, Conclusion};
use crate::workflow::record::output::Summary;

pub(super) const RUN_STOPPED: &str = "the run was stopped";

pub(super) struct Runner<'a> {
    pub(super) session: &'a Session,
    pub(super) record: Record,
    /// It is dropped after the record, so that a run which has left the list can be resumed.
    pub(super) registration: Registration,
    pub(super) workflow_name: String,
    pub(super) host: &'a dyn Host,
    pub(super) attempts: AtomicUsize,
    pub(super) iterations: AtomicUsize,
    /// Each agent step meets the same problems.
    pub(super) reported: Mutex<Reported>,
}

impl Prepared {
    /// Runs the workflow, or the rest of it.
    pub(crate) async fn run(self, session: &Session, host: &dyn Host) -> Result<RunEnding> {
        let _busy = session.gateway.busy();
        let Self { workflow, inputs, date, record, registration, started } = self;
        let mut scope = Scope::new(&workflow, registration.run.stop_token());
        scope.set_variable("inputs", inputs.into());
        scope.set_variable("run", json!({"id": record.id, "date": date}));
        let runner = Runner {
            session,
            host,
            record,
            registration,
            workflow_name: workflow.name().into(),
            attempts: AtomicUsize::new(0),
            iterations: AtomicUsize::new(0),
            reported: Mutex::default(),
        };

        runner.show("", events::workflow_start(workflow.name(), json!({"total": workflow.step_count()})));
        for warning in &workflow.warnings {
            runner.show("", RunEvent::message(warning));
        }

        let summary = runner.run_workflow(&scope).await?;
        let conclusion = runner.finish(summary, started.elapsed()).await?;
        Ok(conclusion.report(host).await)
    }
}

impl Runner<'_> {
    pub(super) fn show(&self, step: &str, event: RunEvent) {
        let event = RunEvent { run_id: self.record.id.clone(), step_id: step.into(), ..event };
        if events::is_live(&event) {
            self.registration.run.publish(self.record.entry_count(), &event);
        }
        self.host.show(event);
    }

    pub(super) fn caller(&self, step: &str) -> Box<dyn Caller> {
        self.host.caller(format!("run {} {step}", self.record.id), Some(&self.record.id))
    }

    pub(super) async fn run_workflow<'s>(&'s self, outer: &Scope<'s>) -> Result<Summary> {
        let document = &outer.workflow.document;
        let scope = outer.child();
        let span = self.begin_workflow_span(outer.workflow.name());
        let steps = span.scope(self.run_steps(&document.steps.value, &scope));
        let (result, timeout_error) = with_timeout(document.options.timeout, &scope.cancel, steps).await;

        let has_succeeded = result.as_ref().is_ok_and(|(summary, _)| summary.error.is_none());
        end_span(span, has_succeeded, timeout_error.as_deref(), outer);

        let (mut summary, _) = result?;
        if summary.error.is_some() && timeout_error.is_some() {
            summary.error = timeout_error;
        }
        Ok(summary)
    }

    /// Records the end and releases the run, which then does not depend on a host that is slow to take its answer.
    async fn finish(self, summary: Summary, elapsed: Duration) -> Result<Conclusion> {
        let (status, error) = match (&summary.error, self.registration.run.why_stopped()) {
            (None, _) => (RunState::Completed, None),
            (Some(_), Some(stop)) => (stop.status, Some(stop.reason)),
            (Some(error), None) => (RunState::Failed, Some(error.clone())),
        };
        let id = self.record.id.clone();
        let conclusion = Conclusion { id, status, error, tokens: summary.tokens, elapsed, parts: summary.parts };
        self.record.save_end(&conclusion).await?;
        Ok(conclusion)
    }
}

/// Returns the work's output, and an error message if it timed out. At the limit, the work is cancelled and awaited
/// rather than dropped, so that each step records how it ended.
pub(super) async fn with_timeout<T>(
    limit: Option<TimeSpan>,
    cancel: &CancellationToken,
    work: impl Future<Output = T>,
) -> (T, Option<String>) {
    let mut work = std::pin::pin!(work);
    let Some(TimeSpan(limit)) = limit.filter(|limit| !limit.0.is_zero()) else { return (work.await, None) };
    if let Ok(output) = timeout(limit, &mut work).await {
        return (output, None);
    }

    cancel.cancel();
    (work.await, Some(format!("it timed out after {}", humantime::format_duration(limit))))
}
