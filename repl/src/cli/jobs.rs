//! The commands under `jobs`.

use clap::Subcommand;

use super::Format;

#[derive(Debug, Subcommand)]
pub enum JobsCommand {
    /// List the jobs, with their next times, last results and problems
    List(Format),
    /// Show how a job's last run ended, and its output
    Show {
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Run a job now, as its schedule would, and deliver its output
    Run {
        name: String,
        /// Show each tool call on stderr
        #[arg(long)]
        verbose: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Let a job run on its schedule, from now on
    Enable { name: String },
    /// Keep a job from running on its schedule
    Disable { name: String },
}
