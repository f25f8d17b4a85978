//! What listings show. These are also the shapes that `--json` prints.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Sandbox, Transport};
use crate::variables::is_built_in;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerState {
    Starting,
    Ready,
    /// Stopped until its next use.
    Idle,
    NeedsAuth,
    /// A server stays in this state while it is being retried.
    Failed,
    Disabled,
}

impl ServerState {
    pub fn works(self) -> bool {
        matches!(self, Self::Ready | Self::Idle)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Idle => "idle",
            Self::NeedsAuth => "needs auth",
            Self::Failed => "failed",
            Self::Disabled => "disabled",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    pub state: ServerState,
    pub transport: Option<Transport>,
    pub tools: usize,
    pub error: Option<String>,
    pub pid: Option<u32>,
    pub prefix: String,
    /// The MCP revision in use.
    pub protocol: Option<String>,
    /// The config file that the entry is in.
    pub source: String,
    pub login: Option<LoginStatus>,
    /// `None` unless it is a stdio server or a plugin.
    pub sandbox: Option<SandboxStatus>,
    /// Where each variable that the entry reads comes from; `None` if it is not set.
    pub variables: BTreeMap<String, Option<String>>,
    pub warnings: Vec<String>,
}

impl ServerStatus {
    /// Its `variables`, but for those that clotho fills in.
    pub fn outside_variables(&self) -> impl Iterator<Item = (&String, &Option<String>)> {
        self.variables.iter().filter(|(name, _)| !is_built_in(name))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxStatus {
    /// What the config asks for.
    pub config: Sandbox,
    pub mode: SandboxMode,
    /// What the sandbox leaves open on this system.
    pub warnings: Vec<String>,
}

impl SandboxStatus {
    pub fn before_start(config: Sandbox) -> Self {
        let mode = if config.is_on() { SandboxMode::Pending } else { SandboxMode::Off };
        Self { config, mode, warnings: Vec::new() }
    }
}

/// How a server is confined.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxMode {
    Off,
    /// The server has not started yet.
    Pending,
    Namespace,
    Landlock,
    Seatbelt,
    /// A sandbox is asked for, but this system has none.
    Unconfined,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoginStatus {
    pub scopes: Vec<String>,
    /// When the access token expires, in seconds since 1970.
    pub expires_at: Option<u64>,
    pub renews: bool,
    /// Whether the access token is bound to a key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dpop: bool,
    /// Scopes that a tool asked for and the login lacks.
    pub missing_scopes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolInfo {
    pub name: String,
    /// `None` for a built-in.
    pub server: Option<String>,
    /// The server's own name for it.
    pub tool: String,
    pub description: String,
    pub input_schema: Value,
    /// Whether its server says that it only reads.
    #[serde(default)]
    pub read_only: bool,
}

/// What fills a model's window, in estimated tokens.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextUse {
    pub model: String,
    pub window: usize,
    pub parts: Vec<(String, usize)>,
}

impl std::fmt::Display for ContextUse {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { model, window, parts } = self;
        let used: usize = parts.iter().map(|(_, tokens)| tokens).sum();
        let percent = used * 100 / window.max(&1);
        write!(formatter, "About {used} of {window} tokens ({percent}%) are in use for {model}.")
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PromptInfo {
    pub server: String,
    pub name: String,
    pub description: String,
    pub arguments: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceInfo {
    pub server: String,
    /// A URI, or a template of one.
    pub uri: String,
    pub name: String,
    pub description: String,
}

/// A tool whose definition is not the one that was pinned.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolChange {
    pub server: String,
    pub tool: String,
    /// `None` for a new tool.
    pub old: Option<Value>,
    pub new: Value,
    #[serde(rename = "held")]
    pub is_held: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VerbInfo {
    pub name: String,
    /// The plugin or the server that it comes from, or `core`.
    pub plugin: String,
    pub description: String,
    pub args_hint: Vec<String>,
    pub input_hint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_schema: Option<Value>,
}
