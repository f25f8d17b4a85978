//! ACP sessions. Each is a stored chat, and has the chat's id.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::*;
use anyhow::{Context, Result};
use clotho_gateway_base::caller::CallerId;
use clotho_gateway_base::journal;
use clotho_gateway_core::{ApprovalMode, Grant, Session};
use clotho_gateway_engine::agent::{
    Chat, Ending, Model, Turn, TurnObserver, TurnOptions, expand_mentions, parts_of_block,
};
use clotho_shared::config::Config;
use clotho_shared::wire::{Chats, ChooseModel, ChosenModel, ContextUse, ListChats};
use clotho_shared::{UsageError, VERSION, bail_usage};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::AcpConnection;
use super::observer::AcpObserver;

const MAX_SESSIONS: usize = 1024;
static GRANT: LazyLock<Grant> = LazyLock::new(|| Grant::all(ApprovalMode::AskUser));

pub(super) struct AcpSession {
    pub(super) id: String,
    pub(super) session: Arc<Session>,
    /// The tools that the person has allowed, as `key__name`.
    pub(super) allowed: Mutex<HashMap<String, Span>>,
    cancel: Mutex<CancellationToken>,
}

#[derive(PartialEq)]
pub(super) enum Span {
    Chat,
    /// From the next turn on the config decides, so that a rule can be taken back there.
    Turn,
}

impl AcpSession {
    pub(super) fn new(id: String, session: Arc<Session>) -> Arc<Self> {
        Arc::new(Self { id, session, allowed: Mutex::default(), cancel: Mutex::default() })
    }
}

/// A session, and what cancels the turn that is about to begin in it.
pub(super) struct Armed(Arc<AcpSession>, CancellationToken);

impl AcpConnection {
    pub(super) fn initialize(&self, request: InitializeRequest) -> InitializeResponse {
        _ = self.introduction.set(request);
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(McpCapabilities::new().http(true).sse(true));
        InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .agent_info(Implementation::new("clotho", VERSION))
    }

    pub(super) async fn new_session(&self, request: NewSessionRequest) -> Result<NewSessionResponse> {
        let acp_session = self.open_session(journal::new_id(), request.cwd, &request.mcp_servers).await?;
        Ok(NewSessionResponse::new(acp_session.id.clone()))
    }

    pub(super) async fn load_session(self: &Arc<Self>, request: LoadSessionRequest) -> Result<LoadSessionResponse> {
        let (home, id) = (self.daemon.home.clone(), request.session_id.to_string());
        let history = tokio::task::spawn_blocking(move || Chat::history(&home, &id)).await??;
        // Our REPL comes back to a chat that may have had no message before the daemon restarted.
        if history.is_empty() && !self.is_ours() {
            bail_usage!("there is no chat {}", request.session_id);
        }
        let acp_session = self.open_session(request.session_id.to_string(), request.cwd, &request.mcp_servers).await?;
        AcpObserver::new(self, &acp_session).replay(&history);
        Ok(LoadSessionResponse::new())
    }

    pub(super) fn arm_cancel(&self, params: &Value) -> Option<Armed> {
        let acp_session = self.acp_session(params["sessionId"].as_str()?).ok()?;
        let cancel = acp_session.cancel.lock().clone();
        Some(Armed(acp_session, cancel))
    }

    pub(super) fn cancel(&self, id: &str) {
        if let Ok(acp_session) = self.acp_session(id) {
            std::mem::take(&mut *acp_session.cancel.lock()).cancel();
        }
    }

    pub(super) async fn prompt(
        self: &Arc<Self>,
        request: PromptRequest,
        armed: Option<Armed>,
    ) -> Result<PromptResponse> {
        let Armed(acp_session, cancel) = armed.ok_or_else(|| no_session(&request.session_id.to_string()))?;
        let (session, observer) = (&*acp_session.session, &AcpObserver::new(self, &acp_session));
        session.gateway.refresh(false).await;
        acp_session.allowed.lock().retain(|_, span| *span == Span::Chat);
        let model = &Model::require(session, &self.model_options.lock().clone())?;
        let mut message = Vec::new();
        for (index, block) in request.prompt.iter().enumerate() {
            match block {
                // Only what the person typed may pull things in, not what was piped or attached.
                ContentBlock::Text(typed) if index == 0 => {
                    let expanded = cancel
                        .run_until_cancelled(expand_mentions(session, &typed.text, &*observer.caller(None)))
                        .await;
                    message.extend(expanded.transpose()?.unwrap_or_default());
                }
                other => message.extend(parts_of_block(&json!(other))),
            }
        }
        let mut chat = Chat::open(session.gateway.home.as_ref(), &acp_session.id, &session.client.folder).await?;
        let turn = Turn { session, grant: &GRANT, model, observer, turn_options: &TurnOptions::default() };
        let ending = turn.run(&mut chat, message, &cancel).await?;
        observer.offer_prompts();
        Ok(PromptResponse::new(match ending {
            Ending::Done => StopReason::EndTurn,
            Ending::Cancelled => StopReason::Cancelled,
            Ending::OutOfSteps => StopReason::MaxTurnRequests,
            Ending::OutOfTokens => StopReason::MaxTokens,
            Ending::Refused => StopReason::Refusal,
        }))
    }

    pub(super) async fn choose_model(&self, request: ChooseModel) -> Result<ChosenModel> {
        let mut options = self.model_options.lock().clone();
        if request.profile.is_some() {
            (options.profile, options.model) = (request.profile, None);
        }
        let model = Model::choose(self.session().await?, &options)?;
        *self.model_options.lock() = options;
        Ok(ChosenModel { model: model.as_ref().map(Model::label) })
    }

    pub(super) async fn list_chats(&self, request: ListChats) -> Result<Chats> {
        let home = self.daemon.home.clone();
        Ok(Chats {
            chats: tokio::task::spawn_blocking(move || Chat::list(&home, &request.id_prefix, request.limit)).await?,
        })
    }

    pub(super) async fn measure_context(self: &Arc<Self>, id: &str, compact_first: bool) -> Result<ContextUse> {
        let acp_session = self.acp_session(id)?;
        let (session, observer) = (&*acp_session.session, &AcpObserver::new(self, &acp_session));
        session.wait_for_startup(clotho_gateway_core::STARTUP_TIMEOUT, |_| true, |names| self.waiting_for(names)).await;
        let model = &Model::require(session, &self.model_options.lock().clone())?;
        let mut chat = Chat::open(session.gateway.home.as_ref(), id, &session.client.folder).await?;
        let turn = Turn { session, grant: &GRANT, model, observer, turn_options: &TurnOptions::default() };
        if compact_first {
            turn.compact(&mut chat).await?;
        }
        Ok(turn.measure(&chat))
    }

    async fn open_session(&self, id: String, folder: PathBuf, servers: &[McpServer]) -> Result<Arc<AcpSession>> {
        anyhow::ensure!(self.sessions.lock().len() < MAX_SESSIONS, "a client may have {MAX_SESSIONS} sessions");
        if !folder.is_absolute() || !folder.is_dir() {
            bail_usage!("the session's cwd, {}, must be the full path of a folder", folder.display());
        }
        let session = if folder == self.client.folder && servers.is_empty() {
            self.session().await?.clone()
        } else {
            let client = clotho_gateway_core::Client {
                id: CallerId::unique(),
                folder,
                brought: as_config(servers)?,
                ..self.client.clone()
            };
            Session::open(&self.daemon.gateway, client).await?
        };
        let acp_session = AcpSession::new(id.clone(), session);
        self.sessions.lock().insert(id, acp_session.clone());
        Ok(acp_session)
    }

    fn acp_session(&self, id: &str) -> Result<Arc<AcpSession>> {
        Ok(self.sessions.lock().get(id).cloned().ok_or_else(|| no_session(id))?)
    }
}

fn no_session(id: &str) -> UsageError {
    UsageError(format!("there is no session {id}; open one with session/new or session/load"))
}

/// ACP's servers in our one config model. They differ only in having lists of names and values.
fn as_config(servers: &[McpServer]) -> Result<Config> {
    let mut entries = serde_json::Map::new();
    for server in servers {
        let mut entry = json!(server);
        for key in ["env", "headers"] {
            let pairs = entry[key]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|pair| Some((pair["name"].as_str()?, pair["value"].clone())));
            entry[key] = pairs.collect();
        }
        entry["_meta"].take();
        entries.insert(entry["name"].take().as_str().context("a server needs a name")?.into(), entry);
    }
    Ok(Config::parse("the editor's servers".as_ref(), &json!({"servers": entries}).to_string())?)
}
