//! What happens to servers, for the people whose sessions have them.

use std::sync::Weak;

use super::Server;
use crate::error::UpstreamError;

#[derive(Clone)]
pub enum Event {
    ServerLost {
        server: String,
        error: UpstreamError,
    },
    ServerBack {
        server: String,
        tools: usize,
    },
    NeedsLogin {
        server: String,
        error: UpstreamError,
    },
    /// These tools are no longer as they were pinned.
    ToolsChanged {
        server: String,
        tools: Vec<String>,
        are_held: bool,
    },
    /// A file in the home does not load.
    ConfigProblem(String),
}

/// An event, and who may see it.
#[derive(Clone)]
pub struct Announcement {
    /// Only sessions that have this server; all of them if absent.
    pub server: Option<Weak<Server>>,
    pub event: Event,
}
