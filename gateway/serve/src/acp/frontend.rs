//! Showing events to an ACP client, and putting questions to it.

use std::sync::{Arc, OnceLock};

use agent_client_protocol_schema::v1::*;
use async_trait::async_trait;
use clotho_gateway_base::error::CommandStyle;
use clotho_gateway_engine::ops::{Choice, Event, Frontend, PermissionQuestion};
use clotho_gateway_engine::{TurnWarning, Update};
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;
use clotho_shared::rpc::connection::{Connection, RequestError};
use clotho_shared::wire::{ASKING_SERVER, ChatModels, MESSAGE_ADDED, NOTICE, Notice, NoticeKind, RUN_EVENT};
use serde_json::json;

use super::{config_options, editor_text, permission, tool_calls, wording};
use clotho_gateway_engine::requests::decode;

const SESSION_UPDATE: &str = "session/update";

pub(super) struct AcpFrontend {
    rpc: Arc<Connection>,
    client: OnceLock<InitializeRequest>,
    command_style: CommandStyle,
}

impl AcpFrontend {
    pub(super) fn new(rpc: Arc<Connection>, command_style: CommandStyle) -> Self {
        Self { rpc, client: OnceLock::new(), command_style }
    }

    pub(super) fn set_client(&self, client: InitializeRequest) {
        _ = self.client.set(client);
    }

    /// Whether this is clotho's own client, which knows `_clotho/notice`.
    pub(super) fn is_ours(&self) -> bool {
        self.name() == "clotho"
    }

    fn notice(&self, kind: NoticeKind, text: String) {
        if !self.is_ours() {
            return;
        }
        let notice = Notice { kind, text };
        match kind {
            NoticeKind::Warning => self.rpc.notify(NOTICE, &notice),
            // Nothing that the client asked for slows these down.
            NoticeKind::Progress | NoticeKind::Event => self.rpc.notify_lossy(kind as u8, NOTICE, &notice),
        }
    }

    fn notification(&self, chat: &str, mut update: SessionUpdate) -> SessionNotification {
        if !self.is_ours() {
            editor_text::adapt(&mut update);
        }
        SessionNotification::new(chat.to_owned(), update)
    }

    fn update(&self, chat: &str, update: SessionUpdate) {
        self.rpc.notify(SESSION_UPDATE, &self.notification(chat, update));
    }

    /// A slow client misses some of these, each of which replaces the one before.
    fn update_running_call(&self, chat: &str, call: &str, update: SessionUpdate) {
        self.rpc.notify_lossy((chat, call), SESSION_UPDATE, &self.notification(chat, update));
    }

    fn lengthen_title(&self, chat: &str, call: &str, tool: &str, arguments: &Json) {
        if !self.is_ours()
            && let Some(update) = editor_text::longer_title(call, tool, arguments)
        {
            self.update(chat, update);
        }
    }

    fn show_turn(&self, chat: &str, update: Update) {
        let update = match update {
            // It comes just as the message is added.
            Update::Offered { .. } if self.is_ours() => return self.rpc.notify(MESSAGE_ADDED, &json!({})),
            Update::Text("") | Update::Offered { .. } | Update::OutcomeUnknown | Update::Spent { .. } => return,
            Update::Text(text) => SessionUpdate::AgentMessageChunk(chunk(text)),
            Update::Thought(text) => SessionUpdate::AgentThoughtChunk(chunk(text)),
            // Our client makes an error of the stop reason. ACP's has no room for the number.
            Update::Warning(TurnWarning::OutOfSteps(_)) if self.is_ours() => return,
            Update::Warning(warning) if self.is_ours() => return self.notice(NoticeKind::Warning, warning.to_string()),
            Update::Warning(warning) => SessionUpdate::AgentMessageChunk(chunk(&format!("> clotho: {warning}\n\n"))),
            // A chat reports it as `Event::Usage`, with its cost.
            Update::Usage { .. } => return,
            Update::CallBegan { id, tool, arguments, parent } => {
                self.update(chat, tool_calls::began(id, tool, arguments, parent));
                return self.lengthen_title(chat, id, tool, arguments);
            }
            Update::CallOutput { id, text } => return self.update_running_call(chat, id, tool_calls::output(id, text)),
            Update::CallEnded { id, is_error, text, change } => tool_calls::ended(id, is_error, text, change),
        };
        self.update(chat, update);
    }

    pub(super) fn say(&self, chat: &str, text: &str) {
        self.update(chat, SessionUpdate::AgentMessageChunk(chunk(text)));
    }

    pub(super) fn show_commands(&self, chat: &str, commands: Vec<AvailableCommand>) {
        self.update(chat, SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands)));
    }

    pub(super) fn show_config_options(&self, chat: &str, models: &ChatModels) {
        self.update(chat, SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(config_options::of(models))));
    }

    fn elicitation(&self) -> Option<&ElicitationCapabilities> {
        self.client.get()?.client_capabilities.elicitation.as_ref()
    }
}

#[async_trait]
impl Frontend for AcpFrontend {
    fn name(&self) -> &str {
        let info = self.client.get().and_then(|client| client.client_info.as_ref());
        info.map_or("editor", |info| &info.name)
    }

    fn show(&self, event: Event) {
        match event {
            Event::WaitingFor { servers } => self.notice(NoticeKind::Progress, format!("waiting for {servers}")),
            Event::Progress { call: None, params } => self.notice(NoticeKind::Progress, wording::progress(params)),
            Event::Progress { call: Some((chat, call)), params } => {
                self.update_running_call(chat, call, tool_calls::progress(call, &wording::progress(params)));
            }
            Event::ConfigError(error) => self.notice(NoticeKind::Warning, error.into()),
            Event::RuleNotSaved(error) => {
                self.notice(NoticeKind::Warning, format!("it is allowed for this chat only: {error:#}"));
            }
            Event::UserMessage { chat, text } => self.update(chat, SessionUpdate::UserMessageChunk(chunk(text))),
            Event::Turn { chat, update } => self.show_turn(chat, update),
            Event::Usage { chat, window, cost } => {
                let update = UsageUpdate::new(window.used as u64, window.size as u64);
                self.update(chat, SessionUpdate::UsageUpdate(update.cost(cost.map(|cost| Cost::new(cost, "USD")))));
            }
            Event::Run(event) => self.rpc.notify(RUN_EVENT, &event),
            Event::Gateway(event) => self.notice(NoticeKind::Event, wording::gateway_event(event, self.command_style)),
        }
    }

    async fn ready(&self) {
        self.rpc.wait_for_room().await;
    }

    async fn ask_permission(&self, question: PermissionQuestion<'_>) -> Option<Choice> {
        let request = permission::request(&question, !self.is_ours());
        let reply = self.rpc.request("session/request_permission", Json::of(&request)).await.ok()?;

        // The question has replaced the call's title.
        let PermissionQuestion { conversation, call, approval } = question;
        self.lengthen_title(conversation, call, &approval.tool.exposed, approval.arguments);
        Some(permission::choice(&request, decode(&reply).ok()?))
    }

    fn capabilities(&self) -> Json {
        self.elicitation().map_or(Json::EMPTY_OBJECT, |modes| Json::of(&json!({"elicitation": modes})))
    }

    /// ACP's elicitation is MCP's, with a session added.
    async fn elicit(&self, conversation: Option<&str>, server: &str, params: Json) -> Option<Result<Json, RpcError>> {
        self.elicitation()?;
        let mut request = json!({"mode": "form", "elicitationId": "1", "sessionId": conversation.unwrap_or_default()});
        for key in ["mode", "message", "requestedSchema", "url", "elicitationId"] {
            if let Some(value) = params.get(key) {
                request[key] = value.to_value_lossy();
            }
        }
        if self.is_ours() {
            request["_meta"] = json!({ASKING_SERVER: server});
        }
        let answer = self.rpc.request("elicitation/create", Json::of(&request)).await;
        Some(answer.map_err(|error| match error {
            RequestError::Answered(error) => RpcError::new(RpcError::INTERNAL, error.message),
            RequestError::Closed => RpcError::new(RpcError::INTERNAL, "the client has gone"),
        }))
    }
}

fn chunk(text: &str) -> ContentChunk {
    ContentChunk::new(text.into())
}
