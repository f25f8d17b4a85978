//! The endpoint as an OAuth resource server: it checks the JWTs of one outside issuer.

mod claims;
mod discovery;
mod keys;
pub(super) mod resource;

use std::sync::Arc;
use std::time::{Duration, Instant};

use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_core::GatewayState;
use clotho_shared::config::{HttpOAuth, Reach};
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

/// It lasts for as long as the config names the same issuer and resource.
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
                Err(TokenError::UnknownSigner) if !is_final => self.fetch_wanted.notify_one(),
                Err(TokenError::UnknownSigner) if has_failed => return Err(TokenError::IssuerUnavailable),
                outcome => return outcome,
            }
            _ = states.changed().await;
        }
    }

    /// Makes every request to the issuer, and reports when they fail. It never returns.
    pub(super) async fn keep_keys_fresh(&self, gateway: &GatewayState) {
        let mut metadata = None;
        loop {
            let allows_private = gateway.own.load().config.settings.network.private != Some(Reach::Deny);
            let problem = self.refresh(&mut metadata, NetworkPolicy::allowing_private(allows_private)).await.err();
            let interval = if problem.is_some() { RETRY_INTERVAL } else { REFRESH_INTERVAL };
            gateway.set_endpoint_error(problem);

            sleep(MIN_FETCH_INTERVAL).await;
            _ = timeout(interval - MIN_FETCH_INTERVAL, self.fetch_wanted.notified()).await;
        }
    }

    async fn refresh(&self, metadata: &mut Option<Metadata>, network: NetworkPolicy) -> Result<(), String> {
        let issuer = &self.settings.issuer;
        let began = Instant::now();
        let fetched = discovery::fetch_keys(issuer, metadata.take(), network).await;

        let mut state = State { attempted: Some(began), ..State::default() };
        let outcome = match fetched {
            Ok((found, keys)) => {
                let has_keys = !keys.is_empty();
                state.keys = Arc::new(keys);
                state.issuer_name = Some(found.issuer.clone());
                *metadata = Some(found);
                if has_keys { Ok(()) } else { Err("it publishes no RSA, P-256, P-384 or Ed25519 signing key".into()) }
            }
            Err(error) => {
                let last = self.state.borrow();
                state =
                    State { keys: last.keys.clone(), issuer_name: last.issuer_name.clone(), has_failed: true, ..state };
                Err(format!("{error:#}"))
            }
        };
        self.state.send_replace(state);
        outcome.map_err(|cause| format!("cannot get the keys of the issuer {issuer} in `http.oauth`: {cause}"))
    }
}
