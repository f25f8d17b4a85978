//! How a call reaches back to whoever made it. A caller cancels by dropping the call's future.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use clotho_shared::ToolIdentity;
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;

/// Tells one client's calls from another's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CallerId(u64);

impl CallerId {
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A request that needs the user's permission.
pub struct Approval<'a> {
    pub tool: &'a ToolIdentity,
    /// If not, `tool` stands for its server's prompts and resources, which no rule can allow on their own.
    pub is_tool: bool,
    pub arguments: &'a Json,
    pub change: Option<FileChange>,
}

/// What a call would do to a file.
pub struct FileChange {
    pub path: PathBuf,
    pub old: Option<String>,
    pub new: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    Refused,
    NoUser,
}

/// The chat or the workflow run that a request is part of, by its id.
pub enum Activity {
    Chat(String),
    Run(String),
}

#[async_trait]
pub trait Caller: Send + Sync {
    fn id(&self) -> CallerId;

    /// Who this is, for the call log.
    fn name(&self) -> &str;

    fn activity(&self) -> Option<&Activity> {
        None
    }

    async fn approve(&self, _approval: Approval<'_>) -> Verdict {
        Verdict::NoUser
    }

    /// What [`Caller::answer`] can do, as MCP client capabilities.
    fn capabilities(&self) -> Json {
        Json::EMPTY_OBJECT
    }

    /// Whether an `input_required` result goes back to it as it is, to be answered by a new call.
    fn is_stateless(&self) -> bool {
        false
    }

    /// Whether it is a client of the legacy protocol that servers can send requests to.
    fn expects_requests(&self) -> bool {
        false
    }

    /// Answers a request that the server makes during the call, such as an elicitation.
    async fn answer(&self, method: &str, _params: Json) -> Result<Json, RpcError> {
        Err(RpcError::new(RpcError::METHOD_NOT_FOUND, format!("this caller cannot answer {method}")))
    }

    /// Is told that the call waits for these servers to start.
    fn waiting_for(&self, _servers: &str) {}

    /// Takes progress and log messages about the call.
    fn notify(&self, _method: &str, _params: Json) {}
}

/// A caller that cannot be asked anything.
pub struct Unattended {
    pub id: CallerId,
    pub name: String,
}

impl Caller for Unattended {
    fn id(&self) -> CallerId {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }
}
