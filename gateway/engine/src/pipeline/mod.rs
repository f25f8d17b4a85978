//! Pipelines: `verb args |> verb args`, in the language of toolflow-mcp, over a session's tools.
//!
//! `syntax` parses a script, and `plan` resolves every verb before any runs. `run` goes through the steps,
//! `execution` applies the limits, and `verbs` does the work. Every call goes through the door with the caller's
//! permissions.

mod execution;
mod jq;
mod pairs;
mod plan;
mod registry;
mod run;
mod select;
mod stdin;
mod syntax;
mod tool;
mod verbs;

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;

pub use jq::run_jq;
pub(crate) use registry::{outline, verbs};
pub(crate) use run::Input;
pub use run::Pipeline;
pub(crate) use syntax::parse;
pub use tool::definitions;
