//! Both sides of each row of `docs/limits.md`, under a cap on memory. A test names its row in a line `Limit: ROW`.

mod attachments;
mod bundles;
mod dashboard_chats;
mod dashboard_logs;
mod dashboard_requests;
mod dashboard_runs;
mod dashboard_tools;
mod expressions;
mod files_server;
mod input;
mod instructions;
mod jobs;
mod journals;
mod logs;
mod mcpb;
mod message_sizes;
mod prompt;
mod questions;
mod registry;
#[cfg(target_os = "linux")]
mod sandboxes;
mod screen;
mod server_output;
mod server_requests;
mod skills;
mod socket_clients;
mod spans;
pub(crate) mod timeouts;
mod turns;
mod user_files;
