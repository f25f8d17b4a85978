//! What happens to servers, for the sessions that use them.

use std::sync::Weak;

use clotho_shared::json::Json;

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
    /// These tools differ from their pinned definitions.
    ToolsChanged {
        server: String,
        tools: Vec<String>,
        are_held: bool,
    },
    /// A file in the home does not load.
    ConfigProblem(String),
    /// A job has failed on its schedule.
    JobFailed {
        job: String,
        cause: String,
    },
}

/// An event, and who may see it.
#[derive(Clone)]
pub struct Announcement {
    /// Only sessions that have this server; all of them if absent.
    pub server: Option<Weak<Server>>,
    pub event: Event,
}

/// A notification from a server that belongs to no call.
#[derive(Clone)]
pub struct Broadcast {
    pub server: Weak<Server>,
    pub method: String,
    pub params: Json,
}
