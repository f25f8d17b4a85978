//! A call that its server has made a task of, and what following it takes in either protocol version.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clotho_gateway_base::caller::{Caller, TASK_STATUS};
use clotho_gateway_base::error::{Delivery, Describe};
use clotho_shared::config::{Era, Transport};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::RpcError;
use clotho_shared::rpc::tasks::TaskStatus;
use clotho_shared::text::one_line;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::Server;
use crate::error::UpstreamError;
use crate::pool::Request;
use crate::pool::connection::Connection;

pub(super) const MAX_LIFETIME: Duration = Duration::from_hours(24);
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(30);
/// How long a remote server may be out of reach before its task is given up.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

/// Dropping it cancels the task, unless that has ended.
pub(super) struct Task<'a> {
    pub(super) server: &'a Arc<Server>,
    pub(super) caller: Option<&'a dyn Caller>,
    id: Json,
    connection: Mutex<Arc<Connection>>,
    has_ended: AtomicBool,
}

/// What a server says about its task.
pub(super) struct TaskState {
    pub(super) status: TaskStatus,
    pub(super) message: Option<String>,
    pub(super) poll_interval: Duration,
    pub(super) members: Object,
}

impl Server {
    pub(crate) fn has_tasks(&self) -> bool {
        self.open_tasks.load(Ordering::Relaxed) > 0
    }
}

impl TaskState {
    pub(super) fn read(json: &Json) -> Self {
        let members = json.object().unwrap_or_default();
        let interval = members.get("pollIntervalMs").or(members.get("pollInterval"));
        let interval = interval.and_then(|millis| Duration::try_from_secs_f64(millis.read::<f64>().ok()? / 1e3).ok());
        Self {
            status: members
                .get("status")
                .and_then(|status| status.read().ok())
                .unwrap_or_else(|| infer_status(&members)),
            message: members.text("statusMessage").map(|text| one_line(&text, 1000)).filter(|text| !text.is_empty()),
            poll_interval: interval.unwrap_or(DEFAULT_POLL_INTERVAL).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL),
            members,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        !matches!(self.status, TaskStatus::Working | TaskStatus::InputRequired)
    }

    /// The error of a task that has failed or been cancelled, and has none of its own.
    pub(super) fn error(&self) -> UpstreamError {
        let (code, what) = match self.status {
            TaskStatus::Cancelled => (RpcError::CANCELLED, "the server cancelled the task"),
            _ => (RpcError::INTERNAL, "the task failed"),
        };
        let reason = self.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        UpstreamError::Rpc(RpcError::new(code, format!("{what}{reason}")))
    }
}

impl<'a> Task<'a> {
    pub(super) fn begin(
        server: &'a Arc<Server>,
        connection: &Arc<Connection>,
        request: &Request<'a>,
        created: &TaskState,
    ) -> Result<Self, UpstreamError> {
        let Some(id) = created.members.get("taskId").filter(|id| id.is_string() || id.is_number()) else {
            return Err(UpstreamError::Protocol("it made a task of the call, but gave no `taskId`".into()));
        };
        server.open_tasks.fetch_add(1, Ordering::Relaxed);
        let task = Self {
            server,
            caller: request.caller,
            id: id.detached(),
            connection: Mutex::new(connection.clone()),
            has_ended: AtomicBool::new(false),
        };
        task.report(created);
        Ok(task)
    }

    pub(super) fn connection(&self) -> Arc<Connection> {
        self.connection.lock().clone()
    }

    pub(super) fn request(&self, method: &'static str) -> Request<'a> {
        Request { caller: self.caller, ..Request::new(method, Object::default().with("taskId", self.id.clone())) }
    }

    pub(super) fn mark_ended(&self) {
        self.has_ended.store(true, Ordering::Relaxed);
    }

    /// An answer shows that the task is alive, so `call_timeout` applies to each of these and not to the whole task.
    pub(super) async fn poll(&self) -> Result<TaskState, UpstreamError> {
        let answer = self.send(&self.request("tasks/get")).await.map_err(|error| match error.delivery() {
            Delivery::Answered => lost(&error),
            _ => error,
        })?;
        let state = TaskState::read(&answer);
        if state.members.get("status").is_none() {
            return Err(UpstreamError::Protocol("its answer to tasks/get has no `status`".into()));
        }

        if state.has_ended() {
            self.mark_ended();
        } else {
            self.report(&state);
        }
        Ok(state)
    }

    /// A request about a task can be repeated without harm, so it is tried again during a remote server's outage.
    pub(super) async fn send(&self, request: &Request<'_>) -> Result<Json, UpstreamError> {
        let mut outage_began = None;
        loop {
            let connection = self.connection();
            let sent = Instant::now();
            let error = match connection.request(request).await {
                Err(error @ (UpstreamError::Rpc(_) | UpstreamError::TimedOut(_))) => return Err(error),
                Err(error) => error,
                answered => return answered,
            };

            // A proxy cuts a long wait for a result, which is no outage.
            if sent.elapsed() > OUTAGE_TIMEOUT / 4 {
                outage_began = None;
            }
            // A child's tasks end with it, and the next child may use their ids for others.
            let may_pass = connection.transport() != Transport::Stdio && is_passing(&error);
            if !may_pass || outage_began.get_or_insert_with(Instant::now).elapsed() > OUTAGE_TIMEOUT {
                self.server.record_error(&error);
                return Err(lost(&error));
            }
            sleep(RETRY_INTERVAL).await;
            self.reconnect(&connection, error).await?;
        }
    }

    pub(super) async fn within_lifetime(
        following: impl Future<Output = Result<Json, UpstreamError>>,
    ) -> Result<Json, UpstreamError> {
        timeout(MAX_LIFETIME, following).await.unwrap_or_else(|_| {
            let limit = humantime::format_duration(MAX_LIFETIME);
            Err(UpstreamError::Protocol(format!("its task ran for the limit of {limit}, and was cancelled")))
        })
    }

    async fn reconnect(&self, old: &Connection, error: UpstreamError) -> Result<(), UpstreamError> {
        if let UpstreamError::NotSent(reason) = error {
            old.channel.mux.stop_accepting(reason);
        }
        let current = match self.server.connection().await {
            Ok(current) if old.negotiated.era == Era::Initialize => current.legacy(self.server).await,
            Ok(current) => current,
            Err(UpstreamError::Down(_)) => return Ok(()),
            Err(error) => return Err(lost(&error)),
        };
        *self.connection.lock() = current;
        Ok(())
    }

    fn report(&self, state: &TaskState) {
        let Some(caller) = self.caller else { return };
        let message = state.message.as_ref().map(|message| ("message".to_owned(), Json::of(message)));
        caller.notify(TASK_STATUS, Object::from_iter(message).to_json());
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        *self.server.last_used.lock() = Instant::now();
        self.server.open_tasks.fetch_sub(1, Ordering::Relaxed);
        if self.has_ended.load(Ordering::Relaxed) {
            return;
        }

        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let connection = self.connection();
        let params = self.request("tasks/cancel").params;
        let cancelling = async move {
            _ = connection
                .request(&Request { limit: Some(CANCEL_TIMEOUT), ..Request::new("tasks/cancel", params) })
                .await;
        };
        self.server.context.tasks.spawn_on(cancelling, &runtime);
    }
}

/// A status of the server's own invention, such as `queued` or `done`, is an end only if it comes with an outcome.
fn infer_status(members: &Object) -> TaskStatus {
    let has = |key| members.get(key).is_some_and(|value| value.is_object() && *value != Json::EMPTY_OBJECT);
    if has("error") {
        TaskStatus::Failed
    } else if has("result") {
        TaskStatus::Completed
    } else {
        TaskStatus::Working
    }
}

fn is_passing(error: &UpstreamError) -> bool {
    match error {
        UpstreamError::Http { status, .. } => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
        _ => matches!(error, UpstreamError::NotSent(_) | UpstreamError::Lost(_)),
    }
}

/// The call itself has arrived, so whatever becomes of a later request, its outcome is unknown.
fn lost(error: &UpstreamError) -> UpstreamError {
    UpstreamError::Protocol(format!("its task can no longer be followed: {}", error.cause()))
}
