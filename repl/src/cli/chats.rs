//! The subcommands of `chats`.

use clap::Subcommand;

use super::Format;

#[derive(Debug, Subcommand)]
pub enum ChatsCommand {
    /// Print a whole chat
    Show {
        /// Its id, or the start of that
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// List the chats that contain a text, in any letter case
    Search {
        #[arg(required = true)]
        text: Vec<String>,
        /// Show at most this many [default: 20]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        #[command(flatten)]
        format: Format,
    },
    /// Delete a chat
    Delete {
        /// Its id, or the start of that
        id: String,
    },
}
