//! The endpoint on the daemon's socket, which `clotho mcp serve` connects to.

use std::io;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use clotho_gateway_core::{Client, GatewayState};
use clotho_shared::json::Json;
use clotho_shared::rpc::{Message, RpcError};
use clotho_shared::wire::{Hello, MAX_MESSAGE};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::task::JoinSet;

use super::outbox::{Outbox, new_outbox, with_write_timeout};
use super::request::Request;
use super::session::{McpSession, Sharing};
use crate::daemon_state::Refusal;

const MAX_IN_FLIGHT: usize = 1024;

/// They end with the connection.
#[derive(Default)]
struct Tasks {
    requests: JoinSet<()>,
    notifications: JoinSet<()>,
}

pub(crate) async fn serve(
    gateway: &Arc<GatewayState>,
    hello: Hello,
    admission: Result<(), Refusal>,
    reader: impl AsyncBufRead + Unpin,
    writer: impl AsyncWrite + Unpin,
) -> Result<()> {
    let client = Client::new(hello.cwd, hello.env, hello.options);
    let session = match admission {
        Ok(()) => McpSession::open(gateway, client, "mcp".into(), Sharing::None).await,
        Err(error) => Err(error.into()),
    };

    let outbox = new_outbox();
    let outcome = tokio::select! {
        outcome = read(&session, reader, &outbox) => outcome,
        Err(error) = write(&outbox, writer) => match error.kind() {
            io::ErrorKind::TimedOut => Err(anyhow!("it stopped reading")),
            _ => Err(error.into()),
        },
    };

    if let Ok(session) = &session {
        session.end_calls();
    }
    outcome
}

async fn read(session: &Result<Arc<McpSession>>, mut reader: impl AsyncBufRead + Unpin, outbox: &Outbox) -> Result<()> {
    let mut tasks = Tasks::default();
    loop {
        tokio::task::consume_budget().await;
        let mut line = Vec::new();
        if (&mut reader).take(MAX_MESSAGE as u64 + 1).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let is_whole = line.len() <= MAX_MESSAGE || line.ends_with(b"\n");
        ensure!(is_whole, "it sent a message larger than the limit of {} MiB", MAX_MESSAGE >> 20);

        while tasks.requests.try_join_next().is_some() {}
        let line = Bytes::from(line);
        match Message::parse(&line) {
            Some(Message::Request { id, method, params }) => {
                if let Err(error) = start_request(session, &mut tasks, outbox, &id, method, &params) {
                    outbox.send(Message::Response { id, outcome: Err(error) }).await;
                }
            }
            Some(message) => {
                if let Ok(session) = session {
                    session.handle(message);
                }
            }
            None if line.trim_ascii().is_empty() => {}
            None => outbox.send(Message::parse_error(&line)).await,
        }
    }
}

/// If the session could not be opened, every request fails with the reason.
fn start_request(
    session: &Result<Arc<McpSession>>,
    tasks: &mut Tasks,
    outbox: &Outbox,
    id: &Json,
    method: String,
    params: &Json,
) -> Result<(), RpcError> {
    let session = session.as_ref().map_err(|error| RpcError::new(RpcError::INTERNAL, format!("{error:#}")))?;
    if tasks.requests.len() >= MAX_IN_FLIGHT {
        let message = format!("a client may have at most {MAX_IN_FLIGHT} requests in flight");
        return Err(RpcError::new(RpcError::INTERNAL, message));
    }
    let mut request = Request::parse(id.clone(), method, params)?;

    // This is recorded in order of arrival, because the client's next request may not wait for the reply.
    if request.method == "initialize" && session.record_initialize(&request) {
        let session = session.clone();
        let outbox = outbox.clone();
        tasks.notifications.spawn(async move { session.send_legacy_notifications(&outbox).await });
    }
    request.span = session.begin_span(&request, None);
    let answer = session.answer(request, outbox.clone());
    let outbox = outbox.clone();
    tasks.requests.spawn(async move {
        if let Some(reply) = answer.await {
            outbox.send(reply).await;
        }
    });
    Ok(())
}

/// Returns only when a write fails.
async fn write(outbox: &Outbox, writer: impl AsyncWrite) -> io::Result<()> {
    let mut writer = BufWriter::new(with_write_timeout(writer));
    loop {
        let message = outbox.next().await;
        writer.write_all(&message.to_line()).await?;
        if outbox.is_empty() {
            writer.flush().await?;
        }
    }
}
