//! `acp`: an editor's stdio, joined to the daemon's socket.

use anyhow::{Result, bail};
use clotho_shared::wire::{MAX_ACP_MESSAGE, Protocol};
use tokio::io::{AsyncWriteExt, copy, stdin, stdout};

use crate::app::App;

pub(super) async fn acp(app: &mut App) -> Result<()> {
    let (mut from_daemon, mut to_daemon) = app.raw_stream(Protocol::Acp).await?.into_split();
    let upwards = tokio::spawn(async move { copy(&mut stdin(), &mut to_daemon).await.and(to_daemon.shutdown().await) });
    _ = copy(&mut from_daemon, &mut stdout()).await;
    if !upwards.is_finished() || upwards.await?.is_err() {
        bail!(
            "the daemon has stopped, or a message was past the limit of {} MiB (`clotho logs` says which); \
             start this agent again, and load the session to go on",
            MAX_ACP_MESSAGE >> 20
        );
    }
    Ok(())
}
