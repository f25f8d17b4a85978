//! toolflow's plugins. Each becomes a server's entry, and so is trusted, run and shown like one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Sandbox, ServerEntry};

pub const TOOLFLOW_FILE: &str = "toolflow.config.json";
pub const TOOLFLOW_SECRETS_FILE: &str = "toolflow.secrets.json";

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Plugin {
    pub module: String,
    pub config: Value,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct PluginEntry {
    pub(super) name: String,
    /// A JavaScript or TypeScript file, relative to this one.
    module: String,
    enabled: Option<bool>,
    /// Confines the plugin. When absent, `mcp.sandbox` applies.
    pub(super) sandbox: Option<Sandbox>,
    /// Given to the plugin as it is.
    #[serde(default)]
    pub(super) config: Value,
}

impl From<PluginEntry> for ServerEntry {
    fn from(PluginEntry { module, enabled, sandbox, config, .. }: PluginEntry) -> Self {
        Self { plugin: Some(Plugin { module, config }), enabled, sandbox, ..Self::default() }
    }
}
