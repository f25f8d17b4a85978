//! `trust`, and the question that the REPL asks in a project with servers of its own.

use std::path::PathBuf;

use anyhow::Result;
use clotho_shared::config::{Config, ProjectFile, ServerEntry, Trust};

use crate::app::App;
use crate::terminal::{self, visible};

struct Untrusted {
    file: PathBuf,
    name: String,
    entry: ServerEntry,
}

pub(super) fn grant_all(app: &App) -> Result<()> {
    let entries = untrusted(app, false)?;
    if entries.is_empty() {
        terminal::note("There is nothing new to trust here.");
        return Ok(());
    }

    terminal::print(&describe(app, &entries));
    grant(app, &entries)?;
    terminal::print(&format!("Trusted {}.", terminal::count(entries.len(), "server")));
    Ok(())
}

pub(super) fn revoke_all(app: &App) -> Result<()> {
    let files = ProjectFile::around(&std::env::current_dir()?, &app.home);
    let count = Trust::revoke(&app.home, files.iter().map(|file| &*file.path))?;
    terminal::print(&format!("No longer trusting {}.", terminal::count(count, "server")));
    Ok(())
}

pub(crate) async fn offer(app: &mut App) -> Result<()> {
    if !terminal::has_user() || app.options.no_mcp || app.options.mcp_config.is_some() {
        return Ok(());
    }

    // The table of servers reports a file that is broken.
    let entries = untrusted(app, true).unwrap_or_default();
    if entries.is_empty() {
        return Ok(());
    }

    terminal::note(&format!(
        "This project wants to run servers, with your permissions and environment variables:\n{}",
        describe(app, &entries)
    ));
    if app.input.confirm("Trust them?").await { grant(app, &entries) } else { Ok(()) }
}

fn untrusted(app: &App, skips_broken_files: bool) -> Result<Vec<Untrusted>> {
    let trust = Trust::read(&app.home)?;
    let mut entries = Vec::new();
    for ProjectFile { path, .. } in ProjectFile::around(&std::env::current_dir()?, &app.home) {
        let config = match Config::load(&path) {
            Ok(config) => config,
            Err(_) if skips_broken_files => continue,
            Err(error) => return Err(error.into()),
        };
        for server in config.servers {
            if let Ok(entry) = server.entry
                && !trust.covers(&path, &server.name, &entry)
            {
                entries.push(Untrusted { file: path.clone(), name: server.name, entry });
            }
        }
    }
    Ok(entries)
}

/// Shows each entry in full, because any of its keys may decide what runs.
fn describe(app: &App, entries: &[Untrusted]) -> String {
    let users = Config::load(&app.home.config()).unwrap_or_default();
    let mut lines = Vec::new();
    for servers in entries.chunk_by(|a, b| a.file == b.file) {
        lines.push(visible(&servers[0].file.display().to_string()));
        for server in servers {
            let entry = server.entry.to_json().to_string();
            lines.push(format!("  {}: {}", visible(&server.name), visible(&entry)));
            if users.default_sandbox_for(&server.name).is_loosened_by(&server.entry) {
                lines.push("    Its sandbox is looser than the one that your user config would give it.".into());
            }
        }
    }
    lines.join("\n")
}

fn grant(app: &App, entries: &[Untrusted]) -> Result<()> {
    Trust::grant(&app.home, entries.iter().map(|server| (&*server.file, &*server.name, &server.entry)))
}
