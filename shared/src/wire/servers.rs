//! Requests about servers.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ServerStatus, ToolChange};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListServers {
    /// Answer once no server is starting, or after this many seconds.
    pub wait_seconds: f64,
    /// Wait for this server alone.
    pub wait_for: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Servers {
    pub servers: Vec<ServerStatus>,
    /// Problems that belong to no one server.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetServer {
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServerDetails {
    #[serde(flatten)]
    pub status: ServerStatus,
    /// With its secrets hidden. `null` if it does not load.
    pub entry: Value,
    pub tool_names: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RestartServers {
    /// Every server when absent.
    pub name: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReviewTools {
    /// Every server when absent.
    pub server: Option<String>,
    pub approve: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolChanges {
    pub changes: Vec<ToolChange>,
}
