//! `trust`, and the question that the REPL asks in a project with servers or skills of its own.

use std::path::PathBuf;

use anyhow::Result;
use clotho_shared::config::{Config, ServerEntry, Trust};
use clotho_shared::files;
use clotho_shared::skills::{Skill, Skills, SkillsFolder};
use clotho_shared::text::one_line;

use crate::app::App;
use crate::terminal::{self, visible};

struct Untrusted {
    file: PathBuf,
    name: String,
    entry: ServerEntry,
}

pub(super) fn grant_all(app: &App) -> Result<()> {
    let entries = untrusted(app, false)?;
    let skills = untrusted_skills(app)?;
    if entries.is_empty() && skills.is_empty() {
        terminal::note("There is nothing new to trust here.");
        return Ok(());
    }

    if !entries.is_empty() {
        terminal::print(&describe(app, &entries));
        grant(app, &entries)?;
    }
    if !skills.is_empty() {
        terminal::print(&describe_skills(&skills));
        Trust::grant_skills(&app.home, &skills)?;
    }
    terminal::print(&format!("Trusted {}.", count(entries.len(), skills.len())));
    Ok(())
}

pub(super) fn revoke_all(app: &App) -> Result<()> {
    let servers = Trust::revoke(&app.home, app.project_files()?.iter().map(PathBuf::as_path))?;
    let folders = project_skills_folders(app)?;
    let skills = Trust::revoke(&app.home, folders.iter().map(|folder| &*folder.path))?;
    terminal::print(&format!("No longer trusting {}.", count(servers, skills)));
    Ok(())
}

pub(crate) async fn offer(app: &mut App) -> Result<()> {
    if terminal::has_user() {
        offer_servers(app).await?;
        offer_skills(app).await?;
    }
    Ok(())
}

async fn offer_servers(app: &mut App) -> Result<()> {
    if app.options.no_mcp || app.options.mcp_config.is_some() {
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

async fn offer_skills(app: &mut App) -> Result<()> {
    let skills = untrusted_skills(app)?;
    if skills.is_empty() {
        return Ok(());
    }

    terminal::note(&format!(
        "This project has new or changed skills, which are instructions for the model:\n{}",
        describe_skills(&skills)
    ));
    if app.input.confirm("Use them?").await { Trust::grant_skills(&app.home, &skills) } else { Ok(()) }
}

fn project_skills_folders(app: &App) -> Result<Vec<SkillsFolder>> {
    let mut folders = SkillsFolder::around(&std::env::current_dir()?, &app.home, files::user_folder().as_deref());
    folders.retain(|folder| folder.project.is_some());
    Ok(folders)
}

fn untrusted_skills(app: &App) -> Result<Vec<Skill>> {
    Ok(Skills::find(&project_skills_folders(app)?, &app.home, |_| None).untrusted)
}

fn count(servers: usize, skills: usize) -> String {
    match (servers, skills) {
        (_, 0) => terminal::count(servers, "server"),
        (0, _) => terminal::count(skills, "skill"),
        _ => format!("{} and {}", terminal::count(servers, "server"), terminal::count(skills, "skill")),
    }
}

fn describe_skills(skills: &[Skill]) -> String {
    let mut lines = Vec::new();
    for neighbours in skills.chunk_by(|a, b| a.skills_folder() == b.skills_folder()) {
        lines.push(visible(&neighbours[0].skills_folder().display().to_string()));
        for skill in neighbours {
            lines.push(format!("  {}: {}", skill.name, visible(&one_line(&skill.description, 200))));
        }
    }
    lines.join("\n")
}

fn untrusted(app: &App, skips_broken_files: bool) -> Result<Vec<Untrusted>> {
    let trust = Trust::read(&app.home)?;
    let mut entries = Vec::new();
    for path in app.project_files()? {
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
