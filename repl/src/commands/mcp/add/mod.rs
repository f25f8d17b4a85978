//! `mcp add` and `mcp add-json`.

mod from_flags;
mod from_json;
mod replacement;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_shared::config::{Config, Editor, Sandbox, ServerEntry, Trust, check_server_name, project_root};
use clotho_shared::text::quoted;
use clotho_shared::wire::ChangeSecrets;
use clotho_shared::{UsageError, bail_usage, files};

use self::replacement::Replaced;
use super::convert::{ConvertedServer, Converter};
use super::import::project_config;
use super::sandbox::{Offer, ensure_daemon_confines, take_choice};
use super::{new_server, unused_bundle};
use crate::app::App;
use crate::cli::{AddArgs, AddJsonArgs, AddOptions, FileScope};
use crate::clients::{Place, TheirServer};
use crate::commands::secret_users;
use crate::terminal::{self, visible};

/// The config file that gets the server.
struct Target {
    file: PathBuf,
    /// Set for `--scope project`. The user has typed the entry, so it needs no `clotho trust`.
    project: Option<PathBuf>,
}

pub(super) async fn add(app: &mut App, args: &AddArgs) -> Result<()> {
    let target = Target::choose(app, args.options.scope)?;
    let entry = from_flags::entry(args, target.project.as_deref())?;
    save_and_start(app, TheirServer::in_our_keys(&args.name, entry), &target, args.options).await
}

pub(super) async fn add_json(app: &mut App, args: AddJsonArgs) -> Result<()> {
    let target = Target::choose(app, args.options.scope)?;
    let text = if args.entry == "-" && !app.is_repl { app.input.rest().await? } else { args.entry };
    let place = target.project.clone().map_or(Place::User, Place::Project);
    let server = TheirServer::pasted(&args.name, from_json::entry(&args.name, &text)?, &place);
    save_and_start(app, server, &target, args.options).await
}

impl Target {
    fn choose(app: &mut App, scope: Option<FileScope>) -> Result<Self> {
        let file = app.servers_file();
        // A session would run a named file's other servers without trust, which is too much for an edit to do.
        let named = if app.is_repl { app.options.mcp_config.clone() } else { app.options.mcp_config.take() };
        match scope {
            Some(_) if named.is_some() => bail_usage!("--scope and --mcp-config both choose the file; give one"),
            Some(FileScope::Project) => Self::of_project(app),
            Some(FileScope::User) | None => Ok(Self { file, project: None }),
        }
    }

    fn of_project(app: &App) -> Result<Self> {
        let folder = std::env::current_dir()?;
        let project = project_root(&folder, files::user_folder().as_deref());
        let file = project_config(project);
        // A clone could have a link to the user's own config, where a server needs no trust.
        if file.ancestors().take(2).any(Path::is_symlink) {
            bail_usage!("{} is behind a symbolic link; remove the link", file.display());
        }
        if !is_project_file(app, &file)? {
            bail_usage!("{} is your user config; run this in a project's folder, or leave out --scope", file.display());
        }
        Ok(Self { file, project: Some(project.into()) })
    }
}

fn is_project_file(app: &App, file: &Path) -> Result<bool> {
    Ok(app.project_files()?.iter().any(|path| path == file))
}

async fn save_and_start(app: &mut App, mut given: TheirServer, target: &Target, options: AddOptions) -> Result<()> {
    let name = given.name.clone();
    check_server_name(&name).map_err(UsageError)?;
    let sandbox_flag = take_choice(app, options.sandbox);

    let is_project = is_project_file(app, &target.file)?;
    let replaced = Replaced::find(app, &target.file, &name, is_project, options.replace)?;
    if let Some(replaced) = &replaced {
        replaced.copy_limits_to(&mut given.translated.entry);
    }

    let mut server = Converter::default().convert(app, &given).await?;
    server.name = name.clone();
    let entry = server.entry.clone().map_err(|error| UsageError(format!("{name} was not added: {error}")))?;
    let is_confined = choose_sandbox(app, &mut server, &entry, sandbox_flag, &target.file).await?;
    if is_confined {
        ensure_daemon_confines(app).await?;
    }
    save(app, &server, target, options.replace).await?;

    let (verb, preposition) = if replaced.is_some() { ("Replaced", "in") } else { ("Added", "to") };
    let is_users = target.file == app.home.config();
    let place = if is_users { String::new() } else { format!(" {preposition} {}", target.file.display()) };
    terminal::print(&format!("{verb} {name}{place}{}.", if is_confined { ", in a sandbox" } else { "" }));
    print_notes(&server);

    // The entry is saved, so what follows cannot fail the command.
    if let Some(replaced) = replaced {
        replaced.print_notes(&server.written);
        let old = replaced.entry.unwrap_or_default();
        unused_bundle::delete(&app.home, &old, &target.file);
        secret_users::report_unused(app, &old, &target.file).await;
    }
    if let Err(error) = try_out(app, &name, &entry, &target.file).await {
        terminal::warning(&format!("{error:#}"));
    }
    Ok(())
}

/// Sets the entry's `sandbox` from the flag or the user's answer. Returns whether the server will be confined.
async fn choose_sandbox(
    app: &mut App,
    server: &mut ConvertedServer,
    entry: &ServerEntry,
    flag: Option<bool>,
    file: &Path,
) -> Result<bool> {
    if entry.command.is_none() {
        if flag == Some(true) {
            terminal::warning("--sandbox is ignored, since a remote server does not run on this machine");
        }
        return Ok(false);
    }

    let offer = Offer::in_file(app, file);
    let choice = match (flag, &entry.sandbox) {
        // `--sandbox` must not replace a sandbox that has limits with one that has none.
        (None, Some(own)) => return Ok(own.is_on()),
        (Some(true), Some(own)) if own.is_on() => return Ok(true),
        (None, None) if offer.is_open() && terminal::has_user() => Offer::ask(app, &server.name).await?,
        (None, None) => return Ok(!offer.is_open()),
        (Some(flag), _) => flag,
    };
    server.set_sandbox(offer.value_for(choice).map(|is_on| if is_on { Sandbox::On } else { Sandbox::Off }));
    Ok(choice)
}

/// Secrets go first, so that no entry ever names one that is missing.
async fn save(app: &mut App, server: &ConvertedServer, target: &Target, may_replace: bool) -> Result<()> {
    for (name, value) in server.secrets.clone() {
        app.request(ChangeSecrets::Set { name, value }).await?;
    }

    let editor = Editor::config(&target.file)?;
    if !(may_replace && editor.replace_server(&server.name, &server.written)) {
        editor.add_server(&server.name, &server.written)?;
    }
    server.deny_tools_in(&editor);
    let config = Config::parse(&target.file, &editor.text());
    editor.save()?;

    if target.project.is_some() {
        // The file's `mcp.sandbox` counts as part of the entry, so the entry is taken as it loads.
        let saved = config?.server(&server.name).and_then(|saved| saved.entry.clone().ok());
        Trust::grant(&app.home, saved.iter().map(|entry| (&*target.file, &*server.name, entry)))?;
    }
    Ok(())
}

fn print_notes(server: &ConvertedServer) {
    for (name, _) in &server.secrets {
        terminal::note(&format!("A secret went to the secret store, and the entry reads it as {name}."));
    }
    for tool in &server.denied_tools {
        terminal::note(&visible(&format!("Its tool {tool} is denied.")));
    }
    for note in &server.notes {
        terminal::warning(&visible(note));
    }
}

async fn try_out(app: &mut App, name: &str, entry: &ServerEntry, file: &Path) -> Result<()> {
    if file != app.servers_file() && !is_project_file(app, file)? {
        check_program(name, entry);
        let file = quoted(&file.display().to_string());
        terminal::note(&format!("It was not started; `clotho mcp --check --mcp-config {file}` tries that file."));
        return Ok(());
    }

    let status = new_server::await_start(app, name).await.context("it is saved, but could not be tried")?;
    let Some(status) = status else {
        check_program(name, entry);
        return Ok(());
    };
    if new_server::check_source(&status, file) {
        new_server::report(app, &status).await?;
    }
    Ok(())
}

/// The least that can be said about a server that is not started.
fn check_program(name: &str, entry: &ServerEntry) {
    let is_plain = |command: &&str| !command.contains(['$', '~', ' ']) && *command != "clotho";
    if let Some(command) = entry.command.as_deref().filter(is_plain)
        && which::which(command).is_err()
    {
        terminal::warning(&format!("{name} will not start: its command `{command}` was not found"));
    }
}
