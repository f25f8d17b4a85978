//! The arguments of `clotho daemon`, which `repl` parses and the gateway takes.

use crate::config::ListenAddress;

/// How `clotho daemon` runs.
#[derive(Debug, Clone, clap::Args)]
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
