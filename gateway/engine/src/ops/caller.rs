//! A frontend as the caller of a request, and what its user has allowed.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use clotho_gateway_base::caller::{Activity, Approval, Caller, CallerId, Verdict};
use clotho_gateway_core::{Session, ToolId};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Editor;
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Choice, Event, Operations, PermissionQuestion};

/// A chat or a run: the span for which a user can allow a tool.
pub(super) struct Conversation {
    pub(super) id: String,
    pub(super) session: Arc<Session>,
    /// Cancels the turns that have been asked for so far.
    pub(super) cancel: Mutex<CancellationToken>,
    allowed: Mutex<HashMap<ToolId, AllowedFor>>,
}

#[derive(PartialEq)]
enum AllowedFor {
    Conversation,
    /// From the next turn on the config decides, so that a rule can be taken back there.
    Turn,
}

impl Conversation {
    pub(super) fn new(id: String, session: Arc<Session>) -> Arc<Self> {
        Arc::new(Self { id, session, cancel: Mutex::default(), allowed: Mutex::default() })
    }

    pub(super) fn begin_turn(&self) {
        self.allowed.lock().retain(|_, span| *span == AllowedFor::Conversation);
    }
}

pub(super) struct FrontendCaller {
    operations: Arc<Operations>,
    name: String,
    conversation: Option<Arc<Conversation>>,
    call: Option<String>,
    activity: Option<Activity>,
}

impl Operations {
    /// For a request that the user typed, outside any turn.
    pub(super) fn direct_caller(self: &Arc<Self>) -> FrontendCaller {
        let name = format!("{} call", self.frontend.name());
        FrontendCaller { operations: self.clone(), name, conversation: None, call: None, activity: None }
    }

    /// For a request of a chat or a run, which the user may be asked about.
    pub(super) fn caller_in(
        self: &Arc<Self>,
        conversation: &Arc<Conversation>,
        label: &str,
        call: Option<String>,
        activity: Option<Activity>,
    ) -> FrontendCaller {
        let name = format!("{} {label}", self.frontend.name());
        FrontendCaller { operations: self.clone(), name, conversation: Some(conversation.clone()), call, activity }
    }

    fn allow_permanently(&self, tool: &str) -> Result<()> {
        let editor = Editor::config(&self.home()?.config())?;
        editor.set(&["permissions", "tool_overrides", &globset::escape(tool)], &"allow".into());
        editor.save()
    }
}

#[async_trait]
impl Caller for FrontendCaller {
    fn id(&self) -> CallerId {
        self.conversation.as_ref().map_or(self.operations.client.id, |conversation| conversation.session.client.id)
    }

    fn name(&self) -> &str {
        &self.name
    }

    async fn approve(&self, approval: Approval<'_>) -> Verdict {
        let Some(conversation) = &self.conversation else { return Verdict::NoUser };
        let operations = &self.operations;
        let tool = approval.tool;

        // The answer to an earlier question may cover this one.
        let _one_at_a_time = operations.question_lock.lock().await;
        if conversation.allowed.lock().contains_key(&ToolId::of(tool)) {
            return Verdict::Allowed;
        }

        let choices: &[Choice] = if approval.is_tool {
            &[Choice::Once, Choice::Chat, Choice::Always, Choice::Refuse]
        } else {
            &[Choice::Once, Choice::Chat, Choice::Refuse]
        };
        let call = self.call.as_deref().unwrap_or("attachment");
        let question = PermissionQuestion { conversation: &conversation.id, call, approval, choices };
        let span = match operations.frontend.ask_permission(question).await {
            None => return Verdict::NoUser,
            Some(Choice::Refuse) => return Verdict::Refused,
            Some(Choice::Once) => return Verdict::Allowed,
            Some(Choice::Chat) => AllowedFor::Conversation,
            Some(Choice::Always) => match run_blocking(|| operations.allow_permanently(&tool.qualified)) {
                Ok(()) => AllowedFor::Turn,
                Err(error) => {
                    operations.frontend.show(Event::RuleNotSaved(&error));
                    AllowedFor::Conversation
                }
            },
        };
        conversation.allowed.lock().insert(ToolId::of(tool), span);
        Verdict::Allowed
    }

    fn activity(&self) -> Option<&Activity> {
        self.activity.as_ref()
    }

    fn capabilities(&self) -> Json {
        self.operations.frontend.capabilities()
    }

    async fn answer(&self, method: &str, params: Json) -> Result<Json, RpcError> {
        if method == "elicitation/create" {
            let conversation = self.conversation.as_ref().map(|conversation| conversation.id.as_str());
            let _one_at_a_time = self.operations.question_lock.lock().await;
            if let Some(answer) = self.operations.frontend.elicit(conversation, params).await {
                return answer;
            }
        }
        Err(RpcError::new(RpcError::METHOD_NOT_FOUND, format!("there is no user here to answer {method}")))
    }

    fn waiting_for(&self, servers: &str) {
        self.operations.show_waiting(servers);
    }

    fn notify(&self, method: &str, params: Json) {
        if method == "notifications/progress" {
            let conversation = self.conversation.as_ref().map(|conversation| conversation.id.as_str());
            let call = conversation.zip(self.call.as_deref());
            self.operations.frontend.show(Event::Progress { call, params: &params });
        }
    }
}
