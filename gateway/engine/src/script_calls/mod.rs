//! The calls that a script makes, whether it is a pipeline or JavaScript, and the values that it gets back.

mod attachments;
mod caller;

use std::sync::atomic::{AtomicUsize, Ordering};

use clotho_gateway_base::error::Describe;
use clotho_gateway_core::door::{self, Request};
use clotho_gateway_core::{Access, CallError, ToolId};
use clotho_gateway_upstream::Reply;
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::Json;
use clotho_shared::wire::CallEffect;

pub(crate) use self::attachments::Attachments;
pub(crate) use self::caller::Approver;
use self::caller::StepCaller;

pub(crate) const MAX_VALUE: usize = 16 << 20;
pub(crate) const MAX_CONCURRENCY: usize = 8;

/// One script's calls. Each passes the door with the rights of the script's caller.
pub(crate) struct ScriptCalls<'a> {
    access: Access<'a>,
    /// The calls that have started and have no known outcome. A call that is dropped stays counted.
    unresolved: AtomicUsize,
}

pub(crate) struct StepOutput {
    pub(crate) value: Json,
    pub(crate) attachments: Attachments,
}

impl StepOutput {
    pub(crate) fn of(reply: &Reply) -> Self {
        let read = || Self { value: value_of(reply), attachments: Attachments::of(reply) };
        run_blocking_if_large(reply.json.as_bytes().len(), read)
    }
}

impl From<Json> for StepOutput {
    fn from(value: Json) -> Self {
        Self { value, attachments: Attachments::default() }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct CallFailed {
    pub(crate) message: String,
    pub(crate) effect: CallEffect,
}

impl<'a> ScriptCalls<'a> {
    pub(crate) fn new(access: Access<'a>) -> Self {
        Self { access, unresolved: AtomicUsize::new(0) }
    }

    pub(crate) async fn call(&self, tool: &ToolId, arguments: Json) -> Result<StepOutput, CallFailed> {
        Ok(StepOutput::of(&self.request(tool, arguments).await?))
    }

    /// A result with `isError` is an error too.
    pub(crate) async fn request(&self, tool: &ToolId, arguments: Json) -> Result<Reply, CallFailed> {
        self.request_through(None, tool, arguments).await
    }

    pub(crate) async fn request_through(
        &self,
        approver: Option<&dyn Approver>,
        tool: &ToolId,
        arguments: Json,
    ) -> Result<Reply, CallFailed> {
        let access = Access { caller: &StepCaller { caller: self.access.caller, approver }, ..self.access };
        self.unresolved.fetch_add(1, Ordering::Relaxed);
        let result = door::send(access, Request::tool(tool, arguments)).await;
        if !result.as_ref().is_err_and(CallError::may_have_run) {
            self.unresolved.fetch_sub(1, Ordering::Relaxed);
        }

        let reply = result.map_err(|error| self.failure(&error))?;
        reply.succeeded().map_err(|error| CallFailed {
            message: format!("{} failed: {error}", tool.dotted()),
            effect: CallEffect::Failed,
        })
    }

    pub(crate) fn failure(&self, error: &CallError) -> CallFailed {
        let effect = match error {
            _ if error.may_have_run() => CallEffect::Unknown,
            CallError::Server { error, .. } if error.rpc_error().is_some() => CallEffect::Failed,
            _ => CallEffect::NotRun,
        };
        CallFailed { message: error.describe(self.access.session.client.command_style), effect }
    }

    pub(crate) fn is_outcome_unknown(&self) -> bool {
        self.unresolved.load(Ordering::Relaxed) > 0
    }
}

/// A result's structured content, else its text, parsed if that is JSON, else its blocks.
pub fn value_of(reply: &Reply) -> Json {
    let member = |key| reply.json.get(key).filter(|value| *value != Json::NULL);
    if let Some(structured) = member("structuredContent") {
        return structured;
    }
    match reply.text() {
        Some(text) => parse_json(&text).unwrap_or_else(|_| Json::of(&text)),
        None => member("content").unwrap_or(Json::NULL),
    }
}

pub(crate) fn parse_json(text: &str) -> serde_json::Result<Json> {
    Json::parse(text.trim_start_matches('\u{feff}').to_owned())
}

pub(crate) fn too_large() -> anyhow::Error {
    anyhow::anyhow!("the value is larger than the limit of {} MiB", MAX_VALUE >> 20)
}
