//! The commands of the REPL: its own, and those of the shell.

use std::ffi::OsString;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clotho_shared::bundle::BundleCommand;
use clotho_shared::text::did_you_mean;
use clotho_shared::{bail_usage, json_output};

use super::help::{Place, shown_slash_commands};
use super::parse::{JSON, accepting_json, mentions_json};
use super::{Command, Format, usage_error};

/// What may follow a slash in the REPL.
#[derive(Debug, Parser)]
#[command(name = "/", multicall = true, disable_help_subcommand = true)]
#[expect(clippy::large_enum_variant, reason = "one exists at a time")]
pub(crate) enum Slash {
    /// Start a new chat, or resume a saved one
    Chat {
        #[arg(value_name = "new | ID")]
        which: Option<String>,
    },
    /// Show this chat's model and the choices, or switch it to another
    Model {
        #[arg(value_name = "PROFILE | PROVIDER/MODEL")]
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Start a new chat; the old one stays saved
    #[command(alias = "new")]
    Clear,
    /// Show what is using the model's context window
    Context(Format),
    /// Replace the chat so far with a summary
    Compact,
    /// Take back the last turn's changes to files
    Undo,
    /// List this chat's background commands
    Ps(Format),
    /// Stop a background command
    Kill { id: u64 },
    #[command(flatten)]
    Command(Command),
}

impl Slash {
    /// Commands that take over the process, and so have no place in the REPL.
    const SHELL_ONLY: &[&str] = &[
        "acp",
        "agent",
        "bundle",
        "completions",
        "confined",
        "daemon",
        "run-jq",
        "schema",
        "service",
        "uninstall",
        "write-manuals",
    ];

    pub(super) fn definition() -> clap::Command {
        Self::command().mut_subcommands(accepting_json)
    }

    /// Whether the parser knows this name, which may be that of a command for the shell alone.
    pub(crate) fn is_known(name: &str) -> bool {
        Self::command().find_subcommand(name).is_some()
    }

    pub(crate) fn works_in_repl(name: &str) -> bool {
        Self::has_subcommand(name) && !Self::SHELL_ONLY.contains(&name) && !BundleCommand::has_subcommand(name)
    }

    /// Parses the words after a slash. Help and mistakes are printed, and come back as an exit code.
    pub(crate) fn from_words(name: &str, arguments: Vec<String>) -> Result<Self> {
        let mut words: Vec<OsString> = [name.into()].into_iter().chain(arguments).map(Into::into).collect();
        // The whole REPL may have been started with the flag.
        if json_output::is_on() && !mentions_json(&words) {
            words.insert(1, "--json".into());
        }

        let parsed = Self::definition().try_get_matches_from(&words);
        let has_flag = |matches: &clap::ArgMatches| matches.subcommand().is_some_and(|(_, own)| own.get_flag(JSON));
        if parsed.as_ref().map_or_else(|_| mentions_json(&words), has_flag) {
            json_output::begin();
        }

        if !Self::is_known(name) {
            let hint = did_you_mean(name, shown_slash_commands().get_subcommands().map(clap::Command::get_name));
            bail_usage!("there is no command /{name}{hint}; /help lists them");
        }
        let command = parsed.and_then(|matches| Self::from_arg_matches(&matches));
        command.map_err(|error| usage_error::show(error, Place::Repl, &words))
    }
}
