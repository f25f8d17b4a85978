//! Opening, listing and closing sessions. An ACP session is a saved chat, and has the chat's id.

use std::path::PathBuf;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::*;
use anyhow::{Context, Result};
use clotho_gateway_engine::ops::ChatPlace;
use clotho_shared::config::Config;
use clotho_shared::json::Json;
use clotho_shared::wire::{ChatInfo, DeleteChat, ListChats, REPLAY_HISTORY};
use clotho_shared::{VERSION, bail_usage, files};
use serde_json::{Map, Value, json};

use super::AcpConnection;
use clotho_gateway_engine::requests::{decode, encode};

const PAGE_SIZE: usize = 100;

impl AcpConnection {
    pub(super) fn initialize(&self, params: &Json) -> Result<Json> {
        self.frontend.set_client(decode(params)?);
        let sessions = SessionCapabilities::new()
            .list(SessionListCapabilities::new())
            .resume(SessionResumeCapabilities::new())
            .close(SessionCloseCapabilities::new())
            .delete(SessionDeleteCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .session_capabilities(sessions)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(McpCapabilities::new().http(true).sse(true));
        let response = InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .agent_info(Implementation::new("clotho", VERSION));
        encode(response)
    }

    pub(super) async fn new_session(&self, request: NewSessionRequest) -> Result<NewSessionResponse> {
        let id = self.operations.new_chat(place_of(request.cwd, &request.mcp_servers)?).await?;
        let options = self.config_options(&id).await;
        Ok(NewSessionResponse::new(id).config_options(options))
    }

    pub(super) async fn load_session(&self, request: LoadSessionRequest) -> Result<LoadSessionResponse> {
        let id = request.session_id.to_string();
        let is_saved = self.reopen(&id, place_of(request.cwd, &request.mcp_servers)?).await?;

        let wants_history = request.meta.is_none_or(|meta| meta.get(REPLAY_HISTORY) != Some(&Value::Bool(false)));
        if is_saved && wants_history {
            self.operations.show_history(&id).await?;
        }
        Ok(LoadSessionResponse::new().config_options(self.config_options(&id).await))
    }

    pub(super) async fn resume_session(&self, request: ResumeSessionRequest) -> Result<ResumeSessionResponse> {
        let id = request.session_id.to_string();
        self.reopen(&id, place_of(request.cwd, &request.mcp_servers)?).await?;
        Ok(ResumeSessionResponse::new().config_options(self.config_options(&id).await))
    }

    /// Returns whether the chat is saved.
    async fn reopen(&self, id: &str, place: ChatPlace) -> Result<bool> {
        let is_saved = self.operations.is_chat_saved(id)?;
        // Our REPL comes back to a chat that may have had no message before the daemon restarted.
        if !is_saved && !self.frontend.is_ours() {
            bail_usage!("there is no chat {id}");
        }
        self.operations.open_chat(id, place).await?;
        Ok(is_saved)
    }

    /// A cursor is the number of chats on the pages before.
    pub(super) async fn list_sessions(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
        let Ok(skipped) = request.cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>()) else {
            bail_usage!("the cursor is not one that session/list gave");
        };
        let page_end = skipped.saturating_add(PAGE_SIZE);
        let folder = request.cwd.map(|folder| folder.display().to_string());
        let listing = ListChats { folder, limit: page_end.saturating_add(1), ..ListChats::default() };
        let chats = self.operations.list_chats(listing).await?.chats;

        let next_cursor = (chats.len() > page_end).then(|| page_end.to_string());
        let page = chats.into_iter().skip(skipped).take(PAGE_SIZE).map(session_info);
        Ok(ListSessionsResponse::new(page.collect()).next_cursor(next_cursor))
    }

    pub(super) async fn delete_session(&self, request: DeleteSessionRequest) -> Result<DeleteSessionResponse> {
        let chat = request.session_id.to_string();
        // ACP asks for success where there is nothing to delete.
        if self.operations.is_chat_saved(&chat)? {
            self.operations.delete_chat(DeleteChat { chat }).await?;
        }
        Ok(DeleteSessionResponse::new())
    }

    pub(super) fn close_session(&self, request: &CloseSessionRequest) -> CloseSessionResponse {
        self.operations.close_chat(&request.session_id.to_string());
        CloseSessionResponse::new()
    }
}

fn session_info(chat: ChatInfo) -> SessionInfo {
    // Python Clotho's chats have no folder, and ACP needs one.
    let folder = if chat.folder.is_empty() { files::user_folder().unwrap_or_default() } else { chat.folder.into() };
    SessionInfo::new(chat.id, folder).title(chat.title).updated_at(chat.updated)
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
