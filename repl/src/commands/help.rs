//! `help`.

use anyhow::Result;
use clap::CommandFactory;
use clotho_shared::bail_usage;
use clotho_shared::text::did_you_mean;

use crate::app::App;
use crate::cli::{Cli, Slash};
use crate::terminal::{self, Table};

const REPL_HELP: &str = "\nAnything else goes to the model. /server:prompt runs a prompt, and @server:uri attaches a resource.\n\
                    Tab completes. Alt-Enter, or a \\ at the end, starts a new line. Ctrl-C cancels; Ctrl-D exits.";

pub(super) fn print(app: &App, path: &[String]) -> Result<()> {
    let mut root = if app.is_repl { Slash::described() } else { Cli::command() };
    if app.is_repl && path.is_empty() {
        let mut table = Table::new(&["COMMAND", ""]);
        for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            table.row(&[&format!("/{}", command.get_name()), &about]);
        }
        table.print();
        terminal::print(REPL_HELP);
        return Ok(());
    }

    root.build();
    let mut command = &root;
    for word in path.iter().map(|word| word.trim_start_matches('/')) {
        let hint = did_you_mean(word, command.get_subcommands().map(clap::Command::get_name));
        let Some(found) = command.find_subcommand(word) else { bail_usage!("there is no command `{word}`{hint}") };
        command = found;
    }

    terminal::print(&command.clone().render_help().to_string());
    Ok(())
}
