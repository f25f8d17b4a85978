//! What is wrong with jobs, for the commands that tell a user who has not asked about them.

use anyhow::Result;
use clotho_shared::jobs::JobFile;
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::{JobFailure, JobInfo, ListJobs};
use clotho_shared::{Home, jobs};
use serde::Serialize;

use crate::app::App;
use crate::link::Link;
use crate::terminal;

pub(super) const NO_SERVICE: &str = "jobs run only while the daemon does, and nothing starts it after a reboot";
pub(super) const NO_SERVICE_REMEDY: &str = "clotho service install";
const MAX_CAUSE: usize = 1000;

#[derive(Serialize)]
pub(crate) struct JobProblem {
    pub(super) job: String,
    pub(super) cause: String,
    /// A command.
    pub(super) remedy: String,
}

impl JobProblem {
    /// A job that is disabled has none, so disabling one is a way to dismiss its failure.
    pub(super) fn all_of(job: &JobInfo, prefix: &str) -> Vec<Self> {
        if !job.enabled {
            return Vec::new();
        }
        let problem = |cause: String, command: &str, subject: &str| Self {
            job: job.name.clone(),
            cause: one_line(&cause, MAX_CAUSE),
            remedy: format!("{prefix}{command} {}", quoted(subject)),
        };

        let mut problems = Vec::new();
        if let Some(error) = &job.error {
            problems.push(problem(format!("cannot run: {error}"), "jobs show", &job.name));
        }
        for server in &job.needs_login {
            problems.push(problem(format!("needs a login to {server}"), "mcp auth", server));
        }
        if let Some(JobFailure { at, cause }) = &job.failure {
            problems.push(problem(format!("failed at {}: {cause}", short_time(at)), "jobs show", &job.name));
        }
        problems
    }

    pub(crate) fn print(&self) {
        terminal::warning(&format!("the job {} {}\n  → {}", one_line(&self.job, 100), self.cause, self.remedy));
    }
}

/// Starts no server, and asks the daemon nothing unless there are jobs.
pub(crate) async fn find(app: &App, link: &Link) -> Result<Vec<JobProblem>> {
    if !has_jobs(&app.home) {
        return Ok(Vec::new());
    }
    let jobs = link.request(ListJobs { is_thorough: false }).await?.jobs;
    Ok(jobs.iter().flat_map(|job| JobProblem::all_of(job, app.command_prefix())).collect())
}

/// Prints them, or why they cannot be found, as with an older daemon.
pub(crate) async fn print(app: &App, link: &Link) {
    match find(app, link).await {
        Ok(problems) => problems.iter().for_each(JobProblem::print),
        Err(error) => terminal::warning(&format!("cannot check the jobs: {error:#}")),
    }
}

/// A folder that cannot be read may have some.
pub(super) fn has_jobs(home: &Home) -> bool {
    !jobs::paths(home).is_ok_and(|paths| paths.is_empty())
}

/// For when the daemon is not running.
pub(super) fn warn_that_none_runs(home: &Home) {
    if JobFile::read_all(&jobs::paths(home).unwrap_or_default()).iter().any(JobFile::is_scheduled) {
        terminal::warning("no job runs until the daemon is started again; `clotho service install` keeps it running");
    }
}

/// `2026-01-05T07:00:00+01:00` as `2026-01-05 07:00 +01:00`. Seconds are kept if there are any.
pub(super) fn short_time(time: &str) -> String {
    let Some((local, offset)) = time.split_at_checked("2026-01-05T07:00:00".len()) else { return time.into() };
    format!("{} {offset}", local.strip_suffix(":00").unwrap_or(local).replace('T', " "))
}
