//! One config entry as part of a session: running, switched off, or broken.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_upstream::{Lease, Pool, Server, ServerSpec};
use clotho_shared::ToolIdentity;
use clotho_shared::config::{Config, Reach, Scope, ServerConfig, ServerEntry};
use clotho_shared::wire::ServerState;

use super::Client;
use super::problem::{ServerProblem, UNTRUSTED};
use crate::catalog::{Source, names};
use crate::grant::Grant;
use crate::shape::{self, Shapes};

#[derive(Clone)]
pub struct SessionServer {
    pub name: String,
    /// `None` if it does not parse.
    pub entry: Option<ServerEntry>,
    /// The file that it is written in.
    pub source: PathBuf,
    /// Whether the next session in this folder would have it too, unlike one that a client has brought.
    is_from_home_or_project: bool,
    slot: Slot,
    shapes: Shapes,
}

#[derive(Clone)]
enum Slot {
    Running(Arc<Lease>),
    Disabled,
    Untrusted,
    Invalid(String),
}

/// A config file, as the place that entries come from.
pub(super) struct Origin<'a> {
    pub(super) path: &'a Path,
    pub(super) is_home: bool,
    /// The folder of the project that it belongs to.
    project: Option<&'a Path>,
    withheld: Arc<[String]>,
    may_reach_private: bool,
}

impl<'a> Origin<'a> {
    pub(super) fn home(config: &'a Config) -> Self {
        Self {
            path: &config.path,
            is_home: true,
            project: None,
            withheld: Arc::default(),
            may_reach_private: may_reach_private(config),
        }
    }

    pub(super) fn foreign(config: &'a Config, project: Option<&'a Path>, home: &Config) -> Self {
        Self {
            path: &config.path,
            is_home: false,
            project,
            withheld: credential_variables(config).collect(),
            may_reach_private: may_reach_private(config) && may_reach_private(home),
        }
    }
}

fn may_reach_private(config: &Config) -> bool {
    config.settings.network.private != Some(Reach::Deny)
}

pub(super) fn credential_variables(config: &Config) -> impl Iterator<Item = String> {
    let of_servers = config.servers.iter().flat_map(|server| &server.entry).flat_map(ServerEntry::credential_variables);
    of_servers.chain(config.settings.search.embeddings.iter().filter_map(|embeddings| embeddings.api_key_env.clone()))
}

impl SessionServer {
    /// `None` if the entry needs a client and there is none. This blocks.
    pub(super) fn start(pool: &Pool, server: &ServerConfig, origin: &Origin, client: Option<&Client>) -> Option<Self> {
        let entry = match &server.entry {
            Err(error) => return Some(Self::new(server, origin, Slot::Invalid(error.clone()))),
            Ok(entry) if !entry.is_enabled() => return Some(Self::new(server, origin, Slot::Disabled)),
            Ok(entry) => entry,
        };
        let scope = entry.scope.unwrap_or(if origin.is_home { Scope::Shared } else { Scope::Project });
        let folder = if scope == Scope::Shared { None } else { Some(client?.folder.clone()) };
        let spec = ServerSpec {
            name: server.name.clone(),
            source: origin.path.into(),
            is_home: origin.is_home,
            entry: entry.clone(),
            workspace: origin.project.map(Into::into).or_else(|| folder.clone()),
            session: client.filter(|_| scope == Scope::Session).map(|client| client.id),
            client_env: client.filter(|_| folder.is_some() || !origin.is_home).map(|client| client.env.clone()),
            withheld: origin.withheld.clone(),
            network: NetworkPolicy::allowing_private(origin.may_reach_private || entry.url.is_none()),
            folder,
        };
        let Some(client) = client.filter(|_| !entry.tools.is_empty()) else {
            return Some(Self::new(server, origin, Slot::Running(pool.lease(spec))));
        };

        // Each session fixes arguments for itself, so even a shared server's may name the client's folder.
        let lease = pool.lease(spec.clone());
        let workspace = spec.workspace.or_else(|| (!client.is_remote).then(|| client.folder.clone()));
        Some(match shape::resolve(&lease.server, &ServerSpec { workspace, ..spec }) {
            Ok(shapes) => Self { shapes, ..Self::new(server, origin, Slot::Running(lease)) },
            Err(error) => Self::new(server, origin, Slot::Invalid(format!("{error:#}"))),
        })
    }

    pub(super) fn untrusted(server: &ServerConfig, origin: &Origin) -> Self {
        Self::new(server, origin, Slot::Untrusted)
    }

    fn new(server: &ServerConfig, origin: &Origin, slot: Slot) -> Self {
        Self {
            name: server.name.clone(),
            entry: server.entry.clone().ok(),
            source: origin.path.into(),
            is_from_home_or_project: origin.is_home || origin.project.is_some(),
            slot,
            shapes: Shapes::new(),
        }
    }

    /// Its handle in the pool, whatever state that is in.
    pub fn running(&self) -> Option<&Arc<Server>> {
        match &self.slot {
            Slot::Running(lease) => Some(&lease.server),
            Slot::Disabled | Slot::Untrusted | Slot::Invalid(_) => None,
        }
    }

    /// The same, for someone who has named the server.
    pub fn require_running(&self) -> Result<&Arc<Server>, ServerProblem> {
        self.running().ok_or_else(|| self.problem().unwrap_or(ServerProblem::Disabled { server: self.name.clone() }))
    }

    /// Its lease, if it belongs to a project rather than to one session or to all of them.
    pub(super) fn lease_to_keep(&self) -> Option<&Arc<Lease>> {
        let Slot::Running(lease) = &self.slot else { return None };
        let spec = &lease.server.spec;
        (self.is_from_home_or_project && spec.workspace.is_some() && spec.session.is_none()).then_some(lease)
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
            Slot::Disabled | Slot::Untrusted => ServerState::Disabled,
            Slot::Invalid(_) => ServerState::Failed,
        }
    }

    /// Why its tools cannot be used. Switching it off on purpose is no problem.
    pub fn problem(&self) -> Option<ServerProblem> {
        self.why_unusable().filter(|problem| !matches!(problem, ServerProblem::Disabled { .. }))
    }

    /// The same, for someone who has named the server: then being switched off is a cause too.
    pub fn why_unusable(&self) -> Option<ServerProblem> {
        let server = self.name.clone();
        match &self.slot {
            Slot::Disabled => Some(ServerProblem::Disabled { server }),
            Slot::Untrusted => Some(ServerProblem::Untrusted { server }),
            Slot::Invalid(error) => Some(ServerProblem::Invalid { server, error: error.clone() }),
            Slot::Running(lease) => {
                let status = lease.server.status();
                match status.state {
                    ServerState::Ready | ServerState::Idle => None,
                    ServerState::Starting => Some(ServerProblem::Starting { server }),
                    _ => Some(ServerProblem::Down { server, error: status.error }),
                }
            }
        }
    }

    /// Why it was not started, unless that was on purpose.
    pub(crate) fn entry_error(&self) -> Option<&str> {
        match &self.slot {
            Slot::Untrusted => Some(UNTRUSTED),
            Slot::Invalid(error) => Some(error),
            Slot::Running(_) | Slot::Disabled => None,
        }
    }

    /// Whether a grant could cover any of its tools, even before it has listed them.
    pub fn may_be_granted(&self, grant: &Grant) -> bool {
        grant.may_cover_server(&self.name, self.prefix())
            || grant.may_cover_server(&self.name, &names::legal_prefix(self.prefix()))
    }

    /// Whether the grant covers all of it. Only then does it cover its prompts and resources: a grant of a few
    /// tools must not open another way to a server's data.
    pub fn is_granted_whole(&self, grant: &Grant) -> bool {
        grant.covers(&self.any_tool())
    }

    /// A tool that only a selector for the whole server matches.
    pub(crate) fn any_tool(&self) -> ToolIdentity {
        ToolIdentity::new(format!("{}__\0", self.prefix()), Some(&self.name), "\0")
    }

    /// Whether one of its tools could go by this name, judging by the name alone.
    pub fn may_own(&self, name: &str, max_name_length: usize) -> bool {
        self.after_key(name).is_some() || names::could_assign(name, self.prefix(), None, max_name_length)
    }

    /// Whether its tool `own` could go by this name, though it is in no catalog.
    pub(crate) fn may_be_name_of(&self, name: &str, own: &str, max_name_length: usize) -> bool {
        self.after_key(name) == Some(own) || names::could_assign(name, self.prefix(), Some(own), max_name_length)
    }

    /// What follows `key__` or `key.`.
    fn after_key<'a>(&self, name: &'a str) -> Option<&'a str> {
        let rest = name.strip_prefix(&self.name)?;
        rest.strip_prefix("__").or_else(|| rest.strip_prefix('.'))
    }

    pub(super) fn catalog_source(&self) -> Option<Source> {
        Some(Source {
            listing: self.running()?.status().listing,
            filter: self.entry.as_ref()?.tool_filter.clone(),
            server: self.name.clone(),
            prefix: self.prefix().into(),
            shapes: self.shapes.clone(),
            is_plugin: self.is_plugin(),
        })
    }
}
