//! Running one task, with its record, its timeout and its retries.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use clotho_gateway_base::backoff::Backoff;
use clotho_shared::wire::{EventKind, RunEvent, RunState, StepRecord, Tokens};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::loops::IterationLimit;
use super::runner::{RUN_STOPPED, Runner, with_timeout};
use super::scope::Scope;
use super::spans::end_span;
use crate::workflow::definition::document::{Loop, Step, TimeSpan};
use crate::workflow::definition::load::Workflow;
use crate::workflow::record::output::{Output, StepOutcome, Summary};
use crate::workflow::record::{Previous, SaveError, events, millis};

/// Loops inside includes inside loops multiply, so the whole run has a limit.
const MAX_ATTEMPTS: usize = 20_000;
const FIRST_RETRY_BACKOFF: Duration = Duration::from_millis(200);
const MAX_RETRY_BACKOFF: Duration = Duration::from_millis(12_800);

/// Anything that gets a record of its own: a step, an iteration or a judge's turn.
pub(super) struct Task<'a> {
    pub(super) id: String,
    pub(super) work: Work<'a>,
    /// The step whose `timeout`, `retries` and `onError` apply. An iteration has none.
    pub(super) step: Option<&'a Step>,
    pub(super) position: Position,
}

#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) index: usize,
    pub(super) total: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Work<'a> {
    Single(&'a Step),
    Judge(&'a str),
    Loop(&'a Step, &'a Loop),
    Include(&'a Step, &'a Workflow),
}

impl Runner<'_> {
    /// Records why a task does not run. What an earlier attempt did, or may have done, stays on record.
    pub(super) async fn skip_task(
        &self,
        task: &Task<'_>,
        scope: &Scope<'_>,
        status: RunState,
        reason: String,
    ) -> Result<StepOutcome> {
        let mut step = StepOutcome::new(StepRecord { status, error: Some(reason), ..task.new_record(scope) });
        match self.record.take_previous(&task.id) {
            Some(Previous::Finished(previous)) => return Ok(previous),
            Some(Previous::Unfinished(previous)) => {
                step.record.outcome_unknown = previous.record.outcome_unknown;
                step.hit_iteration_limit = previous.hit_iteration_limit;
            }
            None => {}
        }
        self.end_task(step, scope).await
    }

    /// A task's failure is in its outcome. The only error is a record that cannot be written.
    pub(super) fn run_task<'s>(
        &'s self,
        task: &'s Task<'s>,
        scope: &'s Scope<'s>,
    ) -> BoxFuture<'s, Result<StepOutcome>> {
        async move {
            match self.record.take_previous(&task.id) {
                Some(Previous::Finished(mut previous)) => {
                    let data = json!({"reason": "it finished before the run was resumed"});
                    self.show(&task.id, RunEvent::new(EventKind::StepSkipped, data));
                    previous.record.tokens = Tokens::default();
                    return Ok(previous);
                }
                Some(Previous::Unfinished(previous)) if previous.hit_iteration_limit => {
                    self.record.forget_iterations_of(&task.id);
                }
                _ => {}
            }

            let started = Instant::now();
            let record = self.registration.run.share_step(self.begin_task(task, scope).await?);
            let task_scope = scope.child();
            let span = self.begin_step_span(&task.id);
            let attempts = span.scope(self.run_with_retries(task, &task_scope, &record));
            let (result, timeout_error) = with_timeout(task.timeout(scope), &task_scope.cancel, attempts).await;

            let mut record = std::mem::take(&mut *record.lock());
            record.duration_ms = millis(started.elapsed());
            span.set_count("clotho.step.attempts", record.attempts);
            end_span(span, result.is_ok(), timeout_error.as_deref(), scope);

            let step = match result {
                Ok(group_output) => {
                    record.status = RunState::Completed;
                    match group_output {
                        Some(output) => StepOutcome { record, output: Arc::new(output), hit_iteration_limit: false },
                        None => StepOutcome::new(record),
                    }
                }
                Err(error) if error.is::<SaveError>() => return Err(error),
                Err(error) => {
                    record.status = if scope.cancel.is_cancelled() { RunState::Cancelled } else { RunState::Failed };
                    record.error = Some(timeout_error.unwrap_or_else(|| self.session.redact(&format!("{error:#}"))));
                    record.result = Value::Null;
                    // What a judge said is passed to the next iteration even if it gave no verdict.
                    if !matches!(task.work, Work::Judge(_)) {
                        record.content = String::new();
                    }
                    StepOutcome { hit_iteration_limit: error.is::<IterationLimit>(), ..StepOutcome::new(record) }
                }
            };
            self.end_task(step, scope).await
        }
        .boxed()
    }

    async fn begin_task(&self, task: &Task<'_>, scope: &Scope<'_>) -> Result<StepRecord> {
        let started = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let step = StepOutcome::new(StepRecord { started: Some(started), ..task.new_record(scope) });
        self.record.save_step(&step).await?;

        let Position { index, total } = task.position;
        let event = RunEvent::new(EventKind::StepStart, json!({"index": index, "total": total}));
        self.show(&task.id, RunEvent { agent: step.record.agent.clone(), ..event });
        Ok(step.record)
    }

    async fn run_with_retries(
        &self,
        task: &Task<'_>,
        scope: &Scope<'_>,
        record: &Mutex<StepRecord>,
    ) -> Result<Option<Output>> {
        let max_retries = task.step.and_then(|step| step.retries).map_or(0, |retries| retries.0);
        let mut backoff = Backoff::new(FIRST_RETRY_BACKOFF, MAX_RETRY_BACKOFF);
        let mut retries = 0;
        loop {
            let attempts = self.attempts.fetch_add(1, Ordering::Relaxed);
            ensure!(attempts < MAX_ATTEMPTS, "the run passed its limit of {MAX_ATTEMPTS} steps");
            record.lock().attempts += 1;
            let error = match self.attempt(task, scope, record).await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };

            let may_have_run = record.lock().outcome_unknown || error.is::<SaveError>();
            if retries == max_retries || may_have_run || scope.cancel.is_cancelled() {
                return Err(error);
            }
            retries += 1;
            self.show(
                &task.id,
                RunEvent::message(format!("it failed, and is being retried ({retries} of {max_retries})")),
            );
            if scope.cancel.run_until_cancelled(backoff.wait()).await.is_none() {
                return Err(error);
            }
        }
    }

    /// Returns the output of a loop or an include. Any other task leaves its output in `record`.
    async fn attempt(&self, task: &Task<'_>, scope: &Scope<'_>, record: &Mutex<StepRecord>) -> Result<Option<Output>> {
        let work = match task.work {
            Work::Loop(step, repetition) => {
                return self.run_loop(&task.id, step, repetition, scope, record).await.map(Some);
            }
            Work::Include(step, workflow) => {
                let inputs = scope.inputs_for_include(step, workflow).await?;
                workflow.inputs.hide_secrets(&inputs, self.session);
                let summary = self.run_workflow(&scope.for_include(&task.id, workflow, inputs)).await?;
                add_to_group(record, &summary)?;
                return Ok(Some(summary.output()));
            }
            Work::Judge(agent) => self.run_agent(&task.id, Some(agent), None, scope, record).boxed(),
            Work::Single(step) => self.run_single(&task.id, step, scope, record).boxed(),
        };

        ensure!(!scope.cancel.is_cancelled(), RUN_STOPPED);
        let Some(result) = scope.cancel.run_until_cancelled(work).await else {
            let mut record = record.lock();
            record.outcome_unknown |= !record.called.is_empty();
            bail!(RUN_STOPPED);
        };
        result.map(|()| None)
    }

    async fn end_task(&self, step: StepOutcome, scope: &Scope<'_>) -> Result<StepOutcome> {
        self.record.save_step(&step).await?;
        // Without a file to wait for, steps that never wait would keep timers and cancellation from running.
        tokio::task::yield_now().await;

        // The event has a copy of the output, and those must not pile up for a slow reader.
        scope.cancel.run_until_cancelled(self.host.ready()).await;
        step.output.run_sized(|| self.show(&step.record.id, events::step_end(&step, self.host.omits_outputs())));
        Ok(step)
    }
}

impl Task<'_> {
    fn is_group(&self) -> bool {
        matches!(self.work, Work::Loop(..) | Work::Include(..))
    }

    fn timeout(&self, scope: &Scope) -> Option<TimeSpan> {
        let default = scope.workflow.document.options.step_timeout.filter(|_| !self.is_group());
        self.step.and_then(|step| step.timeout).or(default)
    }

    fn new_record(&self, scope: &Scope) -> StepRecord {
        let agent = match self.work {
            Work::Single(step) => step.agent.as_ref().map(|name| name.value.clone()),
            Work::Judge(name) => Some(name.into()),
            Work::Loop(..) | Work::Include(..) => None,
        };
        let handler = self.step.and_then(|step| step.on_error.as_ref());
        let on_error = handler.map(|handler| format!("{}{}", scope.prefix, handler.value));
        StepRecord { id: self.id.clone(), agent, on_error, is_group: self.is_group(), ..StepRecord::default() }
    }
}

/// Counts an iteration, or an included workflow, in the record of its group, and returns its error.
pub(super) fn add_to_group(group: &Mutex<StepRecord>, summary: &Summary) -> Result<()> {
    let mut group = group.lock();
    group.tokens += summary.tokens;
    group.outcome_unknown |= summary.outcome_unknown;
    match &summary.error {
        Some(error) => bail!("{error}"),
        None => Ok(()),
    }
}
