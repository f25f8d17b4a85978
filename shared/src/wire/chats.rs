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
    #[serde(default)]
    pub source: ChatSource,
    /// Why it cannot be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Whose file a chat is in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatSource {
    #[default]
    Clotho,
    PythonClotho,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadChat {
    pub chat: String,
    /// 0, or the `next` of the page before.
    pub cursor: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChatPage {
    pub chat: ChatInfo,
    pub messages: Vec<ChatMessage>,
    /// What could not be read, and is left out.
    pub problems: Vec<String>,
    pub next: Option<u64>,
}

/// Images are only counted.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum ChatMessage {
    User {
        text: String,
        /// The text of the files and resources that it mentioned.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        attached: String,
        images: usize,
    },
    Assistant {
        text: String,
        /// As much of it as the provider gave as text.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        thinking: String,
        model: String,
        calls: Vec<ChatCall>,
    },
    Result {
        /// That of its call.
        id: String,
        text: String,
        is_error: bool,
        images: usize,
    },
    /// From here on, the model got this in place of the older messages.
    Summary { text: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChatCall {
    pub id: String,
    pub name: String,
    pub arguments: serde_json::Value,
    /// Only in a [`Transcript`], where a result is not a message of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<ChatCallResult>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChatCallResult {
    pub text: String,
    pub is_error: bool,
    pub images: usize,
}

/// Asks for one screen's worth of a chat.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReadTranscript {
    pub chat: String,
    #[serde(default)]
    pub part: TranscriptPart,
}

/// A position is 0, or the `earlier` or `later` of another part.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TranscriptPart {
    #[default]
    Latest,
    Before(u64),
    From(u64),
    /// What surrounds the first match of a text, or the latest part if there is none.
    Around(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Transcript {
    pub chat: ChatInfo,
    /// The shell command that resumes it.
    pub resume: String,
    pub messages: Vec<TranscriptMessage>,
    /// Where this part begins, if there is more before it.
    pub earlier: Option<u64>,
    /// Where the next part begins.
    pub later: Option<u64>,
    /// The position of the message that has the match.
    pub found: Option<u64>,
    /// What could not be read, and is left out.
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TranscriptMessage {
    pub position: u64,
    pub message: ChatMessage,
}

/// Asks for one page of the chats, the latest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct BrowseChats {
    /// Only chats that have this text, or whose id starts with it. If it is blank, all of them.
    #[serde(default)]
    pub text: String,
    /// The first is 0.
    #[serde(default)]
    pub page: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChatListing {
    /// An `excerpt` is empty unless the chat was found by its text.
    pub chats: Vec<ChatMatch>,
    pub has_more: bool,
    /// The chats that could not be searched.
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SearchChats {
    pub text: String,
    pub limit: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChatMatches {
    pub matches: Vec<ChatMatch>,
    /// The chats that could not be searched.
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChatMatch {
    #[serde(flatten)]
    pub chat: ChatInfo,
    /// Its first match, with some of the text around that.
    pub excerpt: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DeleteChat {
    pub chat: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DeletedChat {
    /// Python Clotho's file of the chat, which is left as it is.
    pub original: Option<String>,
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

/// Where the text of a message comes from, which decides what an `@file` in it may do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The user's own words, so naming a file is permission to read it.
    Typed,
    /// A user sends it, but someone else may have written it.
    Pasted,
    /// Someone else may have written it, and a program reads the output.
    #[default]
    Script,
}

/// The key in the `_meta` of a refused permission request that has the user's sentence for the model.
pub const REFUSAL_MESSAGE: &str = "clotho/message";

/// The key in the `_meta` of an elicitation that names the server which asks.
pub const ASKING_SERVER: &str = "clotho/server";

/// Asks which model this client's turns use, after switching to `profile` if one is given.
#[derive(Debug, Serialize, Deserialize)]
pub struct ChooseModel {
    pub profile: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChosenModel {
    /// `provider/model`, or `None` if no model is set up.
    pub model: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ListChats {
    /// Only chats that were started in this folder.
    pub folder: Option<String>,
    /// Only chats whose id starts with this.
    pub id_prefix: String,
    pub limit: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Chats {
    pub chats: Vec<ChatInfo>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MeasureContext {
    pub chat: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Compact {
    pub chat: String,
}
