//! `wait_for_result`, for clients that have no tasks and give up on a slow call. It sends nothing to a server, so like
//! `tasks/get` it does not pass the door.

use clotho_gateway_core::{Output, arguments_from_client};
use clotho_gateway_upstream::Reply;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::tasks::TaskStatus;
use clotho_shared::wire::Expose;
use serde_json::json;
use tokio::time::timeout;

use super::detaching::SLOW_CALL;
use super::outbox::Outbox;
use super::request::Request;
use super::session::{McpSession, Outcome};
use super::task::{Ending, Task};

const NAME: &str = clotho_gateway_core::meta_tools::WAIT;
const NO_SUCH_CALL: &str = "There is no call with this id. Check the id. If it is right, the result has expired or \
    clotho has restarted, and the call may have had its effect: check that before you make it again.";

impl McpSession {
    pub(super) fn with_wait_tool(&self, tools: Json, request: &Request) -> Json {
        if self.detach_after().is_none() || request.has_tasks_extension() || self.has_namesake() {
            return tools;
        }
        tools.with_last_item(&definition())
    }

    pub(super) fn is_wait_tool(&self, request: &Request) -> bool {
        let is_own_id = || awaited_id(request).is_some_and(|id| self.tasks.find(&id).is_some());
        has_our_name(request) && (is_own_id() || (self.detach_after().is_some() && !self.has_namesake()))
    }

    pub(super) async fn wait_for_result(&self, request: Request, outbox: Outbox) -> Outcome {
        let arguments = arguments_of(&request);
        let in_version = |reply: Reply| if request.is_stateless { reply.typed() } else { reply.json };
        let Some(id) = awaited_id(&request) else {
            return Ok(in_version(Output::failure("expected {id}, with the id that the slow call gave").into()));
        };
        let Some(task) = self.tasks.find(&id) else {
            return Ok(in_version(Output::failure(NO_SUCH_CALL).into()));
        };
        if arguments.get("cancel").is_some_and(|cancel| cancel.unquoted() == Json::literal("true")) {
            task.end(Ending::Cancelled);
        }

        // The setting may have been removed since the id was given out.
        let limit = self.detach_after().unwrap_or(SLOW_CALL);
        let ending = if request.is_stateless {
            if let Some(responses) = request.params.get("inputResponses") {
                task.answer(responses);
            }
            let mut state = task.state.subscribe();
            _ = timeout(limit, state.wait_for(|state| state.status() != TaskStatus::Working)).await;
            if let Some(questions) = input_required(&task) {
                return Ok(questions);
            }
            task.fetch()
        } else {
            timeout(limit, self.relay_questions(&task, &outbox, |params| params)).await.ok()
        };

        Ok(in_version(match ending {
            Some(Ending::Finished(Ok(result))) => Reply::of(result),
            // As an error of this request, it would read as if the waiting had failed.
            Some(Ending::Finished(Err(error))) => Output::failure(format!("The call failed: {error}")).into(),
            Some(Ending::Cancelled) => {
                Output::text("The call was cancelled. It may have done part of its work.").into()
            }
            None => Output::text(still_running(&task)).into(),
        }))
    }

    /// A server with an empty prefix, such as another clotho, may have a tool of this name. That one is listed, and
    /// gets the ids that are not ours.
    fn has_namesake(&self) -> bool {
        let catalog = self.session.catalog();
        self.expose() == Expose::All && catalog.get(NAME).is_some_and(|tool| self.session.shows(tool, &self.grant()))
    }
}

/// What a client gets in place of a slow call's result.
pub(super) fn handle(session: &McpSession, task: &Task, tool: &str, is_stateless: bool) -> Json {
    let id = &task.id;
    let text = format!(
        "This call has not failed. It is still running in the background. Do not call {tool} again for it, or the work \
         would be done twice. To get its result, call {NAME} with {{\"id\": \"{id}\"}}."
    );

    // A strict client checks every result but an error against the tool's `outputSchema`.
    let catalog = session.session.catalog();
    let has_schema = catalog.get(tool).is_some_and(|tool| tool.definition.json.get("outputSchema").is_some());
    let reply = Reply::from(if has_schema { Output::failure(text) } else { Output::text(text) });
    if is_stateless { reply.typed() } else { reply.json }
}

fn still_running(task: &Task) -> String {
    let seconds = task.created.elapsed().unwrap_or_default().as_secs();
    let state = task.state.borrow();
    let status = match state.status() {
        TaskStatus::InputRequired => Some(" It is waiting for the answer to a question.".into()),
        _ => state.message.as_ref().map(|message| format!(" Its status: {message}")),
    };
    format!(
        "The call is still running, after {seconds} s in the background. Do not repeat it. Call {NAME} again with \
         {{\"id\": \"{}\"}}.{}",
        task.id,
        status.unwrap_or_default()
    )
}

/// A stateless client answers this by calling again.
fn input_required(task: &Task) -> Option<Json> {
    let state = task.state.borrow();
    let result = Object::default().with("resultType", Json::of("input_required"));
    (state.status() == TaskStatus::InputRequired)
        .then(|| result.with("inputRequests", state.input_requests()).to_json())
}

fn arguments_of(request: &Request) -> Json {
    arguments_from_client(request.params.get("arguments").cloned())
}

fn has_our_name(request: &Request) -> bool {
    request.method == "tools/call" && request.params.get("name").is_some_and(|name| name.is_text(NAME))
}

/// `None` unless the request is a call of this tool.
pub(super) fn awaited_id(request: &Request) -> Option<String> {
    let arguments = has_our_name(request).then(|| arguments_of(request))?;
    Some(arguments.get("id")?.as_str()?.trim().into())
}

fn definition() -> Json {
    Json::of(&json!({
        "name": NAME,
        "description": "Waits for a slow tool call that is still running in the background, and returns its result. \
            Use it only with an id that such a call gave you. If the call is still running after the wait, use it again.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "id": {"type": "string"},
                "cancel": {"type": "boolean", "description": "Stop the call instead of waiting for it."},
            },
            "required": ["id"],
        },
        "annotations": {"readOnlyHint": true, "openWorldHint": false},
    }))
}
