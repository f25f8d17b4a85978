//! ACP sessions. Each is a stored chat, and has the chat's id.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::*;
use anyhow::{Context, Result};
use clotho_gateway_base::caller::CallerId;
use clotho_gateway_base::journal;
use clotho_gateway_core::{Asking, Grant, View};
use clotho_gateway_engine::agent::{Assignment, Audience, Chat, Ending, Model, Turn, expand_mentions, parts_of_block};
use clotho_shared::config::Config;
use clotho_shared::wire::{Chats, ChooseModel, ChosenModel, ContextUse, ListChats};
use clotho_shared::{UsageError, VERSION, bail_usage};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Peer;
use super::audience::AcpAudience;

const MAX_SESSIONS: usize = 1024;
static GRANT: LazyLock<Grant> = LazyLock::new(|| Grant::everything(Asking::AskThePerson));

pub(super) struct Session {
    pub(super) id: String,
    pub(super) view: Arc<View>,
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

impl Session {
    pub(super) fn new(id: String, view: Arc<View>) -> Arc<Self> {
        Arc::new(Self { id, view, allowed: Mutex::default(), cancel: Mutex::default() })
    }
}

/// A session, and what cancels the turn that is about to begin in it.
pub(super) struct Armed(Arc<Session>, CancellationToken);

impl Peer {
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
        let session = self.open_session(journal::new_id(), request.cwd, &request.mcp_servers).await?;
        Ok(NewSessionResponse::new(session.id.clone()))
    }

    pub(super) async fn load_session(self: &Arc<Self>, request: LoadSessionRequest) -> Result<LoadSessionResponse> {
        let (home, id) = (self.daemon.home.clone(), request.session_id.to_string());
        let history = tokio::task::spawn_blocking(move || Chat::history(&home, &id)).await??;
        // Our REPL comes back to a chat that may have had no message before the daemon restarted.
        if history.is_empty() && !self.is_ours() {
            bail_usage!("there is no chat {}", request.session_id);
        }
        let session = self.open_session(request.session_id.to_string(), request.cwd, &request.mcp_servers).await?;
        AcpAudience::new(self, &session).replay(&history);
        Ok(LoadSessionResponse::new())
    }

    pub(super) fn arm_cancel(&self, params: &Value) -> Option<Armed> {
        let session = self.session(params["sessionId"].as_str()?).ok()?;
        let cancel = session.cancel.lock().clone();
        Some(Armed(session, cancel))
    }

    pub(super) fn cancel(&self, id: &str) {
        if let Ok(session) = self.session(id) {
            std::mem::take(&mut *session.cancel.lock()).cancel();
        }
    }

    pub(super) async fn prompt(
        self: &Arc<Self>,
        request: PromptRequest,
        armed: Option<Armed>,
    ) -> Result<PromptResponse> {
        let Armed(session, cancel) = armed.ok_or_else(|| no_session(&request.session_id.to_string()))?;
        let (view, audience) = (&*session.view, &AcpAudience::new(self, &session));
        view.hub.refresh(false).await;
        session.allowed.lock().retain(|_, span| *span == Span::Chat);
        let model = &Model::require(view, &self.model_options.lock().clone())?;
        let mut message = Vec::new();
        for (index, block) in request.prompt.iter().enumerate() {
            match block {
                // Only what the person typed may pull things in, not what was piped or attached.
                ContentBlock::Text(typed) if index == 0 => {
                    let expanded =
                        cancel.run_until_cancelled(expand_mentions(view, &typed.text, &*audience.caller(None))).await;
                    message.extend(expanded.transpose()?.unwrap_or_default());
                }
                other => message.extend(parts_of_block(&json!(other))),
            }
        }
        let mut chat = Chat::open(view.hub.home.as_ref(), &session.id, &view.client.folder).await?;
        let turn = Turn { view, grant: &GRANT, model, audience, assignment: &Assignment::default() };
        let ending = turn.run(&mut chat, message, &cancel).await?;
        audience.offer_prompts();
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
        let model = Model::choose(self.view().await?, &options)?;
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
        let session = self.session(id)?;
        let (view, audience) = (&*session.view, &AcpAudience::new(self, &session));
        view.settle(clotho_gateway_core::STARTUP_PATIENCE, |_| true, |names| self.waiting_for(names)).await;
        let model = &Model::require(view, &self.model_options.lock().clone())?;
        let mut chat = Chat::open(view.hub.home.as_ref(), id, &view.client.folder).await?;
        let turn = Turn { view, grant: &GRANT, model, audience, assignment: &Assignment::default() };
        if compact_first {
            turn.compact(&mut chat).await?;
        }
        Ok(turn.measure(&chat))
    }

    async fn open_session(&self, id: String, folder: PathBuf, servers: &[McpServer]) -> Result<Arc<Session>> {
        anyhow::ensure!(self.sessions.lock().len() < MAX_SESSIONS, "a client may have {MAX_SESSIONS} sessions");
        if !folder.is_absolute() || !folder.is_dir() {
            bail_usage!("the session's cwd, {}, must be the full path of a folder", folder.display());
        }
        let view = if folder == self.client.folder && servers.is_empty() {
            self.view().await?.clone()
        } else {
            let client =
                clotho_gateway_core::Client { id: CallerId::unique(), folder, brought: as_config(servers)?, ..self.client.clone() };
            View::open(&self.daemon.hub, client).await?
        };
        let session = Session::new(id.clone(), view);
        self.sessions.lock().insert(id, session.clone());
        Ok(session)
    }

    fn session(&self, id: &str) -> Result<Arc<Session>> {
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
