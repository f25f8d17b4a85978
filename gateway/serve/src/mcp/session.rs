//! One MCP client, and what it may ask.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use clotho_gateway_base::error::{CommandStyle, catch_panic};
use clotho_gateway_core::{ApprovalMode, Client, GatewayState, Grant, Session};
use clotho_gateway_upstream::Watch;
use clotho_shared::config::Toolset;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{LogLevel, Message, RpcError, meta};
use clotho_shared::text::one_line;
use clotho_shared::wire::Expose;
use clotho_shared::{VERSION, bail_usage};
use futures::FutureExt;
use parking_lot::Mutex;
use rmcp::model::ProtocolVersion;
use serde_json::json;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::outbox::Outbox;
use super::request::{Request, STATELESS, has_initialize};
use super::suspended::SuspendedCalls;

/// Clients put a prefix of their own before our names, and providers allow 64 characters in all.
const MAX_NAME_LENGTH: usize = 51;

pub(super) type Outcome = Result<Json, RpcError>;

pub(super) struct McpSession {
    pub(super) session: Arc<Session>,
    /// The way in, such as `mcp` or `http`, with the token's id.
    label: String,
    pub(super) sharing: Sharing,
    pub(super) initialize_info: OnceLock<InitializeInfo>,
    pub(super) has_listed: AtomicBool,
    pub(super) log_level: Mutex<LogLevel>,
    pub(super) watches: Arc<Mutex<HashMap<String, Watch>>>,
    /// Our requests that the client has yet to answer.
    pub(super) questions: Mutex<HashMap<Json, oneshot::Sender<Outcome>>>,
    pub(super) suspended: SuspendedCalls,
    in_flight: Mutex<HashMap<Json, CancellationToken>>,
    /// A stateless client says who it is in every request.
    last_named: Mutex<Option<(Json, Arc<str>)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    None,
    /// Clients with one token and no session id use it together.
    ByToken,
    /// So they do, and an answer to a question might go to another gateway.
    AcrossReplicas,
}

/// What a client of the old era says once, in `initialize`.
pub(super) struct InitializeInfo {
    pub(super) name: Arc<str>,
    pub(super) capabilities: Json,
}

/// A request that can be cancelled by its id, until this is dropped.
pub(super) struct InFlight {
    mcp_session: Arc<McpSession>,
    id: Json,
    pub(super) cancelled: CancellationToken,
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
        if let Some(name) = session.client.options.toolset.as_ref().filter(|name| session.toolset(name).is_none()) {
            bail_usage!("there is no toolset `{name}`; add it under `toolsets` in the config");
        }
        Ok(Arc::new(Self {
            session,
            label,
            sharing,
            initialize_info: OnceLock::new(),
            has_listed: AtomicBool::new(false),
            log_level: Mutex::new(LogLevel::Info),
            watches: Arc::default(),
            questions: Mutex::default(),
            suspended: SuspendedCalls::default(),
            in_flight: Mutex::default(),
            last_named: Mutex::default(),
        }))
    }

    /// What the client may use now. A toolset that has been deleted grants nothing.
    pub(super) fn grant(&self) -> Grant {
        let nothing = || Toolset { tools: Some(Vec::new()), ..Toolset::default() };
        let toolset =
            self.session.client.options.toolset.as_ref().map(|name| self.session.toolset(name).unwrap_or_else(nothing));
        Grant { toolset: toolset.unwrap_or_default(), approval: ApprovalMode::ClientAsks }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.sharing != Sharing::None
    }

    pub(super) fn expose(&self) -> Expose {
        self.session.client.options.expose
    }

    /// Who made a request, for the call log.
    pub(super) fn client_name(&self, request: &Request) -> Arc<str> {
        match self.initialize_info.get().filter(|_| !request.is_stateless) {
            Some(info) => info.name.clone(),
            None => self.name_for(request.meta.get(meta::CLIENT_INFO)),
        }
    }

    fn name_for(&self, client_info: Option<&Json>) -> Arc<str> {
        let (info, mut last) = (&client_info.cloned().unwrap_or(Json::NULL), self.last_named.lock());
        last.take_if(|(known, _)| known != info);
        let (_, name) = last.get_or_insert_with(|| {
            let name = info.object().and_then(|info| info.text("name")).unwrap_or_default();
            (info.detached(), format!("{} {}", self.label, one_line(&name, 60)).trim_end().into())
        });
        name.clone()
    }

    pub(super) fn register(self: &Arc<Self>, id: &Json) -> InFlight {
        let cancelled = CancellationToken::new();
        // In a shared session, two clients may well use one id.
        if !self.is_shared() {
            self.in_flight.lock().insert(id.clone(), cancelled.clone());
        }
        InFlight { mcp_session: self.clone(), id: id.clone(), cancelled }
    }

    /// Takes a notification, or an answer to one of our questions.
    pub(super) fn handle(&self, message: Message) {
        match message {
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let id = params.object().and_then(|mut params| params.take("requestId"));
                id.and_then(|id| self.in_flight.lock().remove(&id)).iter().for_each(CancellationToken::cancel);
            }
            Message::Response { id, outcome } => _ = self.questions.lock().remove(&id).map(|asker| asker.send(outcome)),
            _ => {}
        }
    }

    /// A panic becomes this request's error, and leaves the client's other requests alone.
    pub(super) fn answer(self: &Arc<Self>, request: Request, outbox: Outbox) -> impl Future<Output = Outcome> {
        catch_panic(self.dispatch(request, outbox))
            .map(|outcome| outcome.unwrap_or_else(|panic| Err(RpcError::new(RpcError::INTERNAL, panic.to_string()))))
    }

    async fn dispatch(self: &Arc<Self>, request: Request, outbox: Outbox) -> Outcome {
        if request.is_stateless {
            request.check_envelope()?;
        }
        match request.method.as_str() {
            "tools/call" | "prompts/get" | "resources/read" => self.relay(request, outbox).await,
            _ => Box::pin(self.answer_here(request, outbox)).await,
        }
    }

    async fn answer_here(self: &Arc<Self>, request: Request, outbox: Outbox) -> Outcome {
        let is_stateless = request.is_stateless;
        let result = match (request.method.as_str(), is_stateless) {
            ("initialize", false) => self.initialize(&request).await,
            ("server/discover", true) => self.describe(true).await.with("supportedVersions", Json::of(&[STATELESS])),
            ("ping", false) => Object::default(),
            ("logging/setLevel", false) => {
                let level = request.params.get("level").unwrap_or(&Json::NULL).read();
                let level = level.map_err(|error| RpcError::invalid_params(format!("`level`: {error}")))?;
                if !self.is_shared() {
                    *self.log_level.lock() = level;
                }
                Object::default()
            }
            ("tools/list" | "prompts/list" | "resources/list" | "resources/templates/list", _) => {
                self.list(&request).await?
            }
            ("completion/complete", _) => self.complete(request).await?,
            ("resources/subscribe", false) if !self.is_shared() => {
                self.subscribe(&request, &request.text("uri")?, &self.watches).await.map(|()| Object::default())?
            }
            ("resources/unsubscribe", false) => {
                self.watches.lock().remove(&request.text("uri")?);
                Object::default()
            }
            ("subscriptions/listen", true) => self.listen(&request, outbox).await?,
            // No input is known to cause a panic, so tests need this way to see what one does.
            #[cfg(debug_assertions)]
            ("_clotho/panic", _) => panic!("a test asked for a panic"),
            (method, _) => {
                return Err(RpcError::new(
                    RpcError::METHOD_NOT_FOUND,
                    format!("there is no method {}", one_line(method, 100)),
                ));
            }
        };
        if !is_stateless {
            return Ok(result.to_json());
        }
        let identity = Json::of(&json!({meta::SERVER_INFO: server_info()}));
        Ok(uncacheable(result).with("resultType", Json::of("complete")).with("_meta", identity).to_json())
    }

    /// Notes what `initialize` says of the client, and returns whether it is the first.
    pub(super) fn record_initialize(&self, request: &Request) -> bool {
        let capabilities =
            request.params.get("capabilities").filter(|given| given.is_object()).cloned().unwrap_or(Json::EMPTY_OBJECT);
        !self.is_shared()
            && self
                .initialize_info
                .set(InitializeInfo { name: self.name_for(request.params.get("clientInfo")), capabilities })
                .is_ok()
    }

    async fn initialize(&self, request: &Request) -> Object {
        self.record_initialize(request);
        let version = request.params.text("protocolVersion").filter(|version| has_initialize(version));
        let version = version.unwrap_or_else(|| ProtocolVersion::LATEST_WITH_INITIALIZE.to_string());
        self.describe(!self.is_shared())
            .await
            .with("protocolVersion", Json::of(&version))
            .with("serverInfo", Json::of(&server_info()))
    }

    async fn describe(&self, can_notify: bool) -> Object {
        let capabilities = json!({
            "tools": {"listChanged": can_notify},
            "prompts": {"listChanged": can_notify},
            "resources": {"listChanged": can_notify, "subscribe": can_notify},
            "completions": {},
            "logging": {},
        });
        Object::default()
            .with("capabilities", Json::of(&capabilities))
            .with("instructions", Json::of(&self.instructions().await))
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if !self.mcp_session.is_shared() {
            self.mcp_session.in_flight.lock().remove(&self.id);
        }
    }
}

/// The stateless era wants to know how long a result keeps. Ours depend on who asks, and when.
pub(super) fn uncacheable(result: Object) -> Object {
    let ttl = result.get("ttlMs").cloned().unwrap_or(Json::literal("0"));
    result.with("ttlMs", ttl).with("cacheScope", Json::of("private"))
}

fn server_info() -> serde_json::Value {
    json!({"name": "clotho", "version": VERSION})
}
