//! Operations that edit the client's file of servers. A project's file is shared with others, so they leave it alone.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clotho_gateway_core::SessionServer;
use clotho_gateway_upstream::auth::Secrets;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::{DefaultSandbox, Editor, LoginSetup, RemovedServer, check_server_name, new_entry};
use clotho_shared::secret_users::SecretUsers;
use clotho_shared::text::quoted;
use clotho_shared::variables::secret_name;
use clotho_shared::wire::{
    AddServer, AddedServer, ChangeSecrets, Done, EnableServer, Leftovers, LoginMethod, NameSecrets, RemoveServer,
    ServerTarget, SetUpLogin,
};
use clotho_shared::{Secret, UsageError, bail_usage, installed_bundle};
use serde_json::{Map, Value};

use super::Operations;

impl Operations {
    pub async fn add_server(&self, request: AddServer) -> Result<AddedServer> {
        let name = request.name.trim();
        check_server_name(name).map_err(UsageError)?;
        let file = self.servers_file()?;
        let mut entry = run_blocking(|| self.entry_for(request.target, &file))?;
        // Nothing is stored unless the file can take a server of this name.
        run_blocking(|| Editor::config(&file)?.add_server(name, &Value::Null))?;

        let proposals = new_entry::find_secrets(name, &entry);
        let names =
            if proposals.is_empty() { Vec::new() } else { self.name_secrets(NameSecrets { proposals }).await?.names };
        let secrets = new_entry::take_secrets(&mut entry, names.clone());
        let (parsed, mut warnings) = new_entry::parse(name, &entry);
        parsed.map_err(|error| UsageError(format!("{name} was not added: {error}")))?;

        // Secrets go first, so that no entry ever names one that is missing.
        for (name, value) in secrets {
            self.change_secrets(ChangeSecrets::Set { name, value }).await?;
        }
        run_blocking(|| edit(&file, |editor| editor.add_server(name, &entry)))?;

        let session = self.session().await?;
        session.reload_if_stale().await;
        if let Some(other) = session.server(name).ok().filter(|server| server.source != file) {
            warnings.push(format!("here, the {name} of {} is used instead", other.source.display()));
        }
        Ok(AddedServer { name: name.into(), secrets: names, warnings })
    }

    pub async fn remove_server(&self, RemoveServer { name }: RemoveServer) -> Result<Leftovers> {
        let file = self.file_to_edit(&name).await?;
        let home = self.home()?;
        let folder = &self.client.folder;
        let removed = run_blocking(|| RemovedServer::remove(&home, &file, &name))?;

        // The entry is gone, so what follows cannot fail the request.
        let mut errors = Vec::new();
        errors
            .extend(run_blocking(|| installed_bundle::delete_for_removed(&home, &removed.entry, &file, folder)).err());
        let mut secrets = run_blocking(|| SecretUsers::find(&home, Some(folder), &file)).left_unused_by(&removed.entry);
        if !secrets.is_empty() {
            let stored = Secrets::read(self.vault()?).await.map_err(|error| errors.push(error)).unwrap_or_default();
            secrets.retain(|name| stored.secrets.get(name).is_some());
        }

        let warnings = errors.iter().map(|error| format!("{error:#}")).collect();
        Ok(Leftovers { has_login: removed.login.is_some(), secrets, warnings })
    }

    pub async fn enable_server(&self, EnableServer { name, enabled }: EnableServer) -> Result<Done> {
        let file = self.file_to_edit(&name).await?;
        run_blocking(|| edit(&file, |editor| editor.set_enabled(&name, enabled)))?;
        self.gateway.refresh(false).await;
        Ok(Done {})
    }

    pub async fn set_up_login(&self, SetUpLogin { server, method }: SetUpLogin) -> Result<Done> {
        let file = self.file_to_edit(&server).await?;
        let setup = match method {
            LoginMethod::Token(token) => match self.store_secret(&server, "TOKEN", &token).await? {
                Some(variable) => LoginSetup::Token { variable },
                None => bail_usage!("no token was given"),
            },
            LoginMethod::DeviceApp { client_id } => LoginSetup::DeviceApp { client_id: checked_id(&client_id)? },
            LoginMethod::BrowserApp { client_id, client_secret } => LoginSetup::BrowserApp {
                client_id: checked_id(&client_id)?,
                secret_variable: self.store_secret(&server, "CLIENT_SECRET", &client_secret).await?,
            },
        };
        run_blocking(|| setup.save(&file, &server))?;
        self.session().await?.reload_if_stale().await;
        Ok(Done {})
    }

    pub(super) fn is_editable(&self, server: &SessionServer) -> bool {
        !server.is_plugin() && self.servers_file().is_ok_and(|file| file == server.source)
    }

    pub(super) fn servers_file(&self) -> Result<PathBuf> {
        match &self.client.options.mcp_config {
            Some(file) => Ok(file.clone()),
            None => Ok(self.home()?.config()),
        }
    }

    async fn file_to_edit(&self, name: &str) -> Result<PathBuf> {
        let server = self.session().await?.server(name)?;
        if !self.is_editable(&server) {
            let kind = if server.is_plugin() { "a plugin" } else { "not in your own config" };
            bail_usage!("{name} is {kind}; change it in {}", quoted(&server.source.display().to_string()));
        }
        Ok(server.source)
    }

    /// The entry, with its secrets still in it. This blocks.
    fn entry_for(&self, target: ServerTarget, file: &Path) -> Result<Value> {
        match target {
            ServerTarget::Url { url, headers } => {
                let url = url.expose().trim();
                if !new_entry::may_be_http_url(url) {
                    bail_usage!("a remote server needs a URL that starts with https://");
                }
                Ok(new_entry::remote(url, None, members(&headers, "header")?).into())
            }
            ServerTarget::Command { line, env, sandbox } => {
                let mut entry = local_entry(line.expose(), members(&env, "variable")?, &self.client.folder)?;
                if let Some(value) = DefaultSandbox::for_new_entry(&self.home()?, file).value_for(sandbox) {
                    entry.insert("sandbox".into(), value.into());
                }
                Ok(entry.into())
            }
        }
    }

    /// Stores a value without replacing another, and returns its name. `None` if it is empty.
    async fn store_secret(&self, server: &str, label: &str, value: &Secret) -> Result<Option<String>> {
        let value = Secret::new(value.expose().trim());
        if value.expose().is_empty() {
            return Ok(None);
        }
        let name = Secrets::read(self.vault()?).await?.secrets.reserve(&secret_name(server, label), value.expose());
        self.change_secrets(ChangeSecrets::Set { name: name.clone(), value }).await?;
        Ok(Some(name))
    }
}

fn edit(file: &Path, change: impl FnOnce(&Editor) -> Result<()>) -> Result<()> {
    let editor = Editor::config(file)?;
    change(&editor)?;
    editor.save()
}

fn local_entry(line: &str, mut env: Map<String, Value>, folder: &Path) -> Result<Map<String, Value>> {
    let Some(words) = shlex::split(line) else { bail_usage!("the command has a quote that is not closed") };
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let assignments: Vec<_> = words.iter().copied().map_while(new_entry::as_assignment).collect();
    let command = &words[assignments.len()..];
    env.extend(assignments.into_iter().map(|(name, value)| (name.into(), value.into())));

    match command {
        [] => bail_usage!("give the command that starts the server, such as: npx -y PACKAGE"),
        [program, ..] if program.starts_with('{') => {
            bail_usage!(
                "this is JSON, not a command; type its command and args as one line, or run `clotho mcp add-json`"
            )
        }
        [program, ..] if program.contains("://") => bail_usage!("a URL is not a command; add it as a remote server"),
        _ if command.iter().any(|word| ["|", "&&", "||", ";"].contains(word)) => {
            bail_usage!("no shell runs the command, so it cannot join several; write: sh -c 'COMMANDS'")
        }
        // A field turns the line breaks of a pasted command into spaces, which a backslash then makes arguments.
        _ if line.contains(r" \ ") && command.iter().any(|word| word.starts_with(' ')) => {
            bail_usage!("the command is on one line here, so remove the backslashes that joined its lines")
        }
        _ => Ok(new_entry::local(command, env, folder, None)),
    }
}

/// A row of a form that was left empty is skipped. An error never quotes a name, which may be a misplaced secret.
fn members(pairs: &[(String, Secret)], kind: &str) -> Result<Map<String, Value>> {
    let mut members = Map::new();
    for (name, value) in pairs.iter().map(|(name, value)| (name.trim(), value.expose().trim())) {
        if name.is_empty() && value.is_empty() {
            continue;
        }
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || matches!(c, '=' | ':')) {
            bail_usage!("each {kind} needs a name without spaces, `=` or `:`, and its value apart from that");
        }
        if members.insert(name.into(), value.into()).is_some() {
            bail_usage!("two {kind}s have the same name; remove one");
        }
    }
    Ok(members)
}

fn checked_id(client_id: &str) -> Result<String> {
    match client_id.trim() {
        "" => bail_usage!("no client ID was given"),
        id => Ok(id.into()),
    }
}
