//! A turn's tools. `toolbox` offers them to the model and resolves each call, and `calls` runs it.
//!
//! The rest are the tools that only a turn has, and what watches a call while it runs.

pub(super) mod background;
mod background_command;
mod calls;
pub(super) mod chat_tools;
pub(super) mod page;
mod schema;
mod sub_agent;
pub(super) mod submission;
pub(super) mod toolbox;
pub(super) mod undo;
mod validator;
mod watcher;
