//! One run of a job, from its start to its last delivery. Each stage is stored before the next begins.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clotho_gateway_base::error::catch_panic;
use clotho_gateway_base::process::REAP_TIMEOUT;
use clotho_gateway_base::timeouts::{NO_TIMEOUT, timeout, timeout_at};
use clotho_gateway_base::traces::TraceContext;
use clotho_gateway_core::active_runs::Stop;
use clotho_gateway_core::{Session, SessionServer};
use clotho_gateway_upstream::{Announcement, Event};
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{
    DeliveryResult, DeliveryState, JobEnding, JobResult, RunEnding, RunState, ServerState, StepRecord,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::delivery::{Delivery, DeliveryData, OutcomeUnknown, Sender};
use super::job::{Job, Work, error_line};
use super::scheduler::Claim;
use super::spans;
use super::state::State;
use crate::runs::{JobRun, Run};
use crate::workflow::Record;

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(300);
/// A job that starts this late follows sleep or a boot, when the network may not be up yet.
const LATE: SignedDuration = SignedDuration::from_mins(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Firing {
    claim: Claim,
    /// `run.date`.
    date: String,
    is_late: bool,
    /// Its last run ended with its daemon.
    was_interrupted: bool,
    was_failing: bool,
    /// That of the command which asked for it, if one did.
    trace: TraceContext,
}

/// A run that has passed its checks.
struct Started {
    session: Arc<Session>,
    run: Run,
    inputs: Map<String, Value>,
}

impl Firing {
    /// `state` has recorded that it begins.
    pub(super) fn new(claim: Claim, state: &State, due: Timestamp, now: Timestamp) -> Self {
        let was_interrupted = state.last.as_ref().is_some_and(|last| last.earlier_interruption.is_some());
        Self {
            date: claim.job.schedule.date(now),
            claim,
            is_late: now.duration_since(due) > LATE,
            was_interrupted,
            was_failing: state.earlier_failure.is_some() && !was_interrupted,
            trace: TraceContext::default(),
        }
    }

    pub(crate) fn in_trace(self, trace: TraceContext) -> Self {
        Self { trace, ..self }
    }

    /// Runs it as a task. Open REPLs are told if it fails, unless it was failing already.
    /// The receiver gets the id of its run, if it comes that far.
    pub(crate) fn start_unattended(self) -> oneshot::Receiver<String> {
        let was_failing = self.was_failing;
        let job = self.job().name.clone();
        let events = self.claim.scheduler.gateway.upstream().events.clone();
        let (run_id, receiver) = oneshot::channel();
        tokio::spawn(async move {
            let cause = match self.run(CancellationToken::new(), run_id).await {
                Ok(ending) => ending.result.failure(),
                Err(error) => Some(format!("{error:#}")),
            };
            if let Some(cause) = cause {
                tracing::warn!("the job {job} failed: {cause}");
                if !was_failing {
                    _ = events.send(Announcement { server: None, event: Event::JobFailed { job, cause } });
                }
            }
        });
        receiver
    }

    /// `run_id` is sent once there is a run to follow. An error means that the result is not stored.
    pub(crate) async fn run(self, cancel: CancellationToken, run_id: oneshot::Sender<String>) -> Result<JobEnding> {
        let gateway = &self.claim.scheduler.gateway;
        let _busy = gateway.busy();
        let mut output = None;
        let span = spans::begin_job(&gateway.traces, &self.job().name, self.trace.clone());
        let stages = catch_panic(span.scope(Box::pin(self.run_stages(&cancel, run_id, &mut output))));
        // What is stored by then reads as interrupted.
        let outcome = gateway.upstream().closing.run_until_cancelled(stages).await.context("the daemon was stopped")?;

        let (status, error) = match outcome.unwrap_or_else(|panicked| Err(panicked.into())) {
            Ok(ending) => ending,
            Err(error) => (RunState::Failed, Some(format!("{error:#}"))),
        };
        spans::end_job(span, status);
        let result = self.record(|result| {
            result.status = status;
            result.error = error.as_deref().map(error_line);
        })?;
        Ok(JobEnding { result, output })
    }

    fn job(&self) -> &Job {
        &self.claim.job
    }

    /// Returns the job's status and error.
    async fn run_stages(
        &self,
        cancel: &CancellationToken,
        run_id: oneshot::Sender<String>,
        output: &mut Option<String>,
    ) -> Result<(RunState, Option<String>)> {
        if self.was_interrupted {
            // The commands of a daemon that was killed may still be ending.
            sleep_until(self.claim.scheduler.started + REAP_TIMEOUT).await;
        }
        let deadline = Instant::now() + self.job().timeout.min(NO_TIMEOUT);
        let Some(started) = cancel.run_until_cancelled(timeout_at(deadline, self.start())).await else {
            return Ok((RunState::Cancelled, None));
        };
        let Started { session, run, inputs } = started.ok().with_context(|| self.timed_out())??;

        // The run is under way, so it is awaited even if this cannot be stored.
        let id = run.active.info.id.clone();
        _ = self.record(|result| result.run = Some(id.clone()));
        _ = run_id.send(id.clone());
        let ending = self.wait(run, deadline, cancel).await?;
        let refused = session.client.job.as_ref().map(|job| job.refused()).unwrap_or_default();
        self.record(|result| result.refused = refused)?;
        if ending.status != RunState::Completed {
            let error = ending.error.map(|error| run_blocking(|| self.explain(&id, error)));
            return Ok((ending.status, error));
        }

        // A workflow may have nothing to report, but a model that says nothing has failed.
        let delivers_an_answer = matches!(self.job().work, Work::Prompt(_)) && !self.job().deliveries.is_empty();
        if delivers_an_answer && ending.answer.trim().is_empty() {
            bail!("the model's answer was empty, so nothing was delivered; try the job again, or use another model");
        }

        let output = output.insert(ending.answer);
        run_blocking(|| self.claim.scheduler.store.save_output(&self.job().name, output))?;
        let variables =
            [("output", json!(output)), ("inputs", inputs.into()), ("run", json!({"id": id, "date": self.date}))];
        let status =
            self.deliver(&Sender::new(&session, Some(&id)), &DeliveryData { output, variables }, cancel).await?;
        Ok((status, None))
    }

    async fn start(&self) -> Result<Started> {
        let job = self.job();
        let gateway = &self.claim.scheduler.gateway;
        let loaded = run_blocking(|| job.load())?;
        let session = Session::open(gateway, job.client(gateway, self.date.clone())).await?;
        if self.is_late {
            _ = timeout(CONNECT_TIMEOUT.min(job.timeout / 2), wait_for_servers(&session, job)).await;
        }

        let inputs = loaded.workflow_inputs();
        let run = JobRun { job: job.name.clone(), workflow: loaded.workflow, inputs, date: self.date.clone() };
        let run = Run::start_for_job(session.clone(), run).await?;
        Ok(Started { session, run, inputs: loaded.inputs })
    }

    /// A run that is stopped is still awaited, so that the job cannot start again beside it.
    async fn wait(&self, run: Run, deadline: Instant, cancel: &CancellationToken) -> Result<RunEnding> {
        let active = run.active.clone();
        let stop = async {
            match cancel.run_until_cancelled(sleep_until(deadline)).await {
                Some(()) => active.stop(Stop { status: RunState::Failed, reason: self.timed_out() }),
                None => active.cancel(),
            }
            std::future::pending().await
        };
        tokio::select! {
            ending = run.wait() => ending,
            never = stop => never,
        }
    }

    /// A run's error only names the step that failed, and nobody has watched its events. This blocks.
    fn explain(&self, run: &str, error: String) -> String {
        let steps = Record::show(&self.claim.scheduler.home, run, true).map(|run| run.steps).unwrap_or_default();
        let is_cause = |step: &StepRecord| step.status == RunState::Failed && !step.is_group && step.on_error.is_none();
        match (steps.into_iter().find(is_cause).and_then(|step| step.error), &self.job().work) {
            (Some(cause), Work::Prompt(_)) => cause,
            (Some(cause), Work::Workflow(_)) => format!("{error}: {cause}"),
            (None, _) => error,
        }
    }

    fn timed_out(&self) -> String {
        let limit = humantime::format_duration(self.job().timeout);
        format!("it timed out after {limit}; the job's `timeout` sets that limit")
    }

    /// Returns the job's status.
    async fn deliver(
        &self,
        sender: &Sender<'_>,
        data: &DeliveryData<'_>,
        cancel: &CancellationToken,
    ) -> Result<RunState> {
        let deliveries = &self.job().deliveries;
        let unsent = |delivery: &Delivery| DeliveryResult {
            target: delivery.target().value.clone(),
            status: DeliveryState::NotSent,
            error: None,
        };
        let mut results: Vec<_> = deliveries.iter().map(unsent).collect();
        let store = |results: &[DeliveryResult]| self.record(|result| result.deliveries = results.into());
        store(&results)?;

        let mut job_status = RunState::Completed;
        for (index, delivery) in deliveries.iter().enumerate() {
            if cancel.is_cancelled() {
                return Ok(RunState::Cancelled);
            }
            let outcome = async {
                let prepared = timeout(DELIVERY_TIMEOUT, sender.prepare(delivery, data)).await??;
                results[index].target = prepared.target.clone();
                results[index].status = DeliveryState::Sending;
                store(&results)?;

                let no_reply = || OutcomeUnknown(format!("it had no reply within {} s", DELIVERY_TIMEOUT.as_secs()));
                timeout(DELIVERY_TIMEOUT, sender.send(prepared)).await.map_err(|_| no_reply())?
            };

            let span = spans::begin_delivery(delivery);
            if let Err(error) = span.scope(outcome).await {
                job_status = RunState::Failed;
                let is_unknown = error.is::<OutcomeUnknown>();
                results[index].status = if is_unknown { DeliveryState::Unknown } else { DeliveryState::Failed };
                results[index].error = Some(error_line(&sender.redact(&format!("{error:#}"))));
            } else {
                results[index].status = DeliveryState::Delivered;
            }
            spans::end_delivery(span, results[index].status);
            store(&results)?;
        }
        Ok(job_status)
    }

    fn record(&self, change: impl FnOnce(&mut JobResult)) -> Result<JobResult> {
        let store = &self.claim.scheduler.store;
        let state =
            run_blocking(|| store.update(&self.job().name, |state| change(state.last.get_or_insert_default())))?;
        Ok(state.last.unwrap_or_default())
    }
}

/// Returns once none of the job's servers is starting or down.
async fn wait_for_servers(session: &Session, job: &Job) {
    let grant = job.server_tools();
    let servers = session.servers();
    for server in servers.iter().filter(|server| server.may_be_granted(&grant)).filter_map(SessionServer::running) {
        while server.wait_until_ready().await.is_err() && server.state() != ServerState::NeedsAuth {
            sleep(CONNECT_INTERVAL).await;
        }
    }
}
