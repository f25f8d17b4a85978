//! The turn loop: a model, a stored chat, and the tools of a view.

mod chat;
mod compaction;
mod content;
mod mentions;
mod model;
mod provider;
mod schema;
mod system_prompt;
mod toolbox;
mod transcript;
mod turn;
mod turn_options;

pub use chat::Chat;
pub use content::parts_of_block;
pub use mentions::expand_mentions;
pub use model::{Model, Tuning};
pub use transcript::{Entry, Part, ToolUse, text_of};
pub use turn::{Ending, Turn, TurnObserver, Update};
pub use turn_options::{Submission, TurnOptions};
