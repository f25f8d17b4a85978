//! A run from its checks to its end.

use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use anyhow::Result;
use clotho_gateway_base::caller::Caller;
use clotho_gateway_core::Session;
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{EventKind, IfUnknown, RunEnding, RunEvent, StepRecord};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Host;
use super::document::Span;
use super::load::Workflow;
use super::preflight::preflight;
use super::record::Record;
use super::scope::Scope;

pub(crate) struct Runner<'a> {
    pub(super) session: &'a Session,
    pub(super) record: Record,
    pub(super) host: &'a dyn Host,
    pub(super) attempts: AtomicUsize,
}

impl<'a> Runner<'a> {
    /// Checks the workflow's files and tools, and then runs it, or the rest of it.
    pub(crate) async fn run(
        session: &'a Session,
        host: &'a dyn Host,
        workflow: Workflow,
        resumed: Option<(Record, IfUnknown)>,
    ) -> Result<RunEnding> {
        let (_busy, began) = (session.gateway.busy(), Instant::now());
        let workflow = &run_blocking(|| workflow.with_files(session))?;
        let warnings = [workflow.warnings.clone(), preflight(workflow, session, host).await?].concat();
        let record = match resumed {
            Some((record, choice)) => record.settle_unknown(choice).await.map(|()| record)?,
            None => Record::begin(session.gateway.home.as_ref(), workflow)?,
        };
        let runner = Self { session, host, record, attempts: AtomicUsize::new(0) };
        let start = RunEvent::new(EventKind::WorkflowStart, json!({"total": workflow.step_count()}));
        runner.show("", RunEvent { message: Some(workflow.name().into()), ..start });
        warnings.into_iter().for_each(|warning| runner.show("", RunEvent::message(warning)));

        let (whole, _) = runner.run_workflow(&Scope::new(workflow)).await?;
        runner.record.end(whole.status, millis(began.elapsed())).await?;
        let end = RunEvent::new(
            EventKind::WorkflowEnd,
            json!({"status": whole.status, "answer": whole.content, "result": whole.result}),
        );
        runner
            .show("", RunEvent { tokens: Some(whole.tokens), error: whole.error.clone(), ..end.took(began.elapsed()) });
        Ok(RunEnding { id: runner.record.id, answer: whole.content, result: whole.result, error: whole.error })
    }

    pub(super) fn show(&self, step: &str, event: RunEvent) {
        self.host.show(RunEvent { run_id: self.record.id.clone(), step_id: step.into(), ..event });
    }

    pub(super) fn caller(&self, step: &str) -> Box<dyn Caller> {
        self.host.caller(format!("run {} {step}", self.record.id))
    }

    pub(super) async fn run_workflow<'s>(&'s self, scope: &Scope<'s>) -> Result<(StepRecord, Scope<'s>)> {
        let (document, scope) =
            (&scope.workflow.document, Scope { cancel: scope.cancel.child_token(), ..scope.clone() });
        let (ran, late) =
            within(document.options.timeout, &scope.cancel, self.run_steps(&document.steps.value, &scope)).await;
        let (whole, scope) = ran?;
        Ok((StepRecord { error: whole.error.map(|error| late.unwrap_or(error)), ..whole }, scope))
    }
}

/// At the limit, work is told to stop rather than dropped, so that each step records how it ended.
pub(super) async fn within<T>(
    limit: Option<Span>,
    cancel: &CancellationToken,
    work: impl Future<Output = T>,
) -> (T, Option<String>) {
    let (limit, mut work) = (limit.map(|limit| limit.0).filter(|limit| !limit.is_zero()), std::pin::pin!(work));
    let Some(limit) = limit else { return (work.await, None) };
    if let Ok(done) = tokio::time::timeout(limit, &mut work).await {
        return (done, None);
    }
    cancel.cancel();
    (work.await, Some(format!("it timed out after {}", humantime::format_duration(limit))))
}

pub(super) fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
