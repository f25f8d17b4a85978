//! Every command, defined once. The shell, the REPL, help and completion all come from here.

mod chats;
mod mcp;
mod sandbox;
mod suggestions;
mod toolset;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use chats::ChatsCommand;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, CommandFactory, Parser, Subcommand};
use clotho_shared::bundle::BundleCommand;
use clotho_shared::config::{Mode, Rule};
use clotho_shared::profiles::Provider;
use clotho_shared::service::ServiceCommand;
use clotho_shared::wire::{CallFilter, GetUsage, IfUnknown, SessionOptions};
use clotho_shared::{CallPattern, DaemonOptions, files};
pub use mcp::McpCommand;
pub(crate) use mcp::{AddArgs, ConnectArgs, ImportArgs, ListArgs, LoginOptions, ServeOptions, Target};
pub(crate) use sandbox::{SandboxArgs, SandboxChoice, path as sandbox_path};
pub(crate) use suggestions::with_suggestion;
pub(crate) use toolset::ToolsetCommand;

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

#[derive(Debug, Clone, Default, Args)]
pub struct TurnArgs {
    /// The first message
    pub(crate) prompt: Vec<String>,
    /// Resume a saved chat
    #[arg(long, value_name = "ID")]
    pub(crate) chat: Option<String>,
    /// Resume this folder's latest chat
    #[arg(short = 'c', long = "continue", conflicts_with = "chat")]
    pub(crate) continues: bool,
    /// Cancel a turn after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub(crate) timeout: Option<Duration>,
    #[command(flatten)]
    pub(crate) reporting: Reporting,
}

#[derive(Debug, Clone, Copy, Default, Args)]
pub struct Reporting {
    /// Show the servers and each tool call on stderr
    #[arg(long)]
    pub(crate) verbose: bool,
    /// Print events as JSON, one per line
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub struct FlowArgs {
    #[arg(required_unless_present = "resume", value_parser = typed_path())]
    pub(crate) file: Option<PathBuf>,
    /// Check the workflow file without running it
    #[arg(long, conflicts_with = "resume")]
    pub(crate) check: bool,
    /// Resume a run that failed or was interrupted
    #[arg(long, value_name = "ID")]
    pub(crate) resume: Option<String>,
    /// What to do about a step whose outcome is unknown, instead of asking
    #[arg(long, requires = "resume", value_name = "CHOICE")]
    pub(crate) if_unknown: Option<IfUnknown>,
    #[command(flatten)]
    pub(crate) reporting: Reporting,
}

#[derive(Debug, Clone, Copy, Default, Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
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
        script: String,
        /// Cancel it after this many seconds [default: 600]
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<Duration>,
        #[command(flatten)]
        format: Format,
    },
    /// List or search the verbs (steps) that a pipeline can use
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
        #[command(flatten)]
        reporting: Reporting,
    },
    /// List workflow runs, or show the steps of one run
    Runs {
        id: Option<String>,
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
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
    /// Show the tokens that chats and runs have spent, and their cost
    Usage {
        #[command(flatten)]
        request: GetUsage,
        /// In the REPL, show every chat and run instead of this chat
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// List model profiles
    Profiles(Format),
    /// Add or remove a model profile, or switch to one
    #[command(subcommand)]
    Profile(ProfileCommand),
    /// Show what tools may do without asking
    Permissions(Format),
    /// Change what tools may do without asking
    #[command(subcommand)]
    Permission(PermissionCommand),
    /// Store secrets for servers and models
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Print a new bearer token for the HTTP endpoint
    #[command(args_conflicts_with_subcommands = true)]
    Token {
        #[command(subcommand)]
        command: Option<TokenCommand>,
        /// Limit the token to this toolset
        #[arg(long, value_name = "NAME")]
        toolset: Option<String>,
        /// Limit the token to tools that their server marks as read-only
        #[arg(long)]
        read_only: bool,
        /// Refuse the token after this time, such as 12h or 30d
        #[arg(long, value_name = "DURATION", value_parser = parse_lifetime)]
        expires: Option<std::time::Duration>,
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
    /// Print the daemon's log, or one server's part of it
    Logs {
        server: Option<String>,
        /// Keep printing new lines
        #[arg(short, long)]
        follow: bool,
        /// How many of the latest lines to print
        #[arg(short = 'n', long, default_value_t = 200)]
        lines: usize,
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
    #[command(flatten)]
    Bundle(BundleCommand),
    /// Serve an editor over the Agent Client Protocol, on stdio
    Acp,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of config.json
    Schema,
    /// List the commands, or explain one
    Help { command: Vec<String> },
    /// Exit the REPL
    #[command(alias = "quit", hide = true)]
    Exit,
    #[command(hide = true)]
    Confined,
    #[command(hide = true)]
    RunJq,
}

fn parse_lifetime(text: &str) -> Result<std::time::Duration, &'static str> {
    let lifetime = humantime::parse_duration(text).ok().filter(|lifetime| !lifetime.is_zero());
    lifetime.ok_or("expected a time above 0 with its unit, such as 12h or 30d")
}

#[derive(Debug, Subcommand)]
pub enum TokenCommand {
    /// List the tokens by their ids
    List(Format),
    /// Revoke a token, and end its sessions
    Revoke { id: String },
}

#[derive(Debug, Subcommand)]
pub enum ProfileCommand {
    /// Add a profile, prompting for any missing values
    Add(NewProfile),
    /// List the profiles
    List(Format),
    /// Switch this REPL to a profile
    Use { name: String },
    /// Make a profile the default
    Default { name: String },
    /// Delete a profile
    Remove { name: String },
}

#[derive(Debug, Args)]
pub struct NewProfile {
    pub(crate) name: Option<String>,
    #[arg(long, ignore_case = true)]
    pub(crate) provider: Option<Provider>,
    /// The address of a compatible server
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,
    /// The variable that holds the key
    #[arg(long, value_name = "NAME")]
    pub(crate) api_key_env: Option<String>,
}

#[derive(Debug, Subcommand)]
pub enum PermissionCommand {
    /// Choose what happens to calls that no override covers
    Mode {
        #[arg(ignore_case = true)]
        mode: Mode,
    },
    /// Add an override for a server, a tool, a glob or calls like 'bash(git status*)'
    Set {
        selector: CallPattern,
        #[arg(ignore_case = true)]
        rule: Rule,
    },
    /// Remove an override
    Clear { selector: String },
}

#[derive(Debug, Subcommand)]
pub enum SecretCommand {
    /// Store a value, read from a hidden prompt or from stdin
    Set { name: String },
    /// List the names, never the values
    List(Format),
    /// Delete a value
    Remove { name: String },
}

/// What may follow a slash in the REPL.
#[derive(Debug, Parser)]
#[command(name = "/", multicall = true, disable_help_subcommand = true)]
pub(crate) enum Slash {
    /// Start a new chat, or resume a saved one
    Chat {
        #[arg(value_name = "new | ID")]
        which: Option<String>,
    },
    /// Show this chat's model and the choices, or switch it to another
    Model {
        #[arg(value_name = "PROFILE | PROVIDER/MODEL")]
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Start a new chat; the old one stays saved
    #[command(alias = "new")]
    Clear,
    /// Show what is using the model's context window
    Context(Format),
    /// Replace the chat so far with a summary
    Compact,
    /// Take back the last turn's changes to files
    Undo,
    /// List this chat's background commands
    Ps(Format),
    /// Stop a background command
    Kill { id: u64 },
    #[command(flatten)]
    Command(Command),
}

impl Slash {
    /// Commands that take over the process, and so have no place in the REPL.
    const SHELL_ONLY: [&'static str; 8] =
        ["run-jq", "acp", "agent", "completions", "confined", "daemon", "schema", "service"];

    /// The commands as the REPL's help and completion show them.
    pub(crate) fn described() -> clap::Command {
        Self::command().mut_subcommands(|command| {
            let is_hidden =
                Self::SHELL_ONLY.contains(&command.get_name()) || BundleCommand::has_subcommand(command.get_name());
            command.hide(is_hidden)
        })
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let as_number = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = as_number.or_else(|| humantime::parse_duration(text).ok());
    duration.filter(|time| !time.is_zero()).ok_or("expected a number of seconds above 0")
}

/// Parses a path and expands a leading `~`, since no shell does that in the REPL.
fn typed_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| match path.strip_prefix("~").ok().zip(files::user_folder()) {
        Some((rest, user_folder)) => user_folder.join(rest),
        None => path,
    })
}
