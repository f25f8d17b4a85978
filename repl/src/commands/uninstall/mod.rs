//! `uninstall`: lists its steps, asks, and takes each one whether or not the one before it worked.

mod executable;
mod owned;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow, bail, ensure};
use clotho_shared::config::{Config, CredentialStore};
use clotho_shared::wire::{DeleteKeyringKey, LoggedOut, LogoutByFile};
use clotho_shared::{Home, bail_usage};

use super::daemon;
use super::mcp::connect::{self, Connection};
use crate::app::App;
use crate::{Exit, socket, terminal};

enum Step {
    Disconnect(Connection),
    RemoveService,
    StopDaemon,
    Revoke { server: String, file: PathBuf },
    DeleteKeyringKey,
    DeleteFolders { what: &'static str, paths: Vec<PathBuf> },
    DeleteHome(owned::HomeFiles),
}

pub(super) async fn run(app: &mut App, purge: bool, assume_yes: bool) -> Result<()> {
    let steps = plan(&app.home, purge).await?;
    if steps.is_empty() {
        terminal::print("There is nothing to undo.");
    } else {
        terminal::print("This will:");
        for step in &steps {
            terminal::print(&format!("  {step}"));
        }
        confirm(app, purge, assume_yes).await?;
    }

    // The shared daemon is stopped on the way, and could be an older version.
    app.is_private = true;
    let mut failures = 0;
    for step in &steps {
        if let Err(error) = step.take(app).await {
            terminal::error(&format!("could not {step}: {error:#}"));
            failures += 1;
        }
    }
    if let Err(error) = check_all_is_restored(&app.home) {
        terminal::error(&format!("{error:#}"));
        failures += 1;
    }
    if failures > 0 {
        bail!("clotho is not fully uninstalled; fix what failed, and run this again");
    }

    if !purge && app.home.config().exists() {
        terminal::print(&format!(
            "Your config and logins stay in {}; --purge deletes them.",
            app.home.path().display()
        ));
    }
    terminal::print(&executable::how_to_remove(&std::env::current_exe()?.canonicalize()?));
    Ok(())
}

async fn plan(home: &Home, purge: bool) -> Result<Vec<Step>> {
    let mut steps: Vec<_> = Connection::find_all(home)?.into_iter().map(Step::Disconnect).collect();
    if home.service().exists() {
        steps.push(Step::RemoveService);
    }
    if !matches!(socket::find(home).await, Ok(None)) {
        steps.push(Step::StopDaemon);
    }
    if !purge {
        return Ok(steps);
    }

    steps.extend(home.stored_logins().into_iter().map(|(server, file)| Step::Revoke { server, file }));
    if Config::load(&home.config()).is_ok_and(|config| config.settings.credential_store == CredentialStore::Keyring) {
        steps.push(Step::DeleteKeyringKey);
    }
    for (what, paths) in [
        ("installed bundles, with what their servers have stored,", owned::bundles(home)),
        ("sandbox caches", owned::caches(home)),
    ] {
        if !paths.is_empty() {
            steps.push(Step::DeleteFolders { what, paths });
        }
    }
    if home.path().exists() {
        steps.push(Step::DeleteHome(owned::HomeFiles::of(home)));
    }
    Ok(steps)
}

async fn confirm(app: &mut App, purge: bool, assume_yes: bool) -> Result<()> {
    if assume_yes || (!purge && !terminal::has_user()) {
        return Ok(());
    }
    if !terminal::has_user() {
        bail_usage!("--purge deletes data, and there is no terminal to ask on; pass --yes. Nothing was changed");
    }
    if !app.input.confirm(if purge { "This cannot be undone. Continue?" } else { "Continue?" }).await {
        terminal::print("Nothing was changed.");
        return Err(Exit::FAILED.into());
    }
    Ok(())
}

impl Step {
    async fn take(&self, app: &mut App) -> Result<()> {
        match self {
            Self::Disconnect(connection) => connection.undo(app).await,
            Self::RemoveService => remove_service(),
            Self::StopDaemon => daemon::stop(app).await,
            Self::Revoke { server, file } => revoke(app, server, file).await,
            Self::DeleteKeyringKey => app.request(DeleteKeyringKey {}).await.map(drop),
            Self::DeleteFolders { paths, .. } => owned::delete_outside_home(paths),
            Self::DeleteHome(shown) => {
                app.disconnect().await;
                delete_home(&app.home, shown)
            }
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disconnect(Connection { client, file }) => {
                write!(out, "disconnect {} ({})", client.label(), file.display())
            }
            Self::RemoveService => write!(out, "remove the service"),
            Self::StopDaemon => write!(out, "stop the daemon"),
            Self::Revoke { server, .. } => write!(out, "revoke the login to {server}"),
            Self::DeleteKeyringKey => write!(out, "delete clotho's key from the keyring"),
            Self::DeleteFolders { what, paths } => {
                let folder = paths.first().and_then(|path| path.parent()).unwrap_or(Path::new(""));
                write!(out, "delete this home's {what} in {}", folder.display())
            }
            Self::DeleteHome(found) => write!(out, "delete {found}"),
        }
    }
}

/// The code for services is in a crate that only the executable joins to this one.
fn remove_service() -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    if clotho_shared::json_output::is_on() {
        command.stdout(std::io::stderr());
    }
    let status = command.args(["service", "uninstall"]).status()?;
    ensure!(status.success(), "`clotho service uninstall` failed");
    Ok(())
}

async fn revoke(app: &mut App, server: &str, file: &Path) -> Result<()> {
    let outcome = app.request(LogoutByFile { file: file.into() }).await;
    match outcome.map_err(|error| anyhow!("{error:#}; it is deleted all the same, so end it in your account there"))? {
        LoggedOut::NoLogin => {}
        LoggedOut::Revoked => terminal::print(&format!("Revoked the login to {server}.")),
        // Many issuers offer no way to revoke one.
        LoggedOut::Deleted { reason } => terminal::warning(&format!(
            "the login to {server} is deleted, but was not revoked: {reason}; end it in your account there"
        )),
    }
    Ok(())
}

fn delete_home(home: &Home, shown: &owned::HomeFiles) -> Result<()> {
    // The steps before this one have added files, such as a log.
    let mut found = owned::HomeFiles::of(home);
    found.keep_as_in(shown);
    if check_all_is_restored(home).is_err() {
        found.keep(&home.switched_off());
    }
    found.delete()?;
    terminal::print(&format!("Deleted {found}."));
    Ok(())
}

fn check_all_is_restored(home: &Home) -> Result<()> {
    let Some(file) = connect::files_to_restore(home)?.pop() else { return Ok(()) };
    bail!(
        "entries that were disabled in {} are not restored, so {} is kept; if a variable such as CODEX_HOME led to \
         that file, set it again",
        file.display(),
        home.switched_off().display()
    )
}
