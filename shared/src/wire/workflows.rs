//! Requests about workflows.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{IfUnknown, RunInfo};

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckWorkflow {
    pub path: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Checked {
    pub name: String,
    pub steps: usize,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunWorkflow {
    /// When absent, the resumed run's own workflow file is used.
    pub path: Option<PathBuf>,
    pub resume: Option<String>,
    pub if_unknown: Option<IfUnknown>,
    /// Send the run's answer, but not its result or the output of each step.
    #[serde(default)]
    pub omit_outputs: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum RunReply {
    /// Nothing has run: the user must say what to do about these steps.
    Unsure {
        steps: Vec<String>,
    },
    Ended(RunEnding),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunEnding {
    pub id: String,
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
