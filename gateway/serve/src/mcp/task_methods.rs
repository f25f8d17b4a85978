//! The `tasks/*` requests, and a task's form in each protocol version.

use std::sync::Arc;
use std::time::SystemTime;

use clotho_gateway_upstream::Reply;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::tasks::{EXTENSION, TaskStatus, with_related_task};
use clotho_shared::rpc::{RpcError, STATELESS_VERSION};
use clotho_shared::text::one_line;
use serde_json::{Value, json};

use super::outbox::Outbox;
use super::request::Request;
use super::session::{McpSession, Outcome, Sharing, no_such_method};
use super::task::{Ending, MAX_LIFETIME, State, Task};
use super::wait_tool;

/// The one version that has tasks in the protocol itself.
const LEGACY_VERSION: &str = "2025-11-25";
const POLL_INTERVAL_MS: Json = Json::literal("1000");

impl McpSession {
    pub(super) fn declare_tasks(&self, capabilities: &mut Value, version: &str) {
        match (version, self.sharing) {
            (LEGACY_VERSION, Sharing::None) => {
                capabilities["tasks"] = json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
            }
            (STATELESS_VERSION, Sharing::None | Sharing::ByToken) => capabilities["extensions"][EXTENSION] = json!({}),
            _ => {}
        }
    }

    pub(super) fn has_legacy_tasks(&self, is_stateless: bool) -> bool {
        !is_stateless && self.initialize_info.get().is_some_and(|info| info.version == LEGACY_VERSION)
    }

    pub(super) async fn answer_about_task(&self, request: Request, outbox: Outbox) -> Outcome {
        if request.is_stateless && self.sharing != Sharing::AcrossReplicas {
            return self.answer_extension(&request);
        }
        match request.method.as_str() {
            method if !self.has_legacy_tasks(request.is_stateless) => Err(no_such_method(method)),
            "tasks/get" => Ok(legacy_form(&*self.named_task(&request)?)),
            "tasks/list" => {
                if request.has_cursor() {
                    return Err(RpcError::invalid_params("`cursor` is invalid: the list has only one page"));
                }
                let tasks: Vec<_> = self.tasks.all().iter().map(|task| legacy_form(task)).collect();
                Ok(Object::default().with("tasks", Json::array(&tasks)).to_json())
            }
            "tasks/cancel" => {
                let task = self.named_task(&request)?;
                if !task.end(Ending::Cancelled) {
                    return Err(RpcError::invalid_params("that task has already ended"));
                }
                Ok(legacy_form(&task))
            }
            "tasks/result" => {
                let task = self.named_task(&request)?;
                // Over HTTP, the stream of the request that made the task has closed.
                if let Some(sink) = &mut *task.sink.lock() {
                    sink.outbox = outbox.clone();
                }
                let related = |json| with_related_task(json, Json::of(&task.id));
                match self.relay_questions(&task, &outbox, related).await {
                    Ending::Finished(outcome) => outcome.map(related),
                    Ending::Cancelled => Err(RpcError::new(RpcError::CANCELLED, "that task was cancelled")),
                }
            }
            method => Err(no_such_method(method)),
        }
    }

    /// Sends a task's questions to a client of the legacy protocol, until the task ends.
    pub(super) async fn relay_questions(&self, task: &Task, outbox: &Outbox, label: impl Fn(Json) -> Json) -> Ending {
        let mut state = task.state.subscribe();
        loop {
            _ = state.wait_for(|state| state.ending.is_some() || state.has_unsent_question()).await;
            if let Some(ending) = task.fetch() {
                return ending;
            }
            if let Some((method, params, answer)) = task.take_unsent_question() {
                self.ask(outbox, &method, label(params), answer).await;
            }
        }
    }

    fn answer_extension(&self, request: &Request) -> Outcome {
        let method = request.method.as_str();
        if !["tasks/get", "tasks/update", "tasks/cancel"].contains(&method) {
            return Err(no_such_method(method));
        }
        request.check_tasks_extension()?;
        let task = self.named_task(request)?;

        let mut result = Object::default();
        match (method, request.params.get("inputResponses")) {
            ("tasks/get", _) => result = detailed_form(&task),
            ("tasks/update", Some(responses)) if responses.is_object() => task.answer(responses),
            ("tasks/update", _) => return Err(RpcError::invalid_params("tasks/update needs `inputResponses`")),
            _ => _ = task.end(Ending::Cancelled),
        }
        Ok(result.with("resultType", Json::of("complete")).to_json())
    }

    fn named_task(&self, request: &Request) -> Result<Arc<Task>, RpcError> {
        self.tasks.find(&request.required_text("taskId")?).ok_or_else(|| {
            RpcError::invalid_params("this client has no such task; it may have expired, or clotho may have restarted")
        })
    }
}

/// The id of the call in the background that a request is about.
pub(super) fn task_id_in(request: &Request) -> Option<String> {
    if request.method.starts_with("tasks/") { request.params.text("taskId") } else { wait_tool::awaited_id(request) }
}

pub(super) fn created_legacy(task: &Task) -> Json {
    Object::default().with("task", legacy_form(task)).to_json()
}

pub(super) fn created_extension(task: &Task) -> Json {
    extension_form(task, &task.state.borrow()).with("resultType", Json::of("task")).to_json()
}

fn legacy_form(task: &Task) -> Json {
    let state = task.state.borrow();
    let mut form = common_form(task, &state).with("ttl", ttl(task, &state)).with("pollInterval", POLL_INTERVAL_MS);

    // In this version a tool's own failure fails the task. Some clients then show only the message.
    if let Some(Ending::Finished(Ok(result))) = &state.ending
        && let reply = Reply::of(result.clone())
        && reply.is_error
    {
        form.set("status", Json::of(&TaskStatus::Failed));
        form.set("statusMessage", Json::of(&one_line(&reply.text().unwrap_or_default(), 1000)));
    }
    form.to_json()
}

fn extension_form(task: &Task, state: &State) -> Object {
    common_form(task, state).with("ttlMs", ttl(task, state)).with("pollIntervalMs", POLL_INTERVAL_MS)
}

fn detailed_form(task: &Task) -> Object {
    task.fetch();
    let state = task.state.borrow();
    let form = extension_form(task, &state);
    match &state.ending {
        Some(Ending::Finished(Ok(result))) => form.with("result", result.clone()),
        Some(Ending::Finished(Err(error))) => form.with("error", Json::of(error)),
        None if state.status() == TaskStatus::InputRequired => form.with("inputRequests", state.input_requests()),
        _ => form,
    }
}

fn common_form(task: &Task, state: &State) -> Object {
    let time = |time: SystemTime| Json::of(&humantime::format_rfc3339_millis(time).to_string());
    let form = Object::default()
        .with("taskId", Json::of(&task.id))
        .with("status", Json::of(&state.status()))
        .with("createdAt", time(task.created))
        .with("lastUpdatedAt", time(state.updated));
    match (&state.ending, &state.message) {
        (Some(Ending::Finished(Err(error))), _) => {
            form.with("statusMessage", Json::of(&one_line(&error.message, 1000)))
        }
        (_, Some(message)) => form.with("statusMessage", Json::of(message)),
        _ => form,
    }
}

/// Clients count it from the task's creation, and a result is kept from the call's end.
fn ttl(task: &Task, state: &State) -> Json {
    let ttl = match state.ending {
        Some(_) => state.updated.duration_since(task.created).unwrap_or_default() + task.keep_result,
        None => MAX_LIFETIME,
    };
    Json::of(&ttl.as_millis())
}
