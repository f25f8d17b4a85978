//! The arguments of `mcp install` and `mcp update`.

use std::path::PathBuf;

use clap::Args;

use super::{Format, typed_path};

#[derive(Debug, Args)]
pub struct InstallArgs {
    /// A full name from `mcp search`, or the path of a server.json or a .mcpb bundle
    #[arg(value_name = "NAME | FILE", value_parser = typed_path())]
    pub(crate) source: PathBuf,
    /// The server's name in the config
    #[arg(long)]
    pub(crate) name: Option<String>,
    #[command(flatten)]
    pub(crate) settings: SettingArgs,
    /// Connect to the publisher's address
    #[arg(long, conflicts_with = "local")]
    pub(crate) remote: bool,
    /// Run a package on this machine
    #[arg(long)]
    pub(crate) local: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    pub(crate) yes: bool,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Debug, Args)]
pub struct UpdateArgs {
    /// One server; by default, all that were installed
    pub(crate) name: Option<String>,
    #[command(flatten)]
    pub(crate) settings: SettingArgs,
    /// Do not ask for confirmation
    #[arg(long, short)]
    pub(crate) yes: bool,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct SettingArgs {
    /// Give one of the server's settings
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
    /// Take a setting from an environment variable, which keeps a secret out of `ps` and your history
    #[arg(long, value_name = "KEY[=VARIABLE]")]
    pub(crate) set_from_env: Vec<String>,
}
