//! Chatting: opening a chat, taking a turn, and showing it.

mod call_text;
mod calls;
mod excerpt;
mod form;
mod markdown;
mod parts;
mod permission;
mod progress;
mod prose;
mod screen;
mod status;
pub(crate) mod typing;

use std::io::IsTerminal;
use std::time::Duration;

use agent_client_protocol_schema::v1::{NewSessionResponse, PromptResponse, StopReason};
use anyhow::{Result, anyhow, bail};
use clotho_shared::bail_usage;
use clotho_shared::wire::{EventKind, ListChats, ORIGIN, Origin, REPLAY_HISTORY, RunEvent};
pub(crate) use progress::Progress;
pub(crate) use screen::{Screen, Showing, notice_in};
use serde_json::{Value, json};

use crate::app::App;
use crate::cli::TurnArgs;
use crate::{Exit, commands, terminal};

/// `clotho -p`: one turn, with the answer on stdout.
pub(crate) async fn print(app: &mut App, args: &TurnArgs) -> Result<()> {
    let piped = if std::io::stdin().is_terminal() { String::new() } else { read_piped(app).await? };
    let typed = args.prompt.join(" ");
    if typed.trim().is_empty() && piped.trim().is_empty() {
        bail_usage!("give a prompt, as in `clotho -p 'What is in this folder?'`, or pipe one in");
    }

    if !args.reporting.verbose && !std::io::stderr().is_terminal() {
        app.screen.showing = Showing::AnswerAndFailures;
    }
    app.chat = chat_to_resume(app, args).await?;
    if args.reporting.verbose {
        commands::mcp::servers::print_loaded(app).await?;
        terminal::note(&format!("chat {}", open(app).await?));
    }

    take_turn_as_asked(app, &[&typed, &piped], Origin::Script, args).await
}

/// A turn within the time limit of the command line, and as events if that has `--json`.
pub(crate) async fn take_turn_as_asked(app: &mut App, texts: &[&str], origin: Origin, args: &TurnArgs) -> Result<()> {
    if !args.reporting.json {
        return take_turn(app, texts, origin, args.timeout).await;
    }

    let before = std::mem::replace(&mut app.screen.showing, Showing::Events);
    let outcome = take_turn(app, texts, origin, args.timeout).await;
    app.screen.showing = before;
    let last_event = match &outcome {
        Ok(()) => RunEvent::output(""),
        Err(error) => RunEvent { error: Some(format!("{error:#}")), ..RunEvent::new(EventKind::Error, Value::Null) },
    };
    terminal::print_event(&commands::usage::add_to_event(app, last_event).await);
    outcome
}

/// A parent that leaves its pipe open looks just like a slow command, so the wait is explained.
async fn read_piped(app: &mut App) -> Result<String> {
    if let Ok(text) = tokio::time::timeout(Duration::from_secs(2), app.input.rest()).await {
        return text;
    }
    terminal::note("Reading stdin until it ends; add </dev/null if there is nothing to read.");
    app.input.rest().await
}

/// Sends a message and shows the turn. Ctrl-C or Esc cancels the turn.
async fn take_turn(app: &mut App, texts: &[&str], origin: Origin, limit: Option<Duration>) -> Result<()> {
    let chat = commands::interruptible(app, open).await?;
    let typed = texts.iter().map(|text| json!({"type": "text", "text": text}));
    let prompt: Vec<_> = typed.chain(app.unsent.clone()).collect();
    let params = json!({"sessionId": chat, "prompt": prompt, "_meta": {ORIGIN: origin}});
    let mut reply = Box::pin(app.link().await?.send::<PromptResponse>("session/prompt", &params));

    app.screen.offers_escape = app.input.is_listening();
    app.screen.begin_turn();
    let interruption = app.input.interruption();
    let cancellation = tokio::select! {
        reply = app.run_until_reply(&mut reply) => {
            commands::usage::print_turn(app).await;
            let reason = reply?.stop_reason;
            // An older daemon does not say when a message is added.
            app.unsent.clear();
            return check_stop_reason(app, reason);
        }
        () = interruption => Exit::INTERRUPTED.into(),
        () = tokio::time::sleep(limit.unwrap_or(Duration::MAX)) => {
            anyhow!("the turn timed out after {}", terminal::duration(limit.unwrap_or_default()))
        }
    };

    app.show_interruption();
    if let Some(link) = &app.link {
        link.cancel_turn(&chat);
    }
    tokio::select! {
        _ = app.run_until_reply(reply) => {
            terminal::note("Cancelled.");
            commands::usage::print_turn(app).await;
        }
        _ = tokio::signal::ctrl_c() => {}
    }
    Err(cancellation)
}

/// Returns the id of the current chat, and opens that chat in the daemon if it is not open yet.
pub(crate) async fn open(app: &mut App) -> Result<String> {
    app.link().await?;
    match app.chat.clone() {
        Some(id) if app.is_chat_open => Ok(id),
        Some(id) => {
            load(app, &id, Showing::Nothing).await?;
            Ok(id)
        }
        None => {
            let reply: NewSessionResponse = app.send("session/new", &session_params()?).await?.read()?;
            let id = reply.session_id.to_string();
            app.chat = Some(id.clone());
            app.is_chat_open = true;
            Ok(id)
        }
    }
}

/// Resumes a saved chat, and shows its history.
pub(crate) async fn resume(app: &mut App, id_prefix: &str) -> Result<()> {
    let id = find(app, id_prefix).await?;
    resume_found(app, &id).await
}

pub(crate) async fn resume_found(app: &mut App, id: &str) -> Result<()> {
    load(app, id, Showing::History).await?;
    commands::model::announce(app, id).await;
    Ok(())
}

/// The chat that `--chat` or `--continue` asks for.
pub(crate) async fn chat_to_resume(app: &mut App, args: &TurnArgs) -> Result<Option<String>> {
    if let Some(id) = &args.chat {
        return find(app, id).await.map(Some);
    }
    if !args.continues {
        return Ok(None);
    }

    let folder = std::env::current_dir()?.display().to_string();
    let latest = app.request(ListChats { limit: 1, folder: Some(folder.clone()), ..ListChats::default() }).await?;
    // An older daemon ignores the folder.
    match latest.chats.into_iter().find(|chat| chat.folder == folder) {
        Some(chat) => Ok(Some(chat.id)),
        None => bail_usage!("there is no chat to continue in {folder}; `clotho chats` lists those of every folder"),
    }
}

/// The current chat's id, unless it is known to have had no message.
pub(crate) async fn saved_id(app: &App) -> Option<String> {
    let id = app.chat.clone()?;
    let Some(link) = &app.link else { return Some(id) };
    let listing = link.request(ListChats { id_prefix: id.clone(), limit: 1, ..ListChats::default() });
    match tokio::time::timeout(Duration::from_secs(1), listing).await {
        Ok(Ok(listing)) if listing.chats.is_empty() => None,
        _ => Some(id),
    }
}

async fn load(app: &mut App, id: &str, showing: Showing) -> Result<()> {
    let mut params = session_params()?;
    params["sessionId"] = id.into();
    params["_meta"] = json!({REPLAY_HISTORY: showing != Showing::Nothing});
    let reply = app.link().await?.send_raw("session/load", &params);

    let before = std::mem::replace(&mut app.screen.showing, showing);
    let loaded = app.run_until_reply(reply).await;
    app.screen.showing = before;
    loaded?;

    app.chat = Some(id.into());
    app.is_chat_open = true;
    commands::model::restore(app, id).await;
    Ok(())
}

pub(crate) async fn find(app: &mut App, id_prefix: &str) -> Result<String> {
    let mut chats =
        app.request(ListChats { id_prefix: id_prefix.into(), limit: 2, ..ListChats::default() }).await?.chats;
    match chats.len() {
        0 => bail_usage!("there is no chat {id_prefix}; `clotho chats` lists them"),
        1 => Ok(chats.remove(0).id),
        _ => bail_usage!("more than one chat's id starts with {id_prefix}; type more of it"),
    }
}

fn session_params() -> Result<Value> {
    let folder = serde_json::to_value(std::env::current_dir()?)?;
    Ok(json!({"cwd": folder, "mcpServers": []}))
}

fn check_stop_reason(app: &App, reason: StopReason) -> Result<()> {
    match reason {
        StopReason::MaxTokens => {
            bail!("the answer was cut at the model's limit; the profile's max_output_tokens sets it")
        }
        StopReason::MaxTurnRequests => bail!(app.options.step_limit_message()),
        StopReason::Refusal => bail!("the model refused to answer"),
        StopReason::Cancelled => Err(Exit::INTERRUPTED.into()),
        _ => Ok(()),
    }
}
