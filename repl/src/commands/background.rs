//! The REPL's `/ps` and `/kill`.

use anyhow::Result;
use clotho_shared::wire::ListBackground;

use crate::app::App;
use crate::cli::Format;
use crate::{chat, terminal};

pub(crate) async fn list(app: &mut App, stop: Option<u64>, format: Format) -> Result<()> {
    let chat = chat::open(app).await?;
    let list = app.request(ListBackground { chat, stop }).await?;
    if format.json {
        terminal::print_json(&list.commands);
    } else {
        terminal::print(&list.to_string());
    }
    Ok(())
}
