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

use super::responses::{Refusal, refusal};
use super::session::{McpSession, Sharing};

const MAX_SESSIONS: usize = 2048;

pub(super) struct HttpSessions {
    gateway: Arc<GatewayState>,
    is_replica: bool,
    /// By session id, or for clients without one, by their token and exposure.
    taken: Mutex<HashMap<String, Arc<HttpSession>>>,
    pub(super) closed: CancellationToken,
}

pub(super) struct HttpSession {
    pub(super) mcp_session: Arc<McpSession>,
    pub(super) ended: CancellationToken,
    /// Ends the stream of news, when the client opens another.
    pub(super) notifications: Mutex<Option<DropGuard>>,
    token_id: Option<String>,
    last_used: Mutex<Instant>,
}

impl HttpSessions {
    pub(super) fn new(gateway: Arc<GatewayState>, is_replica: bool) -> Self {
        Self { gateway, is_replica, taken: Mutex::default(), closed: CancellationToken::new() }
    }

    pub(super) fn named(&self, id: &str, token: Option<&AccessToken>) -> Result<Arc<HttpSession>, Refusal> {
        let is_theirs = |http_session: &Arc<HttpSession>| {
            !http_session.mcp_session.is_shared() && http_session.token_id.as_ref() == token.map(|token| &token.id)
        };
        let http_session = self.taken.lock().get(id).cloned().filter(is_theirs);
        http_session
            .map(HttpSession::used)
            .ok_or_else(|| refusal(StatusCode::NOT_FOUND, "that session has ended; send initialize again"))
    }

    /// A new session under `new_id`, or else the one that clients without a session share.
    pub(super) async fn take(
        &self,
        new_id: Option<String>,
        token: Option<&AccessToken>,
        query: &str,
    ) -> Result<Arc<HttpSession>, Refusal> {
        let sharing = match (self.is_replica, &new_id) {
            (true, _) => Sharing::AcrossReplicas,
            (false, None) => Sharing::ByToken,
            (false, Some(_)) => Sharing::None,
        };
        let key = new_id.unwrap_or_else(|| [token.map_or("", |token| &token.id), "?", query].concat());
        let known = self.taken.lock().get(&key).cloned();
        match known {
            Some(http_session) => Ok(http_session.used()),
            None => Box::pin(self.open(key, token, options_in(query)?, sharing)).await,
        }
    }

    pub(super) fn end(&self, http_session: &HttpSession) {
        http_session.ended.cancel();
        self.sweep(|_| false);
    }

    /// Ends the sessions of clients that have vanished, and of tokens that have been revoked. It never returns.
    pub(super) async fn expire(&self) {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let own = self.gateway.own.load();
            self.sweep(|http_session| {
                // A request or a stream that is open holds its seat.
                if Arc::strong_count(http_session) > 1 {
                    *http_session.last_used.lock() = Instant::now();
                }
                let is_revoked = http_session
                    .token_id
                    .as_ref()
                    .is_some_and(|id| own.access.tokens.iter().all(|token| token.id != *id));
                is_revoked
                    || http_session.last_used.lock().elapsed().as_secs_f64() > own.config.settings.http.session_timeout
            });
        }
    }

    async fn open(
        &self,
        key: String,
        token: Option<&AccessToken>,
        mut options: SessionOptions,
        sharing: Sharing,
    ) -> Result<Arc<HttpSession>, Refusal> {
        // A token's own toolset cannot be swapped for another.
        options.toolset = token.and_then(|token| token.toolset.clone()).or(options.toolset);
        let label = token.map_or("http".into(), |token| format!("http {}", token.id));
        let mcp_session = McpSession::open(&self.gateway, Client::remote(&self.gateway, options), label, sharing).await;
        let mcp_session = mcp_session.map_err(|error| refusal(StatusCode::FORBIDDEN, format!("{error:#}")))?;
        let mut taken = self.taken.lock();
        if taken.len() >= MAX_SESSIONS {
            let why = format!("there are {MAX_SESSIONS} sessions, which is the limit; end one with DELETE");
            return Err(refusal(StatusCode::SERVICE_UNAVAILABLE, why));
        }
        let http_session = HttpSession {
            mcp_session,
            ended: self.closed.child_token(),
            notifications: Mutex::default(),
            token_id: token.map(|token| token.id.clone()),
            last_used: Mutex::new(Instant::now()),
        };
        Ok(taken.entry(key).or_insert_with(|| Arc::new(http_session)).clone())
    }

    fn sweep(&self, is_over: impl Fn(&Arc<HttpSession>) -> bool) {
        let over: Vec<_> = self
            .taken
            .lock()
            .extract_if(|_, http_session| http_session.ended.is_cancelled() || is_over(http_session))
            .collect();
        for (_, http_session) in over {
            http_session.ended.cancel();
            http_session.mcp_session.suspended.clear();
        }
    }
}

impl HttpSession {
    fn used(self: Arc<Self>) -> Arc<Self> {
        *self.last_used.lock() = Instant::now();
        self
    }
}

fn options_in(query: &str) -> Result<SessionOptions, Refusal> {
    let mut options = SessionOptions::default();
    for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
        match (&*key, &*value) {
            ("expose", "all") => options.expose = Expose::All,
            ("expose", "search") => options.expose = Expose::Search,
            ("expose", "pipeline") => options.expose = Expose::Pipeline,
            ("toolset", name) => options.toolset = Some(name.into()),
            _ => {
                return Err(refusal(
                    StatusCode::BAD_REQUEST,
                    "the query may have expose=all|search|pipeline and toolset=NAME",
                ));
            }
        }
    }
    Ok(options)
}
