//! A request to a server, from waiting for its connection to its last round of input.

use std::sync::Arc;

use clotho_gateway_base::caller::Caller;
use clotho_shared::json::{Json, Object};
use clotho_shared::wire::ServerState;
use tokio::time::Instant;

use super::connection::Connection;
use super::server::{StartFailure, Status};
use super::{Event, Reply, Request, Server};
use crate::auth::AuthError;
use crate::error::UpstreamError;

/// How often one call may come back for more input.
const MAX_ROUNDS: usize = 32;

impl Server {
    /// Sends a request, and answers what the server asks on the way. It is sent a second time only
    /// if the first certainly did not arrive.
    pub async fn request(self: &Arc<Self>, mut request: Request<'_>) -> Result<Reply, UpstreamError> {
        for _ in 0..MAX_ROUNDS {
            let mut connection = self.connection_for(request.caller).await?;
            let mut outcome = connection.request(&request).await;
            if let Err(UpstreamError::NotSent(reason)) = outcome {
                connection.channel.mux.retire(reason);
                connection = self.connection_for(request.caller).await?;
                outcome = Box::pin(connection.request(&request)).await;
            }
            if self.spec.entry.idle_timeout.is_some() {
                *self.last_used.lock() = Instant::now();
            }
            let reply = Reply::of(
                outcome.inspect_err(|fault| self.note_fault(fault)).map_err(|fault| fault.redacted(&self.redactor))?,
            );
            self.note_success();
            // Without a question or a state to go on from, another round would be the same call again.
            if !reply.needs_input
                || !has_next_round(&reply.json)
                || (request.caller.is_some_and(Caller::is_stateless)
                    && !asks_only_for_our_root(&connection, &reply.json))
            {
                return Ok(reply);
            }
            Box::pin(supply_input(&connection, &reply.json, &mut request)).await?;
        }
        Err(UpstreamError::Protocol(format!("it asked for more input {MAX_ROUNDS} times in one call")))
    }

    /// Waits until the server works, starting or retrying it at once if need be.
    pub async fn reach(&self) -> Result<(), UpstreamError> {
        self.connection().await.map(drop)
    }

    /// A credential that fails in a call changes the state but keeps the connection: tools that
    /// need none go on working.
    pub(crate) fn note_fault(self: &Arc<Self>, fault: &UpstreamError) {
        match fault {
            UpstreamError::Auth(AuthError::NeedsLogin { .. }) => {
                let is_news = self.status.send_if_modified(|status| {
                    let is_news = status.state == ServerState::Ready;
                    if is_news {
                        (status.state, status.error) = (ServerState::NeedsAuth, Some(fault.clone()));
                    }
                    is_news
                });
                if is_news {
                    tracing::warn!(server = self.name(), "{fault}");
                    self.announce(Event::NeedsLogin { server: self.name().into(), error: fault.clone() });
                    self.context.changes.send_replace(());
                }
            }
            UpstreamError::Auth(AuthError::TokenRefused(_)) => {
                self.status.send_modify(|status| {
                    (status.state, status.error) = (ServerState::Failed, Some(fault.clone()));
                    status.lacks = Some(StartFailure::GoodToken);
                });
                self.context.changes.send_replace(());
            }
            _ => {}
        }
    }

    /// A credential that was refused once and has now worked is good after all.
    fn note_success(&self) {
        let has_credential = || self.current_login().is_none_or(|login| login.current_token().is_some());
        if self.state() != ServerState::Ready && has_credential() {
            self.status.send_if_modified(|status| {
                let is_connected = status.connection.is_some();
                if is_connected {
                    (status.state, status.error, status.lacks) = (ServerState::Ready, None, None);
                }
                is_connected
            });
            self.context.changes.send_replace(());
        }
    }

    async fn connection_for(self: &Arc<Self>, caller: Option<&dyn Caller>) -> Result<Arc<Connection>, UpstreamError> {
        let connection = self.connection().await?;
        Ok(if caller.is_some_and(Caller::expects_requests) {
            Box::pin(connection.legacy(self)).await
        } else {
            connection
        })
    }

    async fn connection(&self) -> Result<Arc<Connection>, UpstreamError> {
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
            match (usable(&status), status.state) {
                (Some(connection), _) => return Ok(connection),
                (None, ServerState::Disabled) => return Err(UpstreamError::Unusable("it has been stopped".into())),
                (None, ServerState::Failed | ServerState::NeedsAuth)
                    if let Some(error) = status.error.as_ref().filter(|_| status.attempts > earlier_attempts) =>
                {
                    return Err(UpstreamError::Down(error.clone().into()));
                }
                (None, ServerState::Starting) => {}
                (None, _) => self.wanted.notify_one(),
            }
            _ = changes.changed().await;
        }
    }
}

fn has_next_round(result: &Json) -> bool {
    let result = result.to_value_lossy();
    result["requestState"].is_string() || result["inputRequests"].as_object().is_some_and(|asked| !asked.is_empty())
}

fn asks_only_for_our_root(connection: &Connection, result: &Json) -> bool {
    let is_for_roots = |asked: &serde_json::Map<_, _>| {
        !asked.is_empty() && asked.values().all(|asked| asked["method"] == "roots/list")
    };
    connection.channel.root.is_some() && result.to_value_lossy()["inputRequests"].as_object().is_some_and(is_for_roots)
}

/// Turns a request into its next round, with the answers that an `input_required` result asks for.
async fn supply_input(connection: &Connection, result: &Json, request: &mut Request<'_>) -> Result<(), UpstreamError> {
    let mut result = result.object().unwrap_or_default();
    let mut answers = Vec::new();
    for (key, asked) in result.get("inputRequests").and_then(Json::object).unwrap_or_default().iter() {
        let mut asked = asked.object().unwrap_or_default();
        let (method, params) =
            (asked.text("method").unwrap_or_default(), asked.take("params").unwrap_or(Json::EMPTY_OBJECT));
        answers.push((
            key.to_owned(),
            connection.channel.answer(&method, params, request.caller).await.map_err(UpstreamError::Rpc)?,
        ));
    }
    let answers = (!answers.is_empty()).then(|| Object::from_iter(answers).to_json());
    for (key, value) in [("inputResponses", answers), ("requestState", result.take("requestState"))] {
        request.params.take(key);
        value.into_iter().for_each(|value| request.params.set(key, value));
    }
    Ok(())
}
