//! `acp`: an editor's stdio, joined to the daemon's socket.

use anyhow::{Result, bail};
use clotho_shared::wire::{MAX_ACP_MESSAGE, Protocol};
use tokio::io::{AsyncWriteExt, copy, stdin, stdout};

use crate::app::App;

pub(super) async fn run(app: &mut App) -> Result<()> {
    let (mut from_daemon, mut to_daemon) = app.raw_stream(Protocol::Acp).await?.into_split();
    let forwarding = tokio::spawn(async move {
        let copied = copy(&mut stdin(), &mut to_daemon).await;
        let closed = to_daemon.shutdown().await;
        copied.and(closed)
    });

    _ = copy(&mut from_daemon, &mut stdout()).await;
    if !forwarding.is_finished() || forwarding.await?.is_err() {
        bail!(
            "the daemon has stopped, or a message was past the limit of {} MiB (`clotho logs` says which); \
             start this agent again, and load the session to continue",
            MAX_ACP_MESSAGE >> 20
        );
    }
    Ok(())
}
