//! The commands of the REPL: its own, and those of the shell.

use clap::{CommandFactory, Parser, Subcommand};
use clotho_shared::bundle::BundleCommand;

use super::{Command, Format};

/// What may follow a slash in the REPL.
#[derive(Debug, Parser)]
#[command(name = "/", multicall = true, disable_help_subcommand = true)]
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
    const SHELL_ONLY: [&'static str; 9] =
        ["run-jq", "acp", "agent", "completions", "confined", "daemon", "schema", "service", "uninstall"];

    /// The commands as the REPL's help and completion show them.
    pub(crate) fn described() -> clap::Command {
        Self::command().mut_subcommands(|command| {
            let is_hidden =
                Self::SHELL_ONLY.contains(&command.get_name()) || BundleCommand::has_subcommand(command.get_name());
            command.hide(is_hidden)
        })
    }
}
