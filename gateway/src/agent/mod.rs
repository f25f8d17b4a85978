//! The turn loop: a model, a stored chat, and the tools of a view.

mod assignment;
mod briefing;
mod chat;
mod compaction;
mod content;
mod mentions;
mod model;
mod provider;
mod schema;
mod toolbox;
mod transcript;
mod turn;

pub(crate) use assignment::{Assignment, Submission};
pub(crate) use chat::Chat;
pub(crate) use content::parts_of_block;
pub(crate) use mentions::expand_mentions;
pub(crate) use model::{Model, Tuning};
pub(crate) use transcript::{Entry, Part, ToolUse, text_of};
pub(crate) use turn::{Audience, Ending, Turn, Update};
