//! What all sessions share: the pool, the gateway's own config, the built-ins and the call log.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use anyhow::Result;
use arc_swap::{ArcSwap, ArcSwapOption};
use clotho_gateway_base::traces::{TraceContext, Traces};
use clotho_gateway_upstream::auth::Vault;
use clotho_gateway_upstream::{Announcement, Event, Pool, StoredVariables, UpstreamContext, UpstreamOptions};
use clotho_shared::Home;
use clotho_shared::access::AccessTokens;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Config;
use clotho_shared::files::Stamp;
use clotho_shared::variables::Environment;
use clotho_shared::wire::{EmbeddingStatus, HttpProblem};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Session;
use super::kept::KeptServers;
use super::permission_backup::PermissionBackup;
use super::reload::ReloadState;
use super::server::{Origin, SessionServer, credential_variables};
use crate::active_runs::ActiveRuns;
use crate::builtin;
use crate::call_log::CallLog;
use crate::catalog::CatalogCache;
use crate::embeddings::Embeddings;
use crate::local::{LocalTool, LocalTools};

#[derive(Default)]
pub struct GatewayOptions {
    /// Where logins, caches and logs go. Its config replaces the one given, and is watched.
    pub home: Option<Home>,
    pub executable: Option<Arc<Path>>,
    /// Start the config's servers only when a session asks for them.
    pub on_demand: bool,
    pub upstream: UpstreamOptions,
    /// In place of this process's own.
    pub env: Option<Environment>,
    /// The HTTP endpoint's tokens, where there is no home to keep them.
    pub access: AccessTokens,
    /// The variables that hold models' keys, where there is no home to name them. No server inherits them.
    pub key_variables: Vec<String>,
    /// Beside the built-ins.
    pub tools: Vec<Box<dyn LocalTool>>,
}

pub struct GatewayState {
    pub pool: Pool,
    pub home: Option<Home>,
    pub calls: Arc<CallLog>,
    pub runs: ActiveRuns,
    pub traces: Traces,
    pub own: ArcSwap<OwnConfig>,
    /// Changes when a file is added to the home's `jobs`, so that a user without jobs needs no timer for them.
    pub jobs_folder: watch::Sender<Stamp>,
    pub(crate) local_tools: LocalTools,
    http_problem: Mutex<Option<HttpProblem>>,
    pub(super) catalogs: CatalogCache,
    pub(super) embeddings: ArcSwapOption<Embeddings>,
    pub(super) reload_state: Arc<tokio::sync::Mutex<ReloadState>>,
    pub(super) permission_backup: PermissionBackup,
    sessions: Mutex<Vec<Weak<Session>>>,
    pub(super) kept: KeptServers,
    /// The shared servers, which run whether a session uses them or not.
    always_on: Option<Mutex<Vec<SessionServer>>>,
    busy: AtomicUsize,
}

#[derive(Clone, Default)]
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
        let mut env = options.env.unwrap_or_else(Environment::current);
        if !options.on_demand {
            TraceContext::remove_from(&mut env);
        }
        let local_tools = LocalTools::new(builtin::all().into_iter().chain(options.tools))?;
        let gateway = Arc::new(Self {
            calls: CallLog::new(options.home.as_ref().map(Home::calls)),
            pool: Pool::new(UpstreamContext::new(options.executable, vault, env, options.upstream)),
            permission_backup: PermissionBackup::new(options.home.as_ref()),
            catalogs: CatalogCache::new(local_tools.tools(), options.home.is_none()),
            embeddings: ArcSwapOption::empty(),
            local_tools,
            home: options.home,
            runs: ActiveRuns::default(),
            traces: Traces::default(),
            own: ArcSwap::default(),
            jobs_folder: watch::Sender::default(),
            reload_state: Arc::default(),
            sessions: Mutex::default(),
            kept: KeptServers::default(),
            always_on: (!options.on_demand).then(Mutex::default),
            busy: AtomicUsize::new(0),
            http_problem: Mutex::default(),
        });

        if let Some(home) = &gateway.home {
            gateway.load_home(home).await?;
            gateway.watch_files();
        } else {
            let own = OwnConfig { config, access: options.access, problems: Vec::new() };
            gateway.apply(own, StoredVariables { withheld: options.key_variables, ..StoredVariables::default() });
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
        self.busy.load(Ordering::Relaxed) == 0 && self.runs.is_empty()
    }

    /// `None` without `search.embeddings`.
    pub fn embedding_status(&self) -> Option<EmbeddingStatus> {
        let embeddings = self.embeddings.load_full()?;
        Some(run_blocking(|| embeddings.status()))
    }

    pub fn http_problem(&self) -> Option<HttpProblem> {
        self.http_problem.lock().clone()
    }

    pub fn set_http_problem(&self, problem: Option<HttpProblem>) {
        let previous = std::mem::replace(&mut *self.http_problem.lock(), problem.clone());
        if previous != problem
            && let Some(problem) = problem
        {
            tracing::warn!("{problem}");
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
        self.traces.close().await;
    }

    pub(super) fn register(&self, session: &Arc<Session>) {
        let mut sessions = self.sessions.lock();
        // Without a home, no poll lists them, and an entry keeps its session's memory.
        sessions.retain(|session| session.strong_count() > 0);
        sessions.push(Arc::downgrade(session));
    }

    /// Makes a config the gateway's own. The pool keeps each server whose entry has not changed. This blocks.
    pub(super) fn apply(&self, own: OwnConfig, mut stored: StoredVariables) {
        self.report_new_problems(&own);
        stored.withheld.extend(credential_variables(&own.config));
        let entries = own.config.servers.iter().flat_map(|server| &server.entry);
        stored.key_files = entries.filter_map(|entry| entry.auth.as_ref()?.private_key_file()).collect();
        let of_home = self.home.is_some().then(|| stored.dotenv.iter().chain(stored.secrets.iter()).collect());
        self.traces.configure(&self.upstream().env, of_home);
        self.upstream().stored.store(Arc::new(stored));
        self.calls.configure(own.config.settings.call_log);
        let current = self.embeddings.load_full();
        self.embeddings.store(Embeddings::for_config(&own.config, current, self.home.as_ref(), self.upstream()));

        if let Some(always_on) = &self.always_on {
            let origin = Origin::home(&own.config);
            let start = |server| SessionServer::start(&self.pool, server, &origin, None);
            let started = own.config.servers.iter().filter_map(start).collect();
            *always_on.lock() = started;
        }
        self.own.store(Arc::new(own));
        for session in self.sessions() {
            session.reload();
        }
        self.upstream().invalidate_catalogs();
    }

    fn report_new_problems(&self, own: &OwnConfig) {
        let before = self.own.load();
        for problem in own.problems.iter().filter(|problem| !before.problems.contains(problem)) {
            tracing::warn!("{problem}");
            let event = Event::ConfigProblem(problem.clone());
            _ = self.upstream().events.send(Announcement { server: None, event });
        }
        for warning in own.config.warnings.iter().filter(|warning| !before.config.warnings.contains(warning)) {
            tracing::warn!("{warning}");
        }
        for server in &own.config.servers {
            if let Err(error) = &server.entry
                && before.config.server(&server.name) != Some(server)
            {
                tracing::warn!(server = server.name, "{error}");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::Client;

    #[tokio::test]
    async fn a_gateway_without_a_home_forgets_the_sessions_that_have_ended() {
        let options = GatewayOptions { env: Some(Environment::default()), ..GatewayOptions::default() };
        let gateway = GatewayState::start(Config::default(), options).await.unwrap();
        for _ in 0..3 {
            Session::open(&gateway, Client::remote(&gateway, Default::default())).await.unwrap();
        }
        assert_eq!(gateway.sessions.lock().len(), 1);
    }
}
