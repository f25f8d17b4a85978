//! The handle on one server: its state as the supervisor publishes it, its variables and its login.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clotho_gateway_base::redact::Redactor;
use clotho_shared::config::Transport;
use clotho_shared::text::quoted;
use clotho_shared::variables::Environment;
use clotho_shared::wire::ServerState;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::connection::Connection;
use super::pins::Pins;
use super::subscriptions::Watched;
use super::{Announcement, Event, Listing, UpstreamContext};
use crate::auth::{Login, LoginSettings};
use crate::error::UpstreamError;
use crate::launch::{ClientVariables, Endpoint, Launch, Resolver, ServerSpec, Signing};

pub struct Server {
    pub spec: ServerSpec,
    pub redactor: Redactor,
    pub(crate) context: Arc<UpstreamContext>,
    pub(crate) status: watch::Sender<Status>,
    /// Rung by a call that finds the server idle or in back-off.
    pub(crate) wanted: Notify,
    pub(crate) last_used: Mutex<Instant>,
    pub(crate) watched: watch::Sender<Watched>,
    /// Rung when the server has been told what is watched.
    pub(crate) subscribed: Notify,
    pub(crate) pins: Option<Pins>,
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
    pub(crate) connection: Option<Arc<Connection>>,
    pub(crate) lacks: Option<StartFailure>,
    /// Goes up with each restart that is asked for, which outdates whatever the supervisor is doing.
    pub(crate) restarts: u64,
    /// How many attempts to connect have ended.
    pub(crate) attempts: u64,
}

/// A failure that another client's environment might mend.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StartFailure {
    VariableOrCommand,
    GoodToken,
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
            connection: None,
            lacks: None,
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

    /// Starts the server afresh, with its caller's variables if they are given.
    pub fn restart(&self, env: Option<Arc<Environment>>) {
        if env.is_some() {
            *self.client.lock() = ClientVariables { env, leads: !self.spec.is_home };
        }
        self.status.send_modify(|status| {
            (status.state, status.error, status.connection, status.lacks) = (ServerState::Starting, None, None, None);
            status.restarts += 1;
        });
        self.context.changes.send_replace(());
    }

    /// Lets a server that lacks a variable, a command or a good token try a new client's environment.
    pub fn retry_with_env(&self, env: &Arc<Environment>) {
        let lacks = self.status.borrow().lacks;
        // A server that has only just been leased has not found out yet.
        let is_untried = || self.state() == ServerState::Starting && self.resolve().is_err();
        let Some(lack) = lacks.or_else(|| is_untried().then_some(StartFailure::VariableOrCommand)) else { return };
        let offered =
            ClientVariables { env: Some(env.clone()), leads: lack == StartFailure::GoodToken || !self.spec.is_home };
        let [old, new] =
            [self.client.lock().clone(), offered.clone()].map(|client| self.context.variables(&self.spec, client));
        let names = self.spec.entry.variables();
        let differs = names.iter().map(String::as_str).chain(["PATH"]).any(|name| old.get(name) != new.get(name));
        if differs && self.resolve_with(offered.clone()).is_ok() {
            *self.client.lock() = offered;
            self.restart(None);
        }
    }

    /// Pins its tools as they are now, for itself and for the `others` that run the same entry. This blocks.
    pub fn approve(&self, others: &[Arc<Self>]) -> Result<()> {
        let Some(pins) = &self.pins else { return Ok(()) };
        let unreviewed = |server: &Self| {
            let listing = server.status().listing;
            Listing::of(listing.offer.clone(), listing.mirrors_arguments)
        };
        pins.approve(&unreviewed(self))?;
        for server in others.iter().filter(|server| server.pins == self.pins) {
            let listing = Arc::new(pins.review(unreviewed(server)));
            server.status.send_modify(|status| status.listing = listing);
        }
        self.context.outdate_catalogs();
        Ok(())
    }

    /// Where each variable that the entry reads comes from; `None` if it is not set.
    pub fn variable_sources(&self) -> Vec<(String, Option<&'static str>)> {
        let variables = self.context.variables(&self.spec, self.client.lock().clone());
        let locate = |name: String| (name.clone(), variables.find(&name).map(|(place, _)| place));
        self.spec.entry.variables().into_iter().map(locate).collect()
    }

    /// The login in use, if the server has got as far as needing one.
    pub fn current_login(&self) -> Option<Arc<Login>> {
        self.login.lock().clone()
    }

    /// The server's login, or why it cannot have one. This blocks.
    pub fn login(&self) -> Result<Arc<Login>> {
        let name = quoted(self.name());
        match self.resolve()? {
            Launch::Child(_) => bail!("{name} is a local program, and has no login; give it a token in `env`"),
            Launch::Remote(endpoint) => match (self.login_for(&endpoint), endpoint.signing) {
                (Some(login), _) => Ok(login),
                (None, Signing::Header(header)) => {
                    bail!("{name} uses the token in its `{header}` header; remove that to log in")
                }
                (None, Signing::Token(_)) => {
                    bail!(r#"{name} uses a fixed token; set its `auth` to {{"type": "oauth"}} to log in"#)
                }
                (None, Signing::OAuth(_)) => bail!("this gateway has no home to keep a login in"),
            },
        }
    }

    pub(crate) fn login_for(&self, endpoint: &Endpoint) -> Option<Arc<Login>> {
        let (Signing::OAuth(oauth), Some(vault)) = (&endpoint.signing, &self.context.vault) else { return None };
        let file = endpoint.login_file(&self.spec, vault.home());
        let settings = LoginSettings {
            server: self.name().into(),
            url: endpoint.url.clone(),
            oauth: oauth.clone(),
            network: self.spec.network,
            file,
        };
        let mut slot = self.login.lock();
        slot.take_if(|login| *login.settings() != settings);
        let new = || Arc::new(Login::new(settings, vault.clone(), self.redactor.clone(), self.context.shutdown()));
        Some(slot.get_or_insert_with(new).clone())
    }

    pub(crate) fn resolve(&self) -> Result<Launch> {
        let client = self.client.lock().clone();
        self.resolve_with(client)
    }

    fn resolve_with(&self, client: ClientVariables) -> Result<Launch> {
        let variables = &self.context.variables(&self.spec, client);
        let resolver = Resolver {
            spec: &self.spec,
            variables,
            executable: self.context.executable.as_deref(),
            reaper: &self.context.reaper,
            redactor: &self.redactor,
        };
        resolver.resolve()
    }

    pub(crate) fn connect_timeout(&self) -> Duration {
        let entry = &self.spec.entry;
        self.context
            .options
            .connect_timeout
            .filter(|_| entry.timeout.is_none())
            .unwrap_or_else(|| entry.connect_timeout())
    }

    pub(crate) fn note_pid(&self, pid: Option<u32>) {
        self.status.send_modify(|status| status.pid = pid);
    }

    pub(crate) fn announce(self: &Arc<Self>, event: Event) {
        _ = self.context.events.send(Announcement { server: Some(Arc::downgrade(self)), event });
    }
}
