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
    terminal::print(&describe(&entries));
    grant(app, &entries)?;
    terminal::print(&format!("Trusted {}.", terminal::count(entries.len(), "server")));
    Ok(())
}

pub(super) fn revoke_all(app: &App) -> Result<()> {
    let files = ProjectFile::around(&std::env::current_dir()?, &app.home);
    let count = Trust::revoke(&app.home, files.iter().map(|file| &*file.path))?;
    terminal::print(&format!("Took back the trust in {}.", terminal::count(count, "server")));
    Ok(())
}

pub(crate) async fn offer(app: &mut App) -> Result<()> {
    let is_relevant = terminal::has_person() && !app.options.no_mcp && app.options.mcp_config.is_none();
    // The table of servers reports a file that is broken.
    let entries = is_relevant.then(|| untrusted(app, true).ok()).flatten().unwrap_or_default();
    if entries.is_empty() {
        return Ok(());
    }
    terminal::note(&format!(
        "This project wants to run servers, with your rights and variables:\n{}",
        describe(&entries)
    ));
    if app.input.confirm("Trust them?").await { grant(app, &entries) } else { Ok(()) }
}

fn untrusted(app: &App, skips_broken_files: bool) -> Result<Vec<Untrusted>> {
    let (trust, mut entries) = (Trust::read(&app.home)?, Vec::new());
    for ProjectFile { path, .. } in ProjectFile::around(&std::env::current_dir()?, &app.home) {
        let config = Config::load(&path).or_else(|fault| skips_broken_files.then(Config::default).ok_or(fault))?;
        for server in config.servers {
            let entry = server.entry.ok().filter(|entry| !trust.covers(&path, &server.name, entry));
            entries.extend(entry.map(|entry| Untrusted { file: path.clone(), name: server.name, entry }));
        }
    }
    Ok(entries)
}

/// Each entry in full: any key of it may decide what runs.
fn describe(entries: &[Untrusted]) -> String {
    let of_file = |entries: &[Untrusted]| {
        let lines = entries
            .iter()
            .map(|server| format!("\n  {}: {}", visible(&server.name), visible(&server.entry.to_json().to_string())));
        visible(&entries[0].file.display().to_string()) + &lines.collect::<String>()
    };
    entries.chunk_by(|a, b| a.file == b.file).map(of_file).collect::<Vec<_>>().join("\n")
}

fn grant(app: &App, entries: &[Untrusted]) -> Result<()> {
    Trust::grant(&app.home, entries.iter().map(|server| (&*server.file, &*server.name, &server.entry)))
}
