//! The task that keeps one server running: it connects, watches, and tries again without end.

use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::backoff::Backoff;
use clotho_gateway_base::error::catch_panic;
use clotho_gateway_base::net;
use clotho_gateway_base::timeouts::NO_TIMEOUT;
use clotho_shared::blocking::{run_blocking, run_blocking_if_large};
use clotho_shared::config::{Era, Transport};
use clotho_shared::text::one_line;
use clotho_shared::wire::ServerState;
use futures::FutureExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::cache::Cache;
use super::connection::{Connection, Target};
use super::server::{StartFailure, Status};
use super::{Event, Listing, Server, UpstreamContext, subscriptions};
use crate::auth::{AuthError, Credential};
use crate::error::UpstreamError;
use crate::launch::{Launch, ServerSpec, Signing};
use crate::transport::{Remote, headers};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Knocking often with a bad credential can lock an account.
const BACKOFF_AFTER_REFUSAL: Duration = Duration::from_secs(600);
/// Calls cut a pause short, but not to less than this, or steady calls would spin a crash loop.
const BACKOFF_UNDER_CALLS: Duration = Duration::from_secs(1);
/// A server that has run this long has a clean record again.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);
const CRASH_LOOP: u32 = 5;
/// The least time between two listings.
const RELIST_INTERVAL: Duration = Duration::from_millis(100);
/// Some servers announce a change after every listing, so after one that changed nothing the next is soon put off
/// for this long.
const MAX_RELIST_BACKOFF: Duration = Duration::from_secs(10);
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
}

impl Supervisor {
    pub(crate) fn new(
        spec: ServerSpec,
        context: Arc<UpstreamContext>,
        released: CancellationToken,
    ) -> (Arc<Server>, Self) {
        let cache = context.vault.as_ref().map(|vault| Cache::new(vault.home(), &spec));
        let remembered = cache.as_ref().and_then(Cache::load);
        let state = if spec.entry.lazy && remembered.is_some() { ServerState::Idle } else { ServerState::Starting };
        let era = remembered.as_ref().map(|remembered| remembered.era);
        let listing = remembered.map(|remembered| Listing::of(remembered.offer, false)).unwrap_or_default();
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
        };
        (server, supervisor)
    }

    pub(crate) async fn run(mut self) {
        let (server, released) = (self.server.clone(), self.released.clone());
        let mut changes = server.status.subscribe();
        loop {
            let restart = changes.borrow().restarts;
            self.restart = restart;
            self.forget_failures();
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
        server.status.send_modify(|status| (status.state, status.connection) = (ServerState::Disabled, None));
        self.disconnect("it was stopped", DRAIN_TIMEOUT).await;
    }

    async fn keep_running(&mut self) {
        loop {
            let (fault, lacks) = match catch_panic(Box::pin(self.run_once())).await {
                Ok(Ok(())) => continue,
                Ok(Err(failure)) => failure,
                Err(panicked) => (UpstreamError::Unusable(panicked.to_string()), None),
            };
            let pause = self.report(fault, lacks);
            // Calls that were in flight on a remote connection may still be answered.
            if let Some(connection) = self.connection.take() {
                self.server.context.tasks.spawn(close(
                    self.server.clone(),
                    connection,
                    "the connection was lost",
                    NO_TIMEOUT,
                ));
            }
            let ended = Instant::now();
            _ = timeout(pause, self.server.wanted.notified()).await;
            sleep_until(ended + pause.min(BACKOFF_UNDER_CALLS)).await;
        }
    }

    /// One connection, from its start until it fails or is idle.
    async fn run_once(&mut self) -> Result<(), (UpstreamError, Option<StartFailure>)> {
        if self.server.state() == ServerState::Idle {
            self.server.wanted.notified().await;
            self.publish(|status| status.state = ServerState::Starting);
        }
        let connection = Box::pin(self.connect()).await?;
        let since = Instant::now();
        let ending = self.watch(&connection).await;
        if since.elapsed() > HEALTHY_AFTER || ending.is_none() {
            self.forget_failures();
        }
        if let Some(reason) = ending {
            return Err((UpstreamError::NotSent(reason), None));
        }

        connection.channel.mux.retire("it was idle");
        self.publish(|status| {
            status.state = ServerState::Idle;
            status.connection = None;
            status.pid = None;
        });
        self.disconnect("it was idle", NO_TIMEOUT).await;
        Ok(())
    }

    fn forget_failures(&mut self) {
        self.failures = 0;
        self.backoff.reset();
    }

    async fn connect(&mut self) -> Result<Arc<Connection>, (UpstreamError, Option<StartFailure>)> {
        let target = self.target().await.map_err(|error| (error.into(), Some(StartFailure::VariableOrCommand)))?;
        let classify = |fault| match fault {
            UpstreamError::Auth(AuthError::TokenRefused(_)) => (fault, Some(StartFailure::GoodToken)),
            // GitHub answers a malformed token with 400.
            UpstreamError::Http { status, .. } if status.is_client_error() => (fault, Some(StartFailure::GoodToken)),
            _ => (fault, None),
        };
        let connection = Arc::new(Connection::open(&self.server, &target, self.era).await.map_err(classify)?);
        let listing = Listing::fetch(&connection, &self.server).await.map_err(classify)?;
        let (tools, version) = (listing.tools.len(), &connection.agreement.version);
        tracing::info!(server = self.server.name(), "ready with {tools} tools, speaking MCP {version}");
        self.adopt(&connection, listing).await;
        self.connection = Some(connection.clone());
        *self.server.last_used.lock() = Instant::now();
        self.publish(|status| {
            (status.state, status.error, status.lacks) = (ServerState::Ready, None, None);
            (status.transport, status.protocol) = (connection.transport(), Some(version.clone()));
            status.connection = Some(connection.clone());
            status.attempts += 1;
        });
        // Whoever rang has now been served.
        _ = self.server.wanted.notified().now_or_never();
        if self.failures < CRASH_LOOP || self.server.spec.entry.url.is_some() {
            self.report_back();
        }
        Ok(connection)
    }

    async fn target(&self) -> anyhow::Result<Target> {
        #[cfg(test)]
        if let Some(fake) = &self.server.context.options.fake_server {
            return Ok(Target::Fake(fake.clone()));
        }
        let mut endpoint = match run_blocking(|| self.server.resolve())? {
            Launch::Child(child) => return Ok(Target::Child(child)),
            Launch::Remote(endpoint) => endpoint,
        };
        let login = self.server.login_for(&endpoint);
        if let Some(login) = &login {
            login.load().await?;
        }
        let warning = endpoint.cleartext_warning(login.as_ref().is_some_and(|login| login.status().is_some()));
        if let Some(warning) = warning.filter(|_| self.server.status().warning.is_none()) {
            tracing::warn!(server = self.server.name(), "{warning}");
            self.publish(|status| status.warning = Some(warning));
        }
        if net::is_loopback(&endpoint.url) {
            endpoint.headers.insert(headers::VIA, self.server.context.instance.parse()?);
        }
        let redactor = self.server.redactor.clone();
        let credential = match endpoint.signing {
            Signing::Header(name) => Credential::Header(name),
            Signing::Token(supply) => Credential::token(supply, redactor.clone()).await?,
            Signing::OAuth(_) => login.map_or(Credential::Absent, Credential::Login),
        };
        Ok(Target::Remote(Remote {
            client: self.server.spec.network.client_for(&endpoint.url).await?,
            url: endpoint.url,
            headers: endpoint.headers,
            credential,
            redactor,
        }))
    }

    /// Looks after a working connection. Returns why it ended, or `None` if it has been idle.
    async fn watch(&mut self, connection: &Connection) -> Option<String> {
        let server = self.server.clone();
        let keep_login_fresh = async {
            if let Some(login) = server.current_login() {
                server.note_fault(&login.keep_fresh().await.into());
            }
            std::future::pending().await
        };
        tokio::select! {
            reason = connection.channel.mux.ended() => Some(reason),
            () = idle(&server, connection) => None,
            () = keep_login_fresh => None,
            () = connection.subscribe() => None,
            () = subscriptions::follow(&server, connection) => None,
            () = self.follow_lists(connection) => None,
        }
    }

    async fn follow_lists(&mut self, connection: &Connection) {
        let healthy_at = Instant::now() + HEALTHY_AFTER;
        let mut backoff = Backoff::new(2 * RELIST_INTERVAL, MAX_RELIST_BACKOFF).with_factor(15.0);
        let mut is_failing = false;
        loop {
            tokio::select! {
                () = connection.lists_changed.notified() => {}
                () = sleep_until(healthy_at), if self.is_reported_lost => {
                    self.report_back();
                    continue;
                }
            }
            let listed = Listing::fetch(connection, &self.server).await;
            let was_failing = std::mem::replace(&mut is_failing, listed.is_err());
            let has_changed = match listed {
                Ok(listing) => self.adopt(connection, listing).await,
                Err(fault) => {
                    if !was_failing {
                        let cause = self.server.redactor.quote(&fault.to_string());
                        tracing::warn!(server = self.server.name(), "cannot list its tools again: {cause}");
                    }
                    connection.lists_changed.notify_one();
                    false
                }
            };
            // A change that is announced meanwhile is listed afterwards.
            if has_changed {
                backoff.reset();
                sleep(RELIST_INTERVAL).await;
            } else {
                backoff.wait().await;
            }
        }
    }

    /// Publishes and remembers a listing, and says whether it differs from the last.
    async fn adopt(&mut self, connection: &Connection, listing: Listing) -> bool {
        let era = connection.agreement.era;
        let (pins, before) = (self.server.pins.clone(), self.server.status().listing);
        let review = move || match pins {
            Some(pins) => pins.pin_and_review(listing),
            None => listing,
        };
        // It may wait for another process, and the gateway's exit should not.
        let Ok(listing) = tokio::task::spawn_blocking(review).await else { return false };
        if let Some(first) = listing.changes.first().filter(|_| listing.changes != before.changes) {
            let tools = listing.changes.iter().map(|change| change.tool.clone()).collect();
            self.server.announce(Event::ToolsChanged { server: first.server.clone(), tools, are_held: first.is_held });
        }
        let has_changed = !run_blocking_if_large(listing.offer.size(), || listing.is_same_as(&before));
        if let Some(cache) = self.cache.clone().filter(|_| has_changed || self.era != Some(era)) {
            let offer = listing.offer.clone();
            _ = self.server.context.tasks.spawn_blocking(move || cache.save(era, offer)).await;
        }
        self.era = Some(era);
        if has_changed {
            listing
                .warnings
                .iter()
                .take(20)
                .for_each(|warning| tracing::warn!(server = self.server.name(), "{warning}"));
            self.server.status.send_modify(|status| status.listing = Arc::new(listing));
            self.server.context.outdate_catalogs();
        }
        has_changed
    }

    /// Publishes a failure, and returns how long to wait before the next attempt.
    fn report(&mut self, fault: UpstreamError, lacks: Option<StartFailure>) -> Duration {
        let before = self.server.status();
        let was_connected = self.connection.is_some();
        let (state, pause) = match &fault {
            UpstreamError::Auth(AuthError::NeedsLogin { .. } | AuthError::NeedsScope { .. }) => {
                (ServerState::NeedsAuth, BACKOFF_AFTER_REFUSAL)
            }
            UpstreamError::Auth(AuthError::TokenRefused(_)) => (ServerState::Failed, BACKOFF_AFTER_REFUSAL),
            _ => (ServerState::Failed, self.backoff.next_delay()),
        };

        self.failures += 1;
        let mut error = fault.redacted(&self.server.redactor);
        if self.failures >= CRASH_LOOP && before.transport == Transport::Stdio && lacks.is_none() {
            error = UpstreamError::CrashLoop(error.into());
        }
        let server = self.server.name().to_owned();
        let text = error.to_string();
        if before.error.is_none_or(|before| before.to_string() != text) {
            tracing::warn!(server, "{}", one_line(&text.replace('\n', " | "), 4000));
        }
        if before.state == ServerState::Ready && (!self.is_reported_lost || self.failures == CRASH_LOOP) {
            self.server.announce(Event::ServerLost { server, error: error.clone() });
        } else if state == ServerState::NeedsAuth && before.state == ServerState::Failed {
            self.server.announce(Event::NeedsLogin { server, error: error.clone() });
        }

        self.is_reported_lost = true;
        self.publish(|status| {
            status.state = state;
            status.error = Some(error);
            status.lacks = lacks;
            status.connection = None;
            status.pid = None;
            // The end of a connection is no answer to a call that waits for the next one.
            status.attempts += u64::from(!was_connected);
        });
        pause
    }

    fn report_back(&mut self) {
        if std::mem::take(&mut self.is_reported_lost) {
            let tools = self.server.status().listing.tools.len();
            self.server.announce(Event::ServerBack { server: self.server.name().into(), tools });
        }
    }

    fn publish(&self, change: impl FnOnce(&mut Status)) {
        self.server
            .status
            .send_if_modified(|status| (status.restarts == self.restart).then(|| change(status)).is_some());
        self.server.context.changes.send_replace(());
    }

    async fn disconnect(&mut self, reason: &'static str, time_limit: Duration) {
        if let Some(connection) = self.connection.take() {
            let closing = self.server.context.tasks.spawn(close(self.server.clone(), connection, reason, time_limit));
            _ = closing.await;
        }
    }
}

/// Gives the calls in flight some time, unless the whole gateway is closing, then ends the connection.
async fn close(server: Arc<Server>, connection: Arc<Connection>, reason: &'static str, time_limit: Duration) {
    connection.channel.mux.retire(reason);
    _ = server.context.closing.run_until_cancelled(timeout(time_limit, connection.drain(reason))).await;
    connection.close(reason).await;
}

/// Returns once the server has gone unused for its `idle_timeout`.
async fn idle(server: &Server, connection: &Connection) {
    let limit = server.spec.entry.idle_timeout().unwrap_or(NO_TIMEOUT);
    loop {
        let deadline = *server.last_used.lock() + limit;
        if deadline > Instant::now() {
            sleep_until(deadline).await;
        } else if connection.has_callers() || !server.watched.borrow().is_empty() {
            sleep(limit).await;
        } else {
            return;
        }
    }
}

#[cfg(test)]
mod tests;
