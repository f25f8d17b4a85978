//! `mcp import`. Other clients' files are only read.

mod earlier;
pub(crate) mod first_run;
mod sandboxes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use clotho_shared::config::{Config, Editor, Rule, Scope, ServerConfig, ServerEntry, Trust};
use clotho_shared::wire::ChangeSecrets;
use clotho_shared::{ToolIdentity, bail_usage, json_output};
use serde_json::json;

use super::convert::{ConvertedServer, Converter};
use crate::Exit;
use crate::app::App;
use crate::cli::ImportArgs;
use crate::clients::{self, Contents, OtherClient, Place, Section, Source, TheirServer};
use crate::terminal::{self, visible};

/// An entry that is about to be added.
struct Addition {
    source: Source,
    /// The config file that it belongs in.
    target: PathBuf,
    server: ConvertedServer,
}

#[derive(Default)]
struct Import {
    converter: Converter,
    /// What each target has, or will have.
    configs: BTreeMap<PathBuf, Config>,
    /// The name that each of a client's user-wide servers has here, by the client's label and its name there.
    our_names: BTreeMap<(String, String), String>,
    new: Vec<Addition>,
    wants_sandbox: bool,
    has_skipped: bool,
    has_left_out: bool,
}

pub(super) async fn import(app: &mut App, args: ImportArgs) -> Result<()> {
    let ImportArgs { file, dry_run, yes, sandbox } = args;
    let wants_sandbox = super::sandbox::take_choice(app, sandbox);
    Config::load(&app.servers_file())?;
    let is_named = file.is_some();
    let sources = sources(app, file)?;

    let mut import = Import { wants_sandbox: wants_sandbox == Some(true), ..Import::default() };
    for source in &sources {
        match read(source) {
            Ok(contents) => import.collect(app, contents).await?,
            Err(error) if is_named => return Err(error),
            Err(error) => import.skip(&format!("{}'s servers are skipped: {error:#}", source.label())),
        }
    }

    sandboxes::choose(app, &mut import.new, wants_sandbox);
    for addition in &import.new {
        show(app, addition);
    }

    if sources.is_empty() {
        terminal::note(
            "No other client's config was found, so there is nothing new to import. Name a file: mcp import FILE",
        );
    } else if import.new.is_empty() && (import.has_skipped || import.has_left_out) {
        terminal::note("No server was imported.");
    } else if import.new.is_empty() {
        let files: Vec<_> = sources.iter().map(|source| source.file.display().to_string()).collect();
        terminal::note(&format!("There is nothing new to import in {}.", files.join(", ")));
    } else if !dry_run && (yes || !terminal::has_user() || app.input.confirm("Add these?").await) {
        if wants_sandbox.is_none() && terminal::has_user() {
            sandboxes::offer(app, &mut import.new, !yes).await?;
        }
        sandboxes::check_daemon(app, &import.new).await?;
        add(app, &import.new).await?;
        let servers = terminal::count(import.new.len(), "server");
        terminal::print(&format!("Imported {servers}. The other clients' files are unchanged."));
    }
    if import.has_skipped { Err(Exit::FAILED.into()) } else { Ok(()) }
}

/// The named file, or else each client's files that exist.
fn sources(app: &App, named: Option<PathBuf>) -> Result<Vec<Source>> {
    let Some(file) = named else { return Source::find_all(&app.home) };
    if !file.exists() {
        bail_usage!("{}: no such file; with no file named, every known client's is read", file.display());
    }

    let mut source = Source::named(file, &app.home)?;
    if let Place::Project(project) = &source.place
        && app.options.mcp_config.is_some()
    {
        source.place = Place::UserFrom(project.clone());
    }
    Ok(vec![source])
}

fn read(source: &Source) -> Result<Contents> {
    Contents::of(source, &clients::read(&source.file)?)
}

impl Import {
    async fn collect(&mut self, app: &mut App, contents: Contents) -> Result<()> {
        let Contents { source, sections, errors, warnings, left_out, parts_of_client, .. } = contents;
        if !parts_of_client.is_empty() {
            terminal::note(&visible(&format!(
                "Left out, as parts of {}: {}.",
                source.label(),
                parts_of_client.join(", ")
            )));
        }
        self.has_left_out |= !left_out.is_empty();
        for warning in warnings.into_iter().chain(left_out) {
            terminal::warning(&visible(&warning));
        }
        for error in errors {
            self.skip(&error);
        }

        for section in &sections {
            self.collect_section(app, &source, section).await?;
        }
        Ok(())
    }

    async fn collect_section(&mut self, app: &mut App, source: &Source, section: &Section) -> Result<()> {
        if section.servers.is_empty() && section.switched_off.is_empty() {
            return Ok(());
        }

        let project = section.place.project();
        let target = project.map_or_else(|| app.servers_file(), project_config);
        // A clone could have a link to the user's own config, where a server needs no trust.
        if project.is_some() && target.ancestors().take(2).any(Path::is_symlink) {
            let (client, target) = (source.label(), target.display());
            self.skip(&format!("{client}'s servers are skipped: {target} is behind a symbolic link; remove the link"));
            return Ok(());
        }

        for theirs in &section.servers {
            let mut server = self.converter.convert(app, theirs).await?;
            if project.is_some() && !source.is_trusted {
                keep_users_variables(&mut server, self.config(&app.servers_file())?);
            }
            if let Err(error) = &server.entry {
                let notes: String = server.notes.iter().map(|note| format!("; {note}")).collect();
                self.skip(&format!("{} from {} is skipped: {error}{notes}", theirs.name, source.label()));
                continue;
            }

            let our_name =
                self.add_if_new(app, Addition { source: source.clone(), target: target.clone(), server }, theirs)?;
            if section.place == Place::User {
                self.our_names.insert((source.label(), theirs.name.clone()), our_name);
            }
        }
        for name in &section.switched_off {
            self.switch_off_in(app, project, name, source)?;
        }
        Ok(())
    }

    fn config(&mut self, target: &Path) -> Result<&mut Config> {
        if !self.configs.contains_key(target) {
            self.configs.insert(target.into(), Config::load(target)?);
        }
        Ok(self.configs.entry(target.into()).or_default())
    }

    /// Returns the name that the server has here. A second definition of one name gets a name of its own.
    fn add_if_new(&mut self, app: &App, mut addition: Addition, theirs: &TheirServer) -> Result<String> {
        if let Some(our_name) = self.find_present(&addition, theirs)? {
            let is_pending = self.new.iter().any(|new| new.target == addition.target && new.server.name == our_name);
            let is_wanted = self.wants_sandbox;
            if !is_pending
                && let Some(Ok(ours)) = self.config(&addition.target)?.server(&our_name).map(|ours| &ours.entry)
            {
                sandboxes::warn_of_present(app, &our_name, ours, &addition, is_wanted);
            }
            self.merge(&our_name, addition)?;
            return Ok(our_name);
        }

        let present = &mut self.config(&addition.target)?.servers;
        let server = &mut addition.server;
        let name = &server.name;
        let tag = tag_of(addition.source.client);
        let numbered = (2..).map(|number| format!("{name}-{tag}-{number}"));
        let mut names = [name.clone(), format!("{name}-{tag}")].into_iter().chain(numbered);
        let our_name = names.find(|name| present.iter().all(|ours| ours.name != *name)).unwrap_or_default();
        present.push(ServerConfig { name: our_name.clone(), entry: server.entry.clone() });
        server.name = our_name.clone();
        self.new.push(addition);
        Ok(our_name)
    }

    /// The name under which the target has this server already. Warns if it is there in an earlier release's form.
    fn find_present(&mut self, addition: &Addition, theirs: &TheirServer) -> Result<Option<String>> {
        let Addition { source, target, server } = addition;
        let present = self.config(target)?.servers.iter().filter(|ours| is_name_for(&ours.name, &server.name));
        let present: Vec<_> = present.filter_map(|ours| Some((ours.name.clone(), ours.entry.clone().ok()?))).collect();
        if let Some((name, _)) = present.iter().find(|(_, ours)| server.is_same_as(ours)) {
            return Ok(Some(name.clone()));
        }

        let Ok(new) = &server.entry else { return Ok(None) };
        for (name, ours) in present {
            let is_pending = self.new.iter().any(|new| new.target == *target && new.server.name == name);
            if !is_pending && let Some(keys) = earlier::outdated_keys(&ours, new, theirs) {
                terminal::warning(&visible(&format!(
                    "{name} is here already, but {}'s differs in `{}`; to take that one, remove {name} from {} and import again",
                    source.label(),
                    keys.join("`, `"),
                    target.display()
                )));
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Two definitions of one server may still differ in what they switch off, and in where it runs.
    fn merge(&mut self, our_name: &str, Addition { source, target, server: second }: Addition) -> Result<()> {
        let client = source.label();
        let pending = self.new.iter_mut().find(|new| new.target == target && new.server.name == our_name);
        let Some(Addition { server: first, .. }) = pending else {
            let overrides = &self.config(&target)?.settings.permissions.tool_overrides;
            for tool in &second.denied_tools {
                let identity = ToolIdentity::new(format!("{our_name}__{tool}"), Some(our_name), tool);
                if !overrides
                    .iter()
                    .any(|(selector, rule)| *rule == Rule::Deny && selector.covers_every_call(&identity))
                {
                    let remedy = format!(r#"add "{our_name}__{tool}": "deny" to permissions.tool_overrides"#);
                    terminal::warning(&visible(&format!("{client} leaves out a tool that is on here; {remedy}")));
                }
            }
            return Ok(());
        };

        if let (Ok(ours), Ok(theirs)) = (&first.entry, &second.entry) {
            if ours.is_enabled() != theirs.is_enabled() {
                let state = if theirs.is_enabled() { "on" } else { "off" };
                first.notes.push(format!("{client} has the same server, switched {state}"));
            }
            if ours.scope.is_none() && theirs.scope == Some(Scope::Project) {
                first.written["scope"] = "project".into();
            }
        }
        if let Some(sandbox) = first.entry.as_ref().ok().and_then(|ours| second.sandbox_missing_from(ours)) {
            first.set_sandbox(Some(sandbox.clone()));
        }
        first.notes.extend(second.notes.into_iter().map(|note| format!("in {client}: {note}")));
        first.denied_tools.extend(second.denied_tools);
        first.denied_tools.sort();
        first.denied_tools.dedup();
        Ok(())
    }

    /// Adds an entry to the project's config that overrides the server of this name, if there is one.
    fn switch_off_in(&mut self, app: &App, project: Option<&Path>, their_name: &str, source: &Source) -> Result<()> {
        let has_it = |path: &PathBuf| Config::load(path).is_ok_and(|config| config.server(their_name).is_some());
        let files: Vec<_> = project.iter().map(|folder| folder.join(".mcp.json")).chain([app.servers_file()]).collect();
        let name = match self.our_names.get(&(source.label(), their_name.into())) {
            Some(name) => name.clone(),
            None if files.iter().any(has_it) => their_name.into(),
            None => return Ok(()),
        };
        let Some(folder) = project else {
            terminal::warning(&visible(&format!("{name} stays on in your home folder, which is no project")));
            return Ok(());
        };

        let target = project_config(folder);
        let present = &mut self.config(&target)?.servers;
        if present.iter().all(|ours| ours.name != name) {
            let entry = ServerEntry { enabled: Some(false), ..ServerEntry::default() };
            present.push(ServerConfig { name: name.clone(), entry: Ok(entry.clone()) });
            let note = format!("it is disabled in that project, as {} has it", source.label());
            let server = ConvertedServer::plain(name, json!({"enabled": false}), entry, note);
            self.new.push(Addition { source: source.clone(), target, server });
        }
        Ok(())
    }

    fn skip(&mut self, reason: &str) {
        terminal::warning(&visible(reason));
        json_output::add_error(reason);
        self.has_skipped = true;
    }
}

/// The secret store is the user's, so a file that may have come with a clone must not fill in what their servers read.
fn keep_users_variables(server: &mut ConvertedServer, user: &Config) {
    let read: Vec<_> = user.servers.iter().flat_map(|ours| &ours.entry).flat_map(ServerEntry::variables).collect();
    for (name, _) in server.secrets.extract_if(.., |(name, _)| read.contains(name)) {
        server.notes.push(format!("its value for {name} is not stored, because a server of yours reads that variable"));
    }
}

/// What follows the name of a server's second definition.
fn tag_of(client: Option<OtherClient>) -> String {
    client.map_or("imported".into(), |client| client.label().to_lowercase().replace(' ', "-"))
}

/// Whether import could have given our name to a server of their name.
fn is_name_for(ours: &str, theirs: &str) -> bool {
    let clients = OtherClient::value_variants().iter().copied().map(Some).chain([None]);
    ours == theirs || clients.map(tag_of).any(|tag| ours.starts_with(&format!("{theirs}-{tag}")))
}

fn show(app: &App, Addition { source, target, server }: &Addition) {
    let place = if *target == app.servers_file() { String::new() } else { format!(", to {}", target.display()) };
    terminal::print(&visible(&format!("+ {} (from {}{place})", server.name, source.label())));
    let mut details = vec![server.written.to_string()];
    details.extend(server.secrets.iter().map(|(name, _)| format!("{name} goes to the secret store")));
    details.extend(server.denied_tools.iter().map(|tool| format!("its tool {tool} is denied")));
    details.extend(server.notes.clone());
    if !source.is_trusted && *target != app.servers_file() {
        details.push("it is from this project, so it takes effect after `clotho trust`".into());
    }
    for line in details {
        terminal::print(&visible(&format!("    {line}")));
    }
}

/// Secrets go first, so that no entry ever names one that is missing.
async fn add(app: &mut App, new: &[Addition]) -> Result<()> {
    for (name, value) in new.iter().flat_map(|addition| addition.server.secrets.clone()) {
        app.request(ChangeSecrets::Set { name, value }).await?;
    }

    for Addition { source, target, server } in new {
        let ConvertedServer { name, written, entry, .. } = server;
        let editor = Editor::config(target)?;
        editor.add_server(name, written)?;
        server.deny_tools_in(&editor);
        editor.save()?;
        if *target != app.servers_file() && source.is_trusted {
            Trust::grant(&app.home, entry.iter().map(|entry| (&**target, &**name, entry)))?;
        }
    }
    Ok(())
}

pub(super) fn project_config(folder: &Path) -> PathBuf {
    folder.join(".clotho/config.json")
}
