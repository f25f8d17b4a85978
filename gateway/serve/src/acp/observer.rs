//! Showing a turn to an ACP client, and putting questions to it.

use std::sync::Arc;

use agent_client_protocol::UntypedMessage;
use agent_client_protocol::v1::schema::*;
use async_trait::async_trait;
use clotho_gateway_base::caller::{Approval, Caller, CallerId, Verdict};
use clotho_gateway_engine::agent::{Entry, ToolUse, TurnObserver, Update, text_of};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Editor;
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;
use clotho_shared::wire::NoticeKind;
use serde_json::{Value, json};

use super::AcpConnection;
use super::sessions::{AcpSession, Span};

const CHOICES: [(&str, &str, PermissionOptionKind); 4] = [
    ("once", "Allow once", PermissionOptionKind::AllowOnce),
    ("chat", "Allow for this chat", PermissionOptionKind::AllowAlways),
    ("always", "Always allow", PermissionOptionKind::AllowAlways),
    ("no", "Refuse", PermissionOptionKind::RejectOnce),
];

#[derive(Clone)]
pub(super) struct AcpObserver {
    connection: Arc<AcpConnection>,
    acp_session: Arc<AcpSession>,
}

impl AcpObserver {
    pub(super) fn new(connection: &Arc<AcpConnection>, acp_session: &Arc<AcpSession>) -> Self {
        Self { connection: connection.clone(), acp_session: acp_session.clone() }
    }

    pub(super) fn replay(&self, history: &[Entry]) {
        for entry in history {
            match entry {
                Entry::User { parts } => self.send(SessionUpdate::UserMessageChunk(chunk(&text_of(parts)))),
                Entry::Assistant(answer) => {
                    self.show(Update::Text(&answer.text));
                    for call in &answer.calls {
                        self.show(Update::CallBegan {
                            id: &call.id,
                            tool: &call.name,
                            arguments: &Json::of(&call.arguments),
                        });
                    }
                }
                Entry::Result { id, parts, is_error } => {
                    self.show(Update::CallEnded { id, is_error: *is_error, text: &text_of(parts) })
                }
                Entry::Summary { .. } => {}
            }
        }
    }

    /// Tells an editor which prompts it can offer as slash commands.
    pub(super) fn offer_prompts(&self) {
        let prompts = if self.connection.is_ours() { Vec::new() } else { self.acp_session.session.offers().prompts };
        if !prompts.is_empty() {
            let commands = prompts
                .into_iter()
                .map(|prompt| AvailableCommand::new(format!("{}:{}", prompt.server, prompt.name), prompt.description));
            self.send(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands.collect())));
        }
    }

    fn send(&self, update: SessionUpdate) {
        if let Some(link) = self.connection.link.get() {
            _ = link.send_notification(SessionNotification::new(self.acp_session.id.clone(), update));
        }
    }

    fn update_call(&self, id: &str, status: ToolCallStatus, text: &str) {
        let fields = ToolCallUpdateFields::new().status(status).content(vec![ContentBlock::from(text).into()]);
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_owned(), fields)));
    }
}

impl TurnObserver for AcpObserver {
    fn show(&self, update: Update) {
        match update {
            Update::Text("") | Update::Offered { .. } => {}
            Update::Text(text) => self.send(SessionUpdate::AgentMessageChunk(chunk(text))),
            Update::Thought(text) => self.send(SessionUpdate::AgentThoughtChunk(chunk(text))),
            Update::Warning(text) if self.connection.is_ours() => {
                self.connection.notice(NoticeKind::Warning, text.into())
            }
            Update::Warning(text) => {
                self.send(SessionUpdate::AgentMessageChunk(chunk(&format!("> clotho: {text}\n\n"))))
            }
            Update::CallBegan { id, tool, arguments } => {
                let call = ToolCall::new(id.to_owned(), tool).kind(kind_of(tool)).status(ToolCallStatus::InProgress);
                self.send(SessionUpdate::ToolCall(call.raw_input(arguments.to_display_value())));
            }
            Update::CallEnded { id, is_error, text } => {
                self.update_call(id, if is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed }, text);
            }
            Update::Usage { used, window, .. } => {
                self.send(SessionUpdate::UsageUpdate(UsageUpdate::new(used as u64, window as u64)))
            }
        }
    }

    fn caller(&self, call: Option<&ToolUse>) -> Box<dyn Caller> {
        let name = format!("chat {}", self.acp_session.id);
        Box::new(AcpCaller::in_session(&self.connection, &self.acp_session, &name, call.map(|call| call.id.clone())))
    }
}

pub(super) struct AcpCaller {
    connection: Arc<AcpConnection>,
    name: String,
    turn: Option<AcpObserver>,
    call: Option<String>,
}

impl AcpCaller {
    /// For a request that the person typed, outside any turn.
    pub(super) fn direct(connection: &Arc<AcpConnection>) -> Self {
        Self { connection: connection.clone(), name: format!("{} call", connection.name()), turn: None, call: None }
    }

    /// For a call that a model or a workflow makes, which the person may be asked about.
    pub(super) fn in_session(
        connection: &Arc<AcpConnection>,
        acp_session: &Arc<AcpSession>,
        name: &str,
        call: Option<String>,
    ) -> Self {
        Self {
            connection: connection.clone(),
            name: format!("{} {name}", connection.name()),
            turn: Some(AcpObserver::new(connection, acp_session)),
            call,
        }
    }

    fn elicitation(&self) -> Option<&ElicitationCapabilities> {
        self.connection.introduction.get()?.client_capabilities.elicitation.as_ref()
    }

    fn allow_for_good(&self, tool: &str) -> anyhow::Result<()> {
        let editor = Editor::config(&self.connection.daemon.home.config())?;
        editor.set(&["permissions", "tool_overrides", &globset::escape(tool)], &"allow".into());
        editor.save()
    }
}

#[async_trait]
impl Caller for AcpCaller {
    fn id(&self) -> CallerId {
        self.turn.as_ref().map_or(self.connection.client.id, |turn| turn.acp_session.session.client.id)
    }

    fn name(&self) -> &str {
        &self.name
    }

    async fn approve(&self, approval: Approval<'_>) -> Verdict {
        let (Some(AcpObserver { acp_session, .. }), Some(call), Some(link)) =
            (&self.turn, &self.call, self.connection.link.get())
        else {
            return Verdict::NoUser;
        };
        let _attention = self.connection.attention.lock().await;
        let tool = approval.tool;
        if acp_session.allowed.lock().contains_key(&tool.qualified) {
            return Verdict::Allowed;
        }
        let diff = approval.change.map(|change| vec![Diff::new(change.path, change.new).old_text(change.old).into()]);
        let fields = ToolCallUpdateFields::new()
            .title(tool.exposed.clone())
            .raw_input(approval.arguments.to_display_value())
            .content(diff);
        let options = CHOICES.map(|(id, label, kind)| PermissionOption::new(id, label, kind)).into();
        let request =
            RequestPermissionRequest::new(acp_session.id.clone(), ToolCallUpdate::new(call.clone(), fields), options);
        let choice = match link.send_request(request).block_task().await.map(|reply| reply.outcome) {
            Ok(RequestPermissionOutcome::Selected(choice)) => choice,
            Ok(_) => return Verdict::Refused,
            Err(_) => return Verdict::NoUser,
        };
        let span = match choice.option_id.to_string().as_str() {
            "once" => return Verdict::Allowed,
            "chat" => Span::Chat,
            "always" => run_blocking(|| self.allow_for_good(&tool.qualified)).map_or_else(
                |error| {
                    self.connection.notice(NoticeKind::Warning, format!("it is allowed for this chat only: {error:#}"));
                    Span::Chat
                },
                |()| Span::Turn,
            ),
            _ => return Verdict::Refused,
        };
        acp_session.allowed.lock().insert(tool.qualified.clone(), span);
        Verdict::Allowed
    }

    fn capabilities(&self) -> Json {
        self.elicitation().map_or(Json::EMPTY_OBJECT, |modes| Json::of(&json!({"elicitation": modes})))
    }

    /// ACP's elicitation is MCP's, with a session added.
    async fn answer(&self, method: &str, params: Json) -> Result<Json, RpcError> {
        let link =
            self.connection.link.get().filter(|_| method == "elicitation/create" && self.elicitation().is_some());
        let link =
            link.ok_or_else(|| RpcError::new(RpcError::METHOD_NOT_FOUND, format!("nobody here can answer {method}")))?;
        let mut request = json!({"mode": "form", "elicitationId": "1", "sessionId": self.turn.as_ref().map_or("", |turn| &turn.acp_session.id)});
        for key in ["mode", "message", "requestedSchema", "url", "elicitationId"] {
            params
                .object()
                .and_then(|mut params| params.take(key))
                .into_iter()
                .for_each(|value| request[key] = value.to_value_lossy());
        }
        let _attention = self.connection.attention.lock().await;
        let failed = |error: agent_client_protocol::Error| RpcError::new(RpcError::INTERNAL, error.message);
        let answer: Value = link
            .send_request(UntypedMessage::new(method, request).map_err(failed)?)
            .block_task()
            .await
            .map_err(failed)?;
        Ok(Json::of(&answer))
    }

    fn waiting_for(&self, servers: &str) {
        self.connection.waiting_for(servers);
    }

    fn notify(&self, method: &str, params: Json) {
        if method != "notifications/progress" {
            return;
        }
        let progress = params.to_value_lossy();
        let amount = progress
            .get("total")
            .map_or_else(|| progress["progress"].to_string(), |total| format!("{}/{total}", progress["progress"]));
        let text = format!("{amount} {}", progress["message"].as_str().unwrap_or_default());
        match (&self.turn, &self.call) {
            (Some(turn), Some(call)) => turn.update_call(call, ToolCallStatus::InProgress, text.trim_end()),
            _ => self.connection.notice(NoticeKind::Progress, text),
        }
    }
}

fn chunk(text: &str) -> ContentChunk {
    ContentChunk::new(text.into())
}

fn kind_of(tool: &str) -> ToolKind {
    match tool {
        "read" => ToolKind::Read,
        "write" | "edit" => ToolKind::Edit,
        "glob" | "grep" | "search_tools" => ToolKind::Search,
        "bash" => ToolKind::Execute,
        _ => ToolKind::Other,
    }
}
