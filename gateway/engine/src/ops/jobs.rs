//! Operations on scheduled jobs. A job never has the session, the options or the environment of the client that asks.

use std::sync::Arc;

use anyhow::Result;
use clotho_gateway_base::traces::TraceContext;
use clotho_shared::blocking::run_blocking;
use clotho_shared::jobs::{JobFile, lack_a_service};
use clotho_shared::wire::{
    DescribeJob, Done, FollowRun, JobDescription, JobDetails, JobEnding, Jobs, ListJobs, RunJob, ShowJob, StartJob,
    StartedJob, SwitchJob,
};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Operations;
use crate::jobs::Scheduler;

impl Operations {
    pub async fn list_jobs(&self, scheduler: &Scheduler, request: ListJobs) -> Result<Jobs> {
        let home = self.home()?;
        let jobs = scheduler.list(request.is_thorough).await?;
        Ok(Jobs { folder: home.jobs(), lacks_service: run_blocking(|| lack_a_service(&jobs, &home)), jobs })
    }

    pub async fn show_job(&self, scheduler: &Scheduler, request: ShowJob) -> Result<JobDetails> {
        scheduler.show(&request.name).await
    }

    pub async fn describe_job(&self, scheduler: &Scheduler, request: DescribeJob) -> Result<JobDescription> {
        scheduler.describe_fully(&request.name, request.is_thorough).await
    }

    pub fn switch_job(&self, request: &SwitchJob) -> Result<Done> {
        run_blocking(|| JobFile::find(&self.home()?, &request.name)?.set_enabled(request.enabled))?;
        Ok(Done {})
    }

    /// Returns once its run has begun. The job goes on if the future is dropped.
    pub async fn start_job(&self, scheduler: &Arc<Scheduler>, request: StartJob) -> Result<StartedJob> {
        let firing = run_blocking(|| scheduler.begin_by_name(&request.name))?;
        Ok(StartedJob { run: firing.start_unattended().await.ok() })
    }

    /// Dropping the future cancels the job, which records that.
    pub async fn run_job(&self, scheduler: &Arc<Scheduler>, request: RunJob) -> Result<JobEnding> {
        let firing = run_blocking(|| scheduler.begin_by_name(&request.name))?;
        let firing = firing.in_trace(TraceContext::of_environment(&self.client.env));
        let cancel = CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let (sender, run_id) = oneshot::channel();
        let ending = tokio::spawn(firing.run(cancel, sender));

        if request.shows_steps
            && let Ok(id) = run_id.await
        {
            // The job's own ending says how it went.
            _ = self.follow_run(FollowRun { id, omit_outputs: true }).await;
        }
        ending.await?
    }
}
