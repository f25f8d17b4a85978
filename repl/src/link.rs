//! The client's end of an ACP connection to the daemon.

use std::time::Duration;

use agent_client_protocol::v1::schema::{CancelNotification, InitializeResponse};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, Error, ErrorCode, UntypedMessage, on_receive_notification, on_receive_request,
};
use anyhow::{Context, Result, anyhow};
use clotho_shared::wire::{self, Method, Protocol, SessionOptions};
use clotho_shared::{UsageError, VERSION};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::socket;

const DAEMON_TIMEOUT: Duration = Duration::from_secs(60);

/// What the daemon sends unasked. A request comes with the means to answer it.
pub(crate) struct Incoming {
    pub(crate) message: UntypedMessage,
    pub(crate) responder: Option<Responder>,
}

pub(crate) struct Link {
    connection: ConnectionTo<Agent>,
    /// Closes when the daemon has gone.
    pub(crate) incoming: mpsc::UnboundedReceiver<Incoming>,
    pub(crate) daemon_version: String,
    _driver: AbortOnDropHandle<()>,
}

impl Link {
    /// `can_ask` says whether a person is there to fill in a server's form.
    pub(crate) async fn open(mut stream: UnixStream, options: &SessionOptions, can_ask: bool) -> Result<Self> {
        socket::say_hello(&mut stream, Protocol::Acp, options).await?;
        let (reader, writer) = stream.into_split();
        let ((requests, incoming), (connected, connection)) = (mpsc::unbounded_channel(), oneshot::channel());
        let notifications = requests.clone();
        let on_request = async move |message: UntypedMessage, responder: Responder, _: ConnectionTo<Agent>| {
            _ = requests.send(Incoming { message, responder: Some(responder) });
            Ok(())
        };
        let on_notification = async move |message: UntypedMessage, _: ConnectionTo<Agent>| {
            _ = notifications.send(Incoming { message, responder: None });
            Ok(())
        };
        let driver = Client
            .v1()
            .on_receive_request(on_request, on_receive_request!())
            .on_receive_notification(on_notification, on_receive_notification!())
            .connect_with(wire::acp_lines(reader, writer, DAEMON_TIMEOUT), async |connection: ConnectionTo<Agent>| {
                _ = connected.send(connection.clone());
                connection.incoming_closed().await;
                Ok(())
            });
        let driver = AbortOnDropHandle::new(tokio::spawn(async { drop(driver.await) }));
        let mut link = Self { connection: connection.await?, incoming, daemon_version: String::new(), _driver: driver };

        let capabilities = if can_ask { json!({"elicitation": {"form": {}, "url": {}}}) } else { json!({}) };
        let greeting = json!({"protocolVersion": 1, "clientCapabilities": capabilities, "clientInfo": {"name": "clotho", "version": VERSION}});
        let answer =
            tokio::time::timeout(DAEMON_TIMEOUT, link.send::<InitializeResponse>("initialize", greeting)).await;
        let answer = answer.context("the daemon does not answer; end its process, whose id is in its log")??;
        link.daemon_version = answer.agent_info.map(|info| info.version).unwrap_or_default();
        Ok(link)
    }

    pub(crate) fn request<M: Method>(&self, request: M) -> impl Future<Output = Result<M::Reply>> + use<M> {
        self.send(M::NAME, json!(request))
    }

    pub(crate) fn cancel_turn(&self, chat: &str) {
        _ = self.connection.send_notification(CancelNotification::new(chat.to_owned()));
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.connection.is_incoming_closed() || self.incoming.is_closed()
    }

    /// Dropping the future cancels the request.
    pub(crate) fn send<R: DeserializeOwned>(
        &self,
        method: &str,
        params: serde_json::Value,
    ) -> impl Future<Output = Result<R>> + use<R> {
        let sent = UntypedMessage::new(method, params).map(|message| self.connection.send_request(message));
        async move { Ok(serde_json::from_value(sent?.block_task().await.map_err(from_wire)?)?) }
    }
}

fn from_wire(error: Error) -> anyhow::Error {
    if agent_client_protocol::is_incoming_transport_closed(&error)
        || agent_client_protocol::is_connection_terminated(&error)
    {
        return anyhow!("the daemon stopped before it answered, so the outcome is unknown; `clotho logs` may say why");
    }
    match error.code {
        ErrorCode::INVALID_PARAMS => UsageError(error.message).into(),
        ErrorCode::METHOD_NOT_FOUND => anyhow!("the running daemon is too old for this; run `clotho restart`"),
        _ => anyhow!(error.message),
    }
}
