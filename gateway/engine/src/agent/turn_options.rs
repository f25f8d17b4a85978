//! What sets a chat's, a workflow's and a bundle's turns apart.

use anyhow::Result;
use clotho_gateway_core::Output;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::validator::Validator;
use super::{ChatTools, Persona};

#[derive(Default)]
pub(crate) struct TurnOptions {
    /// What traces call the agent.
    pub agent_name: Option<String>,
    /// Added to the system prompt.
    pub role: Option<String>,
    pub max_steps: Option<usize>,
    pub submission: Option<Submission>,
    pub chat_tools: Option<ChatTools>,
    /// Takes the place of our own system prompt, and of all that the session's folder and the home would add to it.
    pub persona: Option<Persona>,
}

impl TurnOptions {
    /// Whether the model talks with the user, as a sub-agent or a workflow's agent does not.
    pub(super) fn is_users_chat(&self) -> bool {
        self.chat_tools.as_ref().is_some_and(|tools| tools.depth == 0)
    }
}

/// The structured result that the model must submit. The first valid one ends the turn.
pub(crate) struct Submission {
    pub(super) schema: Value,
    validator: Validator,
    result: Mutex<Option<Value>>,
}

impl Submission {
    pub(super) const TOOL: &str = "submit_result";

    pub(crate) fn new(schema: &Value) -> Result<Self> {
        let validator = Validator::new(schema)?;
        Ok(Self { schema: schema.clone(), validator, result: Mutex::default() })
    }

    pub(crate) fn result(&self) -> Option<Value> {
        self.result.lock().clone()
    }

    pub(super) fn submit(&self, result: Value) -> Output {
        let errors = self.validator.errors(&result);
        if !errors.is_empty() {
            return Output::failure(json!({"status": "error", "message": errors.join("; ")}).to_string());
        }

        self.result.lock().get_or_insert(result);
        Output::text(r#"{"status":"ok"}"#)
    }
}
