//! The config model, and how it is read and edited.

mod auth;
mod broken;
mod builtin_sandbox;
mod document;
mod edit;
mod host_pattern;
mod http;
mod http_oauth;
mod literals;
mod load;
mod load_sandbox;
mod login_setup;
mod masking;
pub mod new_entry;
mod permissions;
mod plugin;
mod project;
mod removal;
mod retention;
mod sandbox;
mod search;
mod server;
mod tool_shapes;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub use auth::{AssertionAudience, Auth, Flow, OAuth, TokenSource};
pub use document::{Document, MARKDOWN_FENCE, NO_BREAK_SPACE};
pub use edit::Editor;
pub use host_pattern::HostPattern;
pub use http::{HttpSettings, ListenAddress};
pub use http_oauth::{HttpOAuth, Identifier};
pub use literals::replace_literals;
pub use load_sandbox::{DefaultSandbox, is_vs_code_form};
pub use login_setup::LoginSetup;
pub use masking::{hide_secrets, replace_literals_outside_defaults};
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

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Toolset {
    /// What is granted; everything when absent.
    pub tools: Option<Vec<crate::Selector>>,
    #[serde(rename = "disallowedTools", alias = "disallowed_tools")]
    pub disallowed_tools: Vec<crate::Selector>,
    /// Of those tools, grant only the ones that their server marks `readOnlyHint`.
    #[serde(alias = "readOnly")]
    pub read_only: bool,
}

impl Toolset {
    /// Those of `tools`, then those of `disallowedTools`.
    pub fn selectors(&self) -> impl Iterator<Item = &crate::Selector> {
        self.tools.iter().flatten().chain(&self.disallowed_tools)
    }

    /// Whether its selectors pick a tool. `read_only` may still leave it out.
    pub fn covers(&self, tool: &crate::ToolIdentity) -> bool {
        let any_matches = |selectors: &[crate::Selector]| selectors.iter().any(|selector| selector.matches(tool));
        self.tools.as_deref().is_none_or(any_matches) && !any_matches(&self.disallowed_tools)
    }

    /// A toolset cannot judge arguments, so a pattern in `disallowedTools` must leave out its whole tool.
    pub fn with_patterns_widened(mut self, servers: &[&str]) -> Self {
        let whole_tools = self.disallowed_tools.iter().filter_map(|selector| Self::tool_of_pattern(selector, servers));
        self.disallowed_tools.extend(whole_tools.collect::<Vec<_>>());
        self
    }

    /// `read` for `read(src/**)`; `None` for a plain selector, and for a server with brackets in its name.
    pub fn tool_of_pattern(selector: &crate::Selector, servers: &[&str]) -> Option<crate::Selector> {
        if !selector.has_arguments() || servers.iter().any(|server| selector.matches_name(server)) {
            return None;
        }
        Some(crate::CallPattern::try_from(selector.to_string()).ok()?.selector().clone())
    }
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
