//! The REPL's `/model`.

use anyhow::Result;
use clotho_shared::wire::{ChatModels, ChooseChatModel};

use crate::app::App;
use crate::chat;
use crate::cli::Format;
use crate::terminal::{self, Table};

pub(crate) async fn run(app: &mut App, name: Option<String>, format: Format) -> Result<()> {
    let chat = chat::open(app).await?;
    let models = app.request(ChooseChatModel { chat: chat.clone(), name: name.clone() }).await?;
    let is_switch = name.is_some();
    if let Some(name) = name {
        app.model_choices.insert(chat, name);
    }

    if format.json {
        terminal::print_json(&models);
        return Ok(());
    }
    print_current(&models);
    if !is_switch {
        print_choices(&models);
    }
    Ok(())
}

/// A daemon that opens a chat again would let the flags win over an earlier `/model`, so that is repeated.
pub(crate) async fn restore(app: &mut App, chat: &str) {
    let has_flag = app.options.profile.is_some() || app.options.model.is_some();
    let Some(name) = app.model_choices.get(chat).filter(|_| has_flag).cloned() else { return };
    if let Err(error) = app.request(ChooseChatModel { chat: chat.into(), name: Some(name.clone()) }).await {
        app.model_choices.remove(chat);
        terminal::warning(&format!("{name} can no longer be used, so the model of the flags takes over: {error:#}"));
    }
}

/// Says which model a resumed chat uses, unless it had the one that the greeting named.
pub(crate) async fn announce(app: &mut App, chat: &str) {
    // An older daemon does not know the request, and keeps no model for a chat.
    if let Ok(models) = app.request(ChooseChatModel { chat: chat.into(), name: None }).await
        && (!models.is_default || models.problem.is_some())
    {
        print_current(&models);
    }
}

fn print_current(models: &ChatModels) {
    if let Some(problem) = &models.problem {
        terminal::warning(problem);
    }
    if let Some(current) = &models.current {
        terminal::print(&format!("This chat uses {current}."));
    }
}

fn print_choices(models: &ChatModels) {
    if !models.choices.is_empty() {
        let mut table = Table::new(&["PROFILE", "MODEL"]);
        for choice in &models.choices {
            table.row(&[choice.profile.as_deref().unwrap_or_default(), &choice.model]);
        }
        table.print();
    }
    terminal::note("Switch with /model PROFILE, or /model PROVIDER/MODEL.");
}
