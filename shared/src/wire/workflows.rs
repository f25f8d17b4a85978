//! Requests about workflows.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{IfUnknown, RunInfo, RunState};

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckWorkflow {
    pub path: PathBuf,
    /// If there are any, they are checked as those of a run are.
    #[serde(default)]
    pub inputs: Map<String, Value>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Checked {
    pub name: String,
    pub steps: usize,
    pub warnings: Vec<String>,
    #[serde(default)]
    pub inputs: Vec<InputInfo>,
}

/// An input that a workflow takes.
#[derive(Debug, Serialize, Deserialize)]
pub struct InputInfo {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub required: bool,
    pub default: Value,
    pub description: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunWorkflow {
    /// When absent, the resumed run's own workflow file is used.
    pub path: Option<PathBuf>,
    pub resume: Option<String>,
    pub if_unknown: Option<IfUnknown>,
    /// Text is converted to the type that its input has.
    #[serde(default)]
    pub inputs: Map<String, Value>,
    /// The date where the client is, for a new run's `run.date`. When absent, the gateway's own is used.
    #[serde(default)]
    pub date: Option<String>,
    /// Send the run's answer, but not its result or the output of each step.
    #[serde(default)]
    pub omit_outputs: bool,
}

/// Hands the run to the daemon once its checks have passed. An older daemon would ignore a flag for this.
#[derive(Debug, Serialize, Deserialize)]
pub struct DetachWorkflow(pub RunWorkflow);

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum RunReply {
    /// Nothing has run: the user must say what to do about these steps.
    Unsure {
        steps: Vec<String>,
    },
    Detached {
        id: String,
        workflow: String,
        warnings: Vec<String>,
    },
    Ended(RunEnding),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunEnding {
    pub id: String,
    #[serde(default)]
    pub status: RunState,
    pub answer: String,
    pub result: Value,
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlanGoal {
    pub goal: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub path: PathBuf,
    pub text: String,
    pub workflow: Value,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListRuns {
    /// This run alone, with its steps.
    pub id: Option<String>,
    /// Send the steps without their content and results.
    #[serde(default)]
    pub omit_outputs: bool,
    pub limit: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Runs {
    pub runs: Vec<RunInfo>,
}

/// Sends a run's events from its start, and replies once it has ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct FollowRun {
    pub id: String,
    /// As for [`RunWorkflow`].
    pub omit_outputs: bool,
}

/// Replies once the run has ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct CancelRun {
    pub id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunCancellation {
    pub was_running: bool,
    /// Without its outputs.
    pub run: RunInfo,
}
