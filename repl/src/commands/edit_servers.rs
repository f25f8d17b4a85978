//! `mcp add`, `remove`, `enable` and `disable`: edits to servers' entries.

use std::path::Path;

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::config::{Config, Editor, ProjectFile, check_server_name};
use clotho_shared::text::quoted;
use serde_json::{Map, Value, json};

use super::sandbox::{Offer, ensure_daemon_confines, take_choice};
use crate::app::App;
use crate::cli::AddArgs;
use crate::terminal;

pub(super) async fn add(app: &mut App, args: &AddArgs) -> Result<()> {
    let name = &args.name;
    check_server_name(name).map_err(clotho_shared::UsageError)?;
    let mut entry = new_entry(args)?;
    let offer = Offer::in_file(app, &app.servers_file());
    let written = choose_sandbox(app, args, &offer).await?;
    if let Some(is_on) = written {
        entry["sandbox"] = is_on.into();
    }

    let is_confined = args.url.is_none() && written.unwrap_or(!offer.is_open());
    if is_confined {
        ensure_daemon_confines(app).await?;
    }

    edit(app, |editor| editor.add_server(name, &entry))?;
    let place = app.options.mcp_config.as_ref().map(|path| format!(" to {}", path.display())).unwrap_or_default();
    let sandbox = if is_confined { ", in a sandbox" } else { "" };
    terminal::print(&format!("Added {name}{place}{sandbox}. `{}mcp` shows its state.", app.command_prefix()));
    Ok(())
}

/// The entry's `sandbox`, unless it is to have none.
async fn choose_sandbox(app: &mut App, args: &AddArgs, offer: &Offer) -> Result<Option<bool>> {
    let mut choice = take_choice(app, args.sandbox);
    if args.url.is_some() {
        if choice == Some(true) {
            terminal::warning("--sandbox is ignored, since a remote server does not run on this machine");
        }
        return Ok(None);
    }

    if choice.is_none() && offer.is_open() && terminal::has_user() {
        // A name that is taken is refused before the question. Nothing is saved.
        Editor::config(&app.servers_file())?.add_server(&args.name, &json!({}))?;
        choice = Some(Offer::ask(app, &args.name).await?);
    }
    Ok(choice.and_then(|is_wanted| offer.value_for(is_wanted)))
}

fn new_entry(AddArgs { name, url, env, header: headers, command, .. }: &AddArgs) -> Result<Value> {
    let mut entry = match (url, command.as_slice()) {
        (Some(url), _) if may_be_http_url(url) => {
            let headers = parse_pairs(headers, &[':', '='], "a header as 'Name: value'")?;
            json!({"url": url, "headers": headers})
        }
        (None, [program, args @ ..]) => {
            let args: Vec<_> = args.iter().map(|word| absolute_if_path(word)).collect();
            let env = parse_pairs(env, &['='], "a variable as KEY=VALUE")?;
            json!({"command": absolute_if_path(program), "args": args, "env": env})
        }
        _ => bail_usage!(
            "give a URL that starts with https://, or a command after `--`: mcp add {} -- COMMAND",
            quoted(name)
        ),
    };

    if let Some(members) = entry.as_object_mut() {
        members.retain(|_, value| *value != json!([]) && *value != json!({}));
    }
    Ok(entry)
}

pub(super) fn remove(app: &App, name: &str) -> Result<()> {
    ensure_not_in_project(app, name)?;
    edit(app, |editor| editor.remove_server(name))?;
    terminal::print(&format!("Removed {name}."));
    if app.options.mcp_config.is_none() && app.home.login(name, None).exists() {
        terminal::note(&format!("Its login is kept; `{}mcp logout {}` ends it.", app.command_prefix(), quoted(name)));
    }
    Ok(())
}

pub(super) fn set_enabled(app: &App, name: &str, enabled: bool) -> Result<()> {
    ensure_not_in_project(app, name)?;
    edit(app, |editor| editor.set_enabled(name, enabled))?;
    terminal::print(&format!("{} {name}.", if enabled { "Enabled" } else { "Disabled" }));
    Ok(())
}

/// A project's file is shared with others, so it is edited only when it is named.
pub(super) fn ensure_not_in_project(app: &App, name: &str) -> Result<()> {
    let has_server = |path: &Path| Config::load(path).is_ok_and(|config| config.server(name).is_some());
    let files = ProjectFile::around(&std::env::current_dir()?, &app.home);
    if let Some(file) = files.iter().rfind(|file| has_server(&file.path))
        && !has_server(&app.servers_file())
    {
        let path = quoted(&file.path.display().to_string());
        bail_usage!("{name} is this project's; to edit that file, add --mcp-config {path}");
    }
    Ok(())
}

fn edit(app: &App, change: impl FnOnce(&Editor) -> Result<()>) -> Result<()> {
    let editor = Editor::config(&app.servers_file())?;
    change(&editor)?;
    editor.save()
}

/// A URL with a variable in it cannot be checked until that is expanded.
fn may_be_http_url(url: &str) -> bool {
    url.contains('$') || url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

fn parse_pairs(words: &[String], separators: &[char], expected: &str) -> Result<Map<String, Value>> {
    let mut pairs = Map::new();
    for word in words {
        let Some((key, value)) = word.split_once(separators).filter(|(key, _)| !key.trim().is_empty()) else {
            bail_usage!("write {expected}");
        };
        // Only headers have several separators. A variable's value keeps its spaces.
        let value = if separators.len() > 1 { value.trim() } else { value };
        pairs.insert(key.trim().into(), value.into());
    }
    Ok(pairs)
}

/// A shared server runs in `~`, so a path such as `./server.js` has to be made absolute.
fn absolute_if_path(word: &str) -> String {
    let is_relative = matches!(word, "." | "..") || word.starts_with("./") || word.starts_with("../");
    let is_local_file = word.contains(['/', '.']) && !word.starts_with('/') && Path::new(word).is_file();
    if (is_relative || is_local_file)
        && let Ok(path) = std::path::absolute(word)
    {
        return path.display().to_string();
    }
    word.into()
}
