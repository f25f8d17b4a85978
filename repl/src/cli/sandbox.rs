//! The flags that set a server's sandbox.

use clap::Args;
use clotho_shared::UsageError;
use clotho_shared::config::Network;

use super::Target;

#[derive(Debug, Args)]
pub struct SandboxArgs {
    #[command(flatten)]
    pub(crate) target: Target,
    /// Run it without a sandbox
    #[arg(long, conflicts_with_all = ["reset", "read", "write", "network", "sockets", "bus", "remove"])]
    pub(crate) off: bool,
    /// Start again from the default sandbox, which has no lists
    #[arg(long, conflicts_with = "remove")]
    pub(crate) reset: bool,
    /// Add a path that it may read; with any path listed, your other files are hidden
    #[arg(long, value_name = "PATH", value_parser = path)]
    pub(crate) read: Vec<String>,
    /// Add a path that it may read and write
    #[arg(long, value_name = "PATH", value_parser = path)]
    pub(crate) write: Vec<String>,
    /// Add hosts that it may reach, as host, *.host or host:port; or allow none, or all
    #[arg(long, value_name = "none|all|HOST,…", value_parser = network)]
    pub(crate) network: Vec<Network>,
    /// Let it connect to Unix sockets though files or the network are limited
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(crate) sockets: Option<bool>,
    /// Let it use the session bus, for the keyring
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(crate) bus: Option<bool>,
    /// Take a path or a host off its list
    #[arg(long, value_name = "PATH|HOST")]
    pub(crate) remove: Vec<String>,
}

/// For servers that are being added. On a terminal, giving neither flag asks.
#[derive(Debug, Clone, Copy, Default, Args)]
pub(crate) struct SandboxChoice {
    /// Run a local server in a sandbox, which hides your logins from it
    #[arg(long, conflicts_with = "no_sandbox")]
    sandbox: bool,
    /// Run a local server without a sandbox
    #[arg(long)]
    no_sandbox: bool,
}

impl SandboxChoice {
    pub(crate) fn given(self) -> Option<bool> {
        (self.sandbox || self.no_sandbox).then_some(self.sandbox)
    }
}

/// The server runs in another folder, so a relative path is made absolute. `~` and variables are for it to expand.
pub(crate) fn path(typed: &str) -> std::io::Result<String> {
    if typed == "~" || typed.starts_with("~/") || typed.starts_with('$') {
        return Ok(typed.into());
    }
    let absolute: std::path::PathBuf = std::path::absolute(typed)?.components().collect();
    Ok(absolute.display().to_string())
}

fn network(typed: &str) -> Result<Network, UsageError> {
    match typed.trim().to_lowercase().as_str() {
        "all" => Ok(Network::All),
        "none" => Ok(Network::None),
        hosts => hosts.split(',').map(str::parse).collect::<Result<_, _>>().map(Network::Hosts),
    }
}
