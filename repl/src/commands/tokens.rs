//! `token`: bearer tokens for the HTTP endpoint.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use clotho_shared::access::{AccessToken, AccessTokens, Expiry};
use clotho_shared::config::Config;
use clotho_shared::text::did_you_mean;
use clotho_shared::wire::Reload;
use clotho_shared::{bail_usage, digest};
use serde::Serialize;
use uuid::Uuid;

use super::daemon::connect_if_running;
use crate::app::App;
use crate::cli::{Format, NewToken, TokenCommand};
use crate::terminal::{self, Table};

pub(super) async fn run(app: &App, command: Option<TokenCommand>, new_token: NewToken, format: Format) -> Result<()> {
    if command.is_some() && new_token != NewToken::default() {
        bail_usage!("--toolset, --read-only, --expires and --toolflow are for a new token, so they take no subcommand");
    }

    match command {
        None => create(app, new_token, format),
        Some(TokenCommand::List(format)) => list(app, format),
        Some(TokenCommand::Revoke { id }) => revoke(app, &id).await,
    }
}

fn create(app: &App, new_token: NewToken, format: Format) -> Result<()> {
    let NewToken { toolset, read_only, expires, toolflow } = new_token;
    if let Some(name) = &toolset {
        check_toolset(app, name)?;
    }
    let toolflow = toolflow.as_deref().map(toolflow_folder).transpose()?;
    let expires = expires.map(Expiry::after);

    let id = Uuid::new_v4().simple().to_string()[..8].to_owned();
    let token = format!("clotho_{id}_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    let created = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let stored = AccessToken { id: id.clone(), sha256: digest(&token), toolset, read_only, toolflow, created, expires };
    AccessTokens::change(&app.home, |tokens| {
        tokens.push(stored.into());
        Ok(())
    })?;

    if format.json {
        terminal::print_json(&serde_json::json!({"id": id, "token": token, "expires": expires}));
    } else {
        terminal::print(&token);
    }
    let expiry = expires.map(|expiry| format!(", and expires at {expiry}")).unwrap_or_default();
    terminal::note(&format!("It is shown only once{expiry}. `clotho token revoke {id}` revokes it."));
    Ok(())
}

fn toolflow_folder(typed: &Path) -> Result<PathBuf> {
    match typed.canonicalize() {
        Ok(folder) if folder.parent().is_none() => bail_usage!("--toolflow / would share every file; name a folder"),
        Ok(folder) if folder.is_dir() => Ok(folder),
        _ => bail_usage!("--toolflow {} is not a folder; create it first", typed.display()),
    }
}

fn list(app: &App, format: Format) -> Result<()> {
    let tokens = AccessTokens::read(&app.home)?.tokens;
    let listed: Vec<_> = tokens.iter().map(|token| Listed::of(token)).collect();
    Table::new(&["TOKEN", "CREATED", "EXPIRES", "TOOLSET"]).list(&listed, format, "No tokens yet.", Listed::cells);
    Ok(())
}

/// A token without its digest.
#[derive(Serialize)]
struct Listed<'a> {
    id: &'a str,
    toolset: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    read_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    toolflow: Option<&'a Path>,
    created: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<Expiry>,
}

impl<'a> Listed<'a> {
    fn of(token: &'a AccessToken) -> Self {
        Self {
            id: &token.id,
            toolset: token.toolset.as_deref(),
            read_only: token.read_only,
            toolflow: token.toolflow.as_deref(),
            created: &token.created,
            expires: token.expires,
        }
    }

    fn cells(&self) -> Vec<String> {
        let expires = match self.expires {
            Some(expiry) if expiry.has_passed() => format!("{expiry} (expired)"),
            Some(expiry) => expiry.to_string(),
            None => "never".into(),
        };
        let limit = if self.read_only { ", read-only" } else { "" };
        let folder = self.toolflow.map(|folder| format!(", toolflow in {}", folder.display())).unwrap_or_default();
        let tools = format!("{}{limit}{folder}", self.toolset.unwrap_or("every tool"));
        vec![self.id.into(), self.created.into(), expires, tools]
    }
}

async fn revoke(app: &App, id_or_token: &str) -> Result<()> {
    AccessTokens::change(&app.home, |tokens| {
        let is_named = |token: &AccessToken| token.id == id_or_token || token.sha256 == digest(id_or_token);
        let Some(index) = tokens.iter().position(|token| is_named(token)) else {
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
        bail_usage!("there is no toolset `{name}`{hint}; `{}toolset add` creates one", app.command_prefix());
    }
    Ok(())
}
