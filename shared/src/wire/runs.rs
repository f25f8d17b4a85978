//! A workflow's run, as it is reported, recorded and printed by `--json`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The method of a [`RunEvent`].
pub const RUN_EVENT: &str = "_clotho/run/event";

/// It stands for a secret input in a suggested command, and is refused as its value.
pub const SECRET_PLACEHOLDER: &str = "SECRET";

/// One line of `--json`, in zenflow's envelope.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunEvent {
    #[serde(rename = "type")]
    pub kind: EventKind,
    pub timestamp: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub run_id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub step_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Seconds, as in `1.234s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Tokens>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub done: Option<bool>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    PlanReady,
    WorkflowStart,
    WorkflowEnd,
    StepStart,
    StepEnd,
    StepSkipped,
    Error,
    AgentTurn,
    ToolCall,
    Output,
    #[default]
    #[serde(other)]
    Message,
}

impl RunEvent {
    pub fn new(kind: EventKind, data: Value) -> Self {
        Self {
            kind,
            data,
            timestamp: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            ..Self::default()
        }
    }

    pub fn message(text: impl Into<String>) -> Self {
        Self { message: Some(text.into()), ..Self::new(EventKind::Message, Value::Null) }
    }

    /// A piece of a model's answer. The last is empty.
    pub fn output(delta: &str) -> Self {
        Self { delta: Some(delta.into()), done: Some(delta.is_empty()), ..Self::new(EventKind::Output, Value::Null) }
    }

    pub fn took(self, duration: Duration) -> Self {
        Self { duration: Some(format!("{:.3}s", duration.as_secs_f64())), ..self }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub prompt: u64,
    pub completion: u64,
    pub total: u64,
}

impl std::ops::AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        // The counts come from a provider or from a file, so they can be any size.
        self.prompt = self.prompt.saturating_add(more.prompt);
        self.completion = self.completion.saturating_add(more.completion);
        self.total = self.total.saturating_add(more.total);
    }
}

/// The state of a step, or of a whole run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    #[default]
    Running,
    Completed,
    Failed,
    Skipped,
    Cancelled,
    /// It was running when its daemon stopped.
    Interrupted,
}

impl std::fmt::Display for RunState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepRecord {
    /// It includes the ids of the enclosing steps, as in `deploy[0].verify`.
    pub id: String,
    pub status: RunState,
    pub agent: Option<String>,
    /// Whether it is a loop or an include, whose own steps have their records too.
    pub is_group: bool,
    /// In RFC 3339.
    pub started: Option<String>,
    pub duration_ms: u64,
    pub attempts: u32,
    pub tokens: Tokens,
    pub content: String,
    pub result: Value,
    pub error: Option<String>,
    /// The step that takes over if it fails.
    pub on_error: Option<String>,
    /// Whether a call that got no reply may have had its effect.
    pub outcome_unknown: bool,
    pub offered: Vec<String>,
    /// Each granted server whose tools were missing, with the reason.
    pub lacked: Vec<String>,
    pub called: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    pub id: String,
    pub workflow: String,
    pub file: PathBuf,
    /// A run of an older clotho has none.
    pub folder: Option<PathBuf>,
    /// The job that started it.
    pub job: Option<String>,
    pub status: RunState,
    pub error: Option<String>,
    /// In RFC 3339.
    pub started: String,
    /// What `run.date` is.
    pub date: String,
    pub inputs: Map<String, Value>,
    /// The names of the inputs whose values were not recorded.
    pub secret_inputs: Vec<String>,
    /// The session's flags when it last started, as they are typed in a shell.
    pub flags: Vec<String>,
    pub duration_ms: u64,
    pub tokens: Tokens,
    /// The steps that a resume would repeat, though they may have had their effect. A listing leaves them out.
    pub unknown_outcomes: Vec<String>,
    /// A listing leaves it out.
    pub answer: Option<String>,
    pub steps: Vec<StepRecord>,
}

/// A run that is in flight.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ActiveRunInfo {
    pub id: String,
    pub workflow: String,
    /// The job that started it.
    #[serde(default)]
    pub job: Option<String>,
}

/// What to do, on resuming, about a step whose outcome is unknown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum IfUnknown {
    /// Run it again
    Repeat,
    /// Count it as done, with no output
    Skip,
}
