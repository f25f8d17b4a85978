//! The arguments of `mcp add` and `mcp add-json`.

use clap::{Args, ValueEnum};

use super::SandboxChoice;

#[derive(Debug, Args)]
pub struct AddArgs {
    pub(crate) name: String,
    /// The address of a remote server
    #[arg(required_unless_present = "command")]
    url: Option<String>,
    /// Claude Code takes a command without `--` before it, if it has no flags
    #[arg(hide = true)]
    more_words: Vec<String>,
    /// How to reach the server, instead of detecting it
    #[arg(long, short, ignore_case = true)]
    pub(crate) transport: Option<TransportName>,
    /// An environment variable for the command
    #[arg(long, short, value_name = "KEY=VALUE")]
    pub(crate) env: Vec<String>,
    /// A header for the remote server
    #[arg(long, short = 'H', value_name = "NAME: VALUE", conflicts_with = "command")]
    pub(crate) header: Vec<String>,
    #[command(flatten)]
    pub(crate) options: AddOptions,
    /// The command that runs a local server
    #[arg(last = true)]
    pub(crate) command: Vec<String>,
}

impl AddArgs {
    /// The words between the name and `--`.
    pub(crate) fn words(&self) -> Vec<&String> {
        self.url.iter().chain(&self.more_words).collect()
    }
}

#[derive(Debug, Args)]
pub struct AddJsonArgs {
    pub(crate) name: String,
    /// The server's entry, as any MCP client writes it, or - to read that from stdin
    #[arg(value_name = "JSON")]
    pub(crate) entry: String,
    #[command(flatten)]
    pub(crate) options: AddOptions,
}

#[derive(Debug, Clone, Copy, Args)]
pub(crate) struct AddOptions {
    /// Which config file gets the server [default: user]
    #[arg(long, short, ignore_case = true)]
    pub(crate) scope: Option<FileScope>,
    /// Replace a server of the same name, keeping its sandbox and its limits on tools
    #[arg(long)]
    pub(crate) replace: bool,
    #[command(flatten)]
    pub(crate) sandbox: SandboxChoice,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum FileScope {
    User,
    Project,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum TransportName {
    Stdio,
    #[value(alias = "streamable-http", alias = "streamable_http")]
    Http,
    Sse,
}
