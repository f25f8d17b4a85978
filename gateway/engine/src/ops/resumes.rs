//! Resuming a run: whether it can go on, in which folder, and what has changed since it began.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use clotho_gateway_base::error::Panicked;
use clotho_shared::blocking::run_blocking;
use clotho_shared::text::quoted;
use clotho_shared::wire::{
    DetachWorkflow, PlanResume, ResumePlan, ResumeRun, RunEvent, RunInfo, RunReply, RunWorkflow,
};
use clotho_shared::{bail_usage, files};

use super::{Event, Operations};
use crate::workflow::Workflow;

impl Operations {
    pub async fn plan_resume(&self, request: PlanResume) -> Result<ResumePlan> {
        let run = run_blocking(|| anyhow::Ok(self.caches().runs.lock().open(&self.home()?, &request.id)?.info()))?;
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

    /// Returns the folder and the workflow that the run would go on with.
    pub(super) async fn check_resume(&self, run: &RunInfo, path: Option<&Path>) -> Result<(PathBuf, Workflow)> {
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
    pub(super) fn warn_of_changes(&self, run: &RunInfo) {
        let warn = |warning: String| self.frontend.show(Event::Run(RunEvent::message(warning)));
        if run.folder.is_none() {
            warn(format!("the run did not record its folder, so it resumes in {}", self.client.folder.display()));
        }

        let dropped = flags_without(&run.flags, &self.model_options.lock().to_flags());
        if !dropped.is_empty() {
            warn(format!("the run resumes without flags that it had before: {}", dropped.join(" ")));
        }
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
