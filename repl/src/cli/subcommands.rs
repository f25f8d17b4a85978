//! Other programs' words for our subcommands, as in `mcp rm` and `chats list`.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{Command, CommandFactory};

use super::Cli;
use super::help::{Place, new_path};
use super::parse::{JSON, command_path};

/// The words of each row mean the same.
const SYNONYMS: [&[&str]; 5] = [
    &["list", "ls", "status"],
    &["get", "show", "info", "inspect"],
    &["remove", "rm", "delete", "uninstall"],
    &["update", "upgrade"],
    &["auth", "login", "signin"],
];

/// The subcommand that has this name, or one that means the same.
pub(super) fn find<'a>(parent: &'a Command, typed: &str) -> Option<&'a Command> {
    let synonyms = SYNONYMS.into_iter().find(|row| row.contains(&typed)).unwrap_or_default();
    parent.find_subcommand(typed).or_else(|| synonyms.iter().find_map(|word| parent.find_subcommand(word)))
}

/// What to say instead of clap's complaint about the word after a command. clap compares only letters, and so
/// answers `mcp uninstall` with `install`.
pub(super) fn suggestion(error: &clap::Error, place: Place, words: &[OsString]) -> Option<String> {
    let typed = match error.kind() {
        ErrorKind::InvalidSubcommand => error.get(ContextKind::InvalidSubcommand)?.to_string(),
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg)?.to_string(),
        _ => return None,
    };
    let [name] = <[String; 1]>::try_from(command_path(place, words)).ok()?;

    let meant = meant(Cli::command().find_subcommand(&name)?, &typed)?;
    Some(format!("there is no command `{name} {typed}`; did you mean `{}{meant}`?", place.prefix()))
}

fn meant(command: &Command, typed: &str) -> Option<String> {
    let name = command.get_name();
    if let Some(subcommand) = find(command, typed) {
        return Some(format!("{name} {}", subcommand.get_name()));
    }

    let has_json = command.get_arguments().any(|argument| argument.get_id() == JSON);
    let is_listing = has_json && command.get_positionals().next().is_none();
    match typed {
        "list" | "ls" if is_listing => Some(new_path(name).unwrap_or(&[name]).join(" ")),
        "tools" | "call" | "logs" if name == "mcp" => Some(typed.into()),
        _ => None,
    }
}
