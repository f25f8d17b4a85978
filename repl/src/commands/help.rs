//! `help` and `completions`.

use anyhow::Result;
use clap_complete::Shell;

use crate::app::App;
use crate::cli::help::{Help, shown_commands};
use crate::terminal;

pub(super) fn print(app: &App, path: &[String], all: bool) -> Result<()> {
    let help = Help::new(app.place());
    let path: Vec<_> = path.iter().map(|word| word.trim_start_matches('/')).collect();
    terminal::print_lines(&if all { help.everything() } else { help.for_command(&path)? });
    Ok(())
}

pub(super) fn print_completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut shown_commands(), "clotho", &mut script);
    terminal::write(String::from_utf8(script)?);
    Ok(())
}
