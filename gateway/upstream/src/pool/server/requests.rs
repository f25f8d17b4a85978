//! A request to a server, from waiting for its connection to its last round of input.

use std::sync::Arc;

use clotho_gateway_base::caller::Caller;
use clotho_shared::config::Era;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::RpcError;
use clotho_shared::wire::ServerState;
use tokio::time::Instant;

use super::task::Task;
use super::{Server, StartFailure, Status, task_legacy};
use crate::error::{AuthError, UpstreamError};
use crate::pool::connection::Connection;
use crate::pool::{Event, Reply, Request};

/// How often one call may come back for more input.
const MAX_ROUNDS: usize = 32;

impl Server {
    /// Sends a request, answers what the server asks on the way, and follows the task that it may become. It is sent
    /// a second time only if the first certainly did not run.
    pub async fn request(self: &Arc<Self>, mut request: Request<'_>) -> Result<Reply, UpstreamError> {
        for rounds in 0..=MAX_ROUNDS {
            let mut connection = self.connection_for(request.caller).await?;
            let mut outcome = send(&connection, &request).await;
            if let Err(UpstreamError::NotSent(reason)) = outcome {
                connection.channel.mux.stop_accepting(reason);
                connection = self.connection_for(request.caller).await?;
                outcome = Box::pin(send(&connection, &request)).await;
            }
            if let Err(error) = &outcome
                && let Some(stateless) = self.connection_with_extensions(&connection, error)
            {
                connection = stateless;
                outcome = Box::pin(send(&connection, &request)).await;
            }
            if self.spec.entry.idle_timeout.is_some() {
                *self.last_used.lock() = Instant::now();
            }

            let era = connection.negotiated.era;
            let (result, progress_token) = outcome.map_err(|error| self.noted(error))?;
            self.record_success();
            let result = match progress_token {
                Some(token) => {
                    let following = Task::follow_legacy(self, &connection, &request, result, token);
                    Box::pin(following).await.map_err(|error| self.noted(error))?
                }
                None => result,
            };

            let mut reply = Reply::from_server(self.name(), &request, era, result);
            if reply.is_task {
                let following = Task::follow_extension(self, &connection, &request, &reply.json);
                let result = Box::pin(following).await.map_err(|error| self.noted(error))?;
                reply = Reply::from_server(self.name(), &request, era, result);
                if reply.is_task {
                    return Err(UpstreamError::Protocol("the result of its task is another task".into()));
                }
            }

            if !needs_another_round(&reply, &connection, request.caller) {
                return Ok(reply);
            }
            if rounds < MAX_ROUNDS {
                Box::pin(supply_input(&connection, &reply.json, &mut request)).await?;
            }
        }
        Err(UpstreamError::Protocol(format!(
            "it asked for input more than the limit of {MAX_ROUNDS} times in one call"
        )))
    }

    /// Waits until the server works, starting or retrying it at once if need be.
    pub async fn wait_until_ready(&self) -> Result<(), UpstreamError> {
        self.connection().await.map(drop)
    }

    /// A credential that fails in a call changes the state but keeps the connection: tools that
    /// need none go on working.
    pub(crate) fn record_error(self: &Arc<Self>, error: &UpstreamError) {
        match error {
            UpstreamError::Auth(AuthError::NeedsLogin { .. }) => {
                let has_changed = self.status.send_if_modified(|status| {
                    if status.state != ServerState::Ready {
                        return false;
                    }
                    status.state = ServerState::NeedsAuth;
                    status.error = Some(error.clone());
                    true
                });
                if has_changed {
                    tracing::warn!(server = self.name(), "{error}");
                    self.announce(Event::NeedsLogin { server: self.name().into(), error: error.clone() });
                    self.context.changes.send_replace(());
                }
            }
            UpstreamError::Auth(AuthError::TokenRefused(_)) => {
                self.status.send_modify(|status| {
                    status.state = ServerState::Failed;
                    status.error = Some(error.clone());
                    status.start_failure = Some(StartFailure::BadToken);
                });
                self.context.changes.send_replace(());
            }
            _ => {}
        }
    }

    fn noted(self: &Arc<Self>, error: UpstreamError) -> UpstreamError {
        self.record_error(&error);
        error.redacted(&self.redactor)
    }

    /// The server's stateless connection, if a call on its second one was refused for want of an extension.
    fn connection_with_extensions(&self, used: &Connection, error: &UpstreamError) -> Option<Arc<Connection>> {
        let lacks_capability = matches!(error, UpstreamError::Rpc(error) if error.code == RpcError::MISSING_CAPABILITY);
        if !lacks_capability || used.negotiated.era == Era::Stateless {
            return None;
        }
        self.status.borrow().connection.clone().filter(|connection| connection.negotiated.era == Era::Stateless)
    }

    /// A credential that was refused once and has now worked is good after all.
    fn record_success(&self) {
        let has_credential = || self.current_login().is_none_or(|login| login.current_token().is_some());
        if self.state() != ServerState::Ready && has_credential() {
            self.status.send_if_modified(|status| {
                let is_connected = status.connection.is_some();
                if is_connected {
                    status.set_healthy(ServerState::Ready);
                }
                is_connected
            });
            self.context.changes.send_replace(());
        }
    }

    async fn connection_for(self: &Arc<Self>, caller: Option<&dyn Caller>) -> Result<Arc<Connection>, UpstreamError> {
        let connection = self.connection().await?;
        if caller.is_some_and(Caller::expects_requests) {
            return Ok(Box::pin(connection.legacy(self)).await);
        }
        Ok(connection)
    }

    pub(super) async fn connection(&self) -> Result<Arc<Connection>, UpstreamError> {
        let usable =
            |status: &Status| status.connection.clone().filter(|connection| !connection.channel.mux.has_ended());
        let found = usable(&self.status.borrow());
        if let Some(connection) = found {
            return Ok(connection);
        }

        let mut changes = self.status.subscribe();
        let earlier_attempts = changes.borrow().attempts;
        loop {
            let status = changes.borrow_and_update().clone();
            if let Some(connection) = usable(&status) {
                return Ok(connection);
            }

            let has_tried_again = status.attempts > earlier_attempts;
            match (status.state, &status.error) {
                (ServerState::Disabled, _) => return Err(UpstreamError::Unusable("it has been stopped".into())),
                (ServerState::Failed | ServerState::NeedsAuth, Some(error)) if has_tried_again => {
                    return Err(UpstreamError::Down(error.clone().into()));
                }
                (ServerState::Starting, _) => {}
                _ => self.wanted.notify_one(),
            }
            _ = changes.changed().await;
        }
    }
}

/// Returns the result, with a progress token if a task was asked for.
async fn send(connection: &Connection, request: &Request<'_>) -> Result<(Json, Option<Json>), UpstreamError> {
    if request.asks_for_task && task_legacy::is_offered(connection) {
        let (result, token) = Box::pin(task_legacy::create(connection, request)).await?;
        return Ok((result, Some(token)));
    }
    Ok((connection.request(request).await?, None))
}

/// Whether the gateway supplies the input that a reply asks for, rather than returning the reply.
fn needs_another_round(reply: &Reply, connection: &Connection, caller: Option<&dyn Caller>) -> bool {
    if !reply.needs_input {
        return false;
    }

    let result = reply.json.to_value_lossy();
    let requests = result["inputRequests"].as_object().filter(|requests| !requests.is_empty());
    if caller.is_some_and(Caller::is_stateless) {
        // A stateless caller makes the next round itself, but only the gateway knows the server's root.
        let only_roots =
            requests.is_some_and(|requests| requests.values().all(|request| request["method"] == "roots/list"));
        return only_roots && connection.channel.root.is_some();
    }
    // Without a request or a state to continue from, another round would be the same call again.
    requests.is_some() || result["requestState"].is_string()
}

/// Turns a request into its next round, with the answers that an `input_required` result asks for.
async fn supply_input(connection: &Connection, result: &Json, request: &mut Request<'_>) -> Result<(), UpstreamError> {
    let mut result = result.object().unwrap_or_default();
    let input_requests = result.get("inputRequests").and_then(Json::object).unwrap_or_default();
    let mut answers = Vec::new();
    for (key, input_request) in input_requests.iter() {
        answers.push((key.to_owned(), answer_input(connection, input_request, request.caller).await?));
    }

    request.params.take("inputResponses");
    request.params.take("requestState");
    if !answers.is_empty() {
        request.params.set("inputResponses", Object::from_iter(answers).to_json());
    }
    if let Some(state) = result.take("requestState") {
        request.params.set("requestState", state);
    }
    Ok(())
}

/// Answers one member of `inputRequests`.
pub(super) async fn answer_input(
    connection: &Connection,
    input_request: &Json,
    caller: Option<&dyn Caller>,
) -> Result<Json, UpstreamError> {
    let mut input_request = input_request.object().unwrap_or_default();
    let Some(method) = input_request.text("method") else {
        return Err(UpstreamError::Protocol("it asked for more input, but named no method".into()));
    };
    let params = input_request.take("params").unwrap_or(Json::EMPTY_OBJECT);
    connection.channel.answer(&method, params, caller).await.map_err(UpstreamError::Rpc)
}
