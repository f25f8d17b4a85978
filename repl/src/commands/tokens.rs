//! `token`: bearer tokens for the HTTP endpoint.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clotho_shared::access::{AccessTokens, ListedToken, TokenLimits};
use clotho_shared::bail_usage;

use super::daemon::reload_if_running;
use super::toolsets::check_toolset;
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
    let created = AccessTokens::create(&app.home, TokenLimits { toolset, read_only, lifetime: expires, toolflow })?;

    if format.json {
        terminal::print_json(&created);
    } else {
        terminal::print(created.token.expose());
    }
    let expiry = created.expires.map(|expiry| format!(", and expires at {expiry}")).unwrap_or_default();
    terminal::note(&format!("It is shown only once{expiry}. `clotho token revoke {}` revokes it.", created.id));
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
    let tokens = AccessTokens::read(&app.home)?.listed();
    Table::new(&["TOKEN", "CREATED", "EXPIRES", "TOOLSET"]).list(&tokens, format, "No tokens yet.", cells);
    Ok(())
}

fn cells(token: &ListedToken) -> Vec<String> {
    let expires = match token.expires {
        Some(expiry) if expiry.has_passed() => format!("{expiry} (expired)"),
        Some(expiry) => expiry.to_string(),
        None => "never".into(),
    };
    let limit = if token.read_only { ", read-only" } else { "" };
    let folder = token.toolflow.as_ref().map(|folder| format!(", toolflow in {}", folder.display()));
    let tools = format!("{}{limit}{}", token.toolset.as_deref().unwrap_or("every tool"), folder.unwrap_or_default());
    vec![token.id.clone(), token.created.clone(), expires, tools]
}

async fn revoke(app: &App, id_or_token: &str) -> Result<()> {
    AccessTokens::revoke(&app.home, id_or_token)?;
    reload_if_running(app).await?;
    terminal::print("Revoked.");
    Ok(())
}
