//! Running JavaScript that calls tools.

use serde::{Deserialize, Serialize};

use crate::json::Json;

#[derive(Debug, Serialize, Deserialize)]
pub struct RunCode {
    pub code: String,
    pub timeout_seconds: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CodeReply {
    /// A [`CodeOutcome`], as text so that its long numbers keep their digits.
    pub json: String,
    /// The error with its line, and the calls that had run.
    pub failure: Option<String>,
}

/// What `--json` prints.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CodeOutcome {
    pub status: CodeStatus,
    /// Absent if the script failed or returned nothing.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub value: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The line of the error, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    pub logs: Vec<String>,
    pub calls: Vec<ScriptCall>,
    pub warnings: Vec<String>,
    pub attachments: Vec<Json>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CodeStatus {
    #[default]
    Success,
    Failure,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ScriptCall {
    /// `server.tool`, or what the script wrote if there is no such tool.
    pub tool: String,
    pub line: Option<usize>,
    /// The start of its arguments.
    pub arguments: String,
    pub outcome: CallEffect,
}

/// What is known about a call that a script made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallEffect {
    Succeeded,
    Failed,
    NotRun,
    /// It was cancelled or its server was lost, so it may have had its effect.
    Unknown,
}

/// A returned `null` is a value.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}
