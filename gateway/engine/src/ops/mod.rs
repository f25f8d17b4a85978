//! Everything that a user can ask of the gateway, as typed functions.
//!
//! A way in decodes its request, calls one of these, and encodes the result. What happens meanwhile, and
//! any question for the user, reaches it through its [`Frontend`].

mod allowances;
mod bundle_agent;
mod caches;
mod caller;
mod calls;
mod chat_effects;
mod chat_models;
mod chat_observer;
mod chats;
mod conversation;
mod frontend;
mod install;
mod jobs;
mod logins;
mod permissions;
mod reports;
mod resumes;
mod revisions;
mod runs;
mod saved_chats;
mod scripts;
mod secrets;
mod server_edits;
mod server_health;
mod server_log;
mod servers;
mod skills;
mod tokens;
mod tool_changes;
mod tool_costs;
mod tool_pages;
mod tools;
mod toolsets;
mod usage;
mod usage_overview;
mod workflows;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use clotho_gateway_core::{Client, GatewayState, STARTUP_TIMEOUT, Session, diagnostics};
use clotho_gateway_upstream::auth::PendingLogin;
use clotho_shared::Home;
use clotho_shared::wire::SessionOptions;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::sync::broadcast::error::RecvError;

pub use self::bundle_agent::{AgentChat, AgentFailure, AgentTurn, BundleAgent, RefusedMessage};
pub use self::chats::{ChatPlace, PendingTurn};
use self::conversation::Conversation;
pub use self::frontend::{Choice, Event, Frontend, PermissionQuestion};

/// The operations of one client.
pub struct Operations {
    gateway: Arc<GatewayState>,
    client: Client,
    frontend: Arc<dyn Frontend>,
    /// Opened on first use, so that asking for the status starts no server.
    session: OnceCell<Arc<Session>>,
    /// The client's options, with the profile that it has switched to.
    model_options: Mutex<SessionOptions>,
    chats: Mutex<HashMap<String, Arc<Conversation>>>,
    pending_login: Mutex<Option<(String, PendingLogin)>>,
    /// The latest plan that the client was shown.
    pending_install: Mutex<Option<Box<crate::install::Pending>>>,
    reports: Mutex<reports::Reports>,
    folder_scans: Mutex<revisions::FolderScans>,
    caches: Mutex<caches::ExpiringCaches>,
    /// A user answers one question at a time.
    question_lock: tokio::sync::Mutex<()>,
}

impl Operations {
    pub fn new(gateway: Arc<GatewayState>, client: Client, frontend: Arc<dyn Frontend>) -> Arc<Self> {
        Arc::new(Self {
            gateway,
            frontend,
            session: OnceCell::new(),
            model_options: Mutex::new(client.options.clone()),
            client,
            chats: Mutex::default(),
            pending_login: Mutex::default(),
            pending_install: Mutex::default(),
            reports: Mutex::default(),
            folder_scans: Mutex::default(),
            caches: Mutex::default(),
            question_lock: tokio::sync::Mutex::default(),
        })
    }

    /// For a client that has its session already.
    pub fn in_session(session: Arc<Session>, frontend: Arc<dyn Frontend>) -> Arc<Self> {
        let operations = Self::new(session.gateway.clone(), session.client.clone(), frontend);
        _ = operations.session.set(session);
        operations
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Shows the frontend what happens to the client's servers, until it is dropped.
    pub async fn forward_gateway_events(&self) {
        let mut announcements = self.gateway.upstream().events.subscribe();
        loop {
            match announcements.recv().await {
                Ok(announcement) if self.session.get().is_some_and(|session| session.can_see(&announcement)) => {
                    self.reports.lock().note_event(&announcement.event);
                    self.frontend.show(Event::Gateway(announcement.event));
                }
                Ok(_) | Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }

    /// The client's session, with any edit that it has just made to a file applied.
    async fn session(&self) -> Result<&Arc<Session>> {
        if self.session.initialized() {
            self.gateway.refresh(false).await;
        }
        self.session.get_or_try_init(|| Session::open(&self.gateway, self.client.clone())).await
    }

    fn home(&self) -> Result<Home> {
        self.gateway.home.clone().context("this gateway has no home")
    }

    /// Gives servers that are starting a few seconds.
    async fn wait_for_servers(&self, session: &Session) {
        session.wait_for_startup(STARTUP_TIMEOUT, |_| true, |names| self.show_waiting(names)).await;
    }

    fn show_waiting(&self, servers: &str) {
        self.frontend.show(Event::WaitingFor { servers });
    }

    fn show_config_errors(&self, session: &Session) {
        for error in diagnostics::config_errors(session) {
            self.frontend.show(Event::ConfigError(&error));
        }
    }
}
