//! Both sides of each row of `docs/limits.md`, under a cap on memory. A test names its row in a line `Limit: ROW`.

mod dashboard_chats;
mod dashboard_logs;
mod dashboard_requests;
mod dashboard_runs;
mod dashboard_tools;
mod input;
mod message_sizes;
mod registry;
#[cfg(target_os = "linux")]
mod sandboxes;
mod server_output;
mod server_requests;
mod socket_clients;
pub(crate) mod timeouts;
mod user_files;
