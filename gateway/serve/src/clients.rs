//! Accepting the clients of the daemon's socket.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clotho_shared::wire::{Hello, Protocol, is_same_user};
use futures::FutureExt;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::daemon_state::{Daemon, Refusal};
use crate::dashboard::Dashboard;
use crate::socket_key::SocketKey;
use crate::{acp, lifecycle, mcp};

const MAX_CLIENTS: usize = 4096;
/// Clients over the limit are kept for a moment, to be told so or to stop the daemon. A new one replaces the oldest.
const MAX_OVER_LIMIT: usize = 16;
const REFUSED_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HELLO: u64 = 4 << 20;
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

pub(crate) async fn accept(
    listener: &UnixListener,
    key: &Arc<SocketKey>,
    daemon: &Arc<Daemon>,
    dashboard: &Arc<Dashboard>,
) {
    let serve = |stream, admission| serve(daemon.clone(), dashboard.clone(), stream, Some(key.clone()), admission);
    let limit = limit();
    let permits = Arc::new(Semaphore::new(limit));
    let mut over_limit = VecDeque::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) if is_same_user(&stream) => stream,
            Ok(_) => {
                tracing::warn!("refused a client that belongs to another user");
                continue;
            }
            Err(error) => {
                tracing::warn!("cannot accept a client: {error}");
                sleep(ACCEPT_BACKOFF).await;
                continue;
            }
        };

        let Ok(permit) = permits.clone().try_acquire_owned() else {
            tracing::warn!("refused a client: there are {limit} already");
            let client = serve(stream, Err(Refusal::TooManyClients(limit)));
            let briefly = async { _ = timeout(REFUSED_TIMEOUT, client).await };
            over_limit.push_front(AbortOnDropHandle::new(tokio::spawn(briefly.boxed())));
            over_limit.truncate(MAX_OVER_LIMIT);
            continue;
        };
        let client = serve(stream, Ok(()));
        let serving = async move {
            if let Err(error) = client.await {
                tracing::info!("a client was cut off: {error:#}");
            }
            drop(permit);
        };
        tokio::spawn(serving.boxed());
    }
}

/// Clients must not take every file descriptor, or no server could start and `stop` could not connect.
pub(crate) fn limit() -> usize {
    MAX_CLIENTS.min(lifecycle::descriptor_limit() / 4 * 3)
}

/// A private daemon has no `key`, since nothing else can reach its stream.
pub(crate) async fn serve(
    daemon: Arc<Daemon>,
    dashboard: Arc<Dashboard>,
    stream: UnixStream,
    key: Option<Arc<SocketKey>>,
    admission: Result<(), Refusal>,
) -> Result<()> {
    let (reader, writer) = stream.into_split();
    let mut reader = BufReader::new(reader);

    let mut line = Vec::new();
    let mut limited = (&mut reader).take(MAX_HELLO);
    if timeout(HELLO_TIMEOUT, limited.read_until(b'\n', &mut line)).await.context("it sent no hello")?? == 0 {
        return Ok(());
    }
    // serde's message could quote the client's environment.
    let hello: Hello = serde_json::from_slice(&line).ok().context("its first line is not a hello")?;

    let shown = key.map_or(Ok(()), |key| key.check(hello.key.as_ref()));
    let admission = shown.clone().and(admission);
    let serving = async {
        match hello.protocol {
            Protocol::Acp => acp::serve(daemon, dashboard, hello, admission, reader, writer).await,
            Protocol::Mcp => mcp::serve_socket(&daemon.gateway, hello, admission, reader, writer).await,
        }
    };
    let cut_off = async {
        if shown.is_ok() {
            return std::future::pending().await;
        }
        tracing::warn!("refused a client that does not have the daemon's key");
        sleep(REFUSED_TIMEOUT).await;
    };
    tokio::select! {
        outcome = serving => outcome,
        () = cut_off => Ok(()),
    }
}
