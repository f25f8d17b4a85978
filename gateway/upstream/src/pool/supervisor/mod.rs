//! The task that keeps one server running: it connects, watches, and retries forever.

mod connect;
mod relist;

use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::backoff::Backoff;
use clotho_gateway_base::error::catch_panic;
use clotho_gateway_base::timeouts::NO_TIMEOUT;
use clotho_shared::config::{Era, Transport};
use clotho_shared::text::one_line;
use clotho_shared::wire::ServerState;
use futures::FutureExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::cache::Cache;
use super::connection::Connection;
use super::server::{StartFailure, Status};
use super::{Event, Listing, Server, UpstreamContext, subscriptions};
use crate::error::{AuthError, UpstreamError};
use crate::launch::ServerSpec;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Frequent attempts with a bad credential can lock an account.
const AUTH_FAILURE_BACKOFF: Duration = Duration::from_secs(600);
/// A call cuts the backoff short, but not to less than this, or steady calls would spin a crash loop.
const MIN_BACKOFF_ON_DEMAND: Duration = Duration::from_secs(1);
/// Once a server has run this long, its earlier failures are forgotten.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);
const CRASH_LOOP_FAILURES: u32 = 5;
/// How long calls in flight may go on after their server is replaced or removed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Supervisor {
    server: Arc<Server>,
    released: CancellationToken,
    cache: Option<Cache>,
    era: Option<Era>,
    connection: Option<Arc<Connection>>,
    /// The restart that this run answers. What an earlier run finds out is not published.
    restart: u64,
    failures: u32,
    backoff: Backoff,
    is_reported_lost: bool,
    /// It was reported to be back, and has not yet run for long enough to be called healthy.
    has_just_recovered: bool,
}

/// Why an attempt to connect failed, or why a connection ended.
struct Failure {
    error: UpstreamError,
    start_failure: Option<StartFailure>,
}

impl From<UpstreamError> for Failure {
    fn from(error: UpstreamError) -> Self {
        Self { error, start_failure: None }
    }
}

impl Supervisor {
    pub(crate) fn new(
        spec: ServerSpec,
        context: Arc<UpstreamContext>,
        released: CancellationToken,
    ) -> (Arc<Server>, Self) {
        let cache = context.vault.as_ref().map(|vault| Cache::new(vault.home(), &spec));
        let cached = cache.as_ref().and_then(Cache::load);
        let state = if spec.entry.lazy && cached.is_some() { ServerState::Idle } else { ServerState::Starting };
        let era = cached.as_ref().map(|cached| cached.era);
        let listing = cached.map(|cached| Listing::of(cached.offer, false)).unwrap_or_default();

        let server = Arc::new(Server::new(spec, context, state, listing));
        let supervisor = Self {
            server: server.clone(),
            released,
            cache,
            era,
            connection: None,
            restart: 0,
            failures: 0,
            backoff: Backoff::new(FIRST_BACKOFF, MAX_BACKOFF),
            is_reported_lost: false,
            has_just_recovered: false,
        };
        (server, supervisor)
    }

    pub(crate) async fn run(mut self) {
        let server = self.server.clone();
        let released = self.released.clone();
        let mut changes = server.status.subscribe();
        loop {
            let restart = changes.borrow().restarts;
            self.restart = restart;
            self.reset_failures();
            let is_restart = tokio::select! {
                biased;
                () = server.context.closing.cancelled() => false,
                () = released.cancelled() => false,
                () = changes.wait_for(|status| status.restarts != restart).map(drop) => true,
                () = self.keep_running() => false,
            };
            if !is_restart {
                break;
            }
            self.disconnect("it was restarted", Duration::ZERO).await;
        }

        server.status.send_modify(|status| {
            status.state = ServerState::Disabled;
            status.connection = None;
        });
        self.disconnect("it was stopped", DRAIN_TIMEOUT).await;
    }

    async fn keep_running(&mut self) {
        loop {
            let failure = match catch_panic(Box::pin(self.run_once())).await {
                Ok(Ok(())) => continue,
                Ok(Err(failure)) => failure,
                Err(panicked) => UpstreamError::Unusable(panicked.to_string()).into(),
            };
            let delay = self.report_failure(failure);

            // Calls that were in flight on a remote connection may still be answered.
            if let Some(connection) = self.connection.take() {
                let closing = close(self.server.clone(), connection, "the connection was lost", NO_TIMEOUT);
                self.server.context.tasks.spawn(closing);
            }

            let ended = Instant::now();
            _ = timeout(delay, self.server.wanted.notified()).await;
            sleep_until(ended + delay.min(MIN_BACKOFF_ON_DEMAND)).await;
        }
    }

    /// One connection, from its start until it fails or is idle.
    async fn run_once(&mut self) -> Result<(), Failure> {
        if self.server.state() == ServerState::Idle {
            self.server.wanted.notified().await;
            self.publish(|status| status.state = ServerState::Starting);
        }

        let connection = Box::pin(self.connect()).await?;
        let since = Instant::now();
        let ending = self.watch(&connection).await;
        if since.elapsed() > HEALTHY_AFTER || ending.is_none() {
            self.reset_failures();
        }
        if let Some(reason) = ending {
            return Err(UpstreamError::NotSent(reason).into());
        }

        connection.channel.mux.stop_accepting("it was idle");
        self.publish(|status| {
            status.state = ServerState::Idle;
            status.connection = None;
            status.pid = None;
        });
        self.disconnect("it was idle", NO_TIMEOUT).await;
        Ok(())
    }

    fn reset_failures(&mut self) {
        self.failures = 0;
        self.has_just_recovered = false;
        self.backoff.reset();
    }

    /// Monitors a working connection. Returns why it ended, or `None` if it has been idle.
    async fn watch(&mut self, connection: &Connection) -> Option<String> {
        let server = self.server.clone();
        let keep_login_fresh = async {
            if let Some(login) = server.current_login() {
                let error = login.keep_fresh().await;
                server.record_error(&error.into());
            }
            std::future::pending().await
        };
        tokio::select! {
            reason = connection.channel.mux.ended() => Some(reason),
            () = wait_until_idle(&server, connection) => None,
            () = keep_login_fresh => None,
            () = subscriptions::follow_notifications(connection) => None,
            () = subscriptions::follow_resources(&server, connection) => None,
            () = self.relist_on_change(connection) => None,
        }
    }

    /// Publishes a failure, and returns how long to wait before the next attempt.
    fn report_failure(&mut self, failure: Failure) -> Duration {
        let Failure { error, start_failure } = failure;
        let before = self.server.status();
        let was_connected = self.connection.is_some();
        let (state, delay) = match &error {
            UpstreamError::Auth(AuthError::NeedsLogin { .. } | AuthError::NeedsScope { .. }) => {
                (ServerState::NeedsAuth, AUTH_FAILURE_BACKOFF)
            }
            UpstreamError::Auth(AuthError::TokenRefused(_)) => (ServerState::Failed, AUTH_FAILURE_BACKOFF),
            _ => (ServerState::Failed, self.backoff.next_delay()),
        };

        self.failures += 1;
        let mut error = error.redacted(&self.server.redactor);
        if self.failures >= CRASH_LOOP_FAILURES && before.transport == Transport::Stdio && start_failure.is_none() {
            error = UpstreamError::CrashLoop(error.into());
        }

        let server = self.server.name().to_owned();
        let text = error.to_string();
        if before.error.is_none_or(|before| before.to_string() != text) {
            tracing::warn!(server, "{}", one_line(&text.replace('\n', " | "), 4000));
        }
        if before.state == ServerState::Ready && !self.is_reported_lost {
            self.server.announce(Event::ServerLost { server, error: error.clone() });
        } else if state == ServerState::NeedsAuth && before.state == ServerState::Failed {
            self.server.announce(Event::NeedsLogin { server, error: error.clone() });
        }

        self.is_reported_lost = true;
        self.publish(|status| {
            status.state = state;
            status.error = Some(error);
            status.start_failure = start_failure;
            status.connection = None;
            status.pid = None;
            // A lost connection is not a failed attempt, so a call that waits for the next one keeps waiting.
            if !was_connected {
                status.attempts += 1;
            }
        });
        delay
    }

    fn report_recovery(&mut self) {
        if std::mem::take(&mut self.is_reported_lost) {
            self.has_just_recovered = true;
            let tools = self.server.status().listing.tools.len();
            self.server.announce(Event::ServerBack { server: self.server.name().into(), tools });
        }
    }

    fn publish(&self, change: impl FnOnce(&mut Status)) {
        self.server.status.send_if_modified(|status| {
            let is_current = status.restarts == self.restart;
            if is_current {
                change(status);
            }
            is_current
        });
        self.server.context.changes.send_replace(());
    }

    async fn disconnect(&mut self, reason: &'static str, drain_timeout: Duration) {
        if let Some(connection) = self.connection.take() {
            let closing =
                self.server.context.tasks.spawn(close(self.server.clone(), connection, reason, drain_timeout));
            _ = closing.await;
        }
    }
}

/// Gives the calls in flight some time, unless the whole gateway is closing, then ends the connection.
async fn close(server: Arc<Server>, connection: Arc<Connection>, reason: &'static str, drain_timeout: Duration) {
    connection.channel.mux.stop_accepting(reason);
    _ = server.context.closing.run_until_cancelled(timeout(drain_timeout, connection.drain(reason))).await;
    connection.close(reason).await;
}

/// Returns once the server has gone unused for its `idle_timeout`.
async fn wait_until_idle(server: &Server, connection: &Connection) {
    let limit = server.spec.entry.idle_timeout().unwrap_or(NO_TIMEOUT);
    loop {
        let deadline = *server.last_used.lock() + limit;
        if deadline > Instant::now() {
            sleep_until(deadline).await;
        } else if connection.has_callers() || server.has_tasks() || !server.watched.borrow().is_empty() {
            sleep(limit).await;
        } else {
            return;
        }
    }
}

#[cfg(test)]
mod tests;
