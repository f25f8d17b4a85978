//! The sessions of HTTP clients.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::Response;
use clotho_gateway_core::GatewayState;
use clotho_shared::rpc::Message;
use clotho_shared::rpc::tasks::detach_delay;
use clotho_shared::text::as_seconds;
use clotho_shared::wire::{Expose, SessionOptions};
use futures::FutureExt;
use http::StatusCode;
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::identity::Identity;
use super::outbox::{Outbox, new_outbox};
use super::request::Request;
use super::responses::{self, HttpError};
use super::session::{McpSession, Sharing};

const MAX_SESSIONS: usize = 2048;
/// One member of a team must not lock the others out.
const MAX_SESSIONS_OF_SUBJECT: usize = 256;
const EXPIRY_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct HttpSessions {
    gateway: Arc<GatewayState>,
    is_replica: bool,
    /// The key is the session id or, for clients without one, [`Identity::sharing_key`].
    by_key: Mutex<HashMap<String, Arc<HttpSession>>>,
    pub(super) closed: CancellationToken,
}

pub(super) struct HttpSession {
    pub(super) mcp: Arc<McpSession>,
    ended: CancellationToken,
    /// Ends the stream of notifications when the client opens another.
    notification_stream: Mutex<Option<DropGuard>>,
    opened_by: Identity,
    /// `None` if it has been used since the last check for expiry, so that a request reads no clock.
    unused_since: Mutex<Option<Instant>>,
}

impl HttpSessions {
    pub(super) fn new(gateway: Arc<GatewayState>, is_replica: bool) -> Self {
        Self { gateway, is_replica, by_key: Mutex::default(), closed: CancellationToken::new() }
    }

    /// The session with this id, if it is this holder's. A session's rights never change, so a token with others ends it.
    pub(super) fn find(&self, id: &str, identity: &Identity) -> Result<Arc<HttpSession>, HttpError> {
        let session = self.by_key.lock().get(id).cloned();
        let session = session.filter(|session| !session.mcp.is_shared() && session.opened_by.has_same_holder(identity));
        let Some(session) = session else {
            return Err(HttpError::new(StatusCode::NOT_FOUND, "that session has ended; send initialize again"));
        };

        if session.opened_by.login_toolsets() != identity.login_toolsets() {
            self.end(&session);
            let message = "this token grants other toolsets, so that session has ended; send initialize again";
            return Err(HttpError::new(StatusCode::NOT_FOUND, message));
        }
        session.mark_used();
        Ok(session)
    }

    /// The shared session that has this task, whatever its query was, if it has the same holder and rights.
    pub(super) fn find_by_task(&self, task_id: &str, identity: &Identity) -> Option<Arc<HttpSession>> {
        let has_it = |session: &&Arc<HttpSession>| {
            session.mcp.is_shared()
                && session.opened_by.has_same_holder(identity)
                && session.opened_by.login_toolsets() == identity.login_toolsets()
                && session.mcp.tasks.find(task_id).is_some()
        };
        self.by_key.lock().values().find(has_it).cloned()
    }

    /// A new session under `new_id`, or else the one that clients without a session share.
    pub(super) async fn get_or_open(
        &self,
        new_id: Option<String>,
        identity: &Identity,
        query: &str,
    ) -> Result<Arc<HttpSession>, HttpError> {
        let sharing = match new_id {
            _ if self.is_replica => Sharing::AcrossReplicas,
            None => Sharing::ByToken,
            Some(_) => Sharing::None,
        };
        let key = new_id.unwrap_or_else(|| identity.sharing_key(query));

        let existing = self.by_key.lock().get(&key).cloned();
        if let Some(session) = existing {
            session.mark_used();
            return Ok(session);
        }
        Box::pin(self.open(key, identity, parse_query(query)?, sharing)).await
    }

    pub(super) fn end(&self, session: &HttpSession) {
        session.ended.cancel();
        self.remove_ended(|_| false);
    }

    /// Ends the sessions that are unused, and those whose token or login no longer counts. It never returns.
    pub(super) async fn expire_periodically(&self) {
        loop {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
            let loaded = self.gateway.own.load();
            let session_timeout = loaded.config.settings.http.session_timeout;
            self.remove_ended(|session| {
                // An open request or stream holds a reference, and keeps its session alive. So does a task.
                if Arc::strong_count(session) > 1 || !session.mcp.tasks.is_empty() {
                    session.mark_used();
                }
                let unused_for = session.unused_since.lock().get_or_insert_with(Instant::now).elapsed();
                !session.opened_by.keeps_session(&loaded) || unused_for.as_secs_f64() > session_timeout
            });
        }
    }

    async fn open(
        &self,
        key: String,
        identity: &Identity,
        options: SessionOptions,
        sharing: Sharing,
    ) -> Result<Arc<HttpSession>, HttpError> {
        // A request's body may arrive long after its token was checked.
        if !identity.keeps_session(&self.gateway.own.load()) {
            let message = "the token's rights ended or changed during this request; send it again";
            return Err(HttpError::new(StatusCode::UNAUTHORIZED, message));
        }
        let mcp = McpSession::open(&self.gateway, identity.client(&self.gateway, options), identity.label(), sharing)
            .await
            .map_err(|error| HttpError::new(StatusCode::FORBIDDEN, format!("{error:#}")))?;

        let mut by_key = self.by_key.lock();
        if by_key.len() >= MAX_SESSIONS {
            let message = format!("the endpoint has reached its limit of {MAX_SESSIONS} sessions; end one with DELETE");
            return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        let of_holder = by_key.values().filter(|session| session.opened_by.has_same_holder(identity));
        if matches!(identity, Identity::Login(_)) && of_holder.count() >= MAX_SESSIONS_OF_SUBJECT {
            let message = format!(
                "one user may have {MAX_SESSIONS_OF_SUBJECT} sessions; end one with DELETE, or wait until one times out"
            );
            return Err(HttpError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        let session = HttpSession {
            mcp,
            ended: self.closed.child_token(),
            notification_stream: Mutex::default(),
            opened_by: identity.clone(),
            unused_since: Mutex::default(),
        };
        Ok(by_key.entry(key).or_insert_with(|| Arc::new(session)).clone())
    }

    /// Removes the sessions that have ended or expired.
    fn remove_ended(&self, has_expired: impl Fn(&Arc<HttpSession>) -> bool) {
        let removed: Vec<_> =
            self.by_key.lock().extract_if(|_, session| session.ended.is_cancelled() || has_expired(session)).collect();
        for (_, session) in removed {
            session.ended.cancel();
            session.mcp.end_calls();
        }
    }
}

impl HttpSession {
    /// As [`McpSession::answer`], and the session's end cancels the request too.
    pub(super) fn answer(
        self: &Arc<Self>,
        request: Request,
        outbox: Outbox,
    ) -> impl Future<Output = Option<Message>> + use<> {
        let answer = Box::pin(self.mcp.answer(request, outbox));
        let session = self.clone();
        async move { session.ended.run_until_cancelled(answer).await.flatten() }
    }

    /// The answer to a GET, which does not outlast the token that it was sent with.
    pub(super) fn stream_notifications(self: Arc<Self>, identity: Identity) -> Response {
        let ended = self.ended.child_token();
        *self.notification_stream.lock() = Some(ended.clone().drop_guard());

        let outbox = new_outbox();
        let notifications = outbox.clone();
        let work = async move {
            tokio::select! {
                () = self.mcp.send_legacy_notifications(&outbox) => None,
                () = ended.cancelled() => None,
                () = identity.login_expired() => None,
            }
        };
        responses::event_stream(None, notifications, work.boxed())
    }

    fn mark_used(&self) {
        *self.unused_since.lock() = None;
    }
}

/// The sessions of an endpoint that is turned off are only dropped.
impl Drop for HttpSession {
    fn drop(&mut self) {
        self.mcp.end_calls();
    }
}

fn parse_query(query: &str) -> Result<SessionOptions, HttpError> {
    let mut options = SessionOptions::default();
    for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
        match (&*key, &*value) {
            ("expose", "all") => options.expose = Expose::All,
            ("expose", "search") => options.expose = Expose::Search,
            ("expose", "pipeline") => options.expose = Expose::Pipeline,
            ("expose", "code") => options.expose = Expose::Code,
            ("detach_after", text) if let Some(delay) = as_seconds(text).and_then(detach_delay) => {
                options.detach_after = Some(delay);
            }
            ("toolset", name) => options.toolset = Some(name.into()),
            _ => {
                let message = "the query may have only expose=all|search|pipeline|code, toolset=NAME and \
                               detach_after=SECONDS, of at most 3600";
                return Err(HttpError::new(StatusCode::BAD_REQUEST, message));
            }
        }
    }
    Ok(options)
}
