//! `help`.

use anyhow::Result;
use clap::CommandFactory;
use clotho_shared::bail_usage;
use clotho_shared::text::did_you_mean;

use crate::app::App;
use crate::cli::{Cli, Slash};
use crate::terminal::{self, Table};

const TYPING: [[&str; 2]; 12] = [
    ["@FILE", "Attach a file, an image or a folder's listing"],
    ["@FILE:10-20", "Attach those lines; put a name with spaces in quotes"],
    ["@server:uri", "Attach a resource"],
    ["/server:prompt", "Run a prompt"],
    ["!COMMAND", "Run it in your shell; the model gets its output with your next message"],
    ["Tab", "Complete a command, a name or a path"],
    ["Alt-Enter", "Start a new line, as a \\ at the end does"],
    ["Up, Ctrl-R", "Recall or search earlier lines"],
    ["Esc, Ctrl-C", "Interrupt the turn"],
    ["Enter in a turn", "Queue the line to be sent next; Up takes it back"],
    ["Ctrl-Z", "Suspend"],
    ["Ctrl-D", "Exit, as Ctrl-C twice does"],
];

pub(super) fn print(app: &App, path: &[String]) -> Result<()> {
    let mut root = if app.is_repl { Slash::described() } else { Cli::command() };
    if app.is_repl && path.is_empty() {
        let mut table = Table::new(&["COMMAND", ""]);
        for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            table.row(&[&format!("/{}", command.get_name()), &about]);
        }
        table.print();
        terminal::print("\nAnything else goes to the model.\n\n");

        let mut table = Table::new(&["TYPE", ""]);
        for row in TYPING {
            table.row(&row);
        }
        table.print();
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
