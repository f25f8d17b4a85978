//! The daemon's own state, and its notices.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{ActiveRunInfo, EmbeddingStatus};

/// The client has shown these servers' errors and these warnings, and shows each [`NoticeKind::Event`] from now on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MarkShown {
    pub servers: Vec<String>,
    pub warnings: Vec<String>,
}

/// The method of a [`Notice`].
pub const NOTICE: &str = "_clotho/notice";

/// A notification with something that the user should know.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    /// What a request is waiting for. The next one replaces it.
    Progress,
    /// Something about this session's own request.
    Warning,
    /// A change in the daemon, such as a server that is lost or back.
    #[serde(other)]
    Event,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Done {}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetStatus {}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub version: String,
    pub home: PathBuf,
    pub uptime_seconds: u64,
    pub sessions: usize,
    pub servers: usize,
    pub servers_working: usize,
    /// What is wrong with the home's files. Their last good content is in use.
    #[serde(default)]
    pub config_problems: Vec<String>,
    /// The URL of the MCP endpoint, if it is on.
    pub http: Option<String>,
    #[serde(default)]
    pub http_problem: Option<HttpProblem>,
    /// The URL of the dashboard, while it is open. It has no code.
    #[serde(default)]
    pub dashboard: Option<String>,
    /// What the sandboxes of the running servers leave open, each after its server's name.
    #[serde(default)]
    pub sandbox_warnings: Vec<String>,
    /// The workflows that are running.
    #[serde(default)]
    pub runs: Vec<ActiveRunInfo>,
    #[serde(default)]
    pub traces: TraceStatus,
    /// `None` without `search.embeddings`.
    #[serde(default)]
    pub embeddings: Option<EmbeddingStatus>,
}

/// Whether spans are exported, and how that goes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum TraceStatus {
    /// No endpoint is set.
    #[default]
    Off,
    /// An endpoint is set, but the variable `by` turns traces off.
    Disabled { by: String },
    /// A variable is wrong, so traces are off.
    Invalid { problem: String },
    /// The same, but the endpoint is only inherited from a shell, where it may be meant for other programs.
    Ignored { problem: String },
    /// `collector` is only the endpoint's origin, since the rest may hold a key. `problem` is that of the last export.
    On { collector: String, exported: u64, lost: u64, problem: Option<String> },
}

/// What is wrong with the HTTP endpoint, such as a port that is taken or an issuer that is down.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HttpProblem {
    pub cause: String,
    pub remedy: String,
}

impl std::fmt::Display for HttpProblem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}; {}", self.cause, self.remedy)
    }
}

/// Like the hello, this never changes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stop {
    /// Keep running if a call, a turn or a run is in flight.
    #[serde(default)]
    pub only_if_idle: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Stopping {
    pub stopping: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reload {}
