//! Both sides of each row of `docs/limits.md`, under a cap on memory. A test names its row in a line `Limit: ROW`.

mod attachments;
mod builtins;
mod bundles;
mod chat_files;
mod dashboard_chats;
mod dashboard_logs;
mod dashboard_requests;
mod dashboard_runs;
mod dashboard_tools;
mod embeddings;
mod expressions;
mod files_server;
pub(crate) mod http_endpoint;
mod http_logins;
mod input;
mod instructions;
mod jobs;
mod journals;
mod logs;
mod mcp_clients;
mod mcpb;
mod message_sizes;
mod pipelines;
mod prompt;
mod questions;
mod registry;
mod rows;
mod rules;
#[cfg(target_os = "linux")]
mod sandboxes;
mod screen;
mod scripts;
mod server_output;
mod server_requests;
mod skills;
mod socket_clients;
mod spans;
pub(crate) mod timeouts;
mod tool_search;
mod turns;
mod user_files;
pub(crate) mod workflows;

/// Writes an input that has this size, by the measure of one limit.
type InputOfSize<'a> = &'a dyn Fn(usize) -> String;
