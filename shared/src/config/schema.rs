//! The JSON Schema of the config, for editors.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde_json::Value;

use super::plugin::PluginEntry;
use super::{Config, Sandbox, ServerEntry, Settings};

#[derive(JsonSchema)]
#[schemars(title = "clotho's config.json", rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct File {
    mcp: Option<Mcp>,
    mcp_servers: Option<BTreeMap<String, ServerEntry>>,
    servers: Option<BTreeMap<String, ServerEntry>>,
    plugins: Option<Vec<PluginEntry>>,
    #[serde(flatten)]
    settings: Settings,
}
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Mcp {
    /// The sandbox of each stdio server and plugin that has none of its own.
    sandbox: Option<Sandbox>,
    /// The address of the registry for `mcp search` and `mcp install`. The official MCP Registry by default.
    registry: Option<String>,
    /// Seconds after which an MCP client without tasks gets an id for `wait_for_result`. Off when absent.
    detach_after: Option<f64>,
    servers: Option<BTreeMap<String, ServerEntry>>,
}

impl Config {
    pub fn schema() -> Value {
        schemars::schema_for!(File).into()
    }
}
