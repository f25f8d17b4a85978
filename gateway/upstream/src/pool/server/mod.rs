//! The handle on one server: its state as the supervisor publishes it, its variables and its login.

mod login;
mod requests;
mod reuse;
mod task;
mod task_extension;
mod task_legacy;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use clotho_gateway_base::redact::Redactor;
use clotho_gateway_base::sandbox::Enforcement;
use clotho_shared::config::Transport;
use clotho_shared::variables::{Environment, is_credential_name};
use clotho_shared::wire::ServerState;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::connection::Connection;
use super::pins::Pins;
use super::subscriptions::Watched;
use super::{Announcement, Event, Listing, UpstreamContext};
use crate::auth::{Login, Vault};
use crate::error::UpstreamError;
use crate::launch::{ClientVariables, Launch, Resolver, ServerSpec, Variables};

pub struct Server {
    pub spec: ServerSpec,
    pub redactor: Redactor,
    pub(crate) context: Arc<UpstreamContext>,
    pub(crate) status: watch::Sender<Status>,
    /// Notified by a call that finds the server idle or in backoff.
    pub(crate) wanted: Notify,
    pub(crate) last_used: Mutex<Instant>,
    pub(crate) watched: watch::Sender<Watched>,
    /// Notified when the server is subscribed to the resources that are watched.
    pub(crate) subscribed: Notify,
    pub(crate) pins: Option<Pins>,
    /// How many of its tasks are being followed.
    open_tasks: AtomicUsize,
    client: Mutex<ClientVariables>,
    login: Mutex<Option<Arc<Login>>>,
}

#[derive(Clone)]
pub struct Status {
    pub state: ServerState,
    pub error: Option<UpstreamError>,
    /// The last one known, also while the server is down.
    pub listing: Arc<Listing>,
    pub transport: Transport,
    pub protocol: Option<String>,
    pub pid: Option<u32>,
    pub warning: Option<String>,
    /// How it was confined when it last started.
    pub enforcement: Option<Enforcement>,
    pub(crate) child_started: Option<SystemTime>,
    pub(crate) connection: Option<Arc<Connection>>,
    pub(crate) start_failure: Option<StartFailure>,
    /// Goes up with each restart that is asked for, which outdates whatever the supervisor is doing.
    pub(crate) restarts: u64,
    /// How many attempts to connect have ended.
    pub(crate) attempts: u64,
}

/// A failure that another client's environment might fix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StartFailure {
    MissingVariableOrCommand,
    BadToken,
}

impl Status {
    /// Enters a state that has no error.
    pub(crate) fn set_healthy(&mut self, state: ServerState) {
        self.state = state;
        self.error = None;
        self.start_failure = None;
    }
}

impl Server {
    pub(crate) fn new(spec: ServerSpec, context: Arc<UpstreamContext>, state: ServerState, listing: Listing) -> Self {
        let pins = context.vault.as_ref().and_then(|vault| Pins::of(vault.home(), &spec));
        // Nothing is pinned before the server has been seen.
        let listing = match &pins {
            Some(pins) if !listing.tools.is_empty() => pins.review(listing),
            _ => listing,
        };

        let status = Status {
            state,
            error: None,
            listing: Arc::new(listing),
            transport: spec.entry.first_transport(),
            protocol: None,
            pid: None,
            warning: None,
            enforcement: None,
            child_started: None,
            connection: None,
            start_failure: None,
            restarts: 0,
            attempts: 0,
        };
        Self {
            client: Mutex::new(spec.client_variables()),
            status: watch::Sender::new(status),
            redactor: Redactor::default(),
            wanted: Notify::new(),
            watched: watch::Sender::default(),
            subscribed: Notify::new(),
            pins,
            last_used: Mutex::new(Instant::now()),
            open_tasks: AtomicUsize::new(0),
            login: Mutex::default(),
            spec,
            context,
        }
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub fn state(&self) -> ServerState {
        self.status.borrow().state
    }

    /// Restarts the server, with its caller's variables if they are given.
    pub fn restart(&self, env: Option<Arc<Environment>>) {
        if env.is_some() {
            *self.client.lock() = ClientVariables { env, takes_priority: !self.spec.is_home };
        }
        self.status.send_modify(|status| {
            status.set_healthy(ServerState::Starting);
            status.connection = None;
            status.restarts += 1;
        });
        self.context.changes.send_replace(());
    }

    /// Lets a server that lacks a variable, a command or a good token try a new client's environment.
    pub fn retry_with_env(&self, env: &Arc<Environment>) {
        let failure = self.status.borrow().start_failure;
        if failure.is_none() && self.state() != ServerState::Starting {
            return;
        }
        let takes_priority = failure == Some(StartFailure::BadToken) || !self.spec.is_home;
        let offered = ClientVariables { env: Some(env.clone()), takes_priority };
        if !self.would_change_variables(offered.clone()) {
            return;
        }

        // A server that has only just been leased has not found out yet.
        let cannot_start = failure.is_some() || self.resolve().is_err();
        if cannot_start && self.resolve_with(offered.clone()).is_ok() {
            *self.client.lock() = offered;
            self.restart(None);
        }
    }

    /// Whether `PATH` or a variable that the entry reads has another value with this client.
    fn would_change_variables(&self, client: ClientVariables) -> bool {
        let old = self.context.variables(&self.spec, self.client.lock().clone());
        let new = self.context.variables(&self.spec, client);
        let names = self.spec.entry.variables();
        names.iter().map(String::as_str).chain(["PATH"]).any(|name| old.get(name) != new.get(name))
    }

    /// Pins the named tools as they are in `reviewed`, for itself and for the `others` that run the same entry. What it
    /// has listed since then is still a change. This blocks.
    pub fn approve(&self, reviewed: &Listing, is_approved: impl Fn(&str) -> bool, others: &[Arc<Self>]) -> Result<()> {
        let Some(pins) = &self.pins else { return Ok(()) };
        let unreviewed = |listing: &Listing| Listing::of(listing.offer.clone(), listing.mirrors_arguments);
        let mut approved = unreviewed(reviewed);
        approved.tools.retain(|tool| is_approved(&tool.name));
        pins.approve(&approved)?;

        for server in others.iter().filter(|server| server.pins == self.pins) {
            let listing = Arc::new(pins.review(unreviewed(&server.status().listing)));
            server.status.send_modify(|status| status.listing = listing);
        }
        self.context.invalidate_catalogs();
        Ok(())
    }

    /// Where each variable that the entry reads comes from; `None` if it is not set.
    pub fn variable_sources(&self) -> Vec<(String, Option<&'static str>)> {
        let variables = self.context.variables(&self.spec, self.client.lock().clone());
        let locate = |name: String| (name.clone(), variables.find(&name).map(|(place, _)| place));
        self.spec.entry.variables().into_iter().map(locate).collect()
    }

    /// The variables that the entry needs, and that are not set.
    pub fn unset_variables(&self) -> impl Iterator<Item = String> {
        let unset = self.variable_sources().into_iter().filter(|(_, source)| source.is_none());
        unset.map(|(name, _)| name).filter(|name| self.spec.entry.requires(name))
    }

    /// Expands text from one session's `spec` for this server, which may have been started from another session's.
    pub fn expand(&self, spec: &ServerSpec, written: &str) -> Result<String> {
        let variables = &self.context.variables(spec, spec.client_variables());
        self.resolver(spec, variables).expand(written)
    }

    /// Whether a variable is a stored secret, or has a credential's name.
    pub fn is_secret_variable(&self, name: &str) -> bool {
        is_credential_name(name) || self.context.stored.load().secrets.get(name).is_some()
    }

    pub(crate) fn resolve(&self) -> Result<Launch> {
        let client = self.client.lock().clone();
        self.resolve_with(client)
    }

    fn resolve_with(&self, client: ClientVariables) -> Result<Launch> {
        let variables = &self.context.variables(&self.spec, client);
        self.resolver(&self.spec, variables).resolve()
    }

    fn resolver<'a>(&'a self, spec: &'a ServerSpec, variables: &'a Variables) -> Resolver<'a> {
        Resolver {
            spec,
            variables,
            executable: self.context.executable.as_deref(),
            home: self.context.vault.as_deref().map(Vault::home),
            reaper: &self.context.reaper,
            redactor: &self.redactor,
        }
    }

    pub(crate) fn connect_timeout(&self) -> Duration {
        let entry = &self.spec.entry;
        match self.context.options.connect_timeout {
            Some(default) if entry.timeout.is_none() => default,
            _ => entry.connect_timeout(),
        }
    }

    pub(crate) fn record_child(&self, pid: Option<u32>) {
        self.status.send_modify(|status| {
            status.pid = pid;
            status.child_started = Some(SystemTime::now());
        });
    }

    pub(crate) fn set_enforcement(&self, enforcement: Enforcement) {
        let logged = self.status().enforcement.map(|earlier| earlier.warnings).unwrap_or_default();
        for warning in enforcement.warnings.iter().filter(|warning| !logged.contains(warning)) {
            tracing::warn!(server = self.name(), "{warning}");
        }
        self.status.send_modify(|status| status.enforcement = Some(enforcement));
    }

    pub(crate) fn announce(self: &Arc<Self>, event: Event) {
        _ = self.context.events.send(Announcement { server: Some(Arc::downgrade(self)), event });
    }
}
