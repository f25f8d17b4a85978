//! `chats`, and the REPL's `/chat`, `/context` and `/compact`.

mod history;

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::text::quoted;
use clotho_shared::wire::{Compact, DeleteChat, ListChats, MeasureContext, SearchChats};

use super::usage::{self, short_id, total_cell};
use crate::app::App;
use crate::chat;
use crate::cli::{ChatsCommand, Format};
use crate::terminal::{self, Table};

/// `limit` and `outer` were typed before the subcommand.
pub(super) async fn run(app: &mut App, command: Option<ChatsCommand>, limit: usize, outer: Format) -> Result<()> {
    match command {
        None => list(app, limit, outer).await,
        Some(ChatsCommand::Show { id, format }) => history::print(app, &id, format).await,
        Some(ChatsCommand::Search { text, limit: own_limit, format }) => {
            search(app, SearchChats { text: text.join(" "), limit: own_limit.unwrap_or(limit) }, format).await
        }
        Some(ChatsCommand::Delete { id }) => delete(app, &id).await,
    }
}

async fn list(app: &mut App, limit: usize, format: Format) -> Result<()> {
    let chats = app.request(ListChats { limit, ..ListChats::default() }).await?.chats;
    let table = Table::new(&["CHAT", "UPDATED", ">TOKENS", "FIRST MESSAGE"]).cut_to_fit();
    table.list(&chats, format, "No chats yet.", |chat| {
        let title = chat.error.as_ref().map_or_else(|| chat.title.clone(), |error| format!("(unreadable) {error}"));
        vec![short_id(&chat.id).into(), time_since(&chat.updated), total_cell(chat.usage), title]
    });
    Ok(())
}

async fn search(app: &mut App, request: SearchChats, format: Format) -> Result<()> {
    let limit = request.limit;
    let found = app.request(request).await?;
    for problem in &found.problems {
        terminal::warning(&format!("not searched: {problem}"));
    }

    let table = Table::new(&["CHAT", "UPDATED", "MATCH"]).cut_to_fit();
    table.list(&found.matches, format, "No chat has that text.", |found| {
        vec![short_id(&found.chat.id).into(), time_since(&found.chat.updated), found.excerpt.clone()]
    });
    if found.matches.len() == limit && !format.json {
        terminal::note("Older chats were not searched; raise --limit for those.");
    }
    Ok(())
}

async fn delete(app: &mut App, id_prefix: &str) -> Result<()> {
    // An empty variable in a script would otherwise match the only chat.
    if id_prefix.is_empty() {
        bail_usage!("give the id of the chat to delete; `{}chats` lists them", app.command_prefix());
    }
    let id = chat::find(app, id_prefix).await?;
    let deleted = app.request(DeleteChat { chat: id.clone() }).await?;

    terminal::print(&format!("Deleted chat {id}."));
    if let Some(path) = deleted.original {
        terminal::note(&format!("Python Clotho's own file is left as it is. To erase that too: rm {}", quoted(&path)));
    }
    if app.chat.take_if(|current| *current == id).is_some() {
        terminal::note("Your next message starts a new chat.");
    }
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
    terminal::print(&context.to_string());
    Ok(())
}

pub(crate) async fn compact(app: &mut App) -> Result<()> {
    let chat = chat::open(app).await?;
    app.screen.begin_turn();
    let outcome = app.request(Compact { chat }).await;
    usage::print_turn(app).await;
    terminal::print(&format!("Compacted. {}", outcome?));
    Ok(())
}
