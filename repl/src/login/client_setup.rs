//! Sets up a login with an issuer that has no dynamic client registration, such as GitHub. The user
//! picks a method that does work, and the server's entry is edited to use it.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::config::{Config, LoginSetup, Trust};
use clotho_shared::variables::secret_name;
use clotho_shared::wire::{ListServers, ServerStatus};
use url::Url;

use crate::app::App;
use crate::cli::LoginOptions;
use crate::commands::secrets;
use crate::terminal;

const REDIRECT_URI: &str = LoginSetup::REDIRECT_URI;
const GH_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Setup<'a> {
    pub(super) server: &'a str,
    pub(super) issuer: &'a str,
    pub(super) server_url: &'a str,
    pub(super) has_device_flow: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    GhLogin,
    Token,
    DeviceApp,
    BrowserApp,
}

/// Returns the server's state if it now has a token, or `None` if it has a client to log in with.
pub(super) async fn run(app: &mut App, setup: &Setup<'_>, login_options: LoginOptions) -> Result<Option<ServerStatus>> {
    // GitHub Enterprise has the same issuer path on a host of its own.
    let github = Url::parse(setup.issuer).ok().filter(|issuer| issuer.path().trim_end_matches('/') == "/login/oauth");
    let gh = github.as_ref().map(gh_command);
    let has_gh = match &gh {
        Some(command) => succeeds(command).await,
        None => false,
    };
    let mut methods = Vec::new();
    if has_gh && !login_options.device {
        methods.push(Method::GhLogin);
    }
    if !login_options.device {
        methods.push(Method::Token);
    }
    if setup.has_device_flow {
        methods.push(Method::DeviceApp);
    }
    if !login_options.device {
        methods.push(Method::BrowserApp);
    }
    terminal::note(&format!(
        "{} cannot register clotho by itself. These are the ways to log in to {}:\n",
        setup.issuer, setup.server
    ));
    for (number, method) in (1..).zip(&methods) {
        terminal::note(&format!("  {number}. {}", describe(*method, setup, github.as_ref())));
    }

    let method = choose(app, &methods).await?;

    let settings = match method {
        Method::GhLogin => LoginSetup::TokenCommand(gh.unwrap_or_default()),
        Method::Token => {
            let variable = ask_secret(app, setup.server, "TOKEN", "Token (not shown):").await?;
            LoginSetup::Token { variable: variable.context("no token was given")? }
        }
        Method::DeviceApp => LoginSetup::DeviceApp { client_id: ask_client_id(app).await? },
        Method::BrowserApp => ask_browser_app(app, setup.server, github.is_some()).await?,
    };

    write_auth(app, setup.server, &settings).await?;
    match method {
        Method::GhLogin | Method::Token => status_of(app, setup.server).await.map(Some),
        Method::DeviceApp | Method::BrowserApp => Ok(None),
    }
}

/// Asks for the user's own OAuth app, to use it in a browser.
async fn ask_browser_app(app: &mut App, server: &str, is_github: bool) -> Result<LoginSetup> {
    let client_id = ask_client_id(app).await?;
    let question = "Client secret (not shown; leave empty if it has none):";
    let secret_variable = ask_secret(app, server, "CLIENT_SECRET", question).await?;
    ensure!(
        secret_variable.is_some() || !is_github,
        "GitHub needs the client secret for this method; the device code needs none"
    );
    Ok(LoginSetup::BrowserApp { client_id, secret_variable })
}

fn describe(method: Method, setup: &Setup, github: Option<&Url>) -> String {
    let settings = github.map(|issuer| format!("{}/settings", issuer.origin().ascii_serialization()));
    let register = match &settings {
        Some(settings) => format!("Register an app at {settings}/applications/new"),
        None => "Register an app with the issuer".into(),
    };
    let receiver = setup.server_url;
    match (method, &settings) {
        (Method::GhLogin, _) => format!("Use your `gh` login. Its token is sent to {receiver}."),
        (Method::Token, Some(settings)) => format!(
            "Paste a token, which is sent to {receiver}.\n     Make one at {settings}/personal-access-tokens/new"
        ),
        (Method::Token, None) => format!("Paste a token, if {receiver} takes one."),
        (Method::DeviceApp, _) => format!(
            "Your own app, with a device code.\n     {register}\n     with the callback URL {REDIRECT_URI}, enable its device flow, and copy its client ID."
        ),
        (Method::BrowserApp, _) => format!(
            "Your own app, in the browser.\n     {register}\n     with the callback URL {REDIRECT_URI}, and copy its client ID and a client secret."
        ),
    }
}

async fn choose(app: &mut App, methods: &[Method]) -> Result<Method> {
    let manual_hint = format!(
        r#"no login method was chosen; to set one up by hand, give the server "auth": {{"type": "oauth", "client_id": "…", "redirect_uri": "{REDIRECT_URI}"}}"#
    );
    loop {
        let answer =
            app.input.ask(&format!("\nWhich one? [1-{}]", methods.len())).await.ok().context(manual_hint.clone())?;
        match answer.parse::<usize>().ok().and_then(|number| methods.get(number.checked_sub(1)?)) {
            Some(method) => return Ok(*method),
            None if terminal::has_user() => {}
            None => {
                app.input.unread(&answer);
                bail!(manual_hint);
            }
        }
    }
}

async fn ask_client_id(app: &mut App) -> Result<String> {
    let id = app.input.ask("Client ID:").await?;
    ensure!(!id.is_empty(), "no client ID was given");
    Ok(id)
}

/// Stores what is typed as a secret, and returns its name.
async fn ask_secret(app: &mut App, server: &str, kind: &str, question: &str) -> Result<Option<String>> {
    let value = app.input.ask_hidden(question).await?;
    if value.expose().is_empty() {
        return Ok(None);
    }
    secrets::store_under_new_name(app, &secret_name(server, kind), value).await.map(Some)
}

async fn write_auth(app: &mut App, server: &str, settings: &LoginSetup) -> Result<()> {
    let source = status_of(app, server).await?.source;
    settings.save(Path::new(&source), server)?;
    terminal::note(&format!("Saved in {source}."));
    // The user's own change to a trusted project entry does not need trusting again.
    let config = Config::load(Path::new(&source))?;
    if config.path != app.servers_file() {
        let entry = config.server(server).and_then(|server| server.entry.as_ref().ok());
        Trust::grant(&app.home, entry.map(|entry| (&*config.path, server, entry)))?;
    }

    // A new session reads every file again, and offers the server this shell's PATH.
    app.disconnect().await;
    Ok(())
}

async fn status_of(app: &mut App, server: &str) -> Result<ServerStatus> {
    let servers = app.request(ListServers { wait_seconds: 60.0, wait_for: Some(server.into()) }).await?.servers;
    servers.into_iter().find(|status| status.name == server).context("the server was removed meanwhile")
}

fn gh_command(issuer: &Url) -> Vec<String> {
    let mut command = vec!["gh".into(), "auth".into(), "token".into()];
    if let Some(host) = issuer.domain()
        && !matches!(host, "github.com" | "localhost")
    {
        command.extend(["--hostname".into(), host.into()]);
    }
    command
}

async fn succeeds(command: &[String]) -> bool {
    let output =
        tokio::process::Command::new(&command[0]).args(&command[1..]).stdin(Stdio::null()).kill_on_drop(true).output();
    matches!(tokio::time::timeout(GH_TIMEOUT, output).await, Ok(Ok(output)) if output.status.success())
}
