//! The endpoint as an OAuth resource server: it checks the JWTs of one outside issuer.

mod claims;
mod discovery;
mod keys;
pub(super) mod resource;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_core::GatewayState;
use clotho_shared::config::{HttpOAuth, Reach};
use clotho_shared::wire::HttpProblem;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

pub(super) use self::claims::{Claims, TokenError};
use self::discovery::{FETCH_TIMEOUT, Metadata};
use self::keys::KeySet;

/// A key that the issuer withdraws is accepted for no longer than this.
const REFRESH_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// Anyone can send a token with an unknown key, and that must not flood the issuer.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(3);
/// For the fetch that is under way, the pause, and the next fetch.
const KEY_WAIT: Duration = FETCH_TIMEOUT.saturating_mul(2).saturating_add(MIN_FETCH_INTERVAL);

/// It lasts for as long as the config accepts the same tokens.
pub(super) struct Verifier {
    pub(super) settings: Arc<HttpOAuth>,
    state: watch::Sender<State>,
    fetch_wanted: Notify,
}

#[derive(Default)]
struct State {
    /// The last ones that could be fetched, so that logins go on working while the issuer is down.
    keys: Arc<KeySet>,
    /// As the issuer spells it.
    issuer_name: Option<String>,
    /// When the last fetch began.
    attempted: Option<Instant>,
    has_failed: bool,
}

impl Verifier {
    pub(super) fn new(settings: Arc<HttpOAuth>) -> Self {
        Self { settings, state: watch::Sender::default(), fetch_wanted: Notify::new() }
    }

    /// Clients compare this with the issuer's own metadata, to the last slash.
    pub(super) fn issuer_name(&self) -> String {
        self.state.borrow().issuer_name.clone().unwrap_or_else(|| self.settings.issuer.to_string())
    }

    pub(super) fn has_keys(&self) -> bool {
        !self.state.borrow().keys.is_empty()
    }

    /// The claims of a token whose signature has been checked against the current keys. It may have expired since.
    pub(super) fn verified(&self, digest: &str) -> Option<Arc<Claims>> {
        self.state.borrow().keys.verified(digest)
    }

    /// The claims of a token that is valid, unless it has just expired.
    pub(super) async fn verify(&self, token: &str) -> Result<Arc<Claims>, TokenError> {
        timeout(KEY_WAIT, self.try_keys(token)).await.unwrap_or(Err(TokenError::IssuerUnavailable))
    }

    /// The issuer may have a new key, so only a fetch that began after the token came can show that none fits.
    async fn try_keys(&self, token: &str) -> Result<Arc<Claims>, TokenError> {
        let asked = Instant::now();
        let mut states = self.state.subscribe();
        loop {
            let (keys, is_final, has_failed) = {
                let state = states.borrow_and_update();
                (state.keys.clone(), state.attempted >= Some(asked), state.has_failed)
            };
            match keys.verify(token, &self.settings) {
                Err(TokenError::UnknownSigner) => claims::refuse_whatever_the_key(token, &self.settings)?,
                outcome => return outcome,
            }
            if is_final {
                return Err(if has_failed { TokenError::IssuerUnavailable } else { TokenError::UnknownSigner });
            }
            self.fetch_wanted.notify_one();
            _ = states.changed().await;
        }
    }

    /// Makes every request to the issuer, and reports when they fail. It never returns.
    pub(super) async fn keep_keys_fresh(&self, gateway: &GatewayState) {
        let mut metadata = None;
        loop {
            let allows_private = gateway.own.load().config.settings.network.private != Some(Reach::Deny);
            let error = self.refresh(&mut metadata, NetworkPolicy::allowing_private(allows_private)).await.err();
            let interval = if error.is_some() { RETRY_INTERVAL } else { REFRESH_INTERVAL };
            gateway.set_http_problem(error.map(|error| self.describe(&error)));

            sleep(MIN_FETCH_INTERVAL).await;
            _ = timeout(interval - MIN_FETCH_INTERVAL, self.fetch_wanted.notified()).await;
        }
    }

    async fn refresh(&self, metadata: &mut Option<Metadata>, network: NetworkPolicy) -> Result<()> {
        let attempted = Some(Instant::now());
        match discovery::fetch_keys(&self.settings.issuer, metadata.take(), network).await {
            Ok((found, keys)) => {
                let issuer_name = Some(found.issuer.clone());
                self.state.send_replace(State { keys: Arc::new(keys), issuer_name, attempted, has_failed: false });
                *metadata = Some(found);
                ensure!(self.has_keys(), "it publishes no RSA, P-256, P-384 or Ed25519 signing key");
                Ok(())
            }
            Err(error) => {
                self.state.send_modify(|state| {
                    state.attempted = attempted;
                    state.has_failed = true;
                });
                Err(error)
            }
        }
    }

    fn describe(&self, error: &anyhow::Error) -> HttpProblem {
        let effect = if self.has_keys() { "its last keys stay in use" } else { "nobody can log in" };
        let seconds = RETRY_INTERVAL.as_secs();
        HttpProblem {
            cause: format!("cannot get the keys of the OAuth issuer {}: {error:#}", self.settings.issuer),
            remedy: format!(
                "check `issuer` and that it is up; clotho tries every {seconds} s, and until then {effect}"
            ),
        }
    }
}
