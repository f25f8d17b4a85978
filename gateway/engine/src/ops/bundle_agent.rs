//! The turns of a bundle's agent. Its callers are remote, so they get the bundle's tools and skills and nothing else.

use std::time::Duration;

use anyhow::Result;
use clotho_gateway_base::caller::{Caller, Unattended};
use clotho_gateway_core::{ApprovalMode, Grant, Session};
use clotho_shared::bundle_agent::{AgentDefinition, InputRule};
use clotho_shared::skills::Skill;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Event, Frontend};
use crate::agent::{
    Chat, Ending, Model, ModelError, ModelErrorKind, Part, Persona, Reported, ToolUse, Tuning, Turn, TurnObserver,
    TurnOptions, Update,
};

/// Fewer than in a chat, since a caller is waiting and can try again itself.
const MODEL_RETRIES: usize = 2;

pub struct BundleAgent {
    model: Model,
    turn_options: TurnOptions,
    input_rules: Vec<InputRule>,
    /// A lasting problem is logged once.
    reported: Mutex<Reported>,
}

/// A conversation with the agent. It is only in memory.
#[derive(Default)]
pub struct AgentChat(Chat);

/// Whom one turn is for.
pub struct AgentTurn<'a> {
    pub session: &'a Session,
    /// What the caller has as an MCP client.
    pub grant: Grant,
    pub frontend: &'a dyn Frontend,
    pub cancel: &'a CancellationToken,
}

#[derive(Debug, thiserror::Error)]
pub enum RefusedMessage {
    #[error("the message is empty")]
    Empty,
    #[error("a message may be at most {0} bytes for this agent's model")]
    TooLong(usize),
    #[error("the message is refused by the agent's guardrail `{0}`")]
    Guardrail(String),
}

/// Why a turn failed, as far as a caller may know. A provider's own words, which may quote a part of the key or name
/// a private address, go only to the log.
#[derive(Debug, Clone, thiserror::Error)]
pub enum AgentFailure {
    #[error("the agent's model is busy; try again later")]
    ModelBusy(Option<Duration>),
    #[error("the agent's model cannot be reached; the server's log has the cause")]
    ModelUnreachable,
    #[error("the agent's model gave an error; the server's log has the cause")]
    ModelError,
    #[error("the conversation is too long for the agent's model; send less, or start a new session")]
    TooLong,
    #[error("the turn failed; the server's log has the cause")]
    Other,
}

impl BundleAgent {
    pub fn new(name: String, definition: AgentDefinition, max_steps: usize) -> Result<Self> {
        let AgentDefinition { prompt, model: chosen, variables, skills, input_rules } = definition;
        let mut model = Model::from_profile(chosen.profile, &variables)?;
        model.tuning = Tuning { temperature: chosen.temperature, top_p: chosen.top_p, retries: Some(MODEL_RETRIES) };

        let persona = Some(Persona { prompt, skills });
        let turn_options =
            TurnOptions { agent_name: Some(name), persona, max_steps: Some(max_steps), ..TurnOptions::default() };
        Ok(Self { model, turn_options, input_rules, reported: Mutex::default() })
    }

    pub fn name(&self) -> &str {
        self.turn_options.agent_name.as_deref().unwrap_or_default()
    }

    pub fn model_label(&self) -> String {
        self.model.label()
    }

    pub fn skills(&self) -> &[Skill] {
        self.turn_options.persona.as_ref().map_or(&[], |persona| &persona.skills)
    }

    pub fn check_message(&self, message: &str) -> Result<(), RefusedMessage> {
        if message.trim().is_empty() {
            return Err(RefusedMessage::Empty);
        }
        if message.len() > self.model.max_message() {
            return Err(RefusedMessage::TooLong(self.model.max_message()));
        }
        match self.input_rules.iter().find(|rule| rule.pattern.is_match(message)) {
            Some(rule) => Err(RefusedMessage::Guardrail(rule.name.clone())),
            None => Ok(()),
        }
    }

    /// The message is only text: nothing in it names a file, a resource or a command.
    pub async fn take_turn(
        &self,
        turn: AgentTurn<'_>,
        chat: &mut AgentChat,
        message: String,
    ) -> Result<Ending, AgentFailure> {
        let AgentTurn { session, grant, frontend, cancel } = turn;
        let grant = &without_builtins(grant);
        let observer = &AgentObserver { agent: self, session, frontend };
        let turn = Turn { session, grant, model: &self.model, observer, turn_options: &self.turn_options };
        let ending = turn.run(&mut chat.0, vec![Part::text(message)], cancel).await;
        chat.0.shrink();

        ending.map_err(|error| {
            tracing::warn!("a turn of the agent failed: {error:#}");
            match error.downcast_ref::<ModelError>().map(|error| error.kind) {
                Some(ModelErrorKind::Busy(wait)) => AgentFailure::ModelBusy(wait),
                Some(ModelErrorKind::Unreachable) => AgentFailure::ModelUnreachable,
                Some(ModelErrorKind::TooLong) => AgentFailure::TooLong,
                Some(ModelErrorKind::Final) => AgentFailure::ModelError,
                None => AgentFailure::Other,
            }
        })
    }
}

/// An MCP client has only the built-ins that its toolsets name.
fn without_builtins(mut grant: Grant) -> Grant {
    for toolset in [&mut grant.toolset].into_iter().chain(&mut grant.extra_toolsets) {
        Grant::remove_builtins(toolset);
    }
    Grant { approval: ApprovalMode::ClientAsks, ..grant }
}

struct AgentObserver<'a> {
    agent: &'a BundleAgent,
    session: &'a Session,
    frontend: &'a dyn Frontend,
}

impl TurnObserver for AgentObserver<'_> {
    fn show(&self, update: Update) {
        match update {
            Update::Warning(warning) => {
                let is_new = self.agent.reported.lock().add(&warning);
                if is_new {
                    tracing::warn!("the agent: {warning}");
                }
            }
            update => self.frontend.show(Event::Turn { chat: "", update }),
        }
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.frontend.ready()
    }

    fn caller(&self, _call: Option<&ToolUse>) -> Box<dyn Caller> {
        Box::new(Unattended { id: self.session.client.id, name: self.frontend.name().into(), activity: None })
    }
}
