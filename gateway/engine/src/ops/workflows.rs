//! Checking, planning and starting workflows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clotho_gateway_base::caller::{Activity, Caller, CallerId};
use clotho_gateway_base::error::CommandStyle;
use clotho_gateway_base::journal;
use clotho_gateway_core::active_runs::Owner;
use clotho_gateway_core::{Client, Session};
use clotho_shared::blocking::spawn_blocking;
use clotho_shared::wire::{
    CheckWorkflow, Checked, DetachWorkflow, IfUnknown, Plan, PlanGoal, RunEnding, RunEvent, RunReply, RunWorkflow,
    SessionOptions,
};
use futures::future::BoxFuture;
use serde_json::{Map, Value};

use super::conversation::Conversation;
use super::{Event, Operations};
use crate::runs::Run;
use crate::workflow::{self, Host, Prepared, Record, RunObserver, RunRequest, Start, Workflow};

impl Operations {
    pub async fn check_workflow(&self, request: CheckWorkflow) -> Result<Checked> {
        let workflow = self.read_workflow(&request.path).await?;
        if !request.inputs.is_empty() {
            workflow.inputs.resolve(request.inputs)?;
        }
        let inputs = workflow.inputs.describe();
        Ok(Checked { name: workflow.name().into(), steps: workflow.step_count(), inputs, warnings: workflow.warnings })
    }

    /// Starts a run, or resumes one, and waits for its end.
    pub async fn run_workflow(self: &Arc<Self>, request: RunWorkflow) -> Result<RunReply> {
        Box::pin(self.start_run(request, Owner::Client)).await
    }

    pub async fn detach_workflow(self: &Arc<Self>, request: DetachWorkflow) -> Result<RunReply> {
        Box::pin(self.start_run(request.0, Owner::Daemon)).await
    }

    pub async fn run_workflow_file(self: &Arc<Self>, path: &Path, inputs: Map<String, Value>) -> Result<RunEnding> {
        match self.run_workflow(RunWorkflow { path: Some(path.into()), inputs, ..RunWorkflow::default() }).await? {
            RunReply::Ended(ending) => Ok(ending),
            RunReply::Unsure { .. } | RunReply::Detached { .. } => bail!("the run did not start"),
        }
    }

    pub async fn plan_goal(self: &Arc<Self>, request: PlanGoal) -> Result<Plan> {
        let session = self.session().await?;
        workflow::plan(session, &self.host(session, false), &request.goal).await
    }

    async fn start_run(self: &Arc<Self>, request: RunWorkflow, owner: Owner) -> Result<RunReply> {
        let RunWorkflow { path, resume, if_unknown, inputs, date, omit_outputs } = request;
        let Some(id) = resume else {
            let workflow = self.read_workflow(&path.context("no workflow was named")?).await?;
            let request = RunRequest { workflow, inputs, start: Start::New { date }, owner };
            return self.run_in(self.client.folder.clone(), request, omit_outputs).await;
        };

        let home = self.home()?;
        let (record, run) = spawn_blocking(move || Record::resume(&home, &id)).await??;
        let (folder, workflow) = self.check_resume(&run, path.as_deref()).await?;
        let steps = record.unknown_outcomes();
        if !steps.is_empty() && if_unknown.is_none() {
            return Ok(RunReply::Unsure { steps });
        }

        self.warn_of_changes(&run);
        let start = Start::Resume { record, run: Box::new(run), if_unknown: if_unknown.unwrap_or(IfUnknown::Repeat) };
        self.run_in(folder, RunRequest { workflow, inputs, start, owner }, omit_outputs).await
    }

    async fn run_in(self: &Arc<Self>, folder: PathBuf, request: RunRequest, omit_outputs: bool) -> Result<RunReply> {
        let is_detached = request.owner == Owner::Daemon;
        let session = self.session_for_run(folder, is_detached).await?;
        self.show_config_errors(&session);
        let host = self.host(&session, omit_outputs);
        let prepared = Prepared::new(&session, &host, request).await?;
        if !is_detached {
            return Run::start(session, Box::new(host), prepared).wait_or_cancel().await.map(RunReply::Ended);
        }

        let warnings = prepared.warnings().to_vec();
        let run = Run::start_unattended(session, self.frontend.name().into(), prepared).active.info.clone();
        Ok(RunReply::Detached { id: run.id, workflow: run.workflow, warnings })
    }

    /// A run that outlives its client, or works in another folder, has a session of its own.
    async fn session_for_run(&self, folder: PathBuf, is_detached: bool) -> Result<Arc<Session>> {
        if !is_detached && folder == self.client.folder {
            return self.session().await.cloned();
        }

        let mut env = (*self.client.env).clone();
        if folder != self.client.folder {
            env.set("PWD", folder.to_string_lossy());
        }
        let options = self.model_options.lock().clone();
        let command_style = if is_detached { CommandStyle::Shell } else { self.client.command_style };
        let id = CallerId::unique();
        let client = Client { id, folder, env: Arc::new(env), options, command_style, ..self.client.clone() };
        Session::open(&self.gateway, client).await
    }

    pub(super) async fn read_workflow(&self, path: &Path) -> Result<Workflow> {
        let path = self.client.folder.join(path);
        spawn_blocking(move || Workflow::read(&path)).await?
    }

    fn host(self: &Arc<Self>, session: &Arc<Session>, omit_outputs: bool) -> FrontendHost {
        let conversation = Conversation::new(journal::new_id(), session.clone());
        FrontendHost { operations: self.clone(), conversation, omit_outputs }
    }
}

/// A run has a conversation of its own, so that the user can allow a tool for the rest of it.
struct FrontendHost {
    operations: Arc<Operations>,
    conversation: Arc<Conversation>,
    omit_outputs: bool,
}

impl RunObserver for FrontendHost {
    fn show(&self, event: RunEvent) {
        self.operations.frontend.show(Event::Run(event));
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.operations.frontend.ready()
    }

    fn omits_outputs(&self) -> bool {
        self.omit_outputs
    }
}

impl Host for FrontendHost {
    fn model_options(&self) -> SessionOptions {
        self.operations.model_options.lock().clone()
    }

    fn caller(&self, name: String, run: Option<&str>) -> Box<dyn Caller> {
        let activity = run.map(|id| Activity::Run(id.into()));
        Box::new(self.operations.caller_in(&self.conversation, &name, Some(name.clone()), activity))
    }
}
