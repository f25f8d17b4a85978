//! Requests about pipelines.

use serde::{Deserialize, Serialize};

use super::VerbInfo;

#[derive(Debug, Serialize, Deserialize)]
pub struct RunPipeline {
    pub script: String,
    pub timeout_seconds: Option<f64>,
    #[serde(default)]
    pub stdin: Stdin,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stdin {
    #[default]
    Absent,
    /// The client reads it, and asks again, if the reply says that it is needed.
    Unread,
    Text(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PipelineReply {
    /// What `--json` prints.
    pub json: String,
    #[serde(default)]
    pub stdin_use: StdinUse,
}

/// What a pipeline's first step would do with a stdin that is unread.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StdinUse {
    #[default]
    Unused,
    /// It could have used a value, and has run without one.
    Possible,
    /// No step has run.
    Needed,
}

/// The most tools that a query for verbs finds.
pub const MAX_VERB_MATCHES: usize = 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct ListVerbs {
    pub query: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Verbs {
    pub verbs: Vec<VerbInfo>,
    /// Each server whose verbs cannot be used, with the reason.
    pub missing: Vec<String>,
}
