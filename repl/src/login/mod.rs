//! The user's half of a login. The daemon does the rest, and never opens a browser.

mod callback;
mod client_setup;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clotho_shared::Secret;
use clotho_shared::wire::{
    BeginLogin, FinishLogin, ListServers, LoggedOut, LoginStep, Logout, ServerState, ServerStatus,
};
use url::Url;

use self::callback::{Callback, Listener};
use crate::app::App;
use crate::cli::LoginOptions;
use crate::terminal::{self, Input};
use crate::{Exit, browser, report};

const BROWSER_TIMEOUT: Duration = Duration::from_secs(300);

/// Logs in to every server that needs it, and continues after one that fails.
pub(crate) async fn log_in_to_all(app: &mut App, login_options: LoginOptions) -> Result<()> {
    let mut servers = app.request(ListServers { wait_seconds: 15.0, wait_for: None }).await?.servers;
    servers.retain(|server| {
        server.state == ServerState::NeedsAuth
            || server.login.as_ref().is_some_and(|login| !login.missing_scopes.is_empty())
    });

    if servers.is_empty() {
        terminal::note("No server needs a login.");
    }

    let mut outcome = Ok(());
    for server in servers {
        if let Err(error) = log_in(app, &server.name, login_options).await {
            report(&error.context(server.name));
            outcome = Err(Exit::FAILED.into());
        }
    }
    outcome
}

pub(crate) async fn log_in(app: &mut App, server: &str, login_options: LoginOptions) -> Result<()> {
    let status = loop {
        let listener = Listener::on_any_port().await?;
        let begin = BeginLogin {
            server: server.into(),
            redirect_uri: listener.redirect_uri().into(),
            device: login_options.device,
        };
        match app.request(begin).await? {
            LoginStep::Browser { url, redirect_uri, scopes } => {
                let listener = if redirect_uri == listener.redirect_uri() {
                    Some(listener)
                } else {
                    Listener::at(&redirect_uri).await?
                };
                announce(server, &scopes);
                break log_in_with_browser(app, server, &url, listener, login_options).await?;
            }
            LoginStep::Device { url, user_code, scopes } => {
                announce(server, &scopes);
                terminal::note(&format!("On any device, open\n\n  {url}\n\nand enter the code {user_code}"));
                break finish(app, server, None).await?;
            }
            LoginStep::Unattended => break finish(app, server, None).await?,
            LoginStep::NeedsClient { issuer, server_url, has_device_flow } => {
                let setup = client_setup::Setup { server, issuer: &issuer, server_url: &server_url, has_device_flow };
                if let Some(status) = client_setup::run(app, &setup, login_options).await? {
                    break status;
                }
            }
        }
    };

    if !status.state.works() {
        bail!("{server} still does not work: {}", status.error.unwrap_or_else(|| "it is starting".into()));
    }

    terminal::print(&format!("Logged in to {server}; it has {}.", terminal::count(status.tools, "tool")));
    Ok(())
}

pub(crate) async fn log_out(app: &mut App, server: &str) -> Result<()> {
    terminal::print(&match app.request(Logout { server: server.into() }).await? {
        LoggedOut::NoLogin => format!("There was no login to {server}."),
        LoggedOut::Revoked => format!("Logged out of {server}; the login is revoked and deleted."),
        LoggedOut::Deleted { reason } => {
            format!("Logged out of {server}; the login is deleted, but was not revoked: {reason}.")
        }
    });
    Ok(())
}

fn announce(server: &str, scopes: &[String]) {
    terminal::note(&match scopes {
        [] => format!("Logging in to {server}."),
        scopes => format!("Logging in to {server}, with the scopes: {}", scopes.join(", ")),
    });
}

async fn log_in_with_browser(
    app: &mut App,
    server: &str,
    url: &str,
    listener: Option<Listener>,
    login_options: LoginOptions,
) -> Result<ServerStatus> {
    let parsed = Url::parse(url)?;
    let (_, state) = parsed.query_pairs().find(|(key, _)| key == "state").context("the address has no state")?;
    let state = state.into_owned();
    let mut callback = listener.map(|listener| Callback::serve(listener, state.clone()));
    terminal::note(&format!(
        "Open this address in a browser:\n\n  {url}\n\nIf that browser is on another machine, paste here the address that it is redirected to."
    ));
    if !login_options.no_browser {
        browser::open(url);
    }

    let redirected = async {
        match &mut callback {
            Some(callback) => callback.wait_for_redirect().await,
            None => std::future::pending().await,
        }
    };

    let address = tokio::select! {
        address = redirected => address,
        address = read_pasted_url(&mut app.input, &state) => address,
        () = tokio::time::sleep(BROWSER_TIMEOUT) => bail!("the browser did not come back in {}", terminal::duration(BROWSER_TIMEOUT)),
    };
    let outcome = finish(app, server, Some(address)).await;
    if let Some(callback) = callback {
        callback.answer(server, outcome.as_ref().err()).await;
    }
    outcome
}

async fn finish(app: &mut App, server: &str, callback_url: Option<Secret>) -> Result<ServerStatus> {
    let reply = app.request(FinishLogin { server: server.into(), callback_url }).await.context("the login failed")?;
    Ok(reply.server)
}

/// Waits for the user to paste the redirect URL. Never returns if stdin is closed, or holds a script's next command.
async fn read_pasted_url(input: &mut Input, state: &str) -> Secret {
    while let Ok(Some(line)) = input.line().await {
        match Url::parse(line.trim().trim_matches(['"', '\''])).ok().filter(|url| url.has_host()) {
            Some(url) if url.query_pairs().any(|(key, _)| key == "redirect_uri") => {
                terminal::warning(
                    "that is the address to open; paste the one that the browser is redirected to, even if its page does not load",
                );
            }
            Some(url) if callback::has_state(&url, state) => return Secret::new(url),
            Some(_) => terminal::warning("that address is not from this login: its `state` is wrong or missing"),
            None if line.trim().is_empty() => {}
            None if terminal::has_user() => {
                terminal::warning("that is not an address; paste all of it, starting with http")
            }
            None => {
                input.unread(&line);
                break;
            }
        }
    }
    std::future::pending().await
}
