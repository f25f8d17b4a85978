//! The arguments of `ui`.

use clap::Args;

use super::Format;

#[derive(Debug, Args)]
pub struct UiArgs {
    /// Only print the address
    #[arg(long)]
    pub(crate) no_browser: bool,
    /// Listen on this port of 127.0.0.1 [default: the last one, or any that is free]
    #[arg(long, value_name = "PORT")]
    pub(crate) port: Option<u16>,
    /// Close the dashboard, and end every login to it
    #[arg(long, conflicts_with_all = ["no_browser", "port", "json"])]
    pub(crate) stop: bool,
    #[command(flatten)]
    pub(crate) format: Format,
}
