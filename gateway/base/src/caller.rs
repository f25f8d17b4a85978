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

    /// The caller that this one stands in front of. Each method below goes to that, unless it is overridden.
    fn inner(&self) -> Option<&dyn Caller> {
        None
    }

    fn activity(&self) -> Option<&Activity> {
        self.inner()?.activity()
    }

    async fn approve(&self, approval: Approval<'_>) -> Verdict {
        match self.inner() {
            Some(inner) => inner.approve(approval).await,
            None => Verdict::NoUser,
        }
    }

    /// What [`Caller::answer`] can do, as MCP client capabilities.
    fn capabilities(&self) -> Json {
        self.inner().map_or(Json::EMPTY_OBJECT, Caller::capabilities)
    }

    /// Whether an `input_required` result goes back to it as it is, to be answered by a new call.
    fn is_stateless(&self) -> bool {
        self.inner().is_some_and(Caller::is_stateless)
    }

    /// Whether it is a client of the legacy protocol that servers can send requests to.
    fn expects_requests(&self) -> bool {
        self.inner().is_some_and(Caller::expects_requests)
    }

    /// Whether a slow call of its goes on in the background, so that nobody is held up by a long wait.
    fn waits_in_background(&self) -> bool {
        self.inner().is_some_and(Caller::waits_in_background)
    }

    /// Answers a request that the server makes during the call, such as an elicitation.
    async fn answer(&self, method: &str, params: Json) -> Result<Json, RpcError> {
        match self.inner() {
            Some(inner) => inner.answer(method, params).await,
            None => Err(RpcError::new(RpcError::METHOD_NOT_FOUND, format!("this caller cannot answer {method}"))),
        }
    }

    /// The same with the server's name, which only the door knows. A caller that shows the request overrides this one.
    async fn answer_server(&self, server: &str, method: &str, params: Json) -> Result<Json, RpcError> {
        match self.inner() {
            Some(inner) => inner.answer_server(server, method, params).await,
            None => self.answer(method, params).await,
        }
    }

    /// Is told that the call waits for these servers to start.
    fn waiting_for(&self, servers: &str) {
        if let Some(inner) = self.inner() {
            inner.waiting_for(servers);
        }
    }

    /// Takes progress and log messages about the call.
    fn notify(&self, method: &str, params: Json) {
        if let Some(inner) = self.inner() {
            inner.notify(method, params);
        }
    }

    fn watcher(&self) -> Option<Arc<dyn CallWatcher>> {
        self.inner()?.watcher()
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
