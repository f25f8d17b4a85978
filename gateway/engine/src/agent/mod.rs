//! The turn loop: a model, a stored chat, and the tools of a session.

mod chat;
mod chat_model;
mod compaction;
mod content;
mod instructions;
mod ledger;
mod message;
mod model;
mod provider;
mod reported;
mod saved;
mod spans;
mod tokens;
mod tools;
mod transcript;
mod turn;
mod turn_options;
mod update;

pub(crate) use chat::Chat;
pub(crate) use chat_model::ChatModel;
pub(crate) use instructions::persona::Persona;
pub(crate) use instructions::skills::UNTRUSTED as UNTRUSTED_SKILL;
pub(crate) use ledger::{Ledger, Spending, UsageByModel, UsageFile};
pub(crate) use message::{read_message, typed_text};
pub(crate) use model::{Model, Tuning};
#[cfg(feature = "fuzzing")]
pub use provider::fuzz::fuzz_provider;
pub(crate) use provider::{ErrorKind as ModelErrorKind, ModelError};
pub(crate) use reported::Reported;
pub(crate) use saved::{SavedChat, SearchCache};
pub(crate) use tokens::TokenCounts;
pub(crate) use tools::background::BackgroundCommands;
pub(crate) use tools::chat_tools::ChatTools;
pub(crate) use tools::submission::Submission;
pub(crate) use tools::toolbox::{BUILT_IN, tokens_of_tool};
pub(crate) use tools::undo::UndoLog;
pub(crate) use transcript::{Entry, Part, ToolUse, text_of};
pub use turn::Ending;
pub(crate) use turn::Turn;
pub(crate) use turn_options::TurnOptions;
pub(crate) use update::TurnObserver;
pub use update::{TurnWarning, Update};
