//! When a call moves to the background, and what its client gets in place of the result.

use std::sync::Arc;
use std::time::Duration;

use clotho_shared::json::Json;
use tokio::time::sleep;

use super::request::Request;
use super::session::{McpSession, Outcome, Sharing};
use super::suspended::{ResumableCall, Resumed};
use super::task::Task;
use super::task_table::{KEEP_RESULT, Slot};
use super::{task_methods, wait_tool};

/// A client with the extension gets a task for a plain call that takes this long.
pub(super) const SLOW_CALL: Duration = Duration::from_secs(10);

pub(super) enum Detaching {
    /// The client asked for a task of 2025-11-25, and gets it at once.
    LegacyTask { keep_result: Duration },
    /// It gets a task as soon as the server has made one, or else after this long.
    ExtensionTask { after: Duration },
    /// It gets an id for `wait_for_result`.
    Handle { after: Duration, tool: String },
}

impl McpSession {
    /// A session of its own keeps the value that it began with, as its client may never list the tools again.
    pub(super) fn detach_after(&self) -> Option<Duration> {
        let own = self.client().options.detach_after;
        match self.sharing {
            Sharing::None => own.or(self.first_detach_after),
            Sharing::ByToken => own.or_else(|| self.session.gateway.own.load().config.detach_after),
            Sharing::AcrossReplicas => None,
        }
    }

    pub(super) fn detaching_for(&self, request: &Request) -> Option<Detaching> {
        if request.method != "tools/call" || self.sharing == Sharing::AcrossReplicas {
            return None;
        }
        if request.has_tasks_extension() {
            let after = self.detach_after().map_or(SLOW_CALL, |after| after.min(SLOW_CALL));
            return Some(Detaching::ExtensionTask { after });
        }
        if let Some(wish) = request.params.get("task").filter(|wish| wish.is_object())
            && self.has_legacy_tasks(request.is_stateless)
        {
            let ttl = wish.get("ttl").and_then(|ttl| Duration::try_from_secs_f64(ttl.read::<f64>().ok()? / 1e3).ok());
            return Some(Detaching::LegacyTask { keep_result: ttl.unwrap_or(KEEP_RESULT) });
        }
        Some(Detaching::Handle { after: self.detach_after()?, tool: request.params.text("name")? })
    }

    /// Runs a call until it ends, has a question for a stateless client, or moves to the background.
    pub(super) async fn run_resumable(self: &Arc<Self>, call: Resumed) -> Outcome {
        let mut call = match call {
            Resumed::Running(call) => call,
            Resumed::StillAsking(reply) => return Ok(reply),
        };
        let caller = call.caller.clone();
        if let Some(detaching @ Detaching::LegacyTask { .. }) = &caller.detaching {
            let slot = self.tasks.reserve()?;
            return Ok(self.detach(call, detaching, slot));
        }

        let is_due = async {
            let detaching = caller.detaching.as_ref()?;
            match detaching {
                Detaching::ExtensionTask { after } => {
                    _ = tokio::time::timeout(*after, caller.server_has_task.notified()).await;
                }
                Detaching::Handle { after, tool } => {
                    sleep(*after).await;
                    // An app would take the id for its result.
                    if self.session.is_call_of_app(tool, &self.grant_for_call(&caller)) {
                        return None;
                    }
                }
                Detaching::LegacyTask { .. } => {}
            }
            // The call has begun, so at the limit it stays with its request rather than be cancelled.
            Some((detaching, self.tasks.reserve().ok()?))
        };
        tokio::select! {
            biased;
            outcome = &mut call.work => outcome,
            Some(question) = call.questions.recv() => self.suspended.suspend(call, question),
            Some((detaching, slot)) = is_due => Ok(self.detach(call, detaching, slot)),
        }
    }

    fn detach(self: &Arc<Self>, call: ResumableCall, detaching: &Detaching, slot: Slot) -> Json {
        let ResumableCall { work, caller, .. } = call;
        let task = Arc::new(match detaching {
            // Only this kind of task may go on sending progress after the reply.
            Detaching::LegacyTask { keep_result } => Task::new(*keep_result, Some(caller.sink.lock().clone())),
            _ => Task::new(KEEP_RESULT, None),
        });
        _ = caller.task.set(task.clone());

        let reply = match detaching {
            Detaching::LegacyTask { .. } => task_methods::created_legacy(&task),
            Detaching::ExtensionTask { .. } => task_methods::created_extension(&task),
            Detaching::Handle { tool, .. } => wait_tool::handle(self, &task, tool, caller.is_stateless),
        };
        self.run_task(task, work, slot);
        reply
    }
}
