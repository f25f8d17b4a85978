//! Both sides of each row of `docs/limits.md`, under a cap on memory. A test names its row in a line `Limit: ROW`.

mod dashboard_chats;
mod dashboard_logs;
mod dashboard_requests;
mod dashboard_runs;
mod dashboard_tools;
mod input;
