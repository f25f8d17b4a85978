//! ACP's own requests. An ACP session is a saved chat, and has the chat's id.

use std::path::PathBuf;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::*;
use anyhow::{Context, Result};
use clotho_gateway_engine::Ending;
use clotho_gateway_engine::ops::{ChatPlace, PendingTurn};
use clotho_shared::config::Config;
use clotho_shared::json::Json;
use clotho_shared::wire::{GetTurnUsage, REPLAY_HISTORY};
use clotho_shared::{VERSION, bail_usage};
use serde_json::{Map, Value, json};

use super::requests::encode;
use super::{AcpConnection, decode};

pub(super) struct QueuedPrompt {
    turn: PendingTurn,
    blocks: Vec<Value>,
}

impl AcpConnection {
    pub(super) fn initialize(&self, params: &Json) -> Result<Json> {
        self.frontend.set_client(decode(params)?);
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .session_capabilities(SessionCapabilities::new().close(SessionCloseCapabilities::new()))
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(McpCapabilities::new().http(true).sse(true));
        let response = InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .agent_info(Implementation::new("clotho", VERSION));
        encode(response)
    }

    pub(super) async fn new_session(&self, request: NewSessionRequest) -> Result<NewSessionResponse> {
        let id = self.operations.new_chat(place_of(request.cwd, &request.mcp_servers)?).await?;
        Ok(NewSessionResponse::new(id))
    }

    pub(super) async fn load_session(&self, request: LoadSessionRequest) -> Result<LoadSessionResponse> {
        let id = request.session_id.to_string();
        let is_saved = self.operations.is_chat_saved(&id)?;
        // Our REPL comes back to a chat that may have had no message before the daemon restarted.
        if !is_saved && !self.frontend.is_ours() {
            bail_usage!("there is no chat {id}");
        }
        self.operations.open_chat(&id, place_of(request.cwd, &request.mcp_servers)?).await?;

        let wants_history = request.meta.is_none_or(|meta| meta.get(REPLAY_HISTORY) != Some(&Value::Bool(false)));
        if is_saved && wants_history {
            self.operations.show_history(&id).await?;
        }
        Ok(LoadSessionResponse::new())
    }

    pub(super) fn close_session(&self, request: &CloseSessionRequest) -> CloseSessionResponse {
        self.operations.close_chat(&request.session_id.to_string());
        CloseSessionResponse::new()
    }

    pub(super) fn queue_turn(&self, params: &Json) -> Result<QueuedPrompt> {
        let request: PromptRequest = decode(params)?;
        let turn = self.operations.queue_turn(&request.session_id.to_string())?;
        // ACP's content blocks are MCP's.
        Ok(QueuedPrompt { turn, blocks: request.prompt.iter().map(|block| json!(block)).collect() })
    }

    pub(super) async fn prompt(&self, prompt: QueuedPrompt) -> Result<Json> {
        let chat = prompt.turn.chat().to_owned();
        let reason = match self.operations.take_turn(prompt.turn, &prompt.blocks).await? {
            Ending::Done => StopReason::EndTurn,
            Ending::Cancelled => StopReason::Cancelled,
            Ending::OutOfSteps => StopReason::MaxTurnRequests,
            Ending::OutOfTokens => StopReason::MaxTokens,
            Ending::Refused => StopReason::Refusal,
        };
        encode(self.with_usage(PromptResponse::new(reason), chat))
    }

    /// The field is not stable in ACP yet. It has no way to say that a count is partial, so such a one is left out.
    fn with_usage(&self, response: PromptResponse, chat: String) -> Value {
        let mut response = json!(response);
        let turn = self.operations.turn_usage(&GetTurnUsage { chat }).ok().and_then(|last| last.turn);
        if let Some(usage) = turn.map(|turn| turn.usage).filter(|usage| usage.unreported == 0) {
            response["usage"] = json!({
                "totalTokens": usage.total(),
                "inputTokens": usage.input,
                "outputTokens": usage.output,
                "cachedReadTokens": usage.cached,
            });
        }
        response
    }

    pub(super) fn cancel(&self, params: &Json) {
        match decode::<CancelNotification>(params) {
            Ok(cancel) => self.operations.cancel_turns(&cancel.session_id.to_string()),
            Err(error) => tracing::info!("ignored a session/cancel: {error}"),
        }
    }
}

/// ACP's servers in our one config model. They differ only in having lists of names and values.
fn place_of(folder: PathBuf, servers: &[McpServer]) -> Result<ChatPlace> {
    let mut entries = Map::new();
    for server in servers {
        let mut entry = json!(server);
        for key in ["env", "headers"] {
            let pairs = entry[key].as_array().into_iter().flatten();
            entry[key] = pairs.filter_map(|pair| Some((pair["name"].as_str()?, pair["value"].clone()))).collect();
        }
        entry["_meta"].take();
        entries.insert(entry["name"].take().as_str().context("a server needs a name")?.into(), entry);
    }
    let config = Config::parse("the editor's servers".as_ref(), &json!({"servers": entries}).to_string())?;
    Ok(ChatPlace { folder, config })
}
