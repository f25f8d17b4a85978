//! What runs on top of the door: pipelines, chats and workflows, and the operations that start them.
//!
//! A module uses only those that are declared before it.

// Answers that are kept until their files change.
mod file_cache;

// The calls that pipelines and JavaScript make.
mod script_calls;

// `verb args |> verb args`.
mod pipeline;

// JavaScript that calls tools.
pub mod code;

// Turns and saved chats.
mod agent;

// The workflow document, its checks and its runner.
mod workflow;

// Each run's own task.
mod runs;

// Prompts and workflows on a schedule.
mod jobs;

// Pages and sums of the call log.
mod call_history;

// Deletes old chats, runs and results.
mod retention;

// From a registry's entry or a file to a server in the config.
mod install;

// Everything that a user can ask for, independent of any protocol.
pub mod ops;

// From a request's name to its operation.
pub mod requests;

pub use agent::{Ending, TurnWarning, Update};
pub use jobs::Scheduler;
pub use pipeline::{Pipeline, definitions as pipeline_tools, run_jq};
pub use retention::delete_expired_files;
pub use script_calls::value_of;

#[cfg(feature = "fuzzing")]
pub use self::{
    agent::fuzz_provider,
    install::fuzz::{fuzz_mcpb, fuzz_server_json},
    pipeline::fuzz::fuzz_pipeline,
};
