//! The REPL's `/undo`.

use anyhow::Result;
use clotho_shared::wire::Undo;

use crate::app::App;
use crate::{chat, terminal};

pub(crate) async fn run(app: &mut App) -> Result<()> {
    let chat = chat::open(app).await?;
    let undone = app.request(Undo { chat }).await?;
    terminal::print(&undone.to_string());
    Ok(())
}
