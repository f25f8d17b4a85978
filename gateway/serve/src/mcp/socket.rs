//! The endpoint on the daemon's socket, which is where `clotho mcp serve` leads.

use std::io;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use clotho_gateway_core::{Client, GatewayState};
use clotho_shared::rpc::{Message, RpcError};
use clotho_shared::wire::{Hello, MAX_MESSAGE};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::task::JoinSet;

use super::outbox::{Outbox, new_outbox, with_write_timeout};
use super::request::Request;
use super::session::{McpSession, Sharing};
use crate::daemon_state::TooManyClients;

const MAX_IN_FLIGHT: usize = 1024;

pub(crate) async fn serve(
    gateway: &Arc<GatewayState>,
    hello: Hello,
    admission: Result<(), TooManyClients>,
    reader: impl AsyncBufRead + Unpin,
    writer: impl AsyncWrite + Unpin,
) -> Result<()> {
    let client = Client::new(hello.cwd, hello.env, hello.options);
    let mcp_session = match admission {
        Ok(()) => McpSession::open(gateway, client, "mcp".into(), Sharing::None).await,
        Err(refusal) => Err(refusal.into()),
    };
    let outbox = new_outbox();
    let ended = tokio::select! {
        ended = read(&mcp_session, reader, outbox.clone()) => ended,
        Err(error) = write(&outbox, writer) => match error.kind() {
            io::ErrorKind::TimedOut => Err(anyhow!("it stopped reading")),
            _ => Err(error.into()),
        },
    };
    mcp_session.iter().for_each(|mcp_session| mcp_session.suspended.clear());
    ended
}

/// A session that could not be opened answers every request with the reason.
async fn read(
    mcp_session: &Result<Arc<McpSession>>,
    mut reader: impl AsyncBufRead + Unpin,
    outbox: Outbox,
) -> Result<()> {
    let mut tasks = JoinSet::new();
    loop {
        tokio::task::consume_budget().await;
        let mut line = Vec::new();
        if (&mut reader).take(MAX_MESSAGE as u64 + 1).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        ensure!(line.len() <= MAX_MESSAGE, "it sent a message larger than the limit of {} MiB", MAX_MESSAGE >> 20);
        while tasks.try_join_next().is_some() {}
        let line = Bytes::from(line);
        let (id, refusal) = match (Message::parse(&line), mcp_session) {
            (None, _) if line.trim_ascii().is_empty() => continue,
            (None, _) => {
                outbox.send(Message::parse_error(&line)).await;
                continue;
            }
            (Some(Message::Request { id, .. }), Err(error)) => {
                (id, RpcError::new(RpcError::INTERNAL, format!("{error:#}")))
            }
            (Some(Message::Request { id, .. }), _) if tasks.len() >= MAX_IN_FLIGHT => {
                (id, RpcError::new(RpcError::INTERNAL, format!("a client may have {MAX_IN_FLIGHT} requests in flight")))
            }
            (Some(Message::Request { id, method, params }), Ok(mcp_session)) => {
                let request = match Request::parse(id.clone(), method, &params) {
                    Ok(request) => request,
                    Err(error) => {
                        outbox.send(Message::Response { id, outcome: Err(error) }).await;
                        continue;
                    }
                };
                // Here, in order of arrival: the next request may not have waited for the reply.
                if request.method == "initialize" && mcp_session.record_initialize(&request) {
                    let (mcp_session, outbox) = (mcp_session.clone(), outbox.clone());
                    tasks.spawn(async move { mcp_session.send_all_notifications(&outbox).await });
                }
                tasks.spawn(reply(mcp_session.clone(), request, outbox.clone()));
                continue;
            }
            (Some(other), mcp_session) => {
                mcp_session.iter().for_each(|mcp_session| mcp_session.handle(other.clone()));
                continue;
            }
        };
        outbox.send(Message::Response { id, outcome: Err(refusal) }).await;
    }
}

/// The request can be cancelled from the moment that this is called.
fn reply(mcp_session: Arc<McpSession>, request: Request, outbox: Outbox) -> impl Future<Output = ()> {
    let (id, in_flight) = (request.id.clone(), mcp_session.register(&request.id));
    async move {
        let outcome = in_flight.cancelled.run_until_cancelled(mcp_session.answer(request, outbox.clone())).await;
        drop(in_flight);
        if let Some(outcome) = outcome {
            outbox.send(Message::Response { id, outcome }).await;
        }
    }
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
