//! Requests that say whether servers work, and why not. None of them waits for a server that is starting.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ServerStatus;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GetServersOverview {
    /// Only servers with this in their name, command or address, in any letter case.
    pub query: String,
    pub health: Option<Health>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// It waits for the user: it has failed, or needs a login, trust or a review.
    Attention,
    Starting,
    Working,
    Off,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServersOverview {
    /// Those that match, with the ones that need attention first.
    pub servers: Vec<ServerSummary>,
    /// This and the rest are about all servers.
    pub counts: BTreeMap<Health, usize>,
    /// As `status` counts them, so one that works and needs a review is among these.
    pub working: usize,
    pub total: usize,
    pub tools: usize,
    /// Problems that belong to no one server.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServerSummary {
    #[serde(flatten)]
    pub status: ServerStatus,
    pub health: Health,
    /// Its command or its address, with secrets hidden.
    pub target: String,
    /// Its `error`, without the command that would fix it.
    pub cause: Option<String>,
    pub is_enabled: bool,
    /// Whether it is a server in the client's file of servers, rather than a project's or a plugin.
    pub is_editable: bool,
    pub can_log_in: bool,
    /// It has no login that works, or one that lacks a scope.
    pub needs_login: bool,
    /// A variable that it does not work without, and that is not set.
    pub unset_variable: Option<String>,
    /// How many of its tools wait for a review.
    pub changes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InspectServer {
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServerInspection {
    #[serde(flatten)]
    pub summary: ServerSummary,
    /// With its secrets hidden. `null` if it does not load.
    pub entry: Value,
    /// What its sandbox allows, each after its label.
    pub limits: Vec<(String, String)>,
    /// The name and the description of its first tools.
    pub first_tools: Vec<(String, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadServerLog {
    pub server: String,
    pub limit: usize,
    /// Only warnings and errors.
    #[serde(default)]
    pub only_problems: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServerLog {
    /// From the oldest to the newest.
    pub lines: Vec<ServerLogLine>,
    /// Whether the log goes back further than was read.
    pub is_partial: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServerLogLine {
    /// In RFC 3339.
    pub time: String,
    pub is_problem: bool,
    pub text: String,
}
