//! `mcp import`. Other clients' files are only read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use clotho_shared::bail_usage;
use clotho_shared::config::{Config, Editor, ServerConfig, Trust};
use clotho_shared::wire::ChangeSecrets;
use serde_json::Value;

use super::convert::{ConvertedServer, Converter};
use crate::Exit;
use crate::app::App;
use crate::clients::{self, OtherClient};
use crate::terminal::{self, visible};

/// A file of servers, or one project's part of it.
#[derive(Clone)]
struct Source {
    file: PathBuf,
    client: Option<OtherClient>,
    /// The config file that its servers belong in.
    target: PathBuf,
    /// A file in a project may have come with a clone, so its servers still need trust.
    is_user_file: bool,
}

#[derive(Default)]
struct Import {
    converter: Converter,
    /// What each target has, or will have.
    present: BTreeMap<PathBuf, Vec<ServerConfig>>,
    new: Vec<(Source, ConvertedServer)>,
    has_skipped: bool,
}

pub(super) async fn import(app: &mut App, file: Option<PathBuf>, is_dry_run: bool, assume_yes: bool) -> Result<()> {
    Config::load(&app.servers_file())?;
    let sources = sources(app, file)?;

    let mut import = Import::default();
    for source in &sources {
        match (clients::read(&source.file), source.client) {
            (Ok(document), _) => import.collect_file(app, source, &document).await?,
            (Err(error), Some(client)) => import.skip(&format!("{}'s servers are skipped: {error:#}", client.label())),
            (Err(error), None) => return Err(error),
        }
    }

    for (source, server) in &import.new {
        show(app, source, server);
    }

    if sources.is_empty() {
        terminal::note(
            "No other client's config was found, so there is nothing new to import. Name a file: mcp import FILE",
        );
    } else if import.new.is_empty() {
        let files: Vec<_> = sources.iter().map(|source| source.file.display().to_string()).collect();
        terminal::note(&format!("There is nothing new to import in {}.", files.join(", ")));
    } else if !is_dry_run && (assume_yes || !terminal::has_user() || app.input.confirm("Add these?").await) {
        add(app, &import.new).await?;
        let servers = terminal::count(import.new.len(), "server");
        terminal::print(&format!("Imported {servers}. The other clients' files are unchanged."));
    }
    if import.has_skipped { Err(Exit::FAILED.into()) } else { Ok(()) }
}

/// The named file, or else each client's files that exist.
fn sources(app: &App, named: Option<PathBuf>) -> Result<Vec<Source>> {
    let own = |file, client| Source { file, client, target: app.servers_file(), is_user_file: true };
    if let Some(file) = named {
        if !file.exists() {
            bail_usage!("{}: no such file; with no file named, every known client's is read", file.display());
        }
        return Ok(vec![own(file, None)]);
    }

    let folder = std::env::current_dir()?;
    let mut sources = Vec::new();
    for &client in OtherClient::value_variants() {
        let files = client.user_files()?;
        let in_project = client.project_file().map(|file| folder.join(file)).filter(|file| !files.contains(file));
        sources.extend(files.into_iter().map(|file| own(file, Some(client))));
        if let Some(file) = in_project {
            sources.push(Source { file, client: Some(client), target: project_config(&folder), is_user_file: false });
        }
    }

    sources.retain(|source| source.file.exists());
    Ok(sources)
}

impl Source {
    fn label(&self) -> String {
        self.client.map_or_else(|| self.file.display().to_string(), |client| client.label().into())
    }
}

impl Import {
    async fn collect_file(&mut self, app: &mut App, source: &Source, document: &Value) -> Result<()> {
        self.collect_servers(app, source, document).await?;
        if !source.is_user_file {
            return Ok(());
        }

        // Claude Code keeps each project's servers in the user's own file.
        let Some(projects) = document["projects"].as_object() else { return Ok(()) };
        for (folder, part) in projects {
            if Path::new(folder).is_dir() {
                let project = Source { target: project_config(Path::new(folder)), ..source.clone() };
                self.collect_servers(app, &project, part).await?;
            } else if clients::servers_in(part).next().is_some() {
                terminal::warning(&format!("the servers of {folder} are left out: that folder is gone"));
            }
        }
        Ok(())
    }

    async fn collect_servers(&mut self, app: &mut App, source: &Source, part: &Value) -> Result<()> {
        for (name, entry) in clients::servers_in(part).filter(|(_, entry)| !clients::is_clotho(entry)) {
            let server = self.converter.convert(app, name, entry, source.client).await?;
            match &server.entry {
                Ok(_) => self.add_if_new(source, server)?,
                Err(error) => self.skip(&format!("{name} from {} is skipped: {error}", source.label())),
            }
        }
        Ok(())
    }

    /// A second definition of one name gets a name of its own.
    fn add_if_new(&mut self, source: &Source, mut server: ConvertedServer) -> Result<()> {
        if !self.present.contains_key(&source.target) {
            self.present.insert(source.target.clone(), Config::load(&source.target)?.servers);
        }

        let present = self.present.entry(source.target.clone()).or_default();
        let name = &server.name;
        let is_same = |ours: &ServerConfig| ours.entry.as_ref().is_ok_and(|entry| server.is_same_as(entry));
        if present.iter().any(|ours| ours.name.starts_with(name) && is_same(ours)) {
            return Ok(());
        }

        let tag = source.client.map_or("imported".into(), |client| client.label().to_lowercase().replace(' ', "-"));
        let numbered = (2..).map(|number| format!("{name}-{tag}-{number}"));
        let mut names = [name.clone(), format!("{name}-{tag}")].into_iter().chain(numbered);
        server.name = names.find(|name| present.iter().all(|ours| ours.name != *name)).unwrap_or_default();
        present.push(ServerConfig { name: server.name.clone(), entry: server.entry.clone() });
        self.new.push((source.clone(), server));
        Ok(())
    }

    fn skip(&mut self, reason: &str) {
        terminal::warning(reason);
        self.has_skipped = true;
    }
}

fn show(app: &App, source: &Source, server: &ConvertedServer) {
    let place =
        if source.target == app.servers_file() { String::new() } else { format!(", to {}", source.target.display()) };
    terminal::print(&visible(&format!("+ {} (from {}{place})", server.name, source.label())));
    let mut details = vec![server.written.to_string()];
    details.extend(server.secrets.iter().map(|(name, _)| format!("{name} goes to the secret store")));
    details.extend(server.denied_tools.iter().map(|tool| format!("its tool {tool} is denied")));
    details.extend(server.warnings.clone());
    for line in details {
        terminal::print(&visible(&format!("    {line}")));
    }
}

/// Secrets go first, so that no entry ever names one that is missing.
async fn add(app: &mut App, new: &[(Source, ConvertedServer)]) -> Result<()> {
    for (name, value) in new.iter().flat_map(|(_, server)| server.secrets.clone()) {
        app.request(ChangeSecrets::Set { name, value }).await?;
    }

    for (source, server) in new {
        let Source { target, is_user_file, .. } = source;
        let ConvertedServer { name, written, denied_tools, entry, .. } = server;
        let editor = Editor::config(target)?;
        editor.add_server(name, written)?;
        for tool in denied_tools {
            editor.set(&["permissions", "tool_overrides", &format!("{name}__{tool}")], &"deny".into());
        }
        editor.save()?;
        if *target != app.servers_file() && *is_user_file {
            Trust::grant(&app.home, entry.iter().map(|entry| (&**target, &**name, entry)))?;
        }
    }
    Ok(())
}

fn project_config(folder: &Path) -> PathBuf {
    folder.join(".clotho/config.json")
}
