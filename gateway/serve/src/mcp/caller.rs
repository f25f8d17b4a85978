//! An MCP client as the caller of one request.

use std::sync::Arc;

use async_trait::async_trait;
use clotho_gateway_base::caller::{Approval, Caller, CallerId, Verdict};
use clotho_shared::json::Json;
use clotho_shared::rpc::{LogLevel, Message, RpcError, meta};
use clotho_shared::text::one_line;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::outbox::Outbox;
use super::request::Request;
use super::session::{McpSession, Outcome, Sharing};
use super::suspended::Question;

pub(super) struct McpCaller {
    mcp_session: Arc<McpSession>,
    id: CallerId,
    name: Arc<str>,
    capabilities: Json,
    is_stateless: bool,
    /// A call that is resumed goes on under a new request.
    pub(super) sink: Mutex<NotificationSink>,
    /// A stateless client cannot be sent a request, so its questions go here.
    pub(super) questions: Option<mpsc::Sender<Question>>,
}

/// What one request wants to hear, and where.
pub(super) struct NotificationSink {
    outbox: Outbox,
    progress_token: Option<Json>,
    log_level: Option<LogLevel>,
}

impl NotificationSink {
    pub(super) fn of(mcp_session: &McpSession, request: &Request, outbox: Outbox) -> Self {
        let log_level = match request.is_stateless {
            true => request.log_level,
            false => Some(*mcp_session.log_level.lock()),
        };
        Self { outbox, progress_token: request.meta.get("progressToken").cloned(), log_level }
    }
}

impl McpCaller {
    pub(super) fn new(mcp_session: &Arc<McpSession>, request: &Request, outbox: Outbox) -> Self {
        let initialize_info = mcp_session.initialize_info.get().filter(|_| !request.is_stateless);
        let capabilities = initialize_info
            .map(|initialize_info| &initialize_info.capabilities)
            .or_else(|| request.meta.get(meta::CAPABILITIES));
        Self {
            id: if mcp_session.is_shared() { CallerId::unique() } else { mcp_session.session.client.id },
            name: mcp_session.client_name(request),
            capabilities: capabilities.cloned().unwrap_or(Json::EMPTY_OBJECT),
            is_stateless: request.is_stateless,
            sink: Mutex::new(NotificationSink::of(mcp_session, request, outbox)),
            questions: None,
            mcp_session: mcp_session.clone(),
        }
    }

    pub(super) fn can_be_asked(&self) -> bool {
        self.capabilities != Json::EMPTY_OBJECT
            && self.mcp_session.sharing != Sharing::AcrossReplicas
            && (self.can("elicitation") || self.can("sampling"))
    }

    pub(super) fn log_level(&self) -> Option<LogLevel> {
        self.sink.lock().log_level
    }

    fn can(&self, capability: &str) -> bool {
        self.capabilities.object().is_some_and(|declared| declared.get(capability).is_some())
    }

    async fn send_request(&self, method: &str, params: Json) -> Option<Outcome> {
        let (id, (asker, answer)) = (Json::of(&uuid::Uuid::new_v4().simple().to_string()), oneshot::channel());
        let outbox = self.sink.lock().outbox.clone();
        {
            let mut questions = self.mcp_session.questions.lock();
            questions.retain(|_, asker| !asker.is_closed());
            questions.insert(id.clone(), asker);
        }
        outbox.send(Message::Request { id, method: method.into(), params }).await;
        answer.await.ok()
    }
}

#[async_trait]
impl Caller for McpCaller {
    fn id(&self) -> CallerId {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    async fn approve(&self, approval: Approval<'_>) -> Verdict {
        let message =
            format!("Allow {} with {}?", approval.tool.exposed, one_line(&approval.arguments.to_string(), 4000));
        let question = json!({"message": message, "requestedSchema": {"type": "object", "properties": {}}});
        match self.answer("elicitation/create", Json::of(&question)).await {
            Ok(answer) if answer.to_value_lossy()["action"] == "accept" => Verdict::Allowed,
            Ok(_) => Verdict::Refused,
            Err(_) => Verdict::NoUser,
        }
    }

    /// A client's own roots are not passed on: it is the scope that gives a server its folder.
    fn capabilities(&self) -> Json {
        match self.capabilities.object().filter(|_| !self.is_stateless && self.can("roots")) {
            Some(mut declared) => declared.take("roots").map_or(Json::EMPTY_OBJECT, |_| declared.to_json()),
            None => self.capabilities.clone(),
        }
    }

    fn is_stateless(&self) -> bool {
        self.is_stateless
    }

    fn expects_requests(&self) -> bool {
        !self.is_stateless && self.can_be_asked()
    }

    async fn answer(&self, method: &str, params: Json) -> Outcome {
        if self.mcp_session.sharing == Sharing::AcrossReplicas {
            return Err(RpcError::new(
                RpcError::METHOD_NOT_FOUND,
                format!("a replica keeps no state, so it cannot relay {method}"),
            ));
        }
        let capability = method.split('/').next().filter(|capability| ["elicitation", "sampling"].contains(capability));
        if !capability.is_some_and(|capability| self.can(capability)) {
            return Err(RpcError::new(
                RpcError::METHOD_NOT_FOUND,
                format!("the client that made this call does not offer {method}"),
            ));
        }
        let answer = match &self.questions {
            Some(questions) => Question::ask(questions, method, params).await.map(Ok),
            None => self.send_request(method, params).await,
        };
        answer.unwrap_or_else(|| Err(RpcError::new(RpcError::INTERNAL, "the client has gone")))
    }

    fn notify(&self, method: &str, params: Json) {
        let sink = self.sink.lock();
        let Some(members) = params.object() else { return };
        let params = match (method, &sink.progress_token) {
            ("notifications/progress", Some(token)) => members.with("progressToken", token.clone()).to_json(),
            ("notifications/message", _) if is_wanted(&params, sink.log_level) => params,
            _ => return,
        };
        // A client that does not keep up loses the older of these, and never a reply.
        let subject = (method, &sink.progress_token);
        sink.outbox.push_lossy(subject, Message::Notification { method: method.into(), params });
    }
}

pub(super) fn is_wanted(log_message: &Json, lowest: Option<LogLevel>) -> bool {
    let level = log_message.object().and_then(|message| message.get("level")?.read::<LogLevel>().ok());
    level.zip(lowest).is_some_and(|(level, lowest)| level >= lowest)
}
