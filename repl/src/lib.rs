//! The client: clotho's commands, and the REPL in which they take a slash.
//!
//! This crate is internal to clotho. Programs use `clotho-gateway`.

mod app;
mod browser;
mod chat;
mod cli;
mod clients;
mod commands;
mod link;
mod login;
mod shell;
mod socket;
mod terminal;

use std::process::ExitCode;

use anyhow::Result;
pub use cli::{Cli, Command, McpCommand};
use clotho_shared::UsageError;

use crate::app::App;

/// A failure that has been shown already, and only has to set the exit code.
#[derive(Debug, thiserror::Error)]
#[error("exit code {0}")]
struct Exit(u8);

impl Exit {
    const DONE: Self = Self(0);
    const FAILED: Self = Self(1);
    const USAGE: Self = Self(2);
    const INTERRUPTED: Self = Self(130);
}

pub fn run(cli: Cli) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut app = App::new(cli.session.clone(), cli.no_daemon)?;
        let outcome = match cli.command {
            Some(command) => commands::run(&mut app, command).await,
            None if cli.print => chat::print(&mut app, &cli.turn).await,
            None => shell::run(&mut app, &cli.turn).await,
        };
        app.disconnect().await;
        outcome
    });

    // A thread may still be waiting for input.
    runtime.shutdown_background();
    outcome
}

/// Shows the error, if there is one. 1 means that the work failed, and 2 means wrong usage.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    ExitCode::from(conclude(outcome.as_ref().err()))
}

/// Ends a command, in a shell or in the REPL, and returns its exit code.
fn conclude(error: Option<&anyhow::Error>) -> u8 {
    let code = error.map_or(Exit::DONE.0, report);
    terminal::end_json(code);
    code
}

/// Prints the error unless it has been shown already, and returns its exit code.
fn report(error: &anyhow::Error) -> u8 {
    if let Some(Exit(code)) = error.downcast_ref() {
        return *code;
    }

    terminal::error(&format!("{error:#}"));
    if error.is::<UsageError>() { Exit::USAGE.0 } else { Exit::FAILED.0 }
}
