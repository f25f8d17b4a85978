//! What all sessions share: the pool, the gateway's own config, the built-ins and the call log.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use anyhow::Result;
use arc_swap::ArcSwap;
use clotho_gateway_upstream::auth::Vault;
use clotho_gateway_upstream::{Announcement, Event, Pool, StoredVariables, UpstreamContext, UpstreamOptions};
use clotho_shared::Home;
use clotho_shared::access::AccessTokens;
use clotho_shared::config::Config;
use clotho_shared::variables::Environment;
use parking_lot::Mutex;

use super::call_log::CallLog;
use super::catalog::{Catalog, CatalogKey};
use super::local::{Local, LocalTool};
use super::member::{Origin, SessionServer, credential_variables};
use super::permission_backup::PermissionBackup;
use super::reload::Stamps;
use super::{Session, builtin};

/// Catalogs that outlive their views, so that a run of short commands builds one only once.
const RECENT_CATALOGS: usize = 4;

#[derive(Default)]
pub struct GatewayOptions {
    /// Where logins, caches and logs go. Its config replaces the one given, and is watched.
    pub home: Option<Home>,
    pub executable: Option<Arc<Path>>,
    /// Start the config's servers only when a view asks for them.
    pub on_demand: bool,
    pub upstream: UpstreamOptions,
    /// In place of this process's own.
    pub env: Option<Environment>,
    /// The HTTP endpoint's tokens, where there is no home to keep them.
    pub access: AccessTokens,
    /// Beside the built-ins.
    pub tools: Vec<Box<dyn LocalTool>>,
}

pub struct GatewayState {
    pub pool: Pool,
    pub home: Option<Home>,
    pub calls: Arc<CallLog>,
    pub own: ArcSwap<OwnConfig>,
    pub(crate) local: Vec<Arc<Local>>,
    pub(crate) stamps: Arc<tokio::sync::Mutex<Stamps>>,
    pub(crate) permission_backup: PermissionBackup,
    sessions: Mutex<Vec<Weak<Session>>>,
    /// The shared servers, held for good.
    held: Option<Mutex<Vec<SessionServer>>>,
    catalogs: Mutex<VecDeque<Arc<Catalog>>>,
    busy: AtomicUsize,
    /// What is wrong with a way in, such as a port that is taken.
    pub(crate) trouble: Mutex<Option<String>>,
}

#[derive(Default)]
pub struct OwnConfig {
    /// The last one that loaded.
    pub config: Config,
    /// What is wrong with the home's files now.
    pub problems: Vec<String>,
    pub access: AccessTokens,
}

/// Counts a call or a turn as in flight until it is dropped.
pub struct Busy<'a>(&'a AtomicUsize);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl GatewayState {
    pub async fn start(config: Config, options: GatewayOptions) -> Result<Arc<Self>> {
        let vault = options.home.clone().map(|home| Arc::new(Vault::new(home)));
        let context = UpstreamContext::new(
            options.executable,
            vault,
            options.env.unwrap_or_else(Environment::current),
            options.upstream,
        );
        let gateway = Arc::new(Self {
            calls: CallLog::new(options.home.as_ref().map(Home::calls)),
            pool: Pool::new(context),
            permission_backup: PermissionBackup::new(options.home.as_ref()),
            home: options.home,
            own: ArcSwap::default(),
            local: Local::all_of(builtin::all().into_iter().chain(options.tools))?,
            stamps: Arc::default(),
            sessions: Mutex::default(),
            held: (!options.on_demand).then(Mutex::default),
            catalogs: Mutex::default(),
            busy: AtomicUsize::new(0),
            trouble: Mutex::default(),
        });
        match gateway.home {
            Some(_) => gateway.watch_home().await,
            None => gateway
                .apply(OwnConfig { config, access: options.access, problems: Vec::new() }, StoredVariables::default()),
        }
        Ok(gateway)
    }

    pub fn upstream(&self) -> &Arc<UpstreamContext> {
        &self.pool.context
    }

    pub fn busy(&self) -> Busy<'_> {
        self.busy.fetch_add(1, Ordering::Relaxed);
        Busy(&self.busy)
    }

    pub fn is_idle(&self) -> bool {
        self.busy.load(Ordering::Relaxed) == 0
    }

    pub fn note_trouble(&self, trouble: Option<String>) {
        if std::mem::replace(&mut *self.trouble.lock(), trouble.clone()) != trouble {
            trouble.iter().for_each(|trouble| tracing::warn!("{trouble}"));
        }
    }

    pub fn sessions(&self) -> Vec<Arc<Session>> {
        let mut sessions = self.sessions.lock();
        sessions.retain(|session| session.strong_count() > 0);
        sessions.iter().filter_map(Weak::upgrade).collect()
    }

    pub async fn close(&self) {
        self.pool.close().await;
        self.calls.flush();
    }

    pub(crate) fn register(&self, session: &Arc<Session>) {
        self.sessions.lock().push(Arc::downgrade(session));
    }

    /// Makes a config the gateway's own. The pool keeps each server whose entry has not changed.
    pub(crate) fn apply(&self, own: OwnConfig, mut stored: StoredVariables) {
        let before = self.own.load_full();
        for problem in own.problems.iter().filter(|problem| !before.problems.contains(problem)) {
            tracing::warn!("{problem}");
            _ = self
                .upstream()
                .events
                .send(Announcement { server: None, event: Event::ConfigProblem(problem.clone()) });
        }
        own.config
            .warnings
            .iter()
            .filter(|warning| !before.config.warnings.contains(warning))
            .for_each(|warning| tracing::warn!("{warning}"));
        for server in own.config.servers.iter().filter(|server| before.config.server(&server.name) != Some(server)) {
            server.entry.as_ref().err().into_iter().for_each(|fault| tracing::warn!(server = server.name, "{fault}"));
        }
        stored.withheld.extend(credential_variables(&own.config));
        self.upstream().stored.store(Arc::new(stored));
        self.calls.keep_payloads(own.config.settings.call_log.payloads);
        if let Some(held) = &self.held {
            let origin = Origin::home(&own.config);
            let members = own
                .config
                .servers
                .iter()
                .filter_map(|server| SessionServer::start(&self.pool, server, &origin, None))
                .collect();
            *held.lock() = members;
        }
        self.own.store(Arc::new(own));
        self.sessions().iter().for_each(|session| session.reload());
        self.upstream().outdate_catalogs();
    }

    pub(crate) fn catalog_of(&self, catalog_key: CatalogKey) -> Arc<Catalog> {
        let mut recent = self.catalogs.lock();
        if let Some(catalog) = recent.iter().find(|catalog| catalog.catalog_key == catalog_key) {
            return catalog.clone();
        }
        let catalog = Arc::new(Catalog::new(&self.local, catalog_key));
        // Without a home there is no `clotho mcp` to show these.
        for (server, warnings) in catalog.warnings.iter().filter(|_| self.home.is_none()) {
            warnings.iter().for_each(|warning| tracing::warn!(server, "{warning}"));
        }
        recent.push_front(catalog.clone());
        recent.truncate(RECENT_CATALOGS);
        catalog
    }
}
