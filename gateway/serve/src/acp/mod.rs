//! One client's ACP connection: the REPL, a command or an editor. It decodes requests, calls operations and
//! encodes their results.

mod commands;
mod config_options;
mod editor_text;
mod frontend;
mod permission;
mod sessions;
mod tool_calls;
mod turns;
mod wording;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clotho_gateway_base::error::catch_panic;
use clotho_gateway_core::Client;
use clotho_gateway_engine::ops::Operations;
use clotho_gateway_engine::requests::{UnknownMethod, decode, encode};
use clotho_shared::UsageError;
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;
use clotho_shared::rpc::connection::{Connection, Incoming, Reader, Responder};
use clotho_shared::wire::{CloseDashboard, GetStatus, Hello, MAX_ACP_MESSAGE, Method, OpenDashboard, Stop};
use futures::FutureExt;
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio::task::JoinSet;

use self::frontend::AcpFrontend;
use crate::daemon_state::{Daemon, Refusal};
use crate::dashboard::Dashboard;

const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUESTS_IN_FLIGHT: usize = 1024;
const OPENING_METHODS: [&str; 3] = ["session/new", "session/load", "session/resume"];

struct AcpConnection {
    daemon: Arc<Daemon>,
    dashboard: Arc<Dashboard>,
    frontend: Arc<AcpFrontend>,
    operations: Arc<Operations>,
    admission: Result<(), Refusal>,
}

pub(crate) async fn serve(
    daemon: Arc<Daemon>,
    dashboard: Arc<Dashboard>,
    hello: Hello,
    admission: Result<(), Refusal>,
    input: impl AsyncBufRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> Result<()> {
    let (rpc, reader) = Connection::new(input, MAX_ACP_MESSAGE as u64);
    let client = Client::new(hello.cwd, hello.env, hello.options);
    let frontend = Arc::new(AcpFrontend::new(rpc.clone(), client.command_style));
    let operations = Operations::new(daemon.gateway.clone(), client, frontend.clone());
    let connection = Arc::new(AcpConnection { daemon, dashboard, frontend, operations, admission });

    let reading = async {
        tokio::select! {
            ended = connection.read(reader) => ended,
            () = connection.operations.forward_gateway_events() => Ok(()),
        }
    };
    tokio::try_join!(reading, rpc.write_to(output, WRITE_TIMEOUT))?;
    Ok(())
}

impl AcpConnection {
    /// Each request runs as a task, which ends when this does.
    async fn read(self: &Arc<Self>, mut reader: Reader<impl AsyncBufRead + Unpin>) -> std::io::Result<()> {
        let mut tasks = JoinSet::new();
        while let Some(Incoming { method, params, responder }) = reader.next().await? {
            while tasks.try_join_next().is_some() {}
            match responder {
                None if method == "session/cancel" => self.cancel(&params),
                None => {}
                // Later requests depend on it, and may not wait for its reply.
                Some(responder) if method == "initialize" => {
                    responder.respond(self.initialize(&params).map_err(|error| to_rpc_error(&error))).await;
                }
                Some(responder) if tasks.len() >= MAX_REQUESTS_IN_FLIGHT => {
                    let error = anyhow!("a client may have {MAX_REQUESTS_IN_FLIGHT} requests in flight");
                    responder.respond(Err(to_rpc_error(&error))).await;
                }
                Some(responder) if OPENING_METHODS.contains(&method.as_str()) => {
                    tasks.spawn(self.clone().open_and_offer_commands(method, params, responder).boxed());
                }
                Some(responder) => _ = tasks.spawn(responder.respond_with(self.answer(method, params)).boxed()),
            }
        }
        Ok(())
    }

    /// An editor drops what it is sent about a session before the reply that opens it.
    async fn open_and_offer_commands(self: Arc<Self>, method: String, params: Json, responder: Responder) {
        let mut chat = None;
        let opening = async {
            let reply = self.answer(method, params.clone()).await?;
            chat = [&reply, &params].into_iter().find_map(|json| json.object()?.text("sessionId"));
            Ok(reply)
        };
        responder.respond_with(opening).await;

        if let Some(chat) = chat {
            self.offer_commands(&chat, true).await;
        }
    }

    /// Any client may stop the daemon, and one that is only over the limit may ask for the status too.
    fn admit(&self, method: &str) -> Result<(), Refusal> {
        match &self.admission {
            Err(_) if method == Stop::NAME => Ok(()),
            Err(Refusal::TooManyClients(_)) if method == GetStatus::NAME => Ok(()),
            admission => admission.clone(),
        }
    }

    fn answer(self: &Arc<Self>, method: String, params: Json) -> impl Future<Output = Result<Json, RpcError>> + use<> {
        let admitted = self.admit(&method);
        // Now, in order of arrival, so that a cancel which follows at once finds its turn.
        let turn = (admitted.is_ok() && method == "session/prompt").then(|| self.queue_turn(&params));
        let connection = self.clone();
        let work = Box::pin(async move {
            admitted?;
            match turn {
                Some(turn) => connection.prompt(turn?).await,
                None => connection.dispatch(&method, &params).await,
            }
        });
        async {
            catch_panic(work).await.unwrap_or_else(|panic| Err(panic.into())).map_err(|error| to_rpc_error(&error))
        }
    }

    /// What only a client of the socket may ask for comes first.
    async fn dispatch(&self, method: &str, params: &Json) -> Result<Json> {
        match method {
            "session/new" => encode(self.new_session(decode(params)?).await?),
            "session/load" => encode(self.load_session(decode(params)?).await?),
            "session/resume" => encode(self.resume_session(decode(params)?).await?),
            "session/list" => encode(self.list_sessions(decode(params)?).await?),
            "session/delete" => encode(self.delete_session(decode(params)?).await?),
            "session/set_config_option" => encode(self.set_config_option(decode(params)?).await?),
            "session/close" => encode(self.close_session(&decode(params)?)),
            Stop::NAME => encode(self.daemon.request_stop(&decode(params)?)),
            OpenDashboard::NAME => encode(self.dashboard.open(self.operations.client(), &decode(params)?)?),
            CloseDashboard::NAME => encode(self.dashboard.close()?),
            _ => self.daemon.answer(&self.operations, method, params).await,
        }
    }
}

fn to_rpc_error(error: &anyhow::Error) -> RpcError {
    let code = if error.is::<UsageError>() { RpcError::INVALID_PARAMS } else { RpcError::INTERNAL };
    match error.downcast_ref::<UnknownMethod>() {
        Some(unknown) => RpcError::new(RpcError::METHOD_NOT_FOUND, unknown.to_string()),
        None => RpcError::new(code, format!("{error:#}")),
    }
}
