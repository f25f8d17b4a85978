//! How a call reaches back to whoever made it. A caller cancels by dropping the call's future.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;
use clotho_shared::{CallPattern, ToolIdentity};

use crate::watcher::CallWatcher;

/// What [`Caller::notify`] gets when a server has made a task of the call, and each time that the task is seen to
/// be alive. Its `message` is the task's, if that has one.
pub const TASK_STATUS: &str = "clotho/task-status";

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
    pub arguments: &'a Json,
    pub change: Option<FileChange>,
    /// Why it needs permission, where that may be a surprise.
    pub reason: Option<String>,
    pub offer: Offer,
    /// Whether rules that the user agreed to earlier cover it.
    pub is_answered_by: &'a (dyn Fn(&[CallPattern]) -> bool + Sync),
}

/// What the user can allow besides this one request.
pub enum Offer {
    /// `can_be_saved` is false if another rule would still ask.
    Rules { rules: Vec<CallPattern>, can_be_saved: bool },
    /// The same call again, since no narrow rule covers it.
    ThisCall,
    /// The server's prompts and resources, which no rule can allow on their own.
    Server,
}

/// What a call would do to a file.
pub struct FileChange {
    pub path: PathBuf,
    pub old: Option<String>,
    pub new: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    /// `message` is what the user said besides no, for the model.
    Refused {
        message: Option<String>,
    },
    NoUser,
}

/// The chat or the workflow run that a request is part of, by its id.
#[derive(Clone)]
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

    /// Whether a slow call of its goes on in the background, so that nobody is held up by a long wait.
    fn waits_in_background(&self) -> bool {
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

    fn watcher(&self) -> Option<Arc<dyn CallWatcher>> {
        None
    }
}

/// A caller that cannot be asked anything.
pub struct Unattended {
    pub id: CallerId,
    pub name: String,
    pub activity: Option<Activity>,
}

impl Caller for Unattended {
    fn id(&self) -> CallerId {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn activity(&self) -> Option<&Activity> {
        self.activity.as_ref()
    }
}
