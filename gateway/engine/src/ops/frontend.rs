//! How an operation reaches whoever asked for it.

use async_trait::async_trait;
use clotho_gateway_base::caller::Approval;
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;
use clotho_shared::wire::{RunEvent, WindowUse};

use crate::agent::Update;

/// Something that happens during an operation. The frontend puts it into words.
pub enum Event<'a> {
    WaitingFor {
        servers: &'a str,
    },
    /// A server's progress notification. `call` has the ids of the conversation and the call that it is about.
    Progress {
        call: Option<(&'a str, &'a str)>,
        params: &'a Json,
    },
    /// A broken config file, or a rule that matches nothing.
    ConfigError(&'a str),
    /// The user said "always", but the rule could not be saved, so it holds for this chat only.
    RuleNotSaved(&'a anyhow::Error),
    /// A message of the user's, in a saved chat that is being shown again.
    UserMessage {
        chat: &'a str,
        text: &'a str,
    },
    Turn {
        chat: &'a str,
        update: Update<'a>,
    },
    /// After each answer. `cost` is that of the whole chat in dollars, if it is known in full.
    Usage {
        chat: &'a str,
        window: WindowUse,
        cost: Option<f64>,
    },
    Run(RunEvent),
    Gateway(clotho_gateway_upstream::Event),
}

pub struct PermissionQuestion<'a> {
    /// The id of the chat, or of the run's stand-alone conversation.
    pub conversation: &'a str,
    pub call: &'a str,
    pub approval: &'a Approval<'a>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Choice {
    Once,
    /// What the approval offers, for this chat.
    Chat,
    /// Saves the rules that the approval offers.
    Always,
    Refuse {
        message: Option<String>,
    },
}

#[async_trait]
pub trait Frontend: Send + Sync {
    /// The client's name, for the call log.
    fn name(&self) -> &str;

    fn show(&self, event: Event);

    /// Returns once it can take more events. Work that makes many waits here, so a slow reader slows it down.
    async fn ready(&self) {}

    /// `None` if there is no user to ask.
    async fn ask_permission(&self, _question: PermissionQuestion<'_>) -> Option<Choice> {
        None
    }

    /// What [`Frontend::elicit`] can do, as MCP client capabilities.
    fn capabilities(&self) -> Json {
        Json::EMPTY_OBJECT
    }

    /// Puts a server's `elicitation/create` to the user. `None` if there is no user to ask.
    async fn elicit(
        &self,
        _conversation: Option<&str>,
        _server: &str,
        _params: Json,
    ) -> Option<Result<Json, RpcError>> {
        None
    }
}
