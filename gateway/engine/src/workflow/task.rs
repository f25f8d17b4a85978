//! One task's life: its record, its time limit and its retries.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, bail, ensure};
use clotho_shared::wire::{EventKind, RunEvent, RunState, StepRecord};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::document::{Loop, Step};
use super::load::Workflow;
use super::loops::NEVER_MET;
use super::runner::{Runner, millis, within};
use super::scope::Scope;

/// Loops in includes in loops multiply.
const MAX_ATTEMPTS: usize = 20_000;
const FIRST_RETRY_BACKOFF: Duration = Duration::from_millis(200);

/// One thing that gets a record of its own.
pub(super) struct Task<'a> {
    pub(super) id: String,
    pub(super) work: Work<'a>,
    /// The step whose `timeout`, `retries` and `onError` hold. An iteration has none.
    pub(super) step: Option<&'a Step>,
    /// Its place among so many.
    pub(super) place: (usize, usize),
}

#[derive(Clone, Copy)]
pub(super) enum Work<'a> {
    Single(&'a Step),
    Judge(&'a str),
    Loop(&'a Step, &'a Loop),
    Include(&'a Workflow),
}

impl Runner<'_> {
    pub(super) async fn pass_over(
        &self,
        task: &Task<'_>,
        scope: &Scope<'_>,
        status: RunState,
        why: String,
    ) -> Result<StepRecord> {
        // What an earlier try did, or may have done, stays on record.
        match self.record.take_earlier(&task.id) {
            Some((earlier, true)) => Ok(earlier),
            earlier => {
                let outcome_unknown = earlier.is_some_and(|(earlier, _)| earlier.outcome_unknown);
                self.conclude(StepRecord { status, error: Some(why), outcome_unknown, ..task.blank(scope) }).await
            }
        }
    }

    /// Does a task within its time limit and its retries. Only a record that cannot be written is an error.
    pub(super) fn perform<'s>(&'s self, task: &'s Task<'s>, scope: &'s Scope<'s>) -> BoxFuture<'s, Result<StepRecord>> {
        async move {
            match self.record.take_earlier(&task.id) {
                Some((earlier, true)) => {
                    self.show(
                        &task.id,
                        RunEvent::new(EventKind::StepSkipped, json!({"reason": "it finished in an earlier try"})),
                    );
                    return Ok(StepRecord { tokens: Default::default(), ..earlier });
                }
                Some((earlier, false)) if earlier.error.as_deref() == Some(NEVER_MET) => {
                    self.record.forget_iterations_of(&task.id)
                }
                _ => {}
            }
            let (began, started) = (Instant::now(), humantime::format_rfc3339_millis(SystemTime::now()).to_string());
            let record = StepRecord { started: Some(started), ..task.blank(scope) };
            self.record.note(&record).await?;
            let start = RunEvent::new(EventKind::StepStart, json!({"index": task.place.0, "total": task.place.1}));
            self.show(&task.id, RunEvent { agent: record.agent.clone(), ..start });

            let default_limit = scope.workflow.document.options.step_timeout.filter(|_| !record.is_group);
            let limit = task.step.and_then(|step| step.timeout).or(default_limit);
            let (own, record) = (Scope { cancel: scope.cancel.child_token(), ..scope.clone() }, Mutex::new(record));
            let (outcome, late) = within(limit, &own.cancel, self.run_with_retries(task, &own, &record)).await;
            let record = StepRecord { duration_ms: millis(began.elapsed()), ..record.into_inner() };
            self.conclude(match outcome {
                Ok(()) => StepRecord { status: RunState::Completed, ..record },
                Err(error) => StepRecord {
                    status: if scope.cancel.is_cancelled() { RunState::Cancelled } else { RunState::Failed },
                    error: Some(late.unwrap_or_else(|| self.session.redact(&format!("{error:#}")))),
                    content: if matches!(task.work, Work::Judge(_)) { record.content } else { String::new() },
                    result: Value::Null,
                    ..record
                },
            })
            .await
        }
        .boxed()
    }

    async fn run_with_retries(&self, task: &Task<'_>, scope: &Scope<'_>, record: &Mutex<StepRecord>) -> Result<()> {
        let retries = task.step.and_then(|step| step.retries).map_or(0, |retries| retries.0);
        for retry in 0.. {
            ensure!(
                self.attempts.fetch_add(1, Ordering::Relaxed) < MAX_ATTEMPTS,
                "the run passed its limit of {MAX_ATTEMPTS} steps"
            );
            record.lock().attempts += 1;
            let Err(error) = self.attempt(task, scope, record).await else { break };
            if retry == retries || record.lock().outcome_unknown || scope.cancel.is_cancelled() {
                return Err(error);
            }
            self.show(
                &task.id,
                RunEvent::message(format!("it failed, and is tried again ({} of {retries})", retry + 1)),
            );
            let pause = tokio::time::sleep(FIRST_RETRY_BACKOFF * (1 << retry.min(6)));
            scope.cancel.run_until_cancelled(pause).await.ok_or(error)?;
        }
        Ok(())
    }

    async fn attempt(&self, task: &Task<'_>, scope: &Scope<'_>, record: &Mutex<StepRecord>) -> Result<()> {
        let single = match task.work {
            Work::Loop(step, repetition) => return self.run_loop(&task.id, step, repetition, scope, record).await,
            Work::Include(workflow) => {
                let inner =
                    Scope { workflow, prefix: format!("{}.", task.id), steps: Default::default(), ..scope.clone() };
                let (whole, _) = self.run_workflow(&inner).await?;
                return absorb(&mut record.lock(), &whole);
            }
            Work::Judge(agent) => self.ask_a_model(&task.id, Some(agent), None, scope, record).boxed(),
            Work::Single(step) => self.do_step(&task.id, step, scope, record).boxed(),
        };
        ensure!(!scope.cancel.is_cancelled(), "the run was stopped");
        scope.cancel.run_until_cancelled(single).await.unwrap_or_else(|| {
            let mut record = record.lock();
            record.outcome_unknown = !record.called.is_empty();
            Err(anyhow!("the run was stopped"))
        })
    }

    async fn conclude(&self, record: StepRecord) -> Result<StepRecord> {
        self.record.note(&record).await?;
        let data = json!({"status": record.status, "onError": record.on_error});
        let event = match record.status {
            RunState::Completed => {
                RunEvent::new(EventKind::StepEnd, json!({"content": record.content, "result": record.result}))
            }
            RunState::Skipped => RunEvent::new(EventKind::StepSkipped, json!({"reason": record.error})),
            _ => RunEvent { error: record.error.clone(), ..RunEvent::new(EventKind::Error, data) },
        };
        let event = RunEvent { agent: record.agent.clone(), tokens: Some(record.tokens), ..event };
        self.show(&record.id, event.took(Duration::from_millis(record.duration_ms)));
        Ok(record)
    }
}

impl Task<'_> {
    fn blank(&self, scope: &Scope) -> StepRecord {
        let agent = match self.work {
            Work::Single(step) => step.agent.as_ref().map(|name| name.value.clone()),
            Work::Judge(name) => Some(name.into()),
            Work::Loop(..) | Work::Include(_) => None,
        };
        let on_error = self
            .step
            .and_then(|step| step.on_error.as_ref())
            .map(|handler| format!("{}{}", scope.prefix, handler.value));
        let is_group = matches!(self.work, Work::Loop(..) | Work::Include(_));
        StepRecord { id: self.id.clone(), agent, on_error, is_group, ..StepRecord::default() }
    }
}

/// Makes what a part of a loop or an include came to the group's own.
pub(super) fn absorb(group: &mut StepRecord, part: &StepRecord) -> Result<()> {
    group.tokens += part.tokens;
    group.outcome_unknown |= part.outcome_unknown;
    (group.content, group.result) = (part.content.clone(), part.result.clone());
    match &part.error {
        Some(error) if part.id.is_empty() => bail!("{error}"),
        Some(error) => bail!("{}: {error}", part.id),
        None => Ok(()),
    }
}
