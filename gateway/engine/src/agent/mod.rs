//! The turn loop: a model, a stored chat, and the tools of a session.

mod attachments;
mod calls;
mod chat;
mod chat_model;
mod compaction;
mod content;
mod file_mentions;
mod ledger;
mod mentions;
mod message;
mod model;
mod provider;
mod schema;
mod system_prompt;
mod tokens;
mod toolbox;
mod transcript;
mod turn;
mod turn_options;
mod update;
mod validator;

pub(crate) use chat::Chat;
pub(crate) use chat_model::ChatModel;
pub(crate) use ledger::{Ledger, UsageByModel, UsageFile};
pub(crate) use message::{read_message, typed_text};
pub(crate) use model::{Model, Tuning};
pub(crate) use tokens::TokenCounts;
pub(crate) use transcript::{Entry, Part, ToolUse, text_of};
pub use turn::Ending;
pub(crate) use turn::Turn;
pub(crate) use turn_options::{Submission, TurnOptions};
pub(crate) use update::TurnObserver;
pub use update::{TurnWarning, Update};
