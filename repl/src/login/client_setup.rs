//! For an issuer that registers no clients, such as GitHub: the ways that do work, and the edit
//! to the config that each needs.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::config::{Config, Editor, Trust};
use clotho_shared::wire::{ListServers, ServerStatus};
use serde_json::{Value, json};
use url::Url;

use crate::app::App;
use crate::cli::LoginManner;
use crate::commands::secrets;
use crate::terminal;

/// An app must be registered with one address, so this login cannot take any free port.
const CALLBACK: &str = "http://127.0.0.1:8976/callback";

pub(super) struct Offer<'a> {
    pub(super) server: &'a str,
    pub(super) issuer: &'a str,
    pub(super) server_url: &'a str,
    pub(super) has_device_flow: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    GhLogin,
    Token,
    DeviceApp,
    BrowserApp,
}

/// Returns the server's state if it now has a token, or `None` if it has a client to log in with.
pub(super) async fn run(app: &mut App, offer: &Offer<'_>, manner: LoginManner) -> Result<Option<ServerStatus>> {
    // GitHub Enterprise has the same issuer path on a host of its own.
    let github = Url::parse(offer.issuer).ok().filter(|issuer| issuer.path().trim_end_matches('/') == "/login/oauth");
    let gh = github.as_ref().map(gh_command);
    let has_gh = match &gh {
        Some(command) => succeeds(command).await,
        None => false,
    };
    let possible = [
        (Way::GhLogin, has_gh && !manner.device),
        (Way::Token, !manner.device),
        (Way::DeviceApp, offer.has_device_flow),
        (Way::BrowserApp, !manner.device),
    ];
    let ways: Vec<_> = possible.into_iter().filter_map(|(way, is_possible)| is_possible.then_some(way)).collect();
    terminal::note(&format!(
        "{} cannot register clotho by itself. These are the ways to log in to {}:\n",
        offer.issuer, offer.server
    ));
    for (number, way) in (1..).zip(&ways) {
        terminal::note(&format!("  {number}. {}", describe(*way, offer, github.as_ref())));
    }
    let way = choose(app, &ways).await?;

    let settings = match way {
        Way::GhLogin => json!({"type": "token", "token_command": gh}),
        Way::Token => {
            json!({"type": "token", "token_env": ask_secret(app, offer.server, "TOKEN", "Token (not shown):").await?.context("no token was given")?})
        }
        Way::DeviceApp => json!({"type": "oauth", "client_id": ask_client_id(app).await?, "flow": "device"}),
        Way::BrowserApp => {
            let mut settings = json!({"type": "oauth", "client_id": ask_client_id(app).await?, "redirect_uri": CALLBACK, "flow": "code"});
            match ask_secret(
                app,
                offer.server,
                "CLIENT_SECRET",
                "Client secret (not shown; leave empty if it has none):",
            )
            .await?
            {
                Some(name) => settings["client_secret_env"] = name.into(),
                None => {
                    ensure!(github.is_none(), "GitHub needs the client secret for this way; the device code needs none")
                }
            }
            settings
        }
    };
    write_auth(app, offer.server, &settings).await?;
    match way {
        Way::GhLogin | Way::Token => status_of(app, offer.server).await.map(Some),
        Way::DeviceApp | Way::BrowserApp => Ok(None),
    }
}

fn describe(way: Way, offer: &Offer, github: Option<&Url>) -> String {
    let settings = github.map(|issuer| format!("{}/settings", issuer.origin().ascii_serialization()));
    let register = settings.as_ref().map_or_else(
        || "Register an app with the issuer".into(),
        |settings| format!("Register an app at {settings}/applications/new"),
    );
    let receiver = offer.server_url;
    match (way, &settings) {
        (Way::GhLogin, _) => format!("Use your `gh` login. Its token is sent to {receiver}."),
        (Way::Token, Some(settings)) => format!(
            "Paste a token, which is sent to {receiver}.\n     Make one at {settings}/personal-access-tokens/new"
        ),
        (Way::Token, None) => format!("Paste a token, if {receiver} takes one."),
        (Way::DeviceApp, _) => format!(
            "Your own app, with a device code.\n     {register}\n     with the callback URL {CALLBACK}, enable its device flow, and copy its client ID."
        ),
        (Way::BrowserApp, _) => format!(
            "Your own app, in the browser.\n     {register}\n     with the callback URL {CALLBACK}, and copy its client ID and a client secret."
        ),
    }
}

async fn choose(app: &mut App, ways: &[Way]) -> Result<Way> {
    let by_hand = format!(
        r#"no way was picked; to set one up by hand, give the server "auth": {{"type": "oauth", "client_id": "…", "redirect_uri": "{CALLBACK}"}}"#
    );
    loop {
        let answer = app.input.ask(&format!("\nWhich one? [1-{}]", ways.len())).await.ok().context(by_hand.clone())?;
        match answer.parse::<usize>().ok().and_then(|number| ways.get(number.checked_sub(1)?)) {
            Some(way) => return Ok(*way),
            None if terminal::has_person() => {}
            None => {
                app.input.unread(&answer);
                bail!(by_hand);
            }
        }
    }
}

async fn ask_client_id(app: &mut App) -> Result<String> {
    Some(app.input.ask("Client ID:").await?).filter(|id| !id.is_empty()).context("no client ID was given")
}

/// Stores what is typed as a secret, and returns its name.
async fn ask_secret(app: &mut App, server: &str, kind: &str, question: &str) -> Result<Option<String>> {
    let value = app.input.ask_unseen(question).await?;
    if value.expose().is_empty() {
        return Ok(None);
    }
    secrets::store_under_new_name(app, &format!("MCP_{server}_{kind}"), value).await.map(Some)
}

async fn write_auth(app: &mut App, server: &str, settings: &Value) -> Result<()> {
    let source = status_of(app, server).await?.source;
    let editor = Editor::config(Path::new(&source))?;
    if settings["type"] == "token" {
        editor.set_in_server(server, &["auth"], Some(settings))?;
    } else {
        // Scopes that the entry has stay.
        settings
            .as_object()
            .into_iter()
            .flatten()
            .try_for_each(|(key, value)| editor.set_in_server(server, &["auth", key], Some(value)))?;
    }
    editor.save()?;
    terminal::note(&format!("Saved in {source}."));
    // The person's own change to a trusted project entry does not need trusting again.
    let config = Config::load(Path::new(&source))?;
    if config.path != app.servers_file() {
        Trust::grant(
            &app.home,
            config
                .server(server)
                .and_then(|server| server.entry.as_ref().ok())
                .map(|entry| (&*config.path, server, entry)),
        )?;
    }
    // A new session reads every file afresh, and offers the server this shell's PATH.
    app.disconnect().await;
    Ok(())
}

async fn status_of(app: &mut App, server: &str) -> Result<ServerStatus> {
    let servers = app.request(ListServers { wait_seconds: 60.0, wait_for: Some(server.into()) }).await?.servers;
    servers.into_iter().find(|status| status.name == server).context("the server was removed meanwhile")
}

fn gh_command(issuer: &Url) -> Vec<String> {
    let host = issuer.domain().filter(|host| !matches!(*host, "github.com" | "localhost"));
    ["gh", "auth", "token"]
        .into_iter()
        .chain(host.into_iter().flat_map(|host| ["--hostname", host]))
        .map(Into::into)
        .collect()
}

async fn succeeds(command: &[String]) -> bool {
    let output =
        tokio::process::Command::new(&command[0]).args(&command[1..]).stdin(Stdio::null()).kill_on_drop(true).output();
    matches!(tokio::time::timeout(std::time::Duration::from_secs(10), output).await, Ok(Ok(output)) if output.status.success())
}
