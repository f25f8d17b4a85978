//! The commands that the parser knows, for tests that cover them all.

use clap::{Command, CommandFactory};
use clotho_repl::Cli;

/// Each command at any depth, with the words that lead to it.
pub(crate) fn every_command() -> Vec<(String, Command)> {
    let mut found = Vec::new();
    let mut pending = vec![(String::new(), Cli::command())];
    while let Some((parent, command)) = pending.pop() {
        for subcommand in command.get_subcommands() {
            let path = format!("{parent} {}", subcommand.get_name()).trim().to_owned();
            found.push((path.clone(), subcommand.clone()));
            pending.push((path, subcommand.clone()));
        }
    }
    found
}

/// The paths of those that are neither hidden nor the old name of a command under `bundle`.
pub(crate) fn visible_commands() -> Vec<String> {
    let commands = every_command();
    let is_old = |path: &String| commands.iter().any(|(other, _)| *other == format!("bundle {path}"));
    let visible = commands.iter().filter(|(path, command)| !command.is_hide_set() && !is_old(path));
    visible.map(|(path, _)| path.clone()).collect()
}
