//! Every command, defined once. The shell, the REPL, help and completion all come from here.

mod add;
mod chats;
pub(crate) mod help;
mod install;
mod jobs;
mod mcp;
mod parse;
mod sandbox;
mod settings;
mod slash;
mod subcommands;
mod suggestions;
mod token;
mod toolset;
mod turn;
mod ui;
mod usage_error;
mod values;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use add::{AddArgs, AddJsonArgs, AddOptions, FileScope, TransportName};
pub(crate) use chats::ChatsCommand;
use clap::{Args, Parser, Subcommand};
use clotho_shared::DaemonOptions;
use clotho_shared::bundle::BundleCommand;
use clotho_shared::service::ServiceCommand;
use clotho_shared::wire::{CallFilter, GetUsage, SessionOptions};
pub(crate) use install::{InstallArgs, SettingArgs, UpdateArgs};
pub(crate) use jobs::JobsCommand;
pub use mcp::McpCommand;
pub(crate) use mcp::{ConnectArgs, ImportArgs, ListArgs, LoginOptions, ServeOptions, Target};
pub(crate) use sandbox::{SandboxArgs, SandboxChoice, path as sandbox_path};
pub(crate) use settings::{NewProfile, PermissionCommand, ProfileCommand, SecretCommand};
pub(crate) use slash::Slash;
pub(crate) use token::{NewToken, TokenCommand};
pub(crate) use toolset::ToolsetCommand;
pub(crate) use turn::{FlowArgs, Reporting, RunsArgs, RunsCommand, TurnArgs};
pub(crate) use ui::UiArgs;
use values::{seconds, typed_path};

/// One daemon for your MCP servers and logins, and a REPL to chat with their tools
#[derive(Debug, Parser)]
#[command(name = "clotho", version, disable_help_subcommand = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Send one prompt, print the answer and exit
    #[arg(short, long)]
    pub(crate) print: bool,
    #[command(flatten)]
    pub(crate) turn: TurnArgs,
    #[command(flatten)]
    pub(crate) session: SessionOptions,
    /// Use a private gateway that ends with this command
    #[arg(long, global = true, help_heading = "Session options")]
    pub(crate) no_daemon: bool,
}

#[derive(Debug, Clone, Copy, Default, Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// For a flag that may be typed before or after a subcommand.
    pub(crate) fn or(self, other: Self) -> Self {
        Self { json: self.json || other.json }
    }
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List and manage servers, and log in to them
    Mcp {
        #[command(subcommand)]
        command: Option<McpCommand>,
        #[command(flatten)]
        list: ListArgs,
    },
    /// List tools, search them, or show one by its exact name
    Tools {
        query: Vec<String>,
        /// Show at most this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        /// Wait until search by meaning covers every tool
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Call one tool
    Call {
        /// server__tool or server.tool
        tool: String,
        /// key=value words, one JSON object, or - to read that from stdin
        arguments: Vec<String>,
        /// Cancel the call after this many seconds
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<Duration>,
        #[command(flatten)]
        format: Format,
    },
    /// Run a pipeline of tools
    Pipe {
        /// verb args |> verb args, or - to read that from stdin
        #[arg(required = true)]
        script: Option<String>,
        /// List or search the verbs (steps) that a pipeline can use
        #[arg(long, value_name = "QUERY", num_args = 0.., conflicts_with_all = ["script", "timeout"])]
        verbs: Option<Vec<String>>,
        /// Cancel it after this many seconds [default: 600]
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<Duration>,
        #[command(flatten)]
        format: Format,
    },
    /// Run JavaScript that calls tools, and print what it returns
    Code {
        /// The body of an async function, a file that holds one, or - to read it from stdin
        #[arg(value_name = "SCRIPT | FILE | -")]
        script: String,
        /// Cancel it after this many seconds, calls included
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<Duration>,
        #[command(flatten)]
        format: Format,
    },
    #[command(hide = true)]
    Registry {
        query: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Run a workflow file
    Flow(FlowArgs),
    /// Have the model write a workflow, and run it
    Goal {
        #[arg(required = true)]
        text: Vec<String>,
        /// Show and save the workflow without running it
        #[arg(long)]
        dry_run: bool,
        /// Leave the run to the daemon, and print its id
        #[arg(long, conflicts_with = "dry_run")]
        detach: bool,
        #[command(flatten)]
        reporting: Reporting,
    },
    /// List workflow runs, or show, follow or cancel one
    Runs(RunsArgs),
    /// List, run, enable and disable scheduled jobs
    Jobs {
        #[command(subcommand)]
        command: Option<JobsCommand>,
        #[command(flatten)]
        format: Format,
    },
    /// List the skills; use one in a chat as /NAME
    Skills(Format),
    /// List the servers' prompts; use one in a chat as /server:name
    Prompts(Format),
    /// List the servers' resources, or print one; attach one in a chat as @server:uri
    Resources {
        #[arg(value_name = "SERVER:URI")]
        resource: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Send one prompt, print the answer and exit, as -p does
    Agent(TurnArgs),
    /// List saved chats, newest first, or show, search or delete them
    Chats {
        #[command(subcommand)]
        command: Option<ChatsCommand>,
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
        #[command(flatten)]
        format: Format,
    },
    /// Show the tokens that chats, runs and jobs have spent, and their cost
    Usage {
        #[command(flatten)]
        request: GetUsage,
        /// In the REPL, show every chat and run instead of this chat
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    #[command(hide = true)]
    Profiles(Format),
    /// List, add and remove model profiles, or switch to one
    #[command(subcommand)]
    Profile(ProfileCommand),
    #[command(hide = true)]
    Permissions(Format),
    /// Show or change what tools may do without asking
    #[command(subcommand)]
    Permission(PermissionCommand),
    /// Store secrets for servers and models
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Print a new bearer token for the HTTP endpoint
    Token {
        #[command(subcommand)]
        command: Option<TokenCommand>,
        #[command(flatten)]
        new_token: NewToken,
        #[command(flatten)]
        format: Format,
    },
    /// List, preview and edit toolsets, the selections of tools for other MCP clients
    Toolset {
        #[command(subcommand)]
        command: Option<ToolsetCommand>,
        #[command(flatten)]
        format: Format,
    },
    /// Let this project's servers run and its skills be used, and print them
    Trust {
        /// Stop trusting the project, which stops its servers
        #[arg(long)]
        revoke: bool,
    },
    /// Open the dashboard in your browser
    Ui(UiArgs),
    /// Show whether the daemon is running
    Status(Format),
    /// Stop the daemon and its servers
    Stop,
    /// Stop the daemon and start it again
    Restart,
    /// Reload the config, and report any problems in it
    Reload,
    /// Check the config, servers, logins, files and service, and suggest fixes
    Doctor(Format),
    /// Have systemd or launchd keep the daemon running
    #[command(subcommand)]
    Service(ServiceCommand),
    /// Disconnect other clients, remove the service and stop the daemon
    Uninstall {
        /// Also revoke logins, and delete the config, secrets, chats, caches and installed bundles
        #[arg(long)]
        purge: bool,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Print the daemon's log, or one server's part of it
    Logs {
        server: Option<String>,
        /// Keep printing new lines
        #[arg(short, long)]
        follow: bool,
        /// How many of the latest lines to print
        #[arg(short = 'n', long, default_value_t = 200)]
        lines: usize,
        #[command(flatten)]
        format: Format,
    },
    /// List the latest tool calls: who called what, and how it ended
    Calls {
        #[command(flatten)]
        filter: CallFilter,
        /// Keep printing new calls
        #[arg(short, long)]
        follow: bool,
        /// How many of the latest calls to print
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
        #[command(flatten)]
        format: Format,
    },
    /// Run the daemon in the foreground
    Daemon(DaemonOptions),
    /// Check, pack, publish, serve and deploy a folder of servers
    #[command(subcommand)]
    Bundle(BundleCommand),
    #[command(flatten)]
    OldBundle(BundleCommand),
    /// Serve an editor over the Agent Client Protocol, on stdio
    Acp,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of config.json
    Schema,
    /// List the commands, or explain one
    Help {
        command: Vec<String>,
        /// List every command, subcommand and option
        #[arg(long, conflicts_with = "command")]
        all: bool,
    },
    /// Exit the REPL
    #[command(alias = "quit", hide = true)]
    Exit,
    #[command(hide = true)]
    Confined,
    #[command(hide = true)]
    RunJq,
    #[command(hide = true)]
    WriteManuals { folder: PathBuf },
}
