//! Following a task of 2025-11-25. Its questions and its result come from `tasks/result`, which blocks, and polling
//! beside that shows that it is alive.

use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::timeouts::NO_TIMEOUT;
use clotho_shared::config::Era;
use clotho_shared::json::Json;
use clotho_shared::random_id;
use clotho_shared::rpc::RpcError;
use clotho_shared::rpc::tasks::{TaskStatus, without_related_task};
use serde_json::json;
use tokio::time::sleep;

use super::Server;
use super::task::{MAX_LIFETIME, Task, TaskState};
use crate::error::UpstreamError;
use crate::pool::Request;
use crate::pool::connection::Connection;

/// A tool's `taskSupport` is not enough: a proxy may pass that on, and then not know `tasks/result`.
pub(super) fn is_offered(connection: &Connection) -> bool {
    let negotiated = &connection.negotiated;
    negotiated.era == Era::Initialize && !negotiated.capabilities["tasks"]["requests"]["tools"]["call"].is_null()
}

/// Sends a call as a task. Returns the server's answer, and the token of the task's progress.
pub(super) async fn create(connection: &Connection, request: &Request<'_>) -> Result<(Json, Json), UpstreamError> {
    let token = Json::of(&format!("task-{}", random_id()));
    let params = request.params.clone().with("task", Json::of(&json!({"ttl": MAX_LIFETIME.as_millis()})));
    let meta = request.meta.clone().with("progressToken", token.clone());
    Ok((connection.request(&Request { params, meta, ..*request }).await?, token))
}

impl<'a> Task<'a> {
    /// Returns the result of a call that [`create`] sent.
    pub(super) async fn follow_legacy(
        server: &'a Arc<Server>,
        connection: &Arc<Connection>,
        request: &Request<'a>,
        answer: Json,
        progress_token: Json,
    ) -> Result<Json, UpstreamError> {
        // A server may ignore the wish for a task, or refuse the arguments first.
        let Some(created) = answer.get("task").filter(Json::is_object) else { return Ok(answer) };
        let created = TaskState::read(&created);
        let task = Self::begin(server, connection, request, &created)?;

        Self::within_lifetime(async {
            tokio::select! {
                biased;
                result = task.fetch_result(progress_token) => result,
                error = task.watch(created.poll_interval) => Err(error),
            }
        })
        .await
    }

    async fn fetch_result(&self, progress_token: Json) -> Result<Json, UpstreamError> {
        let mut request = Request { limit: Some(NO_TIMEOUT), ..self.request("tasks/result") };
        request.meta.set("progressToken", progress_token);

        let error = match self.send(&request).await {
            Ok(result) => {
                self.mark_ended();
                return Ok(without_related_task(result));
            }
            Err(UpstreamError::Rpc(error)) => error,
            Err(error) => return Err(error),
        };

        // This may be the call's own error, or only say that the task left no result. The task's status tells why.
        let state = self.poll().await?;
        match (state.status, &state.message) {
            (TaskStatus::Cancelled, _) => Err(state.error()),
            (TaskStatus::Failed, Some(reason)) if !error.message.contains(reason) => {
                let message = format!("{} ({reason})", error.message);
                Err(UpstreamError::Rpc(RpcError { message, ..error }))
            }
            _ => Err(UpstreamError::Rpc(error)),
        }
    }

    /// Returns once no result can be expected.
    async fn watch(&self, mut interval: Duration) -> UpstreamError {
        loop {
            sleep(interval).await;
            match self.poll().await {
                Ok(state) if state.status == TaskStatus::Cancelled => return state.error(),
                Ok(state) if state.has_ended() => break,
                Ok(state) => interval = state.poll_interval,
                Err(error) => return error,
            }
        }
        let limit = self.server.spec.entry.call_timeout();
        sleep(limit).await;
        UpstreamError::TimedOut(limit)
    }
}
