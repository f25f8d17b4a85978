//! Saved chats, and the model of each.

use serde::{Deserialize, Serialize};

use super::Usage;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChatInfo {
    pub id: String,
    /// The start of its first message.
    pub title: String,
    pub folder: String,
    /// In RFC 3339.
    pub updated: String,
    /// Null if it is unknown.
    #[serde(default)]
    pub usage: Option<Usage>,
}

/// Asks which model a chat uses, after switching it to `name` if that is given.
#[derive(Debug, Serialize, Deserialize)]
pub struct ChooseChatModel {
    pub chat: String,
    /// A profile, or `provider/model`.
    pub name: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChatModels {
    /// What the next turn uses. Absent if no model can be used.
    pub current: Option<ModelChoice>,
    /// Why no model can be used, or why it is not the one that the chat had.
    pub problem: Option<String>,
    /// Whether a new chat would get the same one.
    pub is_default: bool,
    /// One for each profile.
    pub choices: Vec<ModelChoice>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelChoice {
    /// `provider/model`.
    pub model: String,
    pub profile: Option<String>,
}

impl std::fmt::Display for ModelChoice {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.profile {
            Some(profile) => write!(formatter, "{} (profile {profile})", self.model),
            None => formatter.write_str(&self.model),
        }
    }
}
