//! `prompts`.

use anyhow::Result;
use clotho_shared::wire::ListOffers;

use crate::app::App;
use crate::cli::Format;
use crate::terminal::Table;

pub(super) async fn list(app: &mut App, format: Format) -> Result<()> {
    let prompts = app.request(ListOffers { wait: true }).await?.prompts;
    let table = Table::new(&["PROMPT", "ARGUMENTS", "DESCRIPTION"]).cut_to_fit();
    table.list(&prompts, format, "No server offers prompts.", |prompt| {
        vec![format!("/{}:{}", prompt.server, prompt.name), prompt.arguments.join(" "), prompt.description.clone()]
    });
    Ok(())
}
