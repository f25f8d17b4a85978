//! The state of one MCP client, and the dispatch of its requests.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use clotho_gateway_base::error::{CommandStyle, catch_panic};
use clotho_gateway_core::{ApprovalMode, Client, GatewayState, Grant, Session};
use clotho_gateway_upstream::Watch;
use clotho_shared::config::Toolset;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{LogLevel, Message, RpcError, STATELESS_VERSION, apps, meta};
use clotho_shared::text::one_line;
use clotho_shared::wire::Expose;
use clotho_shared::{VERSION, bail_usage};
use futures::future::{AbortHandle, Abortable};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;

use super::outbox::Outbox;
use super::request::{Request, negotiate_version, read_capabilities, read_log_level};
use super::suspended::SuspendedCalls;
use super::task_table::TaskTable;

/// Clients put a prefix of their own before our names, and providers allow 64 characters in all.
const MAX_NAME_LENGTH: usize = 51;

pub(super) type Outcome = Result<Json, RpcError>;
/// The resources that a client subscribes to, by the URI under which it knows them.
pub(super) type Watches = Mutex<HashMap<String, Watch>>;

pub(super) struct McpSession {
    pub(super) session: Arc<Session>,
    /// How the client is connected: `mcp`, or `http` with the token's id or the login's subject.
    label: String,
    pub(super) sharing: Sharing,
    pub(super) initialize_info: OnceLock<InitializeInfo>,
    pub(super) has_listed: AtomicBool,
    pub(super) log_level: Mutex<LogLevel>,
    pub(super) watches: Watches,
    /// Our requests that the client has yet to answer.
    pub(super) pending_requests: Mutex<HashMap<Json, oneshot::Sender<Outcome>>>,
    pub(super) suspended: SuspendedCalls,
    pub(super) tasks: TaskTable,
    /// `mcp.detach_after` as it was when the session began.
    pub(super) first_detach_after: Option<Duration>,
    in_flight: Mutex<HashMap<Json, AbortHandle>>,
    /// The last client info and the name made from it. A stateless client repeats its info in every request.
    cached_name: Mutex<Option<(Json, Arc<str>)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    None,
    /// Clients with one token and no session id use it together.
    ByToken,
    /// It is shared by token too, and a client's answer to a question might go to another gateway.
    AcrossReplicas,
}

/// What a client of the legacy protocol sends once, in `initialize`.
pub(super) struct InitializeInfo {
    pub(super) name: Arc<str>,
    pub(super) capabilities: Json,
    pub(super) version: String,
}

/// A request that can be cancelled by its id, until this is dropped.
struct InFlight {
    session: Arc<McpSession>,
    id: Json,
}

impl McpSession {
    pub(super) async fn open(
        gateway: &Arc<GatewayState>,
        client: Client,
        label: String,
        sharing: Sharing,
    ) -> Result<Arc<Self>> {
        let client = Client { max_name_length: MAX_NAME_LENGTH, command_style: CommandStyle::Shell, ..client };
        let session = Session::open(gateway, client).await?;
        if let Some(name) = &session.client.options.toolset
            && session.toolset(name).is_none()
        {
            bail_usage!("there is no toolset `{name}`; `clotho toolset add` creates one");
        }

        Ok(Arc::new(Self {
            session,
            label,
            sharing,
            initialize_info: OnceLock::new(),
            has_listed: AtomicBool::new(false),
            log_level: Mutex::new(LogLevel::Info),
            watches: Mutex::default(),
            pending_requests: Mutex::default(),
            suspended: SuspendedCalls::default(),
            tasks: TaskTable::default(),
            first_detach_after: gateway.own.load().config.detach_after,
            in_flight: Mutex::default(),
            cached_name: Mutex::default(),
        }))
    }

    pub(super) fn client(&self) -> &Client {
        &self.session.client
    }

    /// What the client may use at this moment. A toolset that has been deleted grants nothing.
    pub(super) fn grant(&self) -> Grant {
        let empty = || Toolset { tools: Some(Vec::new()), ..Toolset::default() };
        if let Some(names) = &self.client().login_toolsets {
            let mut toolsets = names.iter().filter_map(|name| self.session.toolset(name));
            let toolset = toolsets.next().unwrap_or_else(empty);
            return Grant { toolset, extra_toolsets: toolsets.collect(), ..Grant::all(ApprovalMode::ClientAsks) };
        }

        let options = &self.client().options;
        let existing = match &options.toolset {
            Some(name) => self.session.toolset(name),
            None => Some(Toolset::default()),
        };
        let adds_builtins = options.toolflow && existing.is_some();
        let mut toolset = existing.unwrap_or_else(empty);
        toolset.read_only |= options.read_only;
        if self.client().subject.is_some() {
            // No scope has granted this toolset, so it must not add to what a login has without it.
            Grant::remove_builtins(&mut toolset);
        }
        Grant { toolset, adds_builtins, ..Grant::all(ApprovalMode::ClientAsks) }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.sharing != Sharing::None
    }

    pub(super) fn expose(&self) -> Expose {
        let options = &self.client().options;
        if options.toolflow { Expose::Pipeline } else { options.expose }
    }

    /// Who made a request, for the call log.
    pub(super) fn client_name(&self, request: &Request) -> Arc<str> {
        match self.initialize_info.get().filter(|_| !request.is_stateless) {
            Some(info) => info.name.clone(),
            None => self.name_for(request.meta.get(meta::CLIENT_INFO)),
        }
    }

    fn name_for(&self, client_info: Option<&Json>) -> Arc<str> {
        let info = client_info.cloned().unwrap_or(Json::NULL);
        let mut cached = self.cached_name.lock();
        cached.take_if(|(cached_info, _)| *cached_info != info);

        let (_, name) = cached.get_or_insert_with(|| {
            let name = info.object().and_then(|info| info.text("name")).unwrap_or_default();
            (info.detached(), format!("{} {}", self.label, one_line(&name, 60)).trim_end().into())
        });
        name.clone()
    }

    /// Cancels the calls that have outlived their requests.
    pub(super) fn end_calls(&self) {
        self.suspended.clear();
        self.tasks.close();
    }

    /// Handles a notification, or the client's response to one of our requests.
    pub(super) fn handle(&self, message: Message) {
        match message {
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let Some(id) = params.object().and_then(|mut params| params.take("requestId")) else { return };
                let request = self.in_flight.lock().remove(&id);
                if let Some(request) = request {
                    request.abort();
                }
            }
            Message::Response { id, outcome } => {
                if let Some(sender) = self.pending_requests.lock().remove(&id) {
                    _ = sender.send(outcome);
                }
            }
            _ => {}
        }
    }

    /// The request can be cancelled from the moment that this is called, and then has no reply. A panic becomes its
    /// error, and leaves the client's other requests alone.
    pub(super) fn answer(
        self: &Arc<Self>,
        mut request: Request,
        outbox: Outbox,
    ) -> impl Future<Output = Option<Message>> + use<> {
        let (cancel, cancellation) = AbortHandle::new_pair();
        // In a shared session, two clients may use the same id.
        if !self.is_shared() {
            self.in_flight.lock().insert(request.id.clone(), cancel);
        }
        let in_flight = InFlight { session: self.clone(), id: request.id.clone() };

        async move {
            let InFlight { session, id } = &in_flight;
            let span = std::mem::take(&mut request.span);
            // Each wrapper would copy this large future.
            let work = pin!(session.dispatch(request, outbox));
            let outcome = Abortable::new(catch_panic(span.scope(work)), cancellation).await.ok()?;
            let outcome = outcome.unwrap_or_else(|panic| Err(RpcError::new(RpcError::INTERNAL, panic.to_string())));
            session.end_span(&span, &outcome);
            Some(Message::Response { id: id.clone(), outcome })
        }
    }

    async fn dispatch(self: &Arc<Self>, request: Request, outbox: Outbox) -> Outcome {
        if request.is_stateless {
            request.check_stateless_meta()?;
        }
        match request.method.as_str() {
            "tools/call" | "prompts/get" | "resources/read" => self.relay(request, outbox).await,
            method if method.starts_with("tasks/") => Box::pin(self.answer_about_task(request, outbox)).await,
            _ => Box::pin(self.answer_locally(request, outbox)).await,
        }
    }

    async fn answer_locally(self: &Arc<Self>, request: Request, outbox: Outbox) -> Outcome {
        let is_stateless = request.is_stateless;
        let result = match (request.method.as_str(), is_stateless) {
            ("initialize", false) => self.initialize(&request).await,
            ("server/discover", true) => {
                self.describe(true, STATELESS_VERSION).await.with("supportedVersions", Json::of(&[STATELESS_VERSION]))
            }
            // Some clients give this notification an id, and then wait for a reply.
            ("ping" | "notifications/initialized", false) => Object::default(),
            ("logging/setLevel", false) => {
                self.set_log_level(&request)?;
                Object::default()
            }
            ("tools/list" | "prompts/list" | "resources/list" | "resources/templates/list", _) => {
                self.list(&request).await?
            }
            ("completion/complete", _) => self.complete(request).await?,
            ("resources/subscribe", false) if !self.is_shared() => {
                self.subscribe(&request, &request.required_text("uri")?, &self.watches).await?;
                Object::default()
            }
            ("resources/unsubscribe", false) => {
                self.watches.lock().remove(&request.required_text("uri")?);
                Object::default()
            }
            ("subscriptions/listen", true) => self.listen(&request, outbox).await?,
            // No input is known to cause a panic, so tests need this way to see what one does.
            #[cfg(debug_assertions)]
            ("_clotho/panic", _) => panic!("a test asked for a panic"),
            (method, _) => return Err(no_such_method(method)),
        };

        if !is_stateless {
            return Ok(result.to_json());
        }
        let identity = Json::of(&json!({meta::SERVER_INFO: server_info()}));
        Ok(uncacheable(result).with("resultType", Json::of("complete")).with("_meta", identity).to_json())
    }

    fn set_log_level(&self, request: &Request) -> Result<(), RpcError> {
        let level = read_log_level(request.params.get("level").unwrap_or(&Json::NULL), "level")?;
        if !self.is_shared() {
            *self.log_level.lock() = level;
        }
        Ok(())
    }

    /// Stores what `initialize` says about the client, and returns whether this is its first `initialize`.
    pub(super) fn record_initialize(&self, request: &Request) -> bool {
        if self.is_shared() {
            return false;
        }
        let name = self.name_for(request.params.get("clientInfo"));
        let capabilities = read_capabilities(request.params.get("capabilities"));
        self.initialize_info.set(InitializeInfo { name, capabilities, version: negotiate_version(request) }).is_ok()
    }

    async fn initialize(&self, request: &Request) -> Object {
        self.record_initialize(request);

        let version = negotiate_version(request);
        self.describe(!self.is_shared(), &version)
            .await
            .with("protocolVersion", Json::of(&version))
            .with("serverInfo", Json::of(&server_info()))
    }

    async fn describe(&self, can_notify: bool, version: &str) -> Object {
        let mut capabilities = json!({
            "tools": {"listChanged": can_notify},
            "prompts": {"listChanged": can_notify},
            "resources": {"listChanged": can_notify, "subscribe": can_notify},
            "completions": {},
            "logging": {},
            "extensions": {apps::EXTENSION: apps::capability()},
        });
        self.declare_tasks(&mut capabilities, version);
        Object::default()
            .with("capabilities", Json::of(&capabilities))
            .with("instructions", Json::of(&self.instructions().await))
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if !self.session.is_shared() {
            self.session.in_flight.lock().remove(&self.id);
        }
    }
}

/// A stateless result must say how long it may be cached. Ours depend on who asks, and when.
pub(super) fn uncacheable(result: Object) -> Object {
    let ttl = result.get("ttlMs").cloned().unwrap_or(Json::literal("0"));
    result.with("ttlMs", ttl).with("cacheScope", Json::of("private"))
}

pub(super) fn no_such_method(method: &str) -> RpcError {
    RpcError::new(RpcError::METHOD_NOT_FOUND, format!("there is no method {}", one_line(method, 100)))
}

fn server_info() -> serde_json::Value {
    json!({"name": "clotho", "version": VERSION})
}
