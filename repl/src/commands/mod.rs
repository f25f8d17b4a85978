//! One handler for each command, whether it was typed in a shell or after a slash.

mod acp;
pub(crate) mod background;
mod calls;
pub(crate) mod chats;
mod code;
mod daemon;
mod doctor;
mod flow;
mod help;
pub(crate) mod job_problems;
mod jobs;
mod log_follower;
mod logs;
mod manuals;
pub(crate) mod mcp;
pub(crate) mod model;
mod permissions;
mod pipe;
mod profiles;
mod prompts;
mod resources;
mod resume_hint;
mod runs;
mod secret_users;
pub(crate) mod secrets;
pub(crate) mod skills;
mod tokens;
mod tools;
mod toolsets;
mod traces;
pub(crate) mod trust;
mod ui;
pub(crate) mod undo;
mod uninstall;
pub(crate) mod usage;

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::config::Config;
use clotho_shared::json_output::{self, Printed};

use crate::app::App;
use crate::cli::{Command, McpCommand};
use crate::{Exit, chat, terminal};

pub(crate) async fn run(app: &mut App, command: Command) -> Result<()> {
    match command {
        Command::Agent(turn) if !app.is_repl => chat::print(app, &turn).await,
        command => {
            let owns_run = matches!(command, Command::Flow(_) | Command::Goal { .. });
            let runs_job = matches!(command, Command::Jobs { .. });
            let outcome = interruptible(app, async |app| dispatch(app, command).await).await;
            match app.screen.progress.unfinished_run.take() {
                Some(id) if owns_run || (runs_job && app.is_linked()) => flow::report_stop(app, id).await,
                Some(id) => runs::stop_following(app, &id).await,
                None => {}
            }
            outcome
        }
    }
}

/// Ctrl-C or Esc drops the work, which cancels whatever it had asked of the daemon.
pub(crate) async fn interruptible<T>(app: &mut App, work: impl AsyncFnOnce(&mut App) -> Result<T>) -> Result<T> {
    let interruption = app.input.interruption();
    tokio::select! {
        biased;
        () = interruption => {}
        outcome = work(app) => return outcome,
    }

    app.show_interruption();
    Err(Exit::INTERRUPTED.into())
}

async fn dispatch(app: &mut App, command: Command) -> Result<()> {
    match command {
        Command::Mcp { command, list } => mcp::run(app, command.unwrap_or(McpCommand::List(list)), list).await,
        Command::Tools { query, limit, wait, format } => {
            mcp::import::first_run::offer(app).await?;
            tools::list(app, &query.join(" "), limit, wait, format).await
        }
        Command::Call { tool, arguments, timeout, format } => tools::call(app, tool, arguments, timeout, format).await,
        Command::Pipe { verbs: Some(query), format, .. } | Command::Registry { query, format } => {
            pipe::registry(app, &query.join(" "), format).await
        }
        Command::Pipe { script, timeout, format, .. } => {
            pipe::run(app, script.unwrap_or_default(), timeout, format).await
        }
        Command::Code { script, timeout, format } => code::run(app, script, timeout, format).await,
        Command::Flow(args) => flow::flow(app, args).await,
        Command::Goal { text, dry_run, detach, reporting } => {
            flow::goal(app, text.join(" "), dry_run, detach, reporting).await
        }
        Command::Runs(args) => runs::run(app, args).await,
        Command::Jobs { command, format } => jobs::run(app, command, format).await,
        Command::Skills(format) => skills::list(app, format).await,
        Command::Prompts(format) => prompts::list(app, format).await,
        Command::Resources { resource: None, format } => resources::list(app, format).await,
        Command::Resources { resource: Some(resource), format } => resources::read(app, &resource, format).await,
        Command::Chats { command, limit, format } => chats::run(app, command, limit, format).await,
        Command::Usage { request, all, format } => usage::show(app, request, all, format).await,
        Command::Profiles(format) => profiles::list(app, format),
        Command::Profile(command) => profiles::change(app, command).await,
        Command::Permissions(format) => permissions::show(app, format),
        Command::Permission(command) => permissions::change(app, command).await,
        Command::Secret(command) => secrets::run(app, command).await,
        Command::Token { command, new_token, format } => tokens::run(app, command, new_token, format).await,
        Command::Toolset { command, format } => toolsets::run(app, command, format).await,
        Command::Trust { revoke: false } => trust::grant_all(app),
        Command::Trust { revoke: true } => trust::revoke_all(app),
        Command::Ui(args) => ui::run(app, args).await,
        Command::Status(format) => daemon::status(app, format).await,
        Command::Stop => daemon::stop(app).await.inspect(|()| job_problems::warn_that_none_runs(&app.home)),
        Command::Restart => daemon::restart(app).await,
        Command::Reload => daemon::reload(app).await,
        Command::Doctor(format) => doctor::run(app, format).await,
        Command::Logs { server, follow, lines, format } => {
            logs::print(app, server.as_deref(), lines, follow, format).await
        }
        Command::Calls { filter, follow: false, limit, format } => calls::list(app, filter, limit, format).await,
        Command::Calls { filter, follow: true, limit, format } => calls::follow(app, filter, limit, format).await,
        Command::Help { command, all } => help::print(app, &command, all),
        Command::WriteManuals { folder } if !app.is_repl => manuals::write(&folder),
        Command::Exit => Ok(()),
        Command::Uninstall { purge, yes } if !app.is_repl => uninstall::run(app, purge, yes).await,
        Command::Acp if !app.is_repl => {
            json_output::mark(Printed::Lines);
            acp::run(app).await
        }
        Command::Schema => {
            terminal::print_json(&Config::schema());
            Ok(())
        }
        Command::Completions { shell } => help::print_completions(shell),
        Command::Agent(_)
        | Command::Acp
        | Command::Daemon(_)
        | Command::Service(_)
        | Command::Uninstall { .. }
        | Command::Bundle(_)
        | Command::OldBundle(_)
        | Command::WriteManuals { .. }
        | Command::RunJq
        | Command::Confined => not_in_the_repl(),
    }
}

fn not_in_the_repl() -> Result<()> {
    bail_usage!("that command takes over its process; run it from a shell")
}
