//! Pipelines: `verb args |> verb args`, in the language of toolflow-mcp, over a view's tools.
//!
//! `syntax` reads a script, `plan` finds every verb before any runs, and `run` takes each step
//! through the one door with its caller's rights.

mod execution;
mod jq;
mod plan;
mod registry;
mod run;
mod select;
mod syntax;
mod tool;
mod verbs;

pub use jq::run_jq;
pub(crate) use registry::{outline, verbs};
pub use run::Pipeline;
pub(crate) use syntax::parse;
pub use tool::definitions;
pub use verbs::value_of;

const MAX_VALUE: usize = 16 << 20;

fn too_large() -> anyhow::Error {
    anyhow::anyhow!("the value is larger than the limit of {} MiB", MAX_VALUE >> 20)
}
