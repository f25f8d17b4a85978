//! The arguments of `clotho daemon`, which `repl` parses and the gateway takes.

use std::ffi::OsString;

use clap::{Args, FromArgMatches};

use crate::config::ListenAddress;

/// How `clotho daemon` runs.
#[derive(Debug, Clone, Args)]
pub struct DaemonOptions {
    /// Also serve MCP over HTTP, at /mcp on this address or loopback port
    #[arg(long, value_name = "ADDR")]
    pub http: Option<ListenAddress>,
    /// Do not require a bearer token over HTTP; allowed only on loopback
    #[arg(long)]
    pub http_no_auth: bool,
    /// A client started it, and it must outlive that client's terminal
    #[arg(long, hide = true)]
    pub detached: bool,
    /// Serve only the socket on stdin, and end with it
    #[arg(long, hide = true)]
    pub private: bool,
}

impl DaemonOptions {
    /// `None` for anything but these options, such as `--help` or a mistake, which the whole command line explains.
    pub fn from_words(words: &[OsString]) -> Option<Self> {
        let command = Self::augment_args(clap::Command::new("daemon").no_binary_name(true));
        Self::from_arg_matches(&command.try_get_matches_from(words).ok()?).ok()
    }
}
