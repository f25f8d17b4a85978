//! The sessions of HTTP clients.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clotho_gateway_core::{Client, Hub};
use clotho_shared::access::AccessToken;
use clotho_shared::wire::{Expose, SessionOptions};
use http::StatusCode;
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::responses::{Refusal, refusal};
use super::session::{Session, Sharing};

const MAX_SESSIONS: usize = 2048;

pub(super) struct Seats {
    hub: Arc<Hub>,
    is_replica: bool,
    /// By session id, or for clients without one, by their token and exposure.
    taken: Mutex<HashMap<String, Arc<Seat>>>,
    pub(super) closed: CancellationToken,
}

pub(super) struct Seat {
    pub(super) session: Arc<Session>,
    pub(super) ended: CancellationToken,
    /// Ends the stream of news, when the client opens another.
    pub(super) news: Mutex<Option<DropGuard>>,
    token_id: Option<String>,
    last_used: Mutex<Instant>,
}

impl Seats {
    pub(super) fn new(hub: Arc<Hub>, is_replica: bool) -> Self {
        Self { hub, is_replica, taken: Mutex::default(), closed: CancellationToken::new() }
    }

    pub(super) fn named(&self, id: &str, token: Option<&AccessToken>) -> Result<Arc<Seat>, Refusal> {
        let is_theirs =
            |seat: &Arc<Seat>| !seat.session.is_shared() && seat.token_id.as_ref() == token.map(|token| &token.id);
        let seat = self.taken.lock().get(id).cloned().filter(is_theirs);
        seat.map(Seat::used)
            .ok_or_else(|| refusal(StatusCode::NOT_FOUND, "that session has ended; send initialize again"))
    }

    /// A new session under `new_id`, or else the one that clients without a session share.
    pub(super) async fn take(
        &self,
        new_id: Option<String>,
        token: Option<&AccessToken>,
        query: &str,
    ) -> Result<Arc<Seat>, Refusal> {
        let sharing = match (self.is_replica, &new_id) {
            (true, _) => Sharing::AcrossReplicas,
            (false, None) => Sharing::ByToken,
            (false, Some(_)) => Sharing::None,
        };
        let key = new_id.unwrap_or_else(|| [token.map_or("", |token| &token.id), "?", query].concat());
        let known = self.taken.lock().get(&key).cloned();
        match known {
            Some(seat) => Ok(seat.used()),
            None => Box::pin(self.open(key, token, options_in(query)?, sharing)).await,
        }
    }

    pub(super) fn end(&self, seat: &Seat) {
        seat.ended.cancel();
        self.sweep(|_| false);
    }

    /// Ends the sessions of clients that have vanished, and of tokens that have been revoked. It never returns.
    pub(super) async fn expire(&self) {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let own = self.hub.own.load();
            self.sweep(|seat| {
                // A request or a stream that is open holds its seat.
                if Arc::strong_count(seat) > 1 {
                    *seat.last_used.lock() = Instant::now();
                }
                let is_revoked =
                    seat.token_id.as_ref().is_some_and(|id| own.access.tokens.iter().all(|token| token.id != *id));
                is_revoked || seat.last_used.lock().elapsed().as_secs_f64() > own.config.settings.http.session_timeout
            });
        }
    }

    async fn open(
        &self,
        key: String,
        token: Option<&AccessToken>,
        mut options: SessionOptions,
        sharing: Sharing,
    ) -> Result<Arc<Seat>, Refusal> {
        // A token's own toolset cannot be swapped for another.
        options.toolset = token.and_then(|token| token.toolset.clone()).or(options.toolset);
        let label = token.map_or("http".into(), |token| format!("http {}", token.id));
        let session = Session::open(&self.hub, Client::remote(&self.hub, options), label, sharing).await;
        let session = session.map_err(|error| refusal(StatusCode::FORBIDDEN, format!("{error:#}")))?;
        let mut taken = self.taken.lock();
        if taken.len() >= MAX_SESSIONS {
            let why = format!("there are {MAX_SESSIONS} sessions, which is the limit; end one with DELETE");
            return Err(refusal(StatusCode::SERVICE_UNAVAILABLE, why));
        }
        let seat = Seat {
            session,
            ended: self.closed.child_token(),
            news: Mutex::default(),
            token_id: token.map(|token| token.id.clone()),
            last_used: Mutex::new(Instant::now()),
        };
        Ok(taken.entry(key).or_insert_with(|| Arc::new(seat)).clone())
    }

    fn sweep(&self, is_over: impl Fn(&Arc<Seat>) -> bool) {
        let over: Vec<_> = self.taken.lock().extract_if(|_, seat| seat.ended.is_cancelled() || is_over(seat)).collect();
        for (_, seat) in over {
            seat.ended.cancel();
            seat.session.parking.clear();
        }
    }
}

impl Seat {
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
