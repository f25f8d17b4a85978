//! The sessions of HTTP clients.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clotho_gateway_core::{Client, GatewayState};
use clotho_shared::access::AccessToken;
use clotho_shared::wire::{Expose, SessionOptions};
use http::StatusCode;
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::responses::HttpError;
use super::session::{McpSession, Sharing};

const MAX_SESSIONS: usize = 2048;
const EXPIRY_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct HttpSessions {
    gateway: Arc<GatewayState>,
    is_replica: bool,
    /// The key is the session id or, for clients without one, their token and query.
    by_key: Mutex<HashMap<String, Arc<HttpSession>>>,
    pub(super) closed: CancellationToken,
}

pub(super) struct HttpSession {
    pub(super) mcp: Arc<McpSession>,
    pub(super) ended: CancellationToken,
    /// Ends the stream of notifications when the client opens another.
    pub(super) notification_stream: Mutex<Option<DropGuard>>,
    token_id: Option<String>,
    last_used: Mutex<Instant>,
}

impl HttpSessions {
    pub(super) fn new(gateway: Arc<GatewayState>, is_replica: bool) -> Self {
        Self { gateway, is_replica, by_key: Mutex::default(), closed: CancellationToken::new() }
    }

    /// The session with this id, if it belongs to this token.
    pub(super) fn find(&self, id: &str, token: Option<&AccessToken>) -> Result<Arc<HttpSession>, HttpError> {
        let session = self.by_key.lock().get(id).cloned();
        match session {
            Some(session) if !session.mcp.is_shared() && session.belongs_to(token) => {
                session.mark_used();
                Ok(session)
            }
            _ => Err(HttpError::new(StatusCode::NOT_FOUND, "that session has ended; send initialize again")),
        }
    }

    /// A new session under `new_id`, or else the one that clients without a session share.
    pub(super) async fn get_or_open(
        &self,
        new_id: Option<String>,
        token: Option<&AccessToken>,
        query: &str,
    ) -> Result<Arc<HttpSession>, HttpError> {
        let sharing = match new_id {
            _ if self.is_replica => Sharing::AcrossReplicas,
            None => Sharing::ByToken,
            Some(_) => Sharing::None,
        };
        let key = new_id.unwrap_or_else(|| [token.map_or("", |token| &token.id), "?", query].concat());

        let existing = self.by_key.lock().get(&key).cloned();
        if let Some(session) = existing {
            session.mark_used();
            return Ok(session);
        }
        Box::pin(self.open(key, token, parse_query(query)?, sharing)).await
    }

    pub(super) fn end(&self, session: &HttpSession) {
        session.ended.cancel();
        self.remove_ended(|_| false);
    }

    /// Ends the sessions that are unused, and those whose token has been revoked. It never returns.
    pub(super) async fn expire_periodically(&self) {
        loop {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
            let loaded = self.gateway.own.load();
            let session_timeout = loaded.config.settings.http.session_timeout;
            self.remove_ended(|session| {
                // An open request or stream holds a reference, and keeps its session alive.
                if Arc::strong_count(session) > 1 {
                    session.mark_used();
                }
                session.is_revoked(&loaded.access.tokens)
                    || session.last_used.lock().elapsed().as_secs_f64() > session_timeout
            });
        }
    }

    async fn open(
        &self,
        key: String,
        token: Option<&AccessToken>,
        mut options: SessionOptions,
        sharing: Sharing,
    ) -> Result<Arc<HttpSession>, HttpError> {
        // A token's own toolset cannot be swapped for another.
        options.toolset = token.and_then(|token| token.toolset.clone()).or(options.toolset);
        let client = Client::remote(&self.gateway, options);
        let label = token.map_or("http".into(), |token| format!("http {}", token.id));
        let mcp = McpSession::open(&self.gateway, client, label, sharing)
            .await
            .map_err(|error| HttpError::new(StatusCode::FORBIDDEN, format!("{error:#}")))?;

        let mut by_key = self.by_key.lock();
        if by_key.len() >= MAX_SESSIONS {
            let message = format!("the endpoint has reached its limit of {MAX_SESSIONS} sessions; end one with DELETE");
            return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        let session = HttpSession {
            mcp,
            ended: self.closed.child_token(),
            notification_stream: Mutex::default(),
            token_id: token.map(|token| token.id.clone()),
            last_used: Mutex::new(Instant::now()),
        };
        Ok(by_key.entry(key).or_insert_with(|| Arc::new(session)).clone())
    }

    /// Removes the sessions that have ended or expired.
    fn remove_ended(&self, has_expired: impl Fn(&Arc<HttpSession>) -> bool) {
        let removed: Vec<_> =
            self.by_key.lock().extract_if(|_, session| session.ended.is_cancelled() || has_expired(session)).collect();
        for (_, session) in removed {
            session.ended.cancel();
            session.mcp.suspended.clear();
        }
    }
}

impl HttpSession {
    fn mark_used(&self) {
        *self.last_used.lock() = Instant::now();
    }

    fn belongs_to(&self, token: Option<&AccessToken>) -> bool {
        self.token_id.as_ref() == token.map(|token| &token.id)
    }

    fn is_revoked(&self, tokens: &[AccessToken]) -> bool {
        self.token_id.as_ref().is_some_and(|id| tokens.iter().all(|token| token.id != *id))
    }
}

fn parse_query(query: &str) -> Result<SessionOptions, HttpError> {
    let mut options = SessionOptions::default();
    for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
        match (&*key, &*value) {
            ("expose", "all") => options.expose = Expose::All,
            ("expose", "search") => options.expose = Expose::Search,
            ("expose", "pipeline") => options.expose = Expose::Pipeline,
            ("toolset", name) => options.toolset = Some(name.into()),
            _ => {
                let message = "the query may have only expose=all|search|pipeline and toolset=NAME";
                return Err(HttpError::new(StatusCode::BAD_REQUEST, message));
            }
        }
    }
    Ok(options)
}
