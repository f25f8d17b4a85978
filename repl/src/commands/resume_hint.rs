//! The command that resumes a run, as it is suggested to the user.

use clotho_shared::text::quoted;
use clotho_shared::wire::{RunInfo, SECRET_PLACEHOLDER};

use crate::app::App;
use crate::terminal;

/// Says how to resume a run. A script cannot be asked about unknown outcomes, so its command has a choice already.
pub(super) fn resume_hint(app: &App, run: &RunInfo) -> String {
    if let Some(job) = &run.job {
        return rerun_hint(app, job);
    }

    let mut resumes = "resumes it".to_owned();
    if run.folder.is_none() {
        resumes += " from the folder where it began";
    }
    if !run.secret_inputs.is_empty() {
        resumes += &format!(", with your value in place of {SECRET_PLACEHOLDER}");
    }

    let command = resume_command(app, run);
    if run.unknown_outcomes.is_empty() || terminal::has_user() {
        return format!("`{command}` {resumes}");
    }
    format!(
        "`{command} --if-unknown repeat` {resumes}. That repeats {}, whose outcome is unknown; `--if-unknown skip` \
         counts it as done instead",
        run.unknown_outcomes.join(", ")
    )
}

/// A job's run is never resumed.
pub(super) fn rerun_hint(app: &App, job: &str) -> String {
    format!("`{}jobs run {}` runs its job again", app.command_prefix(), quoted(job))
}

/// For a run whose record cannot be asked for, as when the daemon has gone. It may be a job's.
pub(super) fn indirect_resume_hint(app: &App, id: &str) -> String {
    format!("`{}runs {id}` shows how to continue", app.command_prefix())
}

/// A slash command takes no session flags, so it serves only if the REPL has those that the run had.
fn resume_command(app: &App, run: &RunInfo) -> String {
    let own_flags = app.options.to_flags();
    let mut words = Vec::new();
    if app.is_repl && run.flags.iter().all(|flag| own_flags.contains(flag)) {
        words.push(format!("/flow --resume {}", run.id));
    } else {
        // The shell that it is pasted into may not have the variable.
        if !app.home.is_default() {
            words.push(format!("CLOTHO_HOME={}", quoted(&app.home.path().to_string_lossy())));
        }
        words.push(format!("clotho flow --resume {}", run.id));
        let has_recorded_flags = run.folder.is_some() || !run.flags.is_empty();
        words.extend_from_slice(if has_recorded_flags { &run.flags } else { &own_flags });
        words.extend(app.is_private.then(|| "--no-daemon".into()));
    }
    words.extend(run.secret_inputs.iter().map(|name| format!("--input {name}={SECRET_PLACEHOLDER}")));
    words.join(" ")
}
