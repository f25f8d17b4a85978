//! Operations on workflows and their runs.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use clotho_gateway_base::caller::{Activity, Caller};
use clotho_gateway_base::journal;
use clotho_shared::bail_usage;
use clotho_shared::wire::{
    CheckWorkflow, Checked, IfUnknown, ListRuns, Plan, PlanGoal, RunEnding, RunEvent, RunReply, RunWorkflow, Runs,
    SessionOptions,
};
use futures::future::BoxFuture;
use tokio::task::spawn_blocking;

use super::caller::Conversation;
use super::{Event, Operations};
use crate::runs::Run;
use crate::workflow::{self, Host, Record, Workflow};

impl Operations {
    pub async fn check_workflow(&self, request: CheckWorkflow) -> Result<Checked> {
        let workflow = self.read_workflow(&request.path).await?;
        Ok(Checked { name: workflow.name().into(), steps: workflow.step_count(), warnings: workflow.warnings })
    }

    /// Starts a run, or resumes one.
    pub async fn run_workflow(self: &Arc<Self>, request: RunWorkflow) -> Result<RunReply> {
        let omit_outputs = request.omit_outputs;
        let Some(id) = request.resume else {
            let workflow = self.read_workflow(&request.path.context("no workflow was named")?).await?;
            return self.run(workflow, None, omit_outputs).await.map(RunReply::Ended);
        };
        let home = self.home()?;
        let (record, run) = spawn_blocking(move || Record::resume(&home, &id)).await??;

        let workflow = self.read_workflow(request.path.as_ref().unwrap_or(&run.file)).await?;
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
        let resumed = (record, request.if_unknown.unwrap_or(IfUnknown::Repeat));
        self.run(workflow, Some(resumed), omit_outputs).await.map(RunReply::Ended)
    }

    pub async fn run_workflow_file(self: &Arc<Self>, path: &Path) -> Result<RunEnding> {
        self.run(self.read_workflow(path).await?, None, false).await
    }

    pub async fn plan_goal(self: &Arc<Self>, request: PlanGoal) -> Result<Plan> {
        let host = self.host().await?;
        workflow::plan(&host.conversation.session, &host, &request.goal).await
    }

    pub async fn list_runs(&self, request: ListRuns) -> Result<Runs> {
        let home = self.home()?;
        let read = move || match request.id {
            Some(id) => Record::show(&home, &id, request.omit_outputs).map(|run| vec![run]),
            None => Ok(Record::list(&home, request.limit)),
        };
        Ok(Runs { runs: spawn_blocking(read).await?? })
    }

    async fn run(
        self: &Arc<Self>,
        workflow: Workflow,
        resumed: Option<(Record, IfUnknown)>,
        omit_outputs: bool,
    ) -> Result<RunEnding> {
        let host = FrontendHost { omit_outputs, ..self.host().await? };
        let session = host.conversation.session.clone();
        self.show_config_errors(&session);
        Run::start(session, host, workflow, resumed).wait().await
    }

    async fn read_workflow(&self, path: &Path) -> Result<Workflow> {
        let path = self.client.folder.join(path);
        spawn_blocking(move || Workflow::read(&path)).await?
    }

    async fn host(self: &Arc<Self>) -> Result<FrontendHost> {
        let conversation = Conversation::new(journal::new_id(), self.session().await?.clone());
        Ok(FrontendHost { operations: self.clone(), conversation, omit_outputs: false })
    }
}

/// A run has a conversation of its own, so that the user can allow a tool for the rest of it.
struct FrontendHost {
    operations: Arc<Operations>,
    conversation: Arc<Conversation>,
    omit_outputs: bool,
}

impl Host for FrontendHost {
    fn show(&self, event: RunEvent) {
        self.operations.frontend.show(Event::Run(event));
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.operations.frontend.ready()
    }

    fn omits_outputs(&self) -> bool {
        self.omit_outputs
    }

    fn model_options(&self) -> SessionOptions {
        self.operations.model_options.lock().clone()
    }

    fn caller(&self, name: String, run: Option<&str>) -> Box<dyn Caller> {
        let activity = run.map(|id| Activity::Run(id.into()));
        Box::new(self.operations.caller_in(&self.conversation, &name, Some(name.clone()), activity))
    }
}
