//! What every layer of the gateway uses. It knows nothing of servers or tools.

pub mod backoff;
pub mod caller;
pub mod error;
pub mod journal;
pub mod lines;
pub mod log_file;
pub mod net;
pub mod platform;
pub mod process;
pub mod redact;
pub mod timeouts;
