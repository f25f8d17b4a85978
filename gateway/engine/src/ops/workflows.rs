//! Checking, planning and starting workflows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clotho_gateway_base::caller::{Activity, Caller, CallerId};
use clotho_gateway_base::error::{CommandStyle, Panicked};
use clotho_gateway_base::journal;
use clotho_gateway_core::active_runs::Owner;
use clotho_gateway_core::{Client, Session};
use clotho_shared::blocking::run_blocking;
use clotho_shared::text::quoted;
use clotho_shared::wire::{
    CheckWorkflow, Checked, DetachWorkflow, IfUnknown, Plan, PlanGoal, PlanResume, ResumePlan, ResumeRun, RunEnding,
    RunEvent, RunInfo, RunReply, RunWorkflow, SessionOptions,
};
use clotho_shared::{bail_usage, files};
use futures::future::BoxFuture;
use serde_json::{Map, Value};
use tokio::task::spawn_blocking;

use super::caller::Conversation;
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

    pub async fn plan_resume(&self, request: PlanResume) -> Result<ResumePlan> {
        let run = run_blocking(|| anyhow::Ok(self.run_index.lock().open(&self.home()?, &request.id)?.info()))?;
        let (folder, workflow) = self.check_resume(&run, None).await?;
        let flags = self.model_options.lock().to_flags();
        Ok(ResumePlan {
            folder,
            new_inputs: workflow.inputs.gained_since(&run),
            added_flags: flags_without(&flags, &run.flags),
            dropped_flags: flags_without(&run.flags, &flags),
            file: run.file,
            unknown_outcomes: run.unknown_outcomes,
            secret_inputs: run.secret_inputs,
        })
    }

    /// Its checks may wait for servers, so they too go on if the future is dropped.
    pub async fn resume_run(self: &Arc<Self>, request: ResumeRun) -> Result<RunReply> {
        let ResumeRun { id, if_unknown, inputs } = request;
        let request = DetachWorkflow(RunWorkflow { resume: Some(id), if_unknown, inputs, ..RunWorkflow::default() });
        let operations = self.clone();
        tokio::spawn(async move { operations.detach_workflow(request).await }).await.map_err(|_| Panicked)?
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

    /// Returns the folder and the workflow that the run would go on with.
    async fn check_resume(&self, run: &RunInfo, path: Option<&Path>) -> Result<(PathBuf, Workflow)> {
        if let Some(job) = &run.job {
            bail_usage!(
                "the run {} is a job's, and would not be delivered; run `clotho jobs run {}`",
                run.id,
                quoted(job)
            );
        }
        let folder = run_blocking(|| self.folder_to_resume_in(run, path.is_some()))?;
        let workflow = self.read_workflow(path.unwrap_or(&run.file)).await?;
        if run.workflow != workflow.name() {
            bail_usage!(
                "the run {} is of the workflow {:?}, and this file is {:?}",
                run.id,
                run.workflow,
                workflow.name()
            );
        }
        Ok((folder, workflow))
    }

    /// A run that recorded no folder needs a sign that the client's is the right one: that it has the workflow's file,
    /// or that the user named the file from there.
    fn folder_to_resume_in(&self, run: &RunInfo, is_file_named: bool) -> Result<PathBuf> {
        let id = &run.id;
        if let Some(folder) = &run.folder {
            let shown = folder.display();
            ensure!(folder.is_dir(), "the run {id} began in {shown}, which is gone; restore it, or start a new run");
            return Ok(folder.clone());
        }

        let file = run.file.canonicalize().unwrap_or_else(|_| run.file.clone());
        let here = &self.client.folder;
        if !is_file_named && !is_project_of(here, &file) {
            bail_usage!(
                "the run {id} is from an older clotho, which did not record its folder; change to the folder that it \
                 began in, and name its file: `clotho flow {} --resume {id}`",
                quoted(&run.file.to_string_lossy())
            );
        }
        Ok(here.clone())
    }

    /// Flags are not taken from the record, so that a run never has a permission that its command does not show.
    fn warn_of_changes(&self, run: &RunInfo) {
        let warn = |warning: String| self.frontend.show(Event::Run(RunEvent::message(warning)));
        if run.folder.is_none() {
            warn(format!("the run did not record its folder, so it resumes in {}", self.client.folder.display()));
        }

        let dropped = flags_without(&run.flags, &self.model_options.lock().to_flags());
        if !dropped.is_empty() {
            warn(format!("the run resumes without flags that it had before: {}", dropped.join(" ")));
        }
    }

    async fn run_in(self: &Arc<Self>, folder: PathBuf, request: RunRequest, omit_outputs: bool) -> Result<RunReply> {
        let is_detached = request.owner == Owner::Daemon;
        let session = self.session_for_run(folder, is_detached).await?;
        self.show_config_errors(&session);
        let host = self.host(&session, omit_outputs);
        let prepared = Prepared::new(&session, &host, request).await?;
        if !is_detached {
            return Run::start(session, host, prepared).wait_or_cancel().await.map(RunReply::Ended);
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

    async fn read_workflow(&self, path: &Path) -> Result<Workflow> {
        let path = self.client.folder.join(path);
        spawn_blocking(move || Workflow::read(&path)).await?
    }

    fn host(self: &Arc<Self>, session: &Arc<Session>, omit_outputs: bool) -> FrontendHost {
        let conversation = Conversation::new(journal::new_id(), session.clone());
        FrontendHost { operations: self.clone(), conversation, omit_outputs }
    }
}

fn flags_without(flags: &[String], others: &[String]) -> Vec<String> {
    flags.iter().filter(|flag| !others.contains(flag)).cloned().collect()
}

/// The user's home folder has nearly every file, and a folder above a repository has many projects.
fn is_project_of(folder: &Path, file: &Path) -> bool {
    if files::user_folder().is_some_and(|home| home.starts_with(folder)) {
        return file.parent() == Some(folder);
    }
    let mut between = file.ancestors().skip(1).take_while(|ancestor| *ancestor != folder);
    file.starts_with(folder) && !between.any(|ancestor| ancestor.join(".git").exists())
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
