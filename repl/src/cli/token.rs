//! The arguments and the subcommands of `token`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use clotho_shared::access::lifetime;

use super::{Format, typed_path};

#[derive(Debug, Subcommand)]
pub enum TokenCommand {
    /// List the tokens by their ids
    List(Format),
    /// Revoke a token, and end its sessions
    Revoke { id: String },
}

/// What a new token may do.
#[derive(Debug, Default, PartialEq, Args)]
pub struct NewToken {
    /// Limit the token to this toolset
    #[arg(long, value_name = "NAME")]
    pub(crate) toolset: Option<String>,
    /// Limit the token to tools that their server marks as read-only
    #[arg(long)]
    pub(crate) read_only: bool,
    /// Refuse the token after this time, such as 12h or 30d
    #[arg(long, value_name = "DURATION", value_parser = lifetime)]
    pub(crate) expires: Option<Duration>,
    /// Serve its clients pipelines as toolflow does, with get, and with read and write in this folder
    #[arg(long, value_name = "DIR", value_parser = typed_path())]
    pub(crate) toolflow: Option<PathBuf>,
}
