//! What is shown for a line that clap does not accept, which includes a request for help.

use std::ffi::OsString;

use clap::CommandFactory;
use clap::error::{ContextKind, ErrorKind};
use clotho_shared::json_output;

use super::help::{Help, Place};
use super::{Cli, subcommands};
use crate::{Exit, terminal};

/// Prints the help or the mistake, and returns the exit code.
pub(super) fn show(error: clap::Error, place: Place, words: &[OsString]) -> anyhow::Error {
    match error.kind() {
        ErrorKind::DisplayVersion => terminal::print(&error.to_string()),
        ErrorKind::DisplayHelp => terminal::print_lines(&Help::new(place).for_line(words)),
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            terminal::note_lines(&Help::new(place).for_line(words));
            json_output::add_error("a subcommand is missing; --help lists them");
            return Exit::USAGE.into();
        }
        _ => {
            let error = match subcommands::suggestion(&error, place, words) {
                Some(message) => clap::Error::raw(error.kind(), message + "\n"),
                None => with_remedy(error, place),
            };
            print_mistake(&error);
            return Exit::USAGE.into();
        }
    }
    Exit::DONE.into()
}

/// Our own messages are one line, which is wrapped like any error. clap's have their own layout.
fn print_mistake(error: &clap::Error) {
    let text = error.to_string();
    if text.lines().count() == 1 {
        terminal::error(without_usage(&text));
    } else {
        _ = error.print();
        json_output::add_error(without_usage(&text));
    }
}

fn without_usage(message: &str) -> &str {
    let end = message.find("\n\nUsage:").or_else(|| message.find("\n\nFor more information"));
    message[..end.unwrap_or(message.len())].trim_start_matches("error: ").trim_end()
}

/// Replaces clap's own advice where that would mislead, or would print a secret.
fn with_remedy(error: clap::Error, place: Place) -> clap::Error {
    if error.kind() != ErrorKind::UnknownArgument {
        return error;
    }

    let usage = error.get(ContextKind::Usage).map(ToString::to_string).unwrap_or_default();
    let argument = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let is_global_flag = Cli::command()
        .get_arguments()
        .any(|flag| flag.is_global_set() && flag.get_long() == argument.strip_prefix("--"));

    let remedy = if is_global_flag && place == Place::Repl {
        "that flag applies to a whole session, so give it when you start clotho; /permission and /profile work here"
    } else if usage.contains("secret set") {
        "give only the name; the value is asked for, or read from stdin"
    } else if error.get(ContextKind::SuggestedArg).is_some() {
        return error;
    } else if usage.contains("mcp add ") {
        "put `--` before a command, as in `mcp add NAME -- npx -y PACKAGE`; a URL takes only --header"
    } else if usage.contains("clotho uninstall") {
        "this uninstalls clotho itself, and takes only --purge and --yes; `clotho mcp remove NAME` removes a server"
    } else if usage.contains("call ") {
        "a tool's arguments are key=value words, as in: call TOOL message=hi"
    } else {
        return error;
    };
    clap::Error::raw(error.kind(), format!("{remedy}\n"))
}
