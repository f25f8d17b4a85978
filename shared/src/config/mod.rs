//! The config model, and how it is read and edited.

mod auth;
mod default_sandbox;
mod document;
mod edit;
mod host_pattern;
mod http;
mod http_oauth;
mod literals;
mod load;
mod login_setup;
mod masking;
pub mod new_entry;
mod permissions;
mod plugin;
mod project;
mod removal;
mod retention;
mod sandbox;
mod schema;
mod search;
mod server;
mod tool_shapes;
mod toolset;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub use auth::{AssertionAudience, Auth, Flow, OAuth, TokenSource};
pub use default_sandbox::DefaultSandbox;
pub use document::{Document, MARKDOWN_FENCE, NO_BREAK_SPACE};
pub use edit::Editor;
pub use host_pattern::HostPattern;
pub use http::{HttpSettings, ListenAddress};
pub use http_oauth::{HttpOAuth, Identifier};
pub use literals::replace_literals;
pub use load::is_vs_code_form;
pub use login_setup::LoginSetup;
pub use masking::{hide_secrets, withhold_secrets};
pub use permissions::{LastPermissions, Mode, Permissions, Rule};
pub use plugin::{Plugin, TOOLFLOW_FILE, TOOLFLOW_SECRETS_FILE};
pub use project::{ProjectFile, Trust, project_folders, project_root};
pub use removal::RemovedServer;
pub use retention::{Period, Retention};
pub use sandbox::{Network, Sandbox, SandboxLimits};
use schemars::JsonSchema;
pub use search::{EmbeddingSettings, SearchSettings};
use serde::Deserialize;
pub use server::{Era, Pin, Scope, ServerEntry, Transport, check_server_name};
pub use tool_shapes::ToolShape;
pub use toolset::Toolset;

/// The key of an entry in which `mcp install` keeps its record. It has no effect on how the server runs.
pub const INSTALL_RECORD: &str = "installed";

/// One config file, with the problems that did not stop it from loading.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Config {
    pub path: PathBuf,
    /// In order of name, so that nothing depends on the order in the file.
    pub servers: Vec<ServerConfig>,
    pub settings: Settings,
    /// Its own servers have been given this already.
    pub default_sandbox: DefaultSandbox,
    /// The file's path, if it has `sandbox.enabled`. A stand-in for a broken file has no `path` of its own.
    pub confines_builtins: Option<PathBuf>,
    /// `mcp.registry`, as written. It is checked when it is used.
    pub registry: Option<String>,
    /// `mcp.detach_after`.
    pub detach_after: Option<Duration>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ServerConfig {
    pub name: String,
    /// A bad entry fails alone: it carries the reason.
    pub entry: Result<ServerEntry, String>,
}

/// Everything in a config file but its servers.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    pub permissions: Permissions,
    /// Where logins and secrets are kept.
    pub credential_store: CredentialStore,
    pub call_log: CallLogSettings,
    /// How long chats, runs and results are kept. Only the home's config can set it.
    pub retention: Retention,
    pub http: HttpSettings,
    pub network: NetworkSettings,
    /// How tools are found. Only the home's config can set it.
    pub search: SearchSettings,
    /// Named selections of tools, for MCP clients.
    pub toolsets: BTreeMap<String, Toolset>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CredentialStore {
    #[default]
    File,
    Keyring,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CallLogSettings {
    /// Also record arguments and results, which may hold private data.
    pub payloads: bool,
    /// With `false`, a call's main argument is not recorded.
    pub summaries: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NetworkSettings {
    /// Private, loopback and link-local addresses. By default, servers may use them and `get` may not.
    pub private: Option<Reach>,
}

/// From the loosest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Allow,
    Deny,
}

impl Config {
    pub fn server(&self, name: &str) -> Option<&ServerConfig> {
        self.servers.iter().find(|server| server.name == name)
    }
}
