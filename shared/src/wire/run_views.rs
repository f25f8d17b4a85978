//! Runs as the dashboard shows them: a page of the list, a graph of steps, and one step's output.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{IfUnknown, InputInfo, RunInfo, RunState, StepRecord};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FindRuns {
    /// A part of the workflow's or the job's name, or the start of the id.
    pub text: String,
    pub status: Option<RunState>,
    pub job: Option<String>,
    pub offset: usize,
    pub limit: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunPage {
    /// The one that began last comes first.
    pub runs: Vec<RunRow>,
    /// How many match.
    pub total: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunRow {
    pub id: String,
    pub workflow: String,
    pub job: Option<String>,
    /// In RFC 3339.
    pub started: String,
    /// Absent if its file cannot be read, and `error` then says why.
    pub status: Option<RunState>,
    pub error: Option<String>,
    /// What its job did not deliver, though the run completed.
    pub undelivered: Option<String>,
    pub duration_ms: u64,
    pub tokens: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetRunGraph {
    pub id: String,
    /// A step or an iteration, such as `deploy[3]`. The graph shows the iterations that lead to it.
    pub step: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunGraph {
    /// Without its steps and its answer.
    pub run: RunInfo,
    /// Without its outline, a run has only the steps that began, and no dependencies.
    pub has_outline: bool,
    /// Whether another process runs it, which alone can cancel it.
    pub is_elsewhere: bool,
    pub can_resume: bool,
    pub has_answer: bool,
    /// The step whose failure, or interruption, ended the run.
    pub cause: Option<StepCause>,
    /// As in [`RunRow`].
    pub undelivered: Option<String>,
    pub steps: Vec<StepNode>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StepCause {
    pub step: String,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Agent,
    Tool,
    Pipe,
    Include,
    Loop,
    Judge,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StepNode {
    /// As in [`StepRecord::id`].
    pub id: String,
    /// The id without those of the enclosing steps.
    pub name: String,
    pub kind: Option<StepKind>,
    /// Its agent, tool, pipeline or included workflow.
    pub subject: Option<String>,
    pub condition: Option<String>,
    /// The ids of steps in the same list.
    pub depends_on: Vec<String>,
    pub on_error: Option<String>,
    /// Whether it was gone from the workflow when the run was resumed.
    pub is_removed: bool,
    /// Absent until it has begun.
    pub status: Option<RunState>,
    pub started: Option<String>,
    pub duration_ms: u64,
    pub tokens: u64,
    /// Those of an include, or of the iteration that is shown. They are left out of a graph that is too large.
    pub steps: Vec<Self>,
    pub iterations: Option<Iterations>,
}

/// A loop's iterations, which count from 0.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Iterations {
    pub is_for_each: bool,
    /// The most that there can be, if the workflow says so.
    pub limit: Option<usize>,
    pub begun: usize,
    pub completed: usize,
    pub failed: usize,
    /// The one whose steps are in the graph.
    pub shown: usize,
    /// The index of the first in `page`, which has the one that is shown.
    pub page_start: usize,
    pub page: Vec<RunState>,
    pub first_failed: Vec<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadRunStep {
    pub id: String,
    /// When absent, the reply has the run's answer.
    pub step: Option<String>,
    /// Otherwise a long output is cut.
    #[serde(default)]
    pub is_whole: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunStep {
    /// While the step runs, it has what is known so far. Its content and result are in the fields below.
    pub record: StepRecord,
    /// The length of `record.offered` before it was cut.
    pub offered_count: usize,
    pub content: Excerpt,
    /// As JSON, unless it only repeats the content.
    pub result: Option<Excerpt>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Excerpt {
    pub text: String,
    /// The size of the whole in bytes, if this is only its start.
    pub cut_from: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlanResume {
    pub id: String,
}

/// What the user must know, decide and give before this client resumes a run.
#[derive(Debug, Serialize, Deserialize)]
pub struct ResumePlan {
    pub file: PathBuf,
    pub folder: PathBuf,
    pub unknown_outcomes: Vec<String>,
    /// The inputs that were secret, and so not recorded.
    pub secret_inputs: Vec<String>,
    /// The required inputs that the file has gained.
    pub new_inputs: Vec<InputInfo>,
    /// The client's flags that the run did not have.
    pub added_flags: Vec<String>,
    /// The run's flags that the client does not have.
    pub dropped_flags: Vec<String>,
}

/// Hands the run to the daemon, which goes on with it even if this request is cancelled.
#[derive(Debug, Serialize, Deserialize)]
pub struct ResumeRun {
    pub id: String,
    pub if_unknown: Option<IfUnknown>,
    #[serde(default)]
    pub inputs: Map<String, Value>,
}
