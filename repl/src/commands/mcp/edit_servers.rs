//! `mcp remove`, `enable` and `disable`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::config::{Config, Editor, RemovedServer};
use clotho_shared::text::quoted;

use super::unused_bundle;
use crate::app::App;
use crate::cli::FileScope;
use crate::commands::secret_users;
use crate::terminal;

pub(super) async fn remove(app: &mut App, name: &str, scope: Option<FileScope>) -> Result<()> {
    let file = file_to_remove_from(app, name, scope)?;
    let removed = RemovedServer::remove(&app.home, &file, name)?;

    let is_users = file == app.home.config();
    let place = if is_users { String::new() } else { format!(" from {}", file.display()) };
    terminal::print(&format!("Removed {name}{place}."));

    if removed.login.is_some() && is_users {
        terminal::note(&format!("Its login is kept; `{}mcp logout {}` ends it.", app.command_prefix(), quoted(name)));
    } else if let Some(login) = &removed.login {
        terminal::note(&format!("Its login is kept in {}; delete that file to forget it.", login.display()));
    }
    unused_bundle::delete(&app.home, &removed.entry, &file);
    secret_users::report_unused(app, &removed.entry, &file).await;
    Ok(())
}

fn file_to_remove_from(app: &App, name: &str, scope: Option<FileScope>) -> Result<PathBuf> {
    match (scope, project_file_with(app, name)?) {
        (Some(_), _) if app.options.mcp_config.is_some() => {
            bail_usage!("--scope and --mcp-config both choose the file; give one")
        }
        (Some(FileScope::Project), Some(file)) => Ok(file),
        (Some(FileScope::Project), None) => bail_usage!("this project has no server `{name}`"),
        (None, Some(file)) if !has_server(&app.servers_file(), name) => {
            let path = quoted(&file.display().to_string());
            bail_usage!("{name} is this project's; to edit that file, add --scope project, or --mcp-config {path}")
        }
        (Some(FileScope::User) | None, _) => Ok(app.servers_file()),
    }
}

pub(super) fn set_enabled(app: &App, name: &str, enabled: bool) -> Result<()> {
    ensure_not_in_project(app, name)?;
    let editor = Editor::config(&app.servers_file())?;
    editor.set_enabled(name, enabled)?;
    editor.save()?;

    terminal::print(&format!("{} {name}.", if enabled { "Enabled" } else { "Disabled" }));
    Ok(())
}

/// A project's file is shared with others, so it is edited only when it is named.
pub(super) fn ensure_not_in_project(app: &App, name: &str) -> Result<()> {
    if let Some(file) = project_file_with(app, name)?
        && !has_server(&app.servers_file(), name)
    {
        let path = quoted(&file.display().to_string());
        bail_usage!("{name} is this project's; to edit that file, add --mcp-config {path}");
    }
    Ok(())
}

/// The file whose entry of this name wins in this project.
fn project_file_with(app: &App, name: &str) -> Result<Option<PathBuf>> {
    Ok(app.project_files()?.into_iter().rfind(|path| has_server(path, name)))
}

fn has_server(file: &Path, name: &str) -> bool {
    Config::load(file).is_ok_and(|config| config.server(name).is_some())
}
