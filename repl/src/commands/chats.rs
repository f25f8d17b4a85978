//! `chats`, and the REPL's `/chat`, `/context` and `/compact`.

use anyhow::Result;
use clotho_shared::wire::{Compact, ContextUse, ListChats, MeasureContext};

use super::usage::{self, short_id, total_cell};
use crate::app::App;
use crate::chat;
use crate::cli::Format;
use crate::terminal::{self, Table};

pub(super) async fn list(app: &mut App, limit: usize, format: Format) -> Result<()> {
    let chats = app.request(ListChats { limit, ..ListChats::default() }).await?.chats;
    Table::new(&["CHAT", "UPDATED", ">TOKENS", "FIRST MESSAGE"]).cut_to_fit().list(
        &chats,
        format,
        "No chats yet.",
        |chat| vec![short_id(&chat.id).into(), time_since(&chat.updated), total_cell(chat.usage), chat.title.clone()],
    );
    Ok(())
}

fn time_since(timestamp: &str) -> String {
    let time = humantime::parse_rfc3339(timestamp).ok();
    let age = time.and_then(|time| time.elapsed().ok()).unwrap_or_default();
    if age.as_secs() < 10 { "just now".into() } else { format!("{} ago", terminal::duration(age)) }
}

pub(crate) async fn switch(app: &mut App, which: Option<&str>) -> Result<()> {
    match which {
        Some("new") => app.chat = None,
        Some(id) => chat::resume(app, id).await?,
        None => {}
    }

    terminal::print(&format!("This is chat {}.", chat::open(app).await?));
    Ok(())
}

pub(crate) async fn context(app: &mut App, format: Format) -> Result<()> {
    let chat = chat::open(app).await?;
    let context = app.request(MeasureContext { chat }).await?;
    if format.json {
        terminal::print_json(&context);
        return Ok(());
    }

    let mut table = Table::new(&["PART", ">TOKENS"]);
    for (part, tokens) in &context.parts {
        table.row(&[part, &tokens.to_string()]);
    }

    table.print();
    terminal::print(&summary(&context));
    Ok(())
}

pub(crate) async fn compact(app: &mut App) -> Result<()> {
    let chat = chat::open(app).await?;
    app.screen.begin_turn();
    let outcome = app.request(Compact { chat }).await;
    usage::print_turn(app).await;
    terminal::print(&format!("Compacted. {}", summary(&outcome?)));
    Ok(())
}

fn summary(context: &ContextUse) -> String {
    let used: usize = context.parts.iter().map(|(_, tokens)| tokens).sum();
    let percent = used * 100 / context.window.max(1);
    format!("About {used} of {} tokens ({percent}%) are in use for {}.", context.window, context.model)
}
