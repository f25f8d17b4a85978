//! What both ends of MCP's tasks share. 2025-11-25 has them in the protocol, and 2026-07-28 in an extension.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::json::{Json, Object};

pub const EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// The key in `_meta` that names a message's task, in 2025-11-25.
const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Working,
    InputRequired,
    Completed,
    Failed,
    #[serde(alias = "canceled")]
    Cancelled,
}

/// A value of `detach_after`. One above an hour was most likely meant as milliseconds.
pub fn detach_delay(seconds: f64) -> Option<Duration> {
    (seconds > 0.0 && seconds <= 3600.0).then(|| Duration::from_secs_f64(seconds))
}

/// The id of the task that a message's parameters say it belongs to.
pub fn related_task(params: &Json) -> Option<Json> {
    params.get("_meta")?.get(RELATED_TASK)?.get("taskId")
}

pub fn with_related_task(json: Json, id: Json) -> Json {
    let Some(members) = json.object() else { return json };
    let meta = members.get("_meta").and_then(Json::object).unwrap_or_default();
    let related = Object::default().with("taskId", id).to_json();
    members.with("_meta", meta.with(RELATED_TASK, related).to_json()).to_json()
}

pub fn without_related_task(json: Json) -> Json {
    let Some(mut members) = json.object() else { return json };
    let mut meta = members.take("_meta").and_then(|meta| meta.object()).unwrap_or_default();
    if meta.take(RELATED_TASK).is_none() {
        return json;
    }

    if meta.iter().next().is_some() {
        members.set("_meta", meta.to_json());
    }
    members.to_json()
}
