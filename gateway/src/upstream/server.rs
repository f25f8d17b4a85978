//! The handle on one server: its state as the supervisor publishes it, and requests to it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clotho_shared::config::Transport;
use clotho_shared::text::quoted;
use clotho_shared::variables::Environment;
use clotho_shared::wire::ServerState;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::connection::Connection;
use super::launch::{Endpoint, Launch, Resolver, Signing};
use super::pins::Pins;
use super::spec::ClientVariables;
use super::watching::Watched;
use super::{Event, Fault, Listing, Request, ServerSpec, Surroundings};
use crate::auth::{AuthFault, Login, LoginSettings};
use crate::caller::Caller;
use crate::json::{Json, Object};
use crate::redact::Redactor;

/// How often one call may come back for more input.
const MAX_ROUNDS: usize = 32;

pub(crate) struct Server {
    pub(crate) spec: ServerSpec,
    pub(crate) redactor: Redactor,
    pub(super) around: Arc<Surroundings>,
    pub(super) status: watch::Sender<Status>,
    /// Rung by a call that finds the server idle or in back-off.
    pub(super) wanted: Notify,
    pub(super) last_used: Mutex<Instant>,
    pub(super) watched: watch::Sender<Watched>,
    /// Rung when the server has been told what is watched.
    pub(super) subscribed: Notify,
    pub(super) pins: Option<Pins>,
    client: Mutex<ClientVariables>,
    login: Mutex<Option<Arc<Login>>>,
}

#[derive(Clone)]
pub(crate) struct Status {
    pub(crate) state: ServerState,
    pub(crate) error: Option<String>,
    /// The last one known, also while the server is down.
    pub(crate) listing: Arc<Listing>,
    pub(crate) transport: Transport,
    pub(crate) protocol: Option<String>,
    pub(crate) pid: Option<u32>,
    pub(crate) warning: Option<String>,
    pub(super) connection: Option<Arc<Connection>>,
    pub(super) lacks: Option<Lack>,
    /// Goes up with each restart that is asked for, which outdates whatever the supervisor is doing.
    pub(super) restarts: u64,
    /// How many attempts to connect have ended.
    pub(super) attempts: u64,
}

/// A failure that another client's environment might mend.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lack {
    VariableOrCommand,
    GoodToken,
}

/// A result, with the two things in it that the gateway itself must know.
#[derive(Debug, Clone)]
pub(crate) struct Reply {
    pub(crate) json: Json,
    pub(crate) is_error: bool,
    pub(crate) needs_input: bool,
    has_type: bool,
}

impl Reply {
    pub(crate) fn of(json: Json) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Summary<'a> {
            is_error: Option<bool>,
            result_type: Option<&'a str>,
        }
        let Summary { is_error, result_type } = json.read().unwrap_or_default();
        Self {
            is_error: is_error == Some(true),
            needs_input: result_type == Some("input_required"),
            has_type: result_type.is_some(),
            json,
        }
    }

    /// Its text blocks, joined; `None` if it has none.
    pub(crate) fn text(&self) -> Option<String> {
        let blocks = self.json.object()?.take("content")?.items()?;
        let texts: Vec<_> = blocks.iter().filter_map(|block| block.object()?.text("text")).collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }

    /// A tool's own failure as an error, in the tool's words.
    pub(crate) fn succeeded(self) -> Result<Self> {
        if self.is_error { bail!(self.text().unwrap_or_else(|| self.json.to_string())) } else { Ok(self) }
    }

    /// The result with the `resultType` that the stateless era requires.
    pub(crate) fn typed(self) -> Json {
        if self.has_type { self.json } else { self.json.led_by(r#""resultType":"complete""#) }
    }
}

impl Server {
    pub(super) fn new(spec: ServerSpec, around: Arc<Surroundings>, state: ServerState, listing: Listing) -> Self {
        let pins = around.vault.as_ref().and_then(|vault| Pins::of(vault.home(), &spec));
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
            around,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.spec.name
    }

    pub(crate) fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub(crate) fn state(&self) -> ServerState {
        self.status.borrow().state
    }

    /// Sends a request, and answers what the server asks on the way. It is sent a second time only
    /// if the first certainly did not arrive.
    pub(crate) async fn request(self: &Arc<Self>, mut request: Request<'_>) -> Result<Reply, Fault> {
        for _ in 0..MAX_ROUNDS {
            let mut connection = self.connection_for(request.caller).await?;
            let mut outcome = connection.request(request.clone()).await;
            if let Err(Fault::NotSent(reason)) = outcome {
                connection.channel.mux.retire(reason);
                connection = self.connection_for(request.caller).await?;
                outcome = Box::pin(connection.request(request.clone())).await;
            }
            if self.spec.entry.idle_timeout.is_some() {
                *self.last_used.lock() = Instant::now();
            }
            let reply =
                Reply::of(outcome.inspect_err(|fault| self.note_fault(fault)).map_err(|fault| self.redacted(fault))?);
            self.note_success();
            // Without a question or a state to go on from, another round would be the same call again.
            if !reply.needs_input
                || !has_next_round(&reply.json)
                || (request.caller.is_some_and(Caller::is_stateless)
                    && !asks_only_for_our_root(&connection, &reply.json))
            {
                return Ok(reply);
            }
            Box::pin(supply_input(&connection, &reply.json, &mut request)).await?;
        }
        Err(Fault::Unusable(format!("it asked for more input {MAX_ROUNDS} times in one call")))
    }

    /// Waits until the server works, starting or retrying it at once if need be.
    pub(crate) async fn reach(&self) -> Result<(), Fault> {
        self.connection().await.map(drop)
    }

    /// Starts the server afresh, with its caller's variables if they are given.
    pub(crate) fn restart(&self, env: Option<Arc<Environment>>) {
        if env.is_some() {
            *self.client.lock() = ClientVariables { env, leads: !self.spec.is_home };
        }
        self.status.send_modify(|status| {
            (status.state, status.error, status.connection, status.lacks) = (ServerState::Starting, None, None, None);
            status.restarts += 1;
        });
        self.around.changes.send_replace(());
    }

    /// Lets a server that lacks a variable, a command or a good token try a new client's environment.
    pub(crate) fn offer(&self, env: &Arc<Environment>) {
        let lacks = self.status.borrow().lacks;
        // A server that has only just been leased has not found out yet.
        let is_untried = || self.state() == ServerState::Starting && self.resolve().is_err();
        let Some(lack) = lacks.or_else(|| is_untried().then_some(Lack::VariableOrCommand)) else { return };
        let offered = ClientVariables { env: Some(env.clone()), leads: lack == Lack::GoodToken || !self.spec.is_home };
        let [old, new] =
            [self.client.lock().clone(), offered.clone()].map(|client| self.around.variables(&self.spec, client));
        let names = self.spec.entry.variables();
        let differs = names.iter().map(String::as_str).chain(["PATH"]).any(|name| old.get(name) != new.get(name));
        if differs && self.resolve_with(offered.clone()).is_ok() {
            *self.client.lock() = offered;
            self.restart(None);
        }
    }

    /// Pins its tools as they are now, for itself and for the `others` that run the same entry. This blocks.
    pub(crate) fn approve(&self, others: &[Arc<Self>]) -> Result<()> {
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
        self.around.outdate_catalogs();
        Ok(())
    }

    /// Where each variable that the entry reads comes from; `None` if it is not set.
    pub(crate) fn variable_sources(&self) -> Vec<(String, Option<&'static str>)> {
        let variables = self.around.variables(&self.spec, self.client.lock().clone());
        let locate = |name: String| (name.clone(), variables.find(&name).map(|(place, _)| place));
        self.spec.entry.variables().into_iter().map(locate).collect()
    }

    /// The login in use, if the server has got as far as needing one.
    pub(crate) fn current_login(&self) -> Option<Arc<Login>> {
        self.login.lock().clone()
    }

    /// The server's login, or why it cannot have one.
    pub(crate) fn login(&self) -> Result<Arc<Login>> {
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

    pub(super) fn login_for(&self, endpoint: &Endpoint) -> Option<Arc<Login>> {
        let (Signing::OAuth(oauth), Some(vault)) = (&endpoint.signing, &self.around.vault) else { return None };
        let file = endpoint.login_file(&self.spec, vault.home());
        let settings =
            LoginSettings { server: self.name().into(), url: endpoint.url.clone(), oauth: oauth.clone(), file };
        let mut slot = self.login.lock();
        slot.take_if(|login| *login.settings() != settings);
        let new = || Arc::new(Login::new(settings, vault.clone(), self.redactor.clone(), self.around.tasks.clone()));
        Some(slot.get_or_insert_with(new).clone())
    }

    pub(super) fn resolve(&self) -> Result<Launch> {
        let client = self.client.lock().clone();
        self.resolve_with(client)
    }

    fn resolve_with(&self, client: ClientVariables) -> Result<Launch> {
        let variables = &self.around.variables(&self.spec, client);
        Resolver { spec: &self.spec, variables, around: &self.around, redactor: &self.redactor }.resolve()
    }

    pub(super) fn connect_timeout(&self) -> Duration {
        let entry = &self.spec.entry;
        self.around
            .manners
            .connect_timeout
            .filter(|_| entry.timeout.is_none())
            .unwrap_or_else(|| entry.connect_timeout())
    }

    pub(super) fn note_pid(&self, pid: Option<u32>) {
        self.status.send_modify(|status| status.pid = pid);
    }

    pub(super) fn announce(self: &Arc<Self>, text: String) {
        _ = self.around.events.send(Event { server: Some(Arc::downgrade(self)), text });
    }

    /// A credential that fails in a call changes the state but keeps the connection: tools that
    /// need none go on working.
    pub(super) fn note_fault(self: &Arc<Self>, fault: &Fault) {
        match fault {
            Fault::Auth(AuthFault::NeedsLogin { .. }) => {
                let is_news = self.status.send_if_modified(|status| {
                    let is_news = status.state == ServerState::Ready;
                    if is_news {
                        (status.state, status.error) = (ServerState::NeedsAuth, Some(fault.to_string()));
                    }
                    is_news
                });
                if is_news {
                    tracing::warn!(server = self.name(), "{fault}");
                    self.announce(format!("{}: {fault}", self.name()));
                    self.around.changes.send_replace(());
                }
            }
            Fault::Auth(AuthFault::TokenRefused(_)) => {
                self.status.send_modify(|status| {
                    (status.state, status.error) = (ServerState::Failed, Some(fault.to_string()));
                    status.lacks = Some(Lack::GoodToken);
                });
                self.around.changes.send_replace(());
            }
            _ => {}
        }
    }

    fn redacted(&self, mut fault: Fault) -> Fault {
        if let Fault::Rpc(error) = &mut fault {
            error.message = self.redactor.apply(&error.message);
            error.data = error.data.take().and_then(|data| Json::parse(self.redactor.apply(&data.to_string())).ok());
        }
        fault
    }

    /// A credential that was refused once and has now worked is good after all.
    fn note_success(&self) {
        let has_credential = || self.current_login().is_none_or(|login| login.current_token().is_some());
        if self.state() != ServerState::Ready && has_credential() {
            self.status.send_if_modified(|status| {
                let is_connected = status.connection.is_some();
                if is_connected {
                    (status.state, status.error, status.lacks) = (ServerState::Ready, None, None);
                }
                is_connected
            });
            self.around.changes.send_replace(());
        }
    }

    async fn connection_for(self: &Arc<Self>, caller: Option<&dyn Caller>) -> Result<Arc<Connection>, Fault> {
        let connection = self.connection().await?;
        Ok(if caller.is_some_and(Caller::expects_requests) {
            Box::pin(connection.in_old_era(self)).await
        } else {
            connection
        })
    }

    async fn connection(&self) -> Result<Arc<Connection>, Fault> {
        let usable =
            |status: &Status| status.connection.clone().filter(|connection| !connection.channel.mux.has_ended());
        let found = usable(&self.status.borrow());
        if let Some(connection) = found {
            return Ok(connection);
        }
        let mut changes = self.status.subscribe();
        let earlier_attempts = changes.borrow().attempts;
        loop {
            let status = changes.borrow_and_update().clone();
            match (usable(&status), status.state) {
                (Some(connection), _) => return Ok(connection),
                (None, ServerState::Disabled) => return Err(Fault::Unusable("it has been stopped".into())),
                (None, ServerState::Failed | ServerState::NeedsAuth) if status.attempts > earlier_attempts => {
                    return Err(Fault::Unusable(status.error.unwrap_or_default()));
                }
                (None, ServerState::Starting) => {}
                (None, _) => self.wanted.notify_one(),
            }
            _ = changes.changed().await;
        }
    }
}

fn has_next_round(result: &Json) -> bool {
    let result = result.to_value();
    result["requestState"].is_string() || result["inputRequests"].as_object().is_some_and(|asked| !asked.is_empty())
}

fn asks_only_for_our_root(connection: &Connection, result: &Json) -> bool {
    let is_for_roots = |asked: &serde_json::Map<_, _>| {
        !asked.is_empty() && asked.values().all(|asked| asked["method"] == "roots/list")
    };
    connection.channel.root.is_some() && result.to_value()["inputRequests"].as_object().is_some_and(is_for_roots)
}

/// Turns a request into its next round, with the answers that an `input_required` result asks for.
async fn supply_input(connection: &Connection, result: &Json, request: &mut Request<'_>) -> Result<(), Fault> {
    let mut result = result.object().unwrap_or_default();
    let mut answers = Vec::new();
    for (key, asked) in result.get("inputRequests").and_then(Json::object).unwrap_or_default().iter() {
        let mut asked = asked.object().unwrap_or_default();
        let (method, params) =
            (asked.text("method").unwrap_or_default(), asked.take("params").unwrap_or(Json::EMPTY_OBJECT));
        answers.push((
            key.to_owned(),
            connection.channel.answer(&method, params, request.caller).await.map_err(Fault::Rpc)?,
        ));
    }
    let answers = (!answers.is_empty()).then(|| Object::from_iter(answers).to_json());
    for (key, value) in [("inputResponses", answers), ("requestState", result.take("requestState"))] {
        request.params.take(key);
        value.into_iter().for_each(|value| request.params.set(key, value));
    }
    Ok(())
}
