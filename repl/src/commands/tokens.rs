//! `token`: bearer tokens for the HTTP endpoint.

use std::time::SystemTime;

use anyhow::Result;
use clotho_shared::access::{AccessToken, AccessTokens};
use clotho_shared::config::Config;
use clotho_shared::text::did_you_mean;
use clotho_shared::wire::Reload;
use clotho_shared::{bail_usage, digest};
use serde_json::json;
use uuid::Uuid;

use super::daemon::connect_if_running;
use crate::app::App;
use crate::cli::{Format, TokenCommand};
use crate::terminal::{self, Table};

pub(super) async fn run(app: &App, command: Option<TokenCommand>, toolset: Option<String>) -> Result<()> {
    match command {
        None => create(app, toolset),
        Some(TokenCommand::List(format)) => list(app, format),
        Some(TokenCommand::Revoke { id }) => revoke(app, &id).await,
    }
}

fn create(app: &App, toolset: Option<String>) -> Result<()> {
    if let Some(name) = &toolset {
        check_toolset(app, name)?;
    }

    let id = Uuid::new_v4().simple().to_string()[..8].to_owned();
    let token = format!("clotho_{id}_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    let created = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    AccessTokens::change(&app.home, |tokens| {
        tokens.push(AccessToken { id: id.clone(), sha256: digest(&token), toolset, created });
        Ok(())
    })?;

    terminal::print(&token);
    terminal::note(&format!("It is shown only once. `clotho token revoke {id}` revokes it."));
    Ok(())
}

fn list(app: &App, format: Format) -> Result<()> {
    let tokens = AccessTokens::read(&app.home)?.tokens;
    let shown: Vec<_> = tokens
        .iter()
        .map(|token| json!({"id": token.id, "toolset": token.toolset, "created": token.created}))
        .collect();
    Table::new(&["TOKEN", "CREATED", "TOOLSET"]).list(&shown, format, "No tokens yet.", |token| {
        ["id", "created", "toolset"].map(|key| token[key].as_str().unwrap_or("every tool").into()).into()
    });
    Ok(())
}

async fn revoke(app: &App, id_or_token: &str) -> Result<()> {
    AccessTokens::change(&app.home, |tokens| {
        let is_named = |token: &AccessToken| token.id == id_or_token || token.sha256 == digest(id_or_token);
        let Some(index) = tokens.iter().position(is_named) else {
            bail_usage!("there is no such token; `clotho token list` shows their ids");
        };
        tokens.remove(index);
        Ok(())
    })?;

    // Once this command returns, the token must not work, whatever else is wrong with the config.
    if let Some(link) = connect_if_running(app).await? {
        _ = link.request(Reload {}).await;
    }
    terminal::print("Revoked.");
    Ok(())
}

pub(super) fn check_toolset(app: &App, name: &str) -> Result<()> {
    let files = [app.servers_file(), app.home.config()];
    // With a broken file, it is for the daemon to say whether its last good config has that toolset.
    let Ok(configs) = files.iter().map(|path| Config::load(path)).collect::<Result<Vec<_>, _>>() else { return Ok(()) };
    let names: Vec<_> = configs.iter().flat_map(|config| config.settings.toolsets.keys()).map(String::as_str).collect();
    if !names.contains(&name) {
        let hint = did_you_mean(name, names);
        bail_usage!("there is no toolset `{name}`{hint}; add it under `toolsets` in {}", files[0].display());
    }
    Ok(())
}
