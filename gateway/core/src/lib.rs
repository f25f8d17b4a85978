//! The catalog of tools, the sessions that use it, and the door: the one function that sends a request.
//!
//! A module uses only those that are declared before it.

// A tool's description and arguments, as the config changes them.
mod shape;

// One tool, as data.
mod tool;

// Ranking tools for a query.
mod search;

// Immutable snapshots of tools, prompts and resources, and the names in them.
mod catalog;

// Vectors for search by meaning, and the models that make them.
mod embeddings;

// What a caller was granted.
mod grant;

// Which commands a bash command line runs.
mod shell;

// Which files hold secrets.
mod secret_files;

// What the rules decide.
mod policy;

// The interface of tools that run inside the gateway.
mod local;

// bash, read, edit and the others.
mod builtin;

// A tool's arguments, from `key=value` words, from a form or from a client.
mod arguments;

// The record of every request.
mod call_log;

// The workflow runs that are in flight.
pub mod active_runs;

// The state that all clients share, and each client's own.
mod session;

// What is wrong with a session's servers and rules.
pub mod diagnostics;

// Which rule decides each tool.
mod tool_rules;

// What a toolset grants.
pub mod toolsets;

// What rules and toolsets would do, before they are saved.
pub mod drafts;

// Resolves, permits, sends and records every request.
pub mod door;

// The names that JavaScript calls tools by.
pub mod script_names;

// A tool's schemas as a TypeScript signature.
mod typescript;

// The tools that stand in for a catalog too large to list.
mod search_tools;

// Prompts and resources, by their server's name.
pub mod prompts_and_resources;

pub use arguments::{check_name as check_argument_name, form, from_client as arguments_from_client, from_pairs};
pub use builtin::{HeadAndTail, Restore, run_confined};
pub use catalog::{Catalog, INSTRUCTIONS_URI, Item};
pub use door::{Access, CallError};
pub use embeddings::NotByMeaning;
pub use grant::{ApprovalMode, Exclusion, Grant, ShowsApps};
pub use local::{LocalTool, Output, Workspace};
#[cfg(feature = "fuzzing")]
pub use policy::fuzz::fuzz_rules;
pub use search_tools::{Found, SearchTools, UnknownTool};
pub use secret_files::is_secret_file;
pub use session::{
    Client, ClientJob, GatewayOptions, GatewayState, OwnConfig, Ranking, STARTUP_TIMEOUT, ServerProblem, Session,
    SessionServer,
};
pub use shell::Quoting;
pub use tool::{Tool, ToolId, meta_tools};
pub use tool_rules::Rules;
