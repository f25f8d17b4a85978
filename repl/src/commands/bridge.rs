//! `acp`: an editor's stdio, joined to the daemon's socket.

use anyhow::{Result, bail};
use clotho_shared::wire::Protocol;
use tokio::io::{AsyncWriteExt, copy, stdin, stdout};

use crate::app::App;

pub(super) async fn acp(app: &mut App) -> Result<()> {
    let (mut from_daemon, mut to_daemon) = app.raw_stream(Protocol::Acp).await?.into_split();
    let upwards = tokio::spawn(async move { copy(&mut stdin(), &mut to_daemon).await.and(to_daemon.shutdown().await) });
    copy(&mut from_daemon, &mut stdout()).await?;
    if !upwards.is_finished() {
        bail!("the daemon has stopped; start this agent again, and load the session to go on");
    }
    Ok(())
}
