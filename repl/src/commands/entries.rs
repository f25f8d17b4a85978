//! `mcp add`, `remove`, `enable` and `disable`: edits to servers' entries.

use std::path::Path;

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::config::{Config, Editor, ProjectFile, check_server_name};
use clotho_shared::text::quoted;
use serde_json::{Map, Value, json};

use crate::app::App;
use crate::terminal;

pub(super) fn add(
    app: &App,
    name: &str,
    url: Option<String>,
    command: &[String],
    env: &[String],
    headers: &[String],
) -> Result<()> {
    check_server_name(name).map_err(clotho_shared::UsageError)?;
    let mut entry = match (url, command) {
        (Some(url), _)
            if url.contains('$') || url::Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) =>
        {
            json!({"url": url, "headers": pairs(headers, &[':', '='], "a header as 'Name: value'")?})
        }
        (None, [program, args @ ..]) => {
            json!({"command": anchored(program), "args": args.iter().map(|word| anchored(word)).collect::<Vec<_>>(), "env": pairs(env, &['='], "a variable as KEY=VALUE")?})
        }
        _ => bail_usage!(
            "give a URL that starts with https://, or a command after `--`: mcp add {} -- COMMAND",
            quoted(name)
        ),
    };
    entry
        .as_object_mut()
        .into_iter()
        .for_each(|members| members.retain(|_, value| *value != json!([]) && *value != json!({})));
    edit(app, |editor| editor.add_server(name, &entry))?;
    let place = app.options.mcp_config.as_ref().map(|path| format!(" to {}", path.display())).unwrap_or_default();
    terminal::print(&format!("Added {name}{place}. `{}mcp` shows its state.", app.lead()));
    Ok(())
}

pub(super) fn remove(app: &App, name: &str) -> Result<()> {
    check_is_not_a_projects(app, name)?;
    edit(app, |editor| editor.remove_server(name))?;
    terminal::print(&format!("Removed {name}."));
    if app.options.mcp_config.is_none() && app.home.login(name, None).exists() {
        terminal::note(&format!("Its login is kept; `{}mcp logout {}` ends it.", app.lead(), quoted(name)));
    }
    Ok(())
}

pub(super) fn set_enabled(app: &App, name: &str, enabled: bool) -> Result<()> {
    check_is_not_a_projects(app, name)?;
    edit(app, |editor| editor.set_enabled(name, enabled))?;
    terminal::print(&format!("{} {name}.", if enabled { "Enabled" } else { "Disabled" }));
    Ok(())
}

/// A project's file is shared with others, so it is edited only when it is named.
fn check_is_not_a_projects(app: &App, name: &str) -> Result<()> {
    let has_it = |path: &Path| Config::load(path).is_ok_and(|config| config.server(name).is_some());
    let files = ProjectFile::around(&std::env::current_dir()?, &app.home);
    match files.iter().rfind(|file| has_it(&file.path)).filter(|_| !has_it(&app.servers_file())) {
        Some(file) => bail_usage!(
            "{name} is this project's; to edit that file, add --mcp-config {}",
            quoted(&file.path.display().to_string())
        ),
        None => Ok(()),
    }
}

fn edit(app: &App, change: impl FnOnce(&Editor) -> Result<()>) -> Result<()> {
    let editor = Editor::config(&app.servers_file())?;
    change(&editor)?;
    editor.save()
}

fn pairs(words: &[String], joints: &[char], form: &str) -> Result<Map<String, Value>> {
    let split = |word: &String| match word.split_once(joints).filter(|(key, _)| !key.trim().is_empty()) {
        Some((key, value)) => Ok((key.trim().into(), if joints.len() > 1 { value.trim() } else { value }.into())),
        None => bail_usage!("write {form}"),
    };
    words.iter().map(split).collect()
}

/// A shared server runs in `~`, so `./server.js` must be told where it was typed.
fn anchored(word: &str) -> String {
    let is_relative = matches!(word, "." | "..") || word.starts_with("./") || word.starts_with("../");
    let is_local_file = word.contains(['/', '.']) && !word.starts_with('/') && Path::new(word).is_file();
    let absolute = (is_relative || is_local_file).then(|| std::path::absolute(word).ok()).flatten();
    absolute.map_or_else(|| word.into(), |path| path.display().to_string())
}
