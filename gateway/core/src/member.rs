//! One config entry as part of a view: running, switched off, or broken.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clotho_gateway_upstream::{Lease, Pool, Server, ServerSpec};
use clotho_shared::config::{Config, Reach, Scope, ServerConfig, ServerEntry};
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::{ServerState, ServerStatus};

use super::Client;
use super::catalog::Source;

#[derive(Clone)]
pub struct SessionServer {
    pub name: String,
    pub entry: Option<ServerEntry>,
    pub source: PathBuf,
    slot: Slot,
}

#[derive(Clone)]
enum Slot {
    Running(Arc<Lease>),
    Off(ServerState, Option<String>),
}

/// A config file, as the place that entries come from.
pub(crate) struct Origin<'a> {
    path: &'a Path,
    is_home: bool,
    /// The folder of the project that it belongs to.
    project: Option<&'a Path>,
    withheld: Arc<[String]>,
    may_reach_private: bool,
}

impl<'a> Origin<'a> {
    pub(crate) fn home(config: &'a Config) -> Self {
        Self {
            path: &config.path,
            is_home: true,
            project: None,
            withheld: Arc::default(),
            may_reach_private: config.settings.network.private != Some(Reach::Deny),
        }
    }

    pub(crate) fn foreign(config: &'a Config, project: Option<&'a Path>, home: &Config) -> Self {
        let may_reach_private =
            [config, home].iter().all(|config| config.settings.network.private != Some(Reach::Deny));
        Self {
            path: &config.path,
            is_home: false,
            project,
            withheld: credential_variables(config).collect(),
            may_reach_private,
        }
    }
}

pub(crate) fn credential_variables(config: &Config) -> impl Iterator<Item = String> {
    config.servers.iter().flat_map(|server| &server.entry).flat_map(ServerEntry::credential_variables)
}

impl SessionServer {
    /// `None` if the entry needs a client and there is none.
    pub(crate) fn start(pool: &Pool, server: &ServerConfig, origin: &Origin, client: Option<&Client>) -> Option<Self> {
        let entry = match &server.entry {
            Err(fault) => return Some(Self::off(server, origin, ServerState::Failed, Some(fault.clone()))),
            Ok(entry) if !entry.is_enabled() => return Some(Self::off(server, origin, ServerState::Disabled, None)),
            Ok(entry) => entry,
        };
        let scope = entry.scope.unwrap_or(if origin.is_home { Scope::Shared } else { Scope::Project });
        let folder = if scope == Scope::Shared { None } else { Some(client?.folder.clone()) };
        let lease = pool.lease(ServerSpec {
            name: server.name.clone(),
            source: origin.path.into(),
            is_home: origin.is_home,
            entry: entry.clone(),
            workspace: origin.project.map(Into::into).or_else(|| folder.clone()),
            session: client.filter(|_| scope == Scope::Session).map(|client| client.id),
            client_env: client.filter(|_| folder.is_some() || !origin.is_home).map(|client| client.env.clone()),
            withheld: origin.withheld.clone(),
            network: clotho_gateway_base::net::NetworkPolicy::allowing_private(
                origin.may_reach_private || entry.url.is_none(),
            ),
            folder,
        });
        Some(Self {
            name: server.name.clone(),
            entry: Some(entry.clone()),
            source: origin.path.into(),
            slot: Slot::Running(lease),
        })
    }

    pub(crate) fn off(server: &ServerConfig, origin: &Origin, state: ServerState, reason: Option<String>) -> Self {
        let entry = server.entry.clone().ok();
        Self { name: server.name.clone(), entry, source: origin.path.into(), slot: Slot::Off(state, reason) }
    }

    pub fn server(&self) -> Option<&Arc<Server>> {
        match &self.slot {
            Slot::Running(lease) => Some(&lease.server),
            Slot::Off(..) => None,
        }
    }

    pub fn prefix(&self) -> &str {
        self.entry.as_ref().and_then(|entry| entry.tool_prefix.as_deref()).unwrap_or(&self.name)
    }

    pub fn is_plugin(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.plugin.is_some())
    }

    pub fn state(&self) -> ServerState {
        match &self.slot {
            Slot::Running(lease) => lease.server.state(),
            Slot::Off(state, _) => *state,
        }
    }

    /// Why its tools cannot be used, in one line. Switching it off on purpose is no problem.
    pub fn problem(&self) -> Option<String> {
        let (name, state) = (&self.name, self.state());
        match (state, self.error()) {
            (ServerState::Ready | ServerState::Idle, _) | (ServerState::Disabled, None) => None,
            (ServerState::Starting, _) => Some(format!("{name} is still starting")),
            (_, error) => Some(format!("{name} is unavailable: {}", one_line(&error.unwrap_or_default(), 600))),
        }
    }

    /// The same, for someone who has named it: then being switched off is a cause too.
    pub fn why_unusable(&self) -> Option<String> {
        let disabled = || format!("{} is disabled; run `clotho mcp enable {}`", self.name, quoted(&self.name));
        self.problem().or_else(|| (!self.state().works()).then(disabled))
    }

    /// Whether a tool of this name would be its own, judging by the prefix alone.
    pub fn may_own(&self, tool: &str) -> bool {
        let follows = |start: &str, joint: &str| tool.strip_prefix(start).is_some_and(|rest| rest.starts_with(joint));
        self.prefix().is_empty()
            || follows(self.prefix(), "__")
            || follows(&self.name, "__")
            || follows(&self.name, ".")
    }

    /// Why the tool of this name waits for approval, if it does.
    pub(crate) fn holds(&self, tool: &str) -> Option<String> {
        let own = [self.prefix(), &self.name]
            .into_iter()
            .find_map(|start| ["__", "."].into_iter().find_map(|joint| tool.strip_prefix(start)?.strip_prefix(joint)));
        let is_held = self
            .server()?
            .status()
            .listing
            .changes
            .iter()
            .any(|change| change.is_held && change.tool == own.unwrap_or(tool));
        let name = quoted(&self.name);
        is_held.then(|| format!("it is new or has changed, and is held; see `clotho mcp diff {name}`, then run `clotho mcp approve {name}`"))
    }

    pub(crate) fn source(&self) -> Option<Source> {
        let (server, filter) = (self.server()?.clone(), self.entry.as_ref()?.tool_filter.clone());
        Some(Source { listing: server.status().listing, server, prefix: self.prefix().into(), filter })
    }

    /// `tools` and `warnings` are the catalog's part of the answer.
    pub(crate) fn status(&self, tools: usize, warnings: Vec<String>) -> ServerStatus {
        let is_whole = |entry: &&ServerEntry| entry.command.is_some() || entry.url.is_some() || entry.plugin.is_some();
        let mut status = ServerStatus {
            name: self.name.clone(),
            state: self.state(),
            transport: self.entry.as_ref().filter(is_whole).map(ServerEntry::first_transport),
            tools: 0,
            error: self.error(),
            pid: None,
            prefix: self.prefix().into(),
            protocol: None,
            source: self.source.display().to_string(),
            login: None,
            variables: Default::default(),
            warnings,
        };
        if let Some(server) = self.server() {
            let now = server.status();
            (status.state, status.error, status.pid, status.protocol) =
                (now.state, now.error.map(|error| error.to_string()), now.pid, now.protocol);
            status.transport = Some(now.transport);
            status.tools = if now.state.works() { tools } else { 0 };
            status.login = server.current_login().and_then(|login| login.status());
            status.variables =
                server.variable_sources().into_iter().map(|(name, place)| (name, place.map(Into::into))).collect();
            status.warnings.extend(now.warning.iter().chain(&now.listing.warnings).cloned());
        }
        status
    }

    fn error(&self) -> Option<String> {
        match &self.slot {
            Slot::Running(lease) => lease.server.status().error.map(|error| error.to_string()),
            Slot::Off(_, reason) => reason.clone(),
        }
    }
}
