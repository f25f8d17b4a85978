//! An MCP client as the caller of one request.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use clotho_gateway_base::caller::{Approval, Caller, CallerId, TASK_STATUS, Verdict};
use clotho_shared::json::Json;
use clotho_shared::random_id;
use clotho_shared::rpc::{LogLevel, Message, RpcError, apps, meta};
use clotho_shared::text::one_line;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, mpsc, oneshot};

use super::detaching::Detaching;
use super::legacy;
use super::outbox::Outbox;
use super::request::Request;
use super::session::{McpSession, Outcome, Sharing};
use super::suspended::Question;
use super::task::Task;

/// The capabilities that let a server send requests to a client.
const RELAYED_CAPABILITIES: [&str; 2] = ["elicitation", "sampling"];
const PROGRESS: &str = "notifications/progress";

pub(super) struct McpCaller {
    session: Arc<McpSession>,
    id: CallerId,
    name: Arc<str>,
    capabilities: Json,
    pub(super) is_stateless: bool,
    /// This is replaced when a suspended call is resumed by a new request.
    pub(super) sink: Mutex<NotificationSink>,
    /// A stateless client cannot be sent a request, so its questions go here.
    pub(super) questions: Option<mpsc::Sender<Question>>,
    /// When and how the call moves to the background, if it may.
    pub(super) detaching: Option<Detaching>,
    /// Notified once a server has made a task of the call.
    pub(super) server_has_task: Notify,
    /// Once the call is in the background, its questions and notifications go here.
    pub(super) task: OnceLock<Arc<Task>>,
}

/// Which notifications one request wants, and where they go.
#[derive(Clone)]
pub(super) struct NotificationSink {
    pub(super) outbox: Outbox,
    progress_token: Option<Json>,
    log_level: Option<LogLevel>,
    /// How many statuses of a task were sent as progress. `None` once the server has sent progress of its own.
    statuses_sent: Option<u64>,
}

impl NotificationSink {
    pub(super) fn new(session: &McpSession, request: &Request, outbox: Outbox) -> Self {
        let log_level = if request.is_stateless { request.log_level } else { Some(*session.log_level.lock()) };
        let progress_token = request.meta.get("progressToken").filter(|token| **token != Json::NULL).cloned();
        Self { outbox, progress_token, log_level, statuses_sent: Some(0) }
    }

    pub(super) fn send(&mut self, method: &str, params: Json) {
        let Some(members) = params.object() else { return };
        let (method, params) = match (method, &self.progress_token) {
            (PROGRESS, Some(token)) => {
                self.statuses_sent = None;
                (PROGRESS, members.with("progressToken", token.clone()).to_json())
            }
            (TASK_STATUS, Some(token)) if let Some(count) = &mut self.statuses_sent => {
                *count += 1;
                (PROGRESS, members.with("progressToken", token.clone()).with("progress", Json::of(count)).to_json())
            }
            ("notifications/message", _) if meets_level(&params, self.log_level) => (method, params),
            _ => return,
        };
        // A client that does not keep up loses the older of these, and never a reply.
        let subject = (method, &self.progress_token);
        self.outbox.push_lossy(subject, Message::Notification { method: method.into(), params });
    }
}

impl McpSession {
    /// Sends a request to a client of the legacy protocol.
    pub(super) async fn ask(&self, outbox: &Outbox, method: &str, params: Json, answer: oneshot::Sender<Outcome>) {
        let id = Json::of(&random_id());
        {
            let mut pending = self.pending_requests.lock();
            pending.retain(|_, sender| !sender.is_closed());
            pending.insert(id.clone(), answer);
        }

        let params = if method == "elicitation/create" { legacy::elicitation(params) } else { params };
        outbox.send(Message::Request { id, method: method.into(), params }).await;
    }

    /// Whether the client has said in `initialize` that servers may send it requests.
    pub(super) fn takes_questions(&self) -> bool {
        let declared = self.initialize_info.get().map(|info| &info.capabilities);
        declared.is_some_and(|declared| RELAYED_CAPABILITIES.iter().any(|name| declared.get(name).is_some()))
    }
}

impl McpCaller {
    pub(super) fn new(session: &Arc<McpSession>, request: &Request, outbox: Outbox) -> Self {
        let capabilities = match session.initialize_info.get() {
            Some(info) if !request.is_stateless => Some(&info.capabilities),
            _ => request.meta.get(meta::CAPABILITIES),
        };
        Self {
            session: session.clone(),
            id: if session.is_shared() { CallerId::unique() } else { session.client().id },
            name: session.client_name(request),
            capabilities: capabilities.cloned().unwrap_or(Json::EMPTY_OBJECT),
            is_stateless: request.is_stateless,
            sink: Mutex::new(NotificationSink::new(session, request, outbox)),
            questions: None,
            detaching: session.detaching_for(request),
            server_has_task: Notify::new(),
            task: OnceLock::new(),
        }
    }

    pub(super) fn can_be_asked(&self) -> bool {
        self.capabilities != Json::EMPTY_OBJECT
            && self.session.sharing != Sharing::AcrossReplicas
            && RELAYED_CAPABILITIES.iter().any(|capability| self.has_capability(capability))
    }

    /// Only the legacy protocol tells a client when one of those has ended.
    pub(super) fn takes_url_elicitations(&self) -> bool {
        !self.is_stateless && self.capabilities.get("elicitation").is_some_and(|modes| modes.get("url").is_some())
    }

    pub(super) fn declared(&self) -> &Json {
        &self.capabilities
    }

    pub(super) fn log_level(&self) -> Option<LogLevel> {
        self.sink.lock().log_level
    }

    fn has_capability(&self, capability: &str) -> bool {
        self.capabilities.object().is_some_and(|declared| declared.get(capability).is_some())
    }

    async fn ask(&self, method: &str, params: Json) -> Option<Outcome> {
        // The queue is closed when the call moves to the background, which also turns away the questions in it.
        if let Some(questions) = self.questions.as_ref().filter(|_| self.is_stateless)
            && let Some(answer) = Question::ask(questions, method, params.clone()).await
        {
            return Some(Ok(answer));
        }
        if let Some(task) = self.task.get() {
            return task.ask(method, params).await;
        }
        if self.is_stateless {
            return None;
        }

        let (sender, response) = oneshot::channel();
        let outbox = self.sink.lock().outbox.clone();
        self.session.ask(&outbox, method, params, sender).await;
        response.await.ok()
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
        let arguments = one_line(&approval.arguments.to_string(), 4000);
        let reason = approval.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let message = format!("Allow {} with {arguments}{reason}?", approval.tool.exposed);
        let question = json!({"message": message, "requestedSchema": {"type": "object", "properties": {}}});
        match self.answer("elicitation/create", Json::of(&question)).await {
            Ok(answer) if answer.to_value_lossy()["action"] == "accept" => Verdict::Allowed,
            Ok(_) => Verdict::Refused { message: None },
            Err(_) => Verdict::NoUser,
        }
    }

    /// A client's own roots are not passed on, because a server's scope sets its folder.
    fn capabilities(&self) -> Json {
        let mut capabilities = self.capabilities.clone();
        if !self.is_stateless
            && let Some(mut declared) = capabilities.object()
            && declared.take("roots").is_some()
        {
            capabilities = declared.to_json();
        }
        if self.session.serves_apps() { capabilities } else { apps::removed_from(capabilities) }
    }

    /// A call in the background has no request left that a server's `input_required` could answer.
    fn is_stateless(&self) -> bool {
        self.is_stateless && self.task.get().is_none()
    }

    fn waits_in_background(&self) -> bool {
        self.detaching.is_some()
    }

    fn expects_requests(&self) -> bool {
        !self.is_stateless && self.can_be_asked()
    }

    async fn answer(&self, method: &str, params: Json) -> Outcome {
        if self.session.sharing == Sharing::AcrossReplicas {
            let message = format!("a replica keeps no state, so it cannot relay {method}");
            return Err(RpcError::new(RpcError::METHOD_NOT_FOUND, message));
        }
        let capability = method.split_once('/').map_or(method, |(capability, _)| capability);
        if !RELAYED_CAPABILITIES.contains(&capability) || !self.has_capability(capability) {
            let message = format!("the client that made this call does not offer {method}");
            return Err(RpcError::new(RpcError::METHOD_NOT_FOUND, message));
        }

        let answer = self.ask(method, params).await;
        answer.unwrap_or_else(|| Err(RpcError::new(RpcError::INTERNAL, "the client has disconnected")))
    }

    fn notify(&self, method: &str, params: Json) {
        if let Some(task) = self.task.get() {
            return task.notify(method, params);
        }
        if method == TASK_STATUS {
            self.server_has_task.notify_one();
        }
        self.sink.lock().send(method, params);
    }
}

/// Whether a log message is at least as severe as `lowest`. With no level, a client gets no log messages.
pub(super) fn meets_level(log_message: &Json, lowest: Option<LogLevel>) -> bool {
    let level = log_message.object().and_then(|message| message.get("level")?.read::<LogLevel>().ok());
    level.zip(lowest).is_some_and(|(level, lowest)| level >= lowest)
}
