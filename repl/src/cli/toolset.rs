//! The commands under `toolset`.

use clap::Subcommand;
use clap::builder::NonEmptyStringValueParser;
use clotho_shared::Selector;

use super::Format;

#[derive(Debug, Subcommand)]
pub enum ToolsetCommand {
    /// List the toolsets
    List(Format),
    /// List the tools that a toolset grants, and those that it leaves out
    Show {
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Add a toolset to the config
    Add {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        name: String,
        /// A server, a tool or a glob
        #[arg(value_name = "SELECTOR", required_unless_present = "read_only")]
        selectors: Vec<Selector>,
        /// Grant only tools that their server marks as read-only
        #[arg(long)]
        read_only: bool,
    },
    /// Remove a toolset; its tokens and clients then get nothing
    Remove { name: String },
}
