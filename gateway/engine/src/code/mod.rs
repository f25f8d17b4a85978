//! Code mode: JavaScript that calls tools, of which only the returned value and the logs come back.
//!
//! `source` finds the function in what was written. `interpreter` runs it in QuickJS, in a process of its own, with the
//! files of `runtime/` around it. `run` is the daemon's side: it reads that process's `messages` and trusts none of them,
//! and `calls` sends each call through the door with the caller's rights, with its `questions` one at a time. `failure`
//! and `report` say how it ended.

mod calls;
mod failure;
mod interpreter;
mod limits;
mod messages;
mod questions;
mod report;
mod run;
mod source;
mod tool;

pub use interpreter::{SUBCOMMAND, run_interpreter};
pub(crate) use run::Script;
pub use tool::{definition, run_as_tool};
