//! A workflow's run as a task of its own, so that it does not depend on a connection being read.

use std::sync::Arc;

use anyhow::Result;
use clotho_gateway_base::caller::{Activity, Caller, CallerId, Unattended};
use clotho_gateway_base::error::Panicked;
use clotho_gateway_base::traces::Span;
use clotho_gateway_core::Session;
use clotho_gateway_core::active_runs::{ActiveRun, Owner};
use clotho_shared::wire::{RunEnding, RunEvent, SessionOptions};
use futures::future::BoxFuture;
use serde_json::{Map, Value};
use tokio::task::JoinHandle;

use crate::workflow::{Host, Prepared, RunObserver, RunRequest, Start, Workflow};

/// The run goes on if this is dropped.
pub(crate) struct Run {
    /// Its id, and the means to stop it.
    pub(crate) active: Arc<ActiveRun>,
    task: JoinHandle<Result<RunEnding>>,
}

/// One firing of a job.
pub(crate) struct JobRun {
    pub(crate) job: String,
    pub(crate) workflow: Workflow,
    pub(crate) inputs: Map<String, Value>,
    /// What `run.date` is, as `YYYY-MM-DD`.
    pub(crate) date: String,
}

impl Run {
    pub(crate) fn start(session: Arc<Session>, host: Box<dyn Host>, prepared: Prepared) -> Self {
        let active = prepared.active().clone();
        let id = active.info.id.clone();
        let run = Box::pin(async move {
            let ending = prepared.run(&session, &*host).await;
            // There may be no client to tell.
            ending.inspect_err(|error| tracing::warn!("the run {id} has stopped: {error:#}"))
        });
        Self { active, task: tokio::spawn(Span::current().scope(run)) }
    }

    /// Starts a run that has no user to ask. `name` is its caller's in the call log.
    pub(crate) fn start_unattended(session: Arc<Session>, name: String, prepared: Prepared) -> Self {
        let host = UnattendedHost::new(&session, name);
        Self::start(session, Box::new(host), prepared)
    }

    /// Checks the workflow's inputs, files, tools and models, and starts it. After an error there is no record.
    pub(crate) async fn start_for_job(session: Arc<Session>, run: JobRun) -> Result<Self> {
        let JobRun { job, workflow, inputs, date } = run;
        let host = UnattendedHost::new(&session, format!("job {job}"));
        let request = RunRequest { workflow, inputs, start: Start::New { date: Some(date) }, owner: Owner::Job(job) };
        let prepared = Prepared::new(&session, &host, request).await?;
        Ok(Self::start(session, Box::new(host), prepared))
    }

    /// An error means that the run's file could not be written.
    pub(crate) async fn wait(self) -> Result<RunEnding> {
        self.task.await.map_err(|_| Panicked)?
    }

    /// Dropping the future cancels the run, which records that and can then be resumed.
    pub(crate) async fn wait_or_cancel(self) -> Result<RunEnding> {
        let _cancel_on_drop = CancelOnDrop(self.active.clone());
        self.wait().await
    }
}

/// Makes the checks that come before a job's run, and starts none.
pub(crate) async fn check_for_job(session: &Session, job: &str, workflow: Workflow) -> Result<Workflow> {
    let host = UnattendedHost::new(session, "job".into());
    workflow.checked(session, &host, &Owner::Job(job.into())).await
}

struct CancelOnDrop(Arc<ActiveRun>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// It takes no events, since followers get them from the run itself.
struct UnattendedHost {
    id: CallerId,
    name: String,
    options: SessionOptions,
}

impl UnattendedHost {
    fn new(session: &Session, name: String) -> Self {
        Self { id: session.client.id, name, options: session.client.options.clone() }
    }
}

impl RunObserver for UnattendedHost {
    fn show(&self, _: RunEvent) {}

    fn ready(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    fn omits_outputs(&self) -> bool {
        true
    }
}

impl Host for UnattendedHost {
    fn model_options(&self) -> SessionOptions {
        self.options.clone()
    }

    fn caller(&self, name: String, run: Option<&str>) -> Box<dyn Caller> {
        let activity = run.map(|id| Activity::Run(id.into()));
        Box::new(Unattended { id: self.id, name: format!("{} {name}", self.name), activity })
    }
}
