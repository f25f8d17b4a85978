//! What every layer of the gateway uses. It knows nothing of servers or tools.
//!
//! A module uses only those that are declared before it.

// What the errors of every layer have in common.
pub mod error;

// What a call does while it runs.
pub mod watcher;

// How a request reaches back to whoever made it.
pub mod caller;

// Timeouts that allow for a process that was stopped.
pub mod timeouts;

// Delays between retries.
pub mod backoff;

// Keeping secrets out of text.
pub mod redact;

// Credentials that are recognised by their place in a command or a URL.
pub mod credentials;

// HTTP clients, each built from a network policy.
pub mod net;

// OpenTelemetry spans, and their export.
pub mod traces;

// Child processes and the reaper.
pub mod process;

// Ending the container that a child has started.
pub mod container;

// What a server's sandbox is to enforce.
pub mod sandbox;

// The same as a profile for macOS.
mod seatbelt;

// What differs between Linux and macOS.
pub mod platform;

// The process that confines itself and becomes a server.
pub mod launcher;

// The processes that run jq, JavaScript and embedding models.
pub mod interpreter;

// Logs that rotate.
pub mod log_file;

// The append-only files of chats and runs.
pub mod journal;
