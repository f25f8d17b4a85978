//! The arguments of the commands that ask a model.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use clotho_shared::wire::IfUnknown;

use super::{Format, seconds, typed_path};

#[derive(Debug, Clone, Default, Args)]
pub struct TurnArgs {
    /// The first message
    pub(crate) prompt: Vec<String>,
    /// Resume a saved chat
    #[arg(long, value_name = "ID")]
    pub(crate) chat: Option<String>,
    /// Resume this folder's latest chat
    #[arg(short = 'c', long = "continue", conflicts_with = "chat")]
    pub(crate) continues: bool,
    /// Cancel a turn after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub(crate) timeout: Option<Duration>,
    #[command(flatten)]
    pub(crate) reporting: Reporting,
}

#[derive(Debug, Clone, Copy, Default, Args)]
pub struct Reporting {
    /// Show the servers and each tool call on stderr
    #[arg(long)]
    pub(crate) verbose: bool,
    /// Print events as JSON, one per line
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub struct FlowArgs {
    #[arg(required_unless_present = "resume", value_parser = typed_path())]
    pub(crate) file: Option<PathBuf>,
    /// Give one of the workflow's inputs a value
    #[arg(long = "input", value_name = "KEY=VALUE")]
    pub(crate) inputs: Vec<String>,
    /// Leave the run to the daemon, and print its id
    #[arg(long)]
    pub(crate) detach: bool,
    /// Check the workflow file without running it
    #[arg(long, conflicts_with_all = ["resume", "detach"])]
    pub(crate) check: bool,
    /// Resume a run that did not complete, with its folder and inputs
    #[arg(long, value_name = "ID")]
    pub(crate) resume: Option<String>,
    /// What to do about a step whose outcome is unknown, instead of asking
    #[arg(long, requires = "resume", value_name = "CHOICE")]
    pub(crate) if_unknown: Option<IfUnknown>,
    #[command(flatten)]
    pub(crate) reporting: Reporting,
}

#[derive(Debug, Args)]
pub struct RunsArgs {
    #[command(subcommand)]
    pub(crate) command: Option<RunsCommand>,
    /// A run's id, or the start of that
    pub(crate) id: Option<String>,
    /// Show the run's progress until it ends, and print its answer
    #[arg(short, long, requires = "id")]
    pub(crate) follow: bool,
    /// With --follow, also show each tool call
    #[arg(long, requires = "follow")]
    pub(crate) verbose: bool,
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub(crate) limit: usize,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Debug, Subcommand)]
pub(crate) enum RunsCommand {
    /// Cancel a run, which can then be resumed
    Cancel {
        /// Its id, or the start of that
        id: String,
    },
    /// List the latest runs, as `runs` does
    #[command(hide = true)]
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show a run, as `runs ID` does
    #[command(hide = true)]
    Show {
        /// Its id, or the start of that
        id: String,
        #[command(flatten)]
        format: Format,
    },
}
