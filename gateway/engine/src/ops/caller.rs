//! A frontend as the caller of a request.

use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use clotho_gateway_base::caller::{Activity, Approval, Caller, CallerId, Offer, TASK_STATUS, Verdict};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Editor;
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;

use super::allowances::Lifetime;
use super::conversation::Conversation;
use super::{Choice, Event, Operations, PermissionQuestion};

pub(super) struct FrontendCaller {
    operations: Arc<Operations>,
    name: String,
    conversation: Option<Arc<Conversation>>,
    call: Option<String>,
    activity: Option<Activity>,
}

impl Operations {
    /// For a request that the user typed, outside any turn. The call log names the `command`.
    pub(super) fn direct_caller(self: &Arc<Self>, command: &str) -> FrontendCaller {
        let name = format!("{} {command}", self.frontend.name());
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

    fn allow_permanently(&self, offer: &Offer) -> Result<()> {
        let Offer::Rules { rules, .. } = offer else { bail!("no rule covers this call") };
        let editor = Editor::config(&self.home()?.config())?;
        for rule in rules {
            editor.set(&["permissions", "tool_overrides", rule.as_str()], &"allow".into());
        }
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

        // The answer to an earlier question may cover this one.
        let _one_at_a_time = operations.question_lock.lock().await;
        if conversation.allowed.lock().cover(&approval) {
            return Verdict::Allowed;
        }

        let call = self.call.as_deref().unwrap_or("attachment");
        let question = PermissionQuestion { conversation: &conversation.id, call, approval: &approval };
        let lifetime = match operations.frontend.ask_permission(question).await {
            None => return Verdict::NoUser,
            Some(Choice::Refuse { message }) => return Verdict::Refused { message },
            Some(Choice::Once) => return Verdict::Allowed,
            Some(Choice::Chat) => Lifetime::Conversation,
            Some(Choice::Always) => match run_blocking(|| operations.allow_permanently(&approval.offer)) {
                Ok(()) => Lifetime::Turn,
                Err(error) => {
                    operations.frontend.show(Event::RuleNotSaved(&error));
                    Lifetime::Conversation
                }
            },
        };
        conversation.allowed.lock().add(&approval, lifetime);
        Verdict::Allowed
    }

    fn activity(&self) -> Option<&Activity> {
        self.activity.as_ref()
    }

    fn capabilities(&self) -> Json {
        self.operations.frontend.capabilities()
    }

    async fn answer_server(&self, server: &str, method: &str, params: Json) -> Result<Json, RpcError> {
        if method == "elicitation/create" {
            let conversation = self.conversation.as_ref().map(|conversation| conversation.id.as_str());
            let _one_at_a_time = self.operations.question_lock.lock().await;
            if let Some(answer) = self.operations.frontend.elicit(conversation, server, params).await {
                return answer;
            }
        }
        Err(RpcError::new(RpcError::METHOD_NOT_FOUND, format!("there is no user here to answer {method}")))
    }

    fn waiting_for(&self, servers: &str) {
        self.operations.show_waiting(servers);
    }

    fn notify(&self, method: &str, params: Json) {
        if method == "notifications/progress" || (method == TASK_STATUS && params.get("message").is_some()) {
            let conversation = self.conversation.as_ref().map(|conversation| conversation.id.as_str());
            let call = conversation.zip(self.call.as_deref());
            self.operations.frontend.show(Event::Progress { call, params: &params });
        }
    }
}
