//! One login as it is stored. Python Clotho's files are this format without the optional parts.

use std::time::{Duration, SystemTime};

use clotho_shared::Secret;
use clotho_shared::files::Stored;
use serde::{Deserialize, Serialize};

use super::dpop::DpopKey;

pub(super) const PRIVATE_KEY_JWT: &str = "private_key_jwt";
/// A token is renewed this long before it expires, or after three quarters of a short life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Record {
    /// The only server that these tokens may be sent to.
    pub(super) server_url: Option<Secret>,
    pub(super) issuer: Option<Issuer>,
    /// The resource indicator that the tokens were issued for.
    pub(super) resource: Option<String>,
    pub(super) client_info: Option<ClientInfo>,
    /// Absent once the issuer has ended the login.
    pub(super) tokens: Option<Tokens>,
}

impl Stored for Record {
    const VERSION: u32 = 2;

    /// A release that knows no keys would renew such a login without its key, and so end it.
    fn version(&self) -> u32 {
        let has_dpop_key = self.tokens.as_ref().is_some_and(|tokens| tokens.dpop_key.is_some());
        let has_client_key = self.client_info.as_ref().is_some_and(ClientInfo::has_private_key);
        if has_dpop_key || has_client_key { 2 } else { 1 }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Issuer {
    pub(super) id: Option<String>,
    pub(super) token_endpoint: String,
    pub(super) revocation_endpoint: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ClientInfo {
    pub(super) client_id: String,
    pub(super) client_secret: Option<Secret>,
    pub(super) token_endpoint_auth_method: Option<String>,
    /// Whether the id goes into the body too when the secret is in a header. Some issuers need that, and some refuse it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) repeats_id: bool,
    #[serde(default)]
    pub(super) redirect_uris: Option<Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) access_token: Secret,
    pub(super) refresh_token: Option<Secret>,
    pub(super) scope: Option<String>,
    /// The scope to name in each renewal, for an issuer that needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) refresh_scope: Option<String>,
    pub(super) expires_in: Option<u64>,
    /// This is wall-clock time, which keeps running while a laptop sleeps.
    pub(super) issued_at_ms: Option<u64>,
    /// The key that they were asked for with. The refresh token may be bound to it even if the access token is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) dpop_key: Option<DpopKey>,
    /// Whether the issuer bound the access token to that key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_bound: bool,
}

impl ClientInfo {
    pub(super) fn has_private_key(&self) -> bool {
        self.client_secret.is_none() && self.token_endpoint_auth_method.as_deref() == Some(PRIVATE_KEY_JWT)
    }
}

impl Tokens {
    /// Unknown for a token that is simply used until it is refused.
    pub(super) fn expires_at(&self) -> Option<SystemTime> {
        let issued = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(self.issued_at_ms?))?;
        issued.checked_add(self.lifetime()?)
    }

    pub(super) fn renew_at(&self) -> Option<SystemTime> {
        Some(self.expires_at()? - RENEWAL_MARGIN.min(self.lifetime()? / 4))
    }

    pub(super) fn is_expired(&self) -> bool {
        self.expires_at().is_some_and(|end| end <= SystemTime::now())
    }

    /// GitHub puts commas between scopes.
    pub(super) fn scopes(&self) -> Vec<String> {
        let scope = self.scope.as_deref().unwrap_or_default();
        scope.split([' ', ',']).filter(|scope| !scope.is_empty()).map(Into::into).collect()
    }

    fn lifetime(&self) -> Option<Duration> {
        self.expires_in.filter(|seconds| *seconds > 0).map(Duration::from_secs)
    }
}

pub(super) fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
