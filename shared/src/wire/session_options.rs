//! What a client's flags change for its session.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::text::quoted;
use crate::{CallPattern, Thinking};

const DEFAULT_MAX_STEPS: usize = 50;

/// The options of one session. They never become the daemon's.
#[derive(Debug, Clone, Default, Serialize, Deserialize, Args)]
#[serde(default)]
#[command(next_help_heading = "Session options")]
pub struct SessionOptions {
    /// Use this file's servers instead of those in your user and project configs
    #[arg(long, global = true, value_name = "PATH", conflicts_with = "no_mcp")]
    pub mcp_config: Option<PathBuf>,
    /// Use only the built-in tools
    #[arg(long, global = true)]
    pub no_mcp: bool,
    /// The model profile to use
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// The model to use
    #[arg(long, global = true, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    /// How much the model thinks before it answers [default: the profile's `thinking`, else the model's own]
    #[arg(long, global = true, value_name = "LEVEL", ignore_case = true)]
    pub thinking: Option<Thinking>,
    /// End a turn after this many answers from the model [default: 50]
    #[arg(long, global = true, value_name = "N", value_parser = parse_steps)]
    pub max_steps: Option<NonZeroUsize>,
    /// Allow every tool that is not denied
    #[arg(long, global = true)]
    pub yolo: bool,
    /// Allow a server, a tool, a glob or calls like 'bash(git status*)' without asking
    #[arg(long, global = true, value_name = "SELECTOR")]
    pub allow: Vec<CallPattern>,
    /// Deny a server, a tool, a glob or calls like 'bash(rm *)'
    #[arg(long, global = true, value_name = "SELECTOR")]
    pub deny: Vec<CallPattern>,
    /// Confine the built-in tools to the working folder and a temporary one, with no network
    #[arg(long, global = true)]
    pub sandbox: bool,
    #[arg(skip)]
    pub toolset: Option<String>,
    /// Narrows an MCP client's tools to those that only read.
    #[arg(skip)]
    pub read_only: bool,
    #[arg(skip)]
    pub expose: Expose,
    /// Gives an MCP client the built-ins `get`, `read` and `write`, which toolflow has as verbs.
    #[arg(skip)]
    pub toolflow: bool,
    /// Replaces `mcp.detach_after` for an MCP client.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detach_after: Option<Duration>,
    /// Whether its user types commands after a slash.
    #[arg(skip)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_repl: bool,
    /// Project files whose servers the client runs by itself.
    #[arg(skip)]
    pub skipped_files: Vec<String>,
}

impl SessionOptions {
    pub fn step_limit(&self) -> usize {
        self.max_steps.map_or(DEFAULT_MAX_STEPS, NonZeroUsize::get)
    }

    /// The flags that give these options, each with its value as it is typed in a shell.
    pub fn to_flags(&self) -> Vec<String> {
        let thinking = self.thinking.and_then(|level| level.to_possible_value());
        let mut values = vec![
            ("--mcp-config", self.mcp_config.as_ref().map(|path| path.display().to_string())),
            ("--profile", self.profile.clone()),
            ("--model", self.model.clone()),
            ("--thinking", thinking.map(|level| level.get_name().to_owned())),
            ("--max-steps", self.max_steps.map(|steps| steps.to_string())),
        ];
        values.extend(self.allow.iter().map(|rule| ("--allow", Some(rule.to_string()))));
        values.extend(self.deny.iter().map(|rule| ("--deny", Some(rule.to_string()))));
        let with_values = values.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", quoted(&value?))));

        let switches = [("--no-mcp", self.no_mcp), ("--yolo", self.yolo), ("--sandbox", self.sandbox)];
        let switches = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned());
        with_values.chain(switches).collect()
    }

    /// What the user is told when a turn of a chat ends at that limit.
    pub fn step_limit_message(&self) -> String {
        let limit = self.step_limit();
        format!("the turn reached its limit of steps, {limit}; send another message to continue, or raise --max-steps")
    }
}

fn parse_steps(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "expected a whole number above 0")
}

/// What an MCP client is shown of the catalog.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Expose {
    /// Every tool
    #[default]
    All,
    /// Three small tools that search the others and call them
    Search,
    /// Two small tools that run pipelines of the others and list them
    Pipeline,
    /// Two small tools that search the others and run JavaScript that calls them
    Code,
}
