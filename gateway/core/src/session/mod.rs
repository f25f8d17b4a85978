//! The state that all clients share, and each client's own: its servers, its rules and its catalog.

mod client;
mod config;
mod confinement;
mod environment;
mod gateway;
mod job;
mod kept;
mod origins;
mod permission_backup;
mod problem;
mod reload;
mod search;
mod server;
mod skills;
mod spans;
mod visibility;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use arc_swap::{ArcSwap, ArcSwapOption};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::error::Describe;
use clotho_gateway_base::redact::Redactor;
use clotho_gateway_upstream::{Announcement, Server};
use clotho_shared::bail_usage;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::{Config, Toolset};
use clotho_shared::text::did_you_mean;
use clotho_shared::wire::ServerState;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub use self::client::Client;
use self::config::{Files, SessionConfig};
pub use self::gateway::{GatewayOptions, GatewayState, OwnConfig};
pub use self::job::ClientJob;
pub(crate) use self::job::is_setting;
use self::origins::Origins;
pub use self::problem::ServerProblem;
pub use self::search::Ranking;
pub use self::server::SessionServer;
use crate::builtin::Sandbox;
use crate::catalog::{Catalog, CatalogKey};
use crate::grant::Grant;
use crate::tool::Tool;

/// How long a listing or a turn waits for servers that are starting.
pub const STARTUP_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Session {
    pub gateway: Arc<GatewayState>,
    pub client: Client,
    pub origins: Origins,
    pub(crate) config: ArcSwap<SessionConfig>,
    sandbox: OnceCell<Sandbox>,
    catalog: ArcSwapOption<CurrentCatalog>,
    files: Mutex<Files>,
    /// The secrets that the client has given, such as a workflow's secret inputs.
    given_secrets: Redactor,
    /// What [`Self::load_skills`] last found.
    instruction_paths: Mutex<Vec<PathBuf>>,
    /// The kept servers that had failed before it opened, and that it has not tried again.
    earlier_failures: Mutex<Vec<Arc<Server>>>,
}

struct CurrentCatalog {
    /// It may be stale once the gateway's generation is another.
    generation: u64,
    catalog: Arc<Catalog>,
}

impl Session {
    pub async fn open(gateway: &Arc<GatewayState>, client: Client) -> Result<Arc<Self>> {
        if let Some(path) = &client.options.mcp_config {
            run_blocking(|| Config::load_named(&client.folder.join(path)))?;
        }
        // A command that follows an edit must see it, however soon.
        gateway.refresh(false).await;

        let session = Arc::new(Self {
            gateway: gateway.clone(),
            client,
            sandbox: OnceCell::new(),
            origins: Origins::default(),
            config: ArcSwap::default(),
            catalog: ArcSwapOption::empty(),
            files: Mutex::default(),
            given_secrets: Redactor::default(),
            instruction_paths: Mutex::default(),
            earlier_failures: Mutex::new(gateway.kept.failed()),
        });
        if session.client.options.sandbox {
            session.prepared_sandbox().await?;
        }
        gateway.register(&session);

        let opening = session.clone();
        tokio::task::spawn_blocking(move || {
            opening.gateway.kept.release_outdated_for(&opening.client);
            opening.reload();
            for server in opening.servers().iter().filter_map(SessionServer::running) {
                server.retry_with_env(&opening.client.env);
            }
        })
        .await?;
        Ok(session)
    }

    /// The tools as they are now. Unless something has changed, this takes no lock.
    pub fn catalog(&self) -> Arc<Catalog> {
        let generation = self.gateway.upstream().generation();
        let current = self.catalog.load();
        if let Some(current) = &*current
            && current.generation == generation
        {
            return current.catalog.clone();
        }

        let sources = self.config.load().servers.iter().filter_map(SessionServer::catalog_source).collect();
        let key = CatalogKey { sources, max_name_length: self.client.max_name_length };
        let catalog = match &*current {
            Some(current) if *current.catalog.key == key => current.catalog.clone(),
            _ => self.gateway.catalogs.get_or_build(key),
        };
        self.catalog.store(Some(Arc::new(CurrentCatalog { generation, catalog: catalog.clone() })));
        catalog
    }

    /// In order of name, whether they run or not.
    pub fn servers(&self) -> Arc<[SessionServer]> {
        self.config.load().servers.clone()
    }

    pub fn server(&self, name: &str) -> Result<SessionServer> {
        let config = self.config.load();
        let Some(server) = config.server(name) else {
            let hint = did_you_mean(name, config.servers.iter().map(|server| server.name.as_str()));
            bail_usage!("there is no server `{name}`{hint}; `clotho mcp` lists them")
        };
        Ok(server.clone())
    }

    /// The server that this session has for a tool. A built-in has none.
    pub fn server_of(&self, tool: &Tool) -> Option<Arc<Server>> {
        self.config.load().server(tool.identity.server.as_ref()?)?.running().cloned()
    }

    /// Whether the tool could be called now, as far as is known.
    pub fn is_available(&self, tool: &Tool) -> bool {
        tool.is_builtin() || self.server_of(tool).is_some_and(|server| server.state().works())
    }

    pub fn toolset(&self, name: &str) -> Option<Toolset> {
        self.config.load().toolsets.get(name).cloned()
    }

    /// Whether an announcement is about one of its servers, or about the whole gateway.
    pub fn can_see(&self, announcement: &Announcement) -> bool {
        let Some(subject) = &announcement.server else { return true };
        self.servers().iter().filter_map(SessionServer::running).any(|server| Arc::as_ptr(server) == subject.as_ptr())
    }

    /// Waits until none of the servers that are needed is starting. `report` gets the names of those that are.
    pub async fn wait_for_startup(
        &self,
        time_limit: Duration,
        is_needed: impl Fn(&SessionServer) -> bool,
        report: impl Fn(&str),
    ) {
        // After a shorter wait, `starting` would say less than the last error does.
        if time_limit >= STARTUP_TIMEOUT {
            self.retry_earlier_failures(&is_needed);
        }

        let mut changes = self.gateway.upstream().changes.subscribe();
        let starting = || -> Vec<String> {
            let servers = self.servers();
            let starting = servers.iter().filter(|server| server.state() == ServerState::Starting && is_needed(server));
            starting.map(|server| server.name.clone()).collect()
        };
        let started = async {
            while let names @ [_, ..] = starting().as_slice() {
                report(&names.join(", "));
                _ = changes.changed().await;
            }
        };
        _ = tokio::time::timeout(time_limit, started).await;
    }

    /// Waits for each granted server that is `required`, and says which one does not work.
    pub async fn wait_for_required(&self, grant: &Grant, caller: &dyn Caller) -> Result<(), String> {
        for server in self.servers().iter().filter(|server| server.may_be_granted(grant) && !server.state().works()) {
            let Some(required) = server.running().filter(|running| running.spec.entry.required) else { continue };
            caller.waiting_for(&server.name);
            _ = required.wait_until_ready().await;
            if let Some(problem) = server.problem() {
                return Err(format!("{}; it is `required`", problem.describe(self.client.command_style)));
            }
        }
        Ok(())
    }
}
