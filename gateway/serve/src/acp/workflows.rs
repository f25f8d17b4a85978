//! The `_clotho/*` requests about workflows and their runs.

use std::sync::Arc;

use anyhow::{Context, Result};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::journal;
use clotho_gateway_engine::workflow::{self, Host, Record, Runner, Workflow};
use clotho_shared::bail_usage;
use clotho_shared::wire::{
    CheckWorkflow, Checked, IfUnknown, ListRuns, Plan, PlanGoal, RUN_EVENT, RunEvent, RunReply, RunWorkflow, Runs,
    SessionOptions,
};
use tokio::task::spawn_blocking;

use super::AcpConnection;
use super::observer::AcpCaller;
use super::sessions::AcpSession;

impl AcpConnection {
    pub(super) async fn check_workflow(&self, request: CheckWorkflow) -> Result<Checked> {
        let workflow = self.read_workflow(request.path).await?;
        Ok(Checked { name: workflow.name().into(), steps: workflow.step_count(), warnings: workflow.warnings })
    }

    pub(super) async fn run_workflow(self: &Arc<Self>, request: RunWorkflow) -> Result<RunReply> {
        let home = self.daemon.home.clone();
        let resumed = spawn_blocking(move || request.resume.map(|id| Record::resume(&home, &id)).transpose()).await??;
        let path = request.path.or_else(|| resumed.as_ref().map(|(_, run)| run.file.clone()));
        let workflow = self.read_workflow(path.context("no workflow was named")?).await?;
        if let Some((record, run)) = &resumed {
            if run.workflow != workflow.name() {
                bail_usage!(
                    "the run {} is of the workflow {:?}, and this file is {:?}",
                    run.id,
                    run.workflow,
                    workflow.name()
                );
            }
            let steps = record.unknown_outcomes();
            if !steps.is_empty() && request.if_unknown.is_none() {
                return Ok(RunReply::Unsure { steps });
            }
        }
        let resumed = resumed.map(|(record, _)| (record, request.if_unknown.unwrap_or(IfUnknown::Repeat)));
        let host = self.host().await?;
        self.warn_of_config_errors(&host.acp_session.session);
        Runner::run(&host.acp_session.session, &host, workflow, resumed).await.map(RunReply::Ended)
    }

    pub(super) async fn plan_goal(self: &Arc<Self>, request: PlanGoal) -> Result<Plan> {
        let host = self.host().await?;
        workflow::plan(&host.acp_session.session, &host, &request.goal).await
    }

    pub(super) async fn list_runs(&self, request: ListRuns) -> Result<Runs> {
        let home = self.daemon.home.clone();
        let read = move || match request.id {
            Some(id) => Record::show(&home, &id).map(|run| vec![run]),
            None => Ok(Record::list(&home, request.limit)),
        };
        Ok(Runs { runs: spawn_blocking(read).await?? })
    }

    async fn read_workflow(&self, path: std::path::PathBuf) -> Result<Workflow> {
        let path = self.client.folder.join(path);
        spawn_blocking(move || Workflow::read(&path)).await?
    }

    async fn host(self: &Arc<Self>) -> Result<AcpHost> {
        Ok(AcpHost {
            connection: self.clone(),
            acp_session: AcpSession::new(journal::new_id(), self.session().await?.clone()),
        })
    }
}

/// A run has a session of its own, so that a person can allow a tool for the rest of it.
struct AcpHost {
    connection: Arc<AcpConnection>,
    acp_session: Arc<AcpSession>,
}

impl Host for AcpHost {
    fn show(&self, event: RunEvent) {
        self.connection.tell(RUN_EVENT, event);
    }

    fn model_options(&self) -> SessionOptions {
        self.connection.model_options.lock().clone()
    }

    fn caller(&self, name: String) -> Box<dyn Caller> {
        Box::new(AcpCaller::in_session(&self.connection, &self.acp_session, &name, Some(name.clone())))
    }
}
