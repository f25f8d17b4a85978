//! One server's OAuth login while it is in use: loading it, keeping it fresh and ending it.

mod renewal;
mod storage;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_base::redact::Redactor;
use clotho_shared::Secret;
use clotho_shared::config::OAuth;
use clotho_shared::files::Stamp;
use clotho_shared::text::quoted;
use clotho_shared::wire::LoginStatus;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::Url;

use self::renewal::Outage;
use super::Vault;
use super::discovery::Discovered;
use super::dpop::Nonce;
use super::record::{Record, Tokens, since_epoch};
use crate::error::AuthError;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq)]
pub struct LoginSettings {
    pub server: String,
    pub url: Url,
    /// With its variables expanded.
    pub oauth: OAuth,
    /// It applies to the issuer as well as to the server.
    pub network: NetworkPolicy,
    pub file: PathBuf,
}

/// The gateway waits for these tasks at exit: a renewal that is cut short loses the login.
#[derive(Clone)]
pub struct Shutdown {
    pub tasks: TaskTracker,
    pub closing: CancellationToken,
}

pub struct Login {
    pub(super) settings: LoginSettings,
    pub(super) vault: Arc<Vault>,
    pub(super) redactor: Redactor,
    pub(super) state: Mutex<State>,
    pub(super) issuer_nonce: Nonce,
    pub(super) server_nonce: Nonce,
    /// Callers queue here, so that only one of them waits on the file's lock.
    renewing: tokio::sync::Mutex<()>,
    shutdown: Shutdown,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) record: Option<Record>,
    /// Tokens that could not be saved, with the stamp of the file that they replace. They are the only copy of the
    /// login.
    unsaved: Option<(Record, Stamp)>,
    is_retrying_save: bool,
    /// The server's last `WWW-Authenticate` header.
    pub(super) challenge: Option<String>,
    pub(super) missing_scopes: Vec<String>,
    outage: Option<Outage>,
}

impl Login {
    pub fn new(settings: LoginSettings, vault: Arc<Vault>, redactor: Redactor, shutdown: Shutdown) -> Self {
        Self {
            settings,
            vault,
            redactor,
            shutdown,
            state: Mutex::default(),
            issuer_nonce: Nonce::default(),
            server_nonce: Nonce::default(),
            renewing: tokio::sync::Mutex::default(),
        }
    }

    /// A stored login that no server of the session uses.
    pub async fn load_orphaned(
        server: &str,
        file: PathBuf,
        vault: &Arc<Vault>,
        network: NetworkPolicy,
        shutdown: Shutdown,
    ) -> Result<Option<Arc<Self>>> {
        let record = vault.load::<Record>(&file).await?;
        let Some(url) = record.and_then(|record| record.server_url?.expose().parse().ok()) else { return Ok(None) };

        let settings = LoginSettings { server: server.into(), url, oauth: OAuth::default(), network, file };
        Ok(Some(Arc::new(Self::new(settings, vault.clone(), Redactor::default(), shutdown))))
    }

    pub fn settings(&self) -> &LoginSettings {
        &self.settings
    }

    pub fn status(&self) -> Option<LoginStatus> {
        let tokens = self.tokens()?;
        Some(LoginStatus {
            scopes: tokens.scopes(),
            expires_at: tokens.expires_at().map(|end| since_epoch(end).as_secs()),
            renews: self.can_renew(Some(&tokens)),
            dpop: tokens.is_bound,
            missing_scopes: self.state.lock().missing_scopes.clone(),
        })
    }

    pub(crate) fn current_token(&self) -> Option<Secret> {
        self.tokens().map(|tokens| tokens.access_token)
    }

    /// A configured client and a `trusted_issuer` belong to one issuer. A server that names a new one must not get the
    /// client's secret, or the trusted issuer's codes.
    pub(super) fn check_same_issuer(&self, discovered: &Discovered) -> Result<()> {
        let state = self.state.lock();
        let Some(Record { issuer: Some(old), client_info, .. }) = &state.record else { return Ok(()) };
        let oauth = &self.settings.oauth;
        let is_configured = client_info.as_ref().is_some_and(|old| Some(&old.client_id) == oauth.client_id.as_ref());
        let server = quoted(&self.settings.server);

        if is_configured && let Some(name) = &old.id {
            ensure!(
                old.id == discovered.metadata.issuer,
                "the server no longer uses the issuer {name}, where its `client_id` is registered; if that is right, run `clotho mcp logout {server}` first"
            );
        }
        // Without a name that was checked, only its address tells one issuer from another.
        if oauth.trusted_issuer.is_some() || (is_configured && old.id.is_none()) {
            let before = Url::parse(&old.token_endpoint)?.origin().ascii_serialization();
            let now = Url::parse(&discovered.metadata.token_endpoint)?.origin().ascii_serialization();
            ensure!(
                before == now,
                "the server's tokens came from {before}, and would now come from {now}; if that is right, run `clotho mcp logout {server}` first"
            );
        }
        Ok(())
    }

    pub(super) fn needs_login(&self, reason: impl Into<String>) -> AuthError {
        AuthError::NeedsLogin { server: self.settings.server.clone(), reason: reason.into() }
    }

    pub(super) fn tokens(&self) -> Option<Tokens> {
        self.state.lock().record.as_ref()?.tokens.clone()
    }
}
