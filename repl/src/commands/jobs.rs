//! `jobs`.

use anyhow::Result;
use clotho_shared::jobs::{JobFile, lack_a_service};
use clotho_shared::text::quoted;
use clotho_shared::wire::{DeliveryState, JobDetails, JobInfo, ListJobs, RunJob, RunState, ShowJob};

use super::job_problems::{JobProblem, NO_SERVICE, NO_SERVICE_REMEDY, short_time};
use crate::Exit;
use crate::app::App;
use crate::chat::Progress;
use crate::cli::{Format, JobsCommand, Reporting};
use crate::terminal::{self, Table};

const EXAMPLE: &str = r#"  trigger: { type: cron, expression: "0 7 * * 1-5" }
  prompt: Summarise yesterday's commits in this folder.
  folder: ~/code/web
  allow: ["bash(git log*)"]
  delivery: [{ type: file, path: "reports/{{ run.date }}.md" }]"#;

/// `outer` holds a flag that was typed before the subcommand.
pub(super) async fn run(app: &mut App, command: Option<JobsCommand>, outer: Format) -> Result<()> {
    match command.unwrap_or(JobsCommand::List(outer)) {
        JobsCommand::List(format) => list(app, format.or(outer)).await,
        JobsCommand::Show { name, format } => show(app, &name, format.or(outer)).await,
        JobsCommand::Run { name, verbose, format } => {
            run_now(app, &name, Reporting { verbose, json: format.or(outer).json }).await
        }
        JobsCommand::Enable { name } => set_enabled(app, &name, true).await,
        JobsCommand::Disable { name } => set_enabled(app, &name, false).await,
    }
}

async fn list(app: &mut App, format: Format) -> Result<()> {
    let jobs = app.request(ListJobs { is_thorough: true }).await?.jobs;
    let empty_note = format!("No jobs yet. Each is a YAML file in {}, such as:\n{EXAMPLE}", app.home.jobs().display());
    let row = |job: &JobInfo| vec![job.name.clone(), describe_next(job), describe_last(job)];
    Table::new(&["JOB", "NEXT", "LAST"]).list(&jobs, format, &empty_note, row);
    if format.json {
        return Ok(());
    }

    for job in &jobs {
        JobProblem::all_of(job, app.command_prefix()).iter().for_each(JobProblem::print);
        for warning in job.error.iter().filter(|_| !job.enabled).chain(&job.warnings) {
            terminal::warning(&format!("the job {}: {warning}", job.name));
        }
    }
    note_missing_service(app, &jobs);
    Ok(())
}

fn describe_next(job: &JobInfo) -> String {
    match &job.next {
        Some(time) => short_time(time),
        None if job.enabled => "does not run".into(),
        None => "disabled".into(),
    }
}

fn describe_last(job: &JobInfo) -> String {
    job.last.as_ref().map_or("-".into(), |last| format!("{}, {}", last.status, short_time(&last.at)))
}

fn note_missing_service(app: &App, jobs: &[JobInfo]) {
    if lack_a_service(jobs, &app.home) {
        terminal::advice(&format!("Note: {NO_SERVICE}; run `{NO_SERVICE_REMEDY}`."));
    }
}

/// The output alone goes to stdout, so that it can be piped.
async fn show(app: &mut App, name: &str, format: Format) -> Result<()> {
    let name = JobFile::find(&app.home, name)?.name;
    let details = app.request(ShowJob { name }).await?;
    if format.json {
        terminal::print_json(&details);
        return Ok(());
    }

    let JobDetails { job, output } = details;
    let prefix = app.command_prefix();
    let mut facts = vec![("File", job.file.display().to_string())];
    facts.extend(job.schedule.clone().map(|schedule| ("Schedule", schedule)));
    facts.push(("Next", describe_next(&job)));
    facts.extend(job.error.iter().chain(&job.warnings).map(|problem| ("Problem", problem.clone())));
    facts.extend(job.needs_login.iter().map(|server| ("Login", format!("run `{prefix}mcp auth {}`", quoted(server)))));
    facts.push(("Last", describe_last(&job)));
    if let Some(last) = &job.last {
        facts.extend(last.run.iter().map(|id| ("Steps", format!("{prefix}runs {id}"))));
        facts.extend(last.error.clone().map(|error| ("Error", error)));
        facts.extend(last.deliveries.iter().map(|delivery| ("Delivery", delivery.describe())));
        if let Some(earlier) = job.failure.as_ref().filter(|_| last.failure().is_none()) {
            facts.push(("Earlier", format!("failed, {}: {}", short_time(&earlier.at), earlier.cause)));
        }
    }
    for (label, text) in facts {
        terminal::note(&format!("{label:<8}  {text}"));
    }

    if let Some(output) = output {
        terminal::note("\nThe latest output:");
        terminal::print(&output);
    }
    Ok(())
}

async fn run_now(app: &mut App, name: &str, reporting: Reporting) -> Result<()> {
    let name = JobFile::find(&app.home, name)?.name;
    if !reporting.json {
        app.screen.progress = Progress::new(reporting);
    }
    let ending = app.request(RunJob { name, shows_steps: !reporting.json }).await?;
    let result = &ending.result;
    if reporting.json {
        terminal::print_json(&ending);
    } else {
        terminal::print(ending.output.as_deref().unwrap_or_default());
        for delivery in result.deliveries.iter().filter(|delivery| delivery.status == DeliveryState::Delivered) {
            terminal::note(&format!("Delivered to {}.", delivery.target));
        }
        result.warnings().iter().for_each(|warning| terminal::warning(warning));
    }

    if result.status == RunState::Completed {
        return Ok(());
    }
    terminal::error(&result.failure().unwrap_or_else(|| "the job was cancelled".into()));
    Err(Exit::FAILED.into())
}

async fn set_enabled(app: &mut App, name: &str, is_enabled: bool) -> Result<()> {
    let file = JobFile::find(&app.home, name)?;
    let name = file.name.clone();
    // The edit comes first: a daemon that this command starts would run a job that is overdue.
    file.set_enabled(is_enabled)?;
    let mut jobs = app.request(ListJobs { is_thorough: false }).await?.jobs;
    jobs.retain(|job| job.name == name);
    let Some(job) = jobs.first() else { return Ok(()) };

    match (&job.next, is_enabled) {
        (Some(next), _) => terminal::print(&format!("Enabled {name}. It runs next at {}.", short_time(next))),
        (None, true) => terminal::print(&format!("Enabled {name}, but it does not run.")),
        (None, false) => terminal::print(&format!("Disabled {name}.")),
    }
    if is_enabled {
        job.error.iter().chain(&job.warnings).for_each(|problem| terminal::warning(problem));
    } else if let Some(id) =
        job.last.iter().filter(|last| last.status == RunState::Running).find_map(|last| last.run.as_ref())
    {
        terminal::note(&format!("It is running now; `{}runs cancel {id}` stops that run.", app.command_prefix()));
    }
    note_missing_service(app, &jobs);
    Ok(())
}
