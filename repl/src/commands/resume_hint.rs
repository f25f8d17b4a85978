//! The command that resumes a run, as it is suggested to the user.

use clotho_shared::text::quoted;
use clotho_shared::wire::RunInfo;

use crate::app::App;
use crate::terminal;

/// Says how to resume a run. A script cannot be asked about unknown outcomes, so its command has a choice already.
pub(super) fn resume_hint(app: &App, run: &RunInfo) -> String {
    if let Some(job) = &run.job {
        return format!("`{}jobs run {}` runs its job again", app.command_prefix(), quoted(job));
    }
    let command = resume_command(app, run);
    if run.unknown_outcomes.is_empty() || terminal::has_user() {
        return format!("`{command}` resumes it");
    }
    format!(
        "`{command} --if-unknown repeat` resumes it. That repeats {}, whose outcome is unknown; `--if-unknown skip` \
         counts it as done instead",
        run.unknown_outcomes.join(", ")
    )
}

/// For a run of this client whose record cannot be asked for, as when the daemon has gone.
pub(super) fn own_run(app: &App, id: String) -> RunInfo {
    RunInfo { id, flags: app.options.to_flags(), ..RunInfo::default() }
}

/// A slash command takes no session flags, so it serves only if the REPL has those that the run had.
fn resume_command(app: &App, run: &RunInfo) -> String {
    let own_flags = app.options.to_flags();
    let is_slash = app.is_repl && run.flags.iter().all(|flag| own_flags.contains(flag));

    let mut words = vec![if is_slash { "/flow" } else { "clotho flow" }.to_owned(), format!("--resume {}", run.id)];
    if !is_slash {
        // A run in version 1 has recorded none.
        words.extend_from_slice(if run.folder.is_some() { &run.flags } else { &own_flags });
        words.extend(app.is_private.then(|| "--no-daemon".into()));
    }
    words.extend(run.secret_inputs.iter().map(|name| format!("--input {}", quoted(&format!("{name}=SECRET")))));
    words.join(" ")
}
