//! A run, from its checks to its end.

use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use anyhow::Result;
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::timeouts::timeout;
use clotho_gateway_core::Session;
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{EventKind, IfUnknown, RunEnding, RunEvent, RunState};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Host;
use super::document::Span;
use super::load::Workflow;
use super::output::Summary;
use super::preflight::preflight;
use super::record::Record;
use super::scope::Scope;
use crate::agent::Reported;

pub(super) const RUN_STOPPED: &str = "the run was stopped";

pub(crate) struct Runner<'a> {
    pub(super) session: &'a Session,
    pub(super) record: Record,
    pub(super) workflow_name: String,
    pub(super) host: &'a dyn Host,
    pub(super) attempts: AtomicUsize,
    pub(super) iterations: AtomicUsize,
    /// Each agent step meets the same problems.
    pub(super) reported: Mutex<Reported>,
}

impl<'a> Runner<'a> {
    /// Checks the workflow's files and tools, and then runs it, or the rest of it.
    pub(crate) async fn run(
        session: &'a Session,
        host: &'a dyn Host,
        workflow: Workflow,
        resumed: Option<(Record, IfUnknown)>,
    ) -> Result<RunEnding> {
        let _busy = session.gateway.busy();
        let started = Instant::now();
        let workflow = &run_blocking(|| workflow.with_files(session))?;
        let tool_warnings = preflight(workflow, session, host).await?;

        let record = match resumed {
            Some((record, IfUnknown::Repeat)) => record,
            Some((record, IfUnknown::Skip)) => {
                record.skip_unknown().await?;
                record
            }
            None => Record::begin(session.gateway.home.as_ref(), workflow)?,
        };
        let runner = Self {
            session,
            host,
            record,
            workflow_name: workflow.name().into(),
            attempts: AtomicUsize::new(0),
            iterations: AtomicUsize::new(0),
            reported: Mutex::default(),
        };

        let start = RunEvent::new(EventKind::WorkflowStart, json!({"total": workflow.step_count()}));
        runner.show("", RunEvent { message: Some(workflow.name().into()), ..start });
        for warning in workflow.warnings.iter().chain(&tool_warnings) {
            runner.show("", RunEvent::message(warning));
        }

        let summary = runner.run_workflow(&Scope::new(workflow)).await?;
        runner.finish(summary, started.elapsed()).await
    }

    pub(super) fn show(&self, step: &str, event: RunEvent) {
        self.host.show(RunEvent { run_id: self.record.id.clone(), step_id: step.into(), ..event });
    }

    pub(super) fn caller(&self, step: &str) -> Box<dyn Caller> {
        self.host.caller(format!("run {} {step}", self.record.id), Some(&self.record.id))
    }

    pub(super) async fn run_workflow<'s>(&'s self, outer: &Scope<'s>) -> Result<Summary> {
        let document = &outer.workflow.document;
        let scope = outer.child();
        let steps = self.run_steps(&document.steps.value, &scope);
        let (result, timeout_error) = with_timeout(document.options.timeout, &scope.cancel, steps).await;

        let (mut summary, _) = result?;
        if summary.error.is_some() && timeout_error.is_some() {
            summary.error = timeout_error;
        }
        Ok(summary)
    }

    /// The last event and the reply each have a copy of the output, so each waits until the one before has been sent.
    async fn finish(self, summary: Summary, elapsed: Duration) -> Result<RunEnding> {
        let status = if summary.error.is_some() { RunState::Failed } else { RunState::Completed };
        self.record.save_end(status, millis(elapsed)).await?;
        let output = summary.output();

        self.host.ready().await;
        output.run_sized(|| {
            let mut data = json!({"status": status});
            if !self.host.omits_outputs() {
                data["answer"] = output.content().into();
                data["result"] = output.result();
            }
            let end = RunEvent::new(EventKind::WorkflowEnd, data).took(elapsed);
            self.show("", RunEvent { tokens: Some(summary.tokens), error: summary.error.clone(), ..end });
        });

        self.host.ready().await;
        let result = if self.host.omits_outputs() { Value::Null } else { output.result() };
        Ok(RunEnding { id: self.record.id, answer: output.content(), result, error: summary.error })
    }
}

/// Returns the work's output, and an error message if it timed out. At the limit, the work is cancelled and awaited
/// rather than dropped, so that each step records how it ended.
pub(super) async fn with_timeout<T>(
    limit: Option<Span>,
    cancel: &CancellationToken,
    work: impl Future<Output = T>,
) -> (T, Option<String>) {
    let mut work = std::pin::pin!(work);
    let Some(Span(limit)) = limit.filter(|limit| !limit.0.is_zero()) else { return (work.await, None) };
    if let Ok(output) = timeout(limit, &mut work).await {
        return (output, None);
    }

    cancel.cancel();
    (work.await, Some(format!("it timed out after {}", humantime::format_duration(limit))))
}

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
