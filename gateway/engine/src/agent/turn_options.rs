//! What sets a chat's, a workflow's and a bundle's turns apart.

use super::{ChatTools, Persona, Submission};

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
