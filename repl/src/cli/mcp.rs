//! The commands under `mcp`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use clotho_shared::UsageError;
use clotho_shared::wire::Expose;

use super::{AddArgs, AddJsonArgs, FileScope, Format, SandboxArgs, SandboxChoice, typed_path};
use crate::clients::OtherClient;

#[derive(Debug, Clone, Copy, Default, Args)]
pub struct ListArgs {
    /// Wait until every server has finished starting
    #[arg(long)]
    pub(crate) wait: bool,
    /// Wait, and exit with 1 unless every enabled server works
    #[arg(long)]
    pub(crate) check: bool,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Debug, Subcommand)]
pub enum McpCommand {
    /// Show each server's state
    List(ListArgs),
    /// Show one server: its entry, state, sandbox, login, tools and last error
    Get {
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Search the MCP Registry by name
    Search {
        #[arg(required = true)]
        query: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Install a server from the MCP Registry or a file, pinned and sandboxed
    Install(super::InstallArgs),
    /// Show and apply newer versions of installed servers
    Update(super::UpdateArgs),
    /// Add a server by its URL or its command, and start it
    Add(AddArgs),
    /// Add a server from its JSON entry, and start it
    AddJson(AddJsonArgs),
    /// Remove a server from the config
    Remove {
        name: String,
        /// Which config file has the server [default: user]
        #[arg(long, short, ignore_case = true)]
        scope: Option<FileScope>,
    },
    /// Enable a server
    Enable { name: String },
    /// Disable a server, and keep its config entry
    Disable { name: String },
    /// Confine a local server, or add to what its sandbox allows
    Sandbox(SandboxArgs),
    /// Restart a server, with this shell's environment variables
    Restart(Target),
    /// Log in to a server
    #[command(alias = "login")]
    Auth {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        login_options: LoginOptions,
    },
    /// Revoke a login, and delete it
    Logout { name: String },
    /// Import servers from other MCP clients, or from one file
    Import(ImportArgs),
    /// Print the servers as mcpServers JSON, without their secrets
    Export,
    /// Show how tools' definitions have changed since they were first seen or approved
    Diff {
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Accept those changes
    Approve(Target),
    /// Serve every server's tools as one MCP server on stdio
    Serve {
        #[command(flatten)]
        serve_options: ServeOptions,
        /// Serve as if started in this folder
        #[arg(long, value_name = "DIR")]
        project: Option<PathBuf>,
        /// Skip the servers in this project file, because the client loads them itself
        #[arg(long, value_name = "FILE")]
        skip: Vec<String>,
    },
    /// Add clotho to another MCP client's config
    Connect(ConnectArgs),
    /// Undo `connect`
    Disconnect {
        #[arg(ignore_case = true)]
        client: OtherClient,
        /// Do not ask for confirmation
        #[arg(long, short)]
        yes: bool,
    },
    /// Serve one folder, read-only, as an MCP server on stdio
    Files {
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Debug, Args)]
pub struct ImportArgs {
    #[arg(value_parser = typed_path())]
    pub(crate) file: Option<PathBuf>,
    /// Only show what would be added
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    pub(crate) yes: bool,
    #[command(flatten)]
    pub(crate) sandbox: SandboxChoice,
}

#[derive(Debug, Args)]
pub struct ServeOptions {
    /// Serve only this toolset
    #[arg(long, value_name = "NAME")]
    pub(crate) toolset: Option<String>,
    /// Serve only tools that their server marks as read-only
    #[arg(long)]
    pub(crate) read_only: bool,
    /// Which tools the client sees
    #[arg(long, value_enum, default_value_t)]
    pub(crate) expose: Expose,
    /// Serve pipelines as toolflow does, with get, and with read and write in the client's folder
    #[arg(long)]
    pub(crate) toolflow: bool,
    /// Answer a call that takes longer with an id for the tool wait_for_result, and let it go on
    #[arg(long, value_name = "SECONDS", value_parser = super::values::detach_after)]
    pub(crate) detach_after: Option<Duration>,
}

impl ServeOptions {
    pub(crate) fn check(&self) -> Result<(), UsageError> {
        let other = match self.expose {
            Expose::Search => "search",
            Expose::Code => "code",
            Expose::All | Expose::Pipeline => return Ok(()),
        };
        if self.toolflow {
            return Err(UsageError(format!("--toolflow serves pipelines, so it cannot go with --expose {other}")));
        }
        Ok(())
    }
}

#[derive(Debug, Args)]
pub struct ConnectArgs {
    #[arg(ignore_case = true)]
    pub(crate) client: OtherClient,
    #[command(flatten)]
    pub(crate) serve_options: ServeOptions,
    /// Only print the entry
    #[arg(long)]
    pub(crate) print: bool,
    /// Disable the client's own entries for servers that clotho serves
    #[arg(long)]
    pub(crate) replace: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    pub(crate) yes: bool,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub struct Target {
    pub(crate) name: Option<String>,
    /// Every server that this applies to
    #[arg(long)]
    pub(crate) all: bool,
}

#[derive(Debug, Clone, Copy, Args)]
pub struct LoginOptions {
    /// Print the login URL instead of opening it; you can paste back the URL that the browser is redirected to
    #[arg(long)]
    pub(crate) no_browser: bool,
    /// Enter a short code on any device
    #[arg(long)]
    pub(crate) device: bool,
}
