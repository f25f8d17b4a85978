//! The bearer tokens of the HTTP endpoint. Only their digests are kept.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::files::{self, Stored};
use crate::{Home, Secret, bail_usage, digest, random_id};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessTokens {
    pub tokens: Vec<Arc<AccessToken>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessToken {
    /// Not secret: it is the start of the token, by which it is listed and revoked.
    pub id: String,
    /// A token is long and random, so a plain SHA-256 cannot be reversed.
    pub sha256: String,
    pub toolset: Option<String>,
    /// Whether it has only tools that their server marks as read-only.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// The folder of its pipelines' `read` and `write`, if it was made with `--toolflow`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolflow: Option<PathBuf>,
    /// In RFC 3339.
    pub created: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Expiry>,
}

/// What a new token may do.
pub struct TokenLimits {
    pub toolset: Option<String>,
    pub read_only: bool,
    pub lifetime: Option<Duration>,
    pub toolflow: Option<PathBuf>,
}

/// The only form in which a token itself is shown.
#[derive(Debug, Serialize, Deserialize)]
pub struct CreatedToken {
    pub id: String,
    pub token: Secret,
    pub expires: Option<Expiry>,
}

/// A token without its digest.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListedToken {
    pub id: String,
    pub toolset: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolflow: Option<PathBuf>,
    pub created: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Expiry>,
}

/// The moment from which a token is refused. It is written in RFC 3339.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expiry(SystemTime);

impl Stored for AccessTokens {
    const VERSION: u32 = 2;

    /// A release that knows only version 1 would ignore a token's limits, so it must refuse such a file.
    fn version(&self) -> u32 {
        let has_new_keys =
            |token: &Arc<AccessToken>| token.expires.is_some() || token.read_only || token.toolflow.is_some();
        if self.tokens.iter().any(has_new_keys) { Self::VERSION } else { 1 }
    }
}

impl AccessTokens {
    pub fn read(home: &Home) -> Result<Self> {
        Ok(Self::load(&home.access_tokens())?.unwrap_or_default())
    }

    pub fn listed(&self) -> Vec<ListedToken> {
        let listed = |token: &Arc<AccessToken>| {
            let AccessToken { id, sha256: _, toolset, read_only, toolflow, created, expires } = (**token).clone();
            ListedToken { id, toolset, read_only, toolflow, created, expires }
        };
        self.tokens.iter().map(listed).collect()
    }

    /// The ids of the tokens that are limited to a toolset.
    pub(crate) fn limited_to(&self, toolset: &str) -> Vec<String> {
        let limited = self.tokens.iter().filter(|token| token.toolset.as_deref() == Some(toolset));
        limited.map(|token| token.id.clone()).collect()
    }

    pub fn create(home: &Home, limits: TokenLimits) -> Result<CreatedToken> {
        let TokenLimits { toolset, read_only, lifetime, toolflow } = limits;
        let expires = lifetime.map(Expiry::after);

        let id = random_id()[..8].to_owned();
        let token = format!("clotho_{id}_{}{}", random_id(), random_id());
        let created = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let stored =
            AccessToken { id: id.clone(), sha256: digest(&token), toolset, read_only, toolflow, created, expires };
        Self::change(home, |tokens| {
            tokens.push(stored.into());
            Ok(())
        })?;
        Ok(CreatedToken { id, token: Secret::new(token), expires })
    }

    /// A daemon that is running must then be told to reload, or the token works until it next reads the file.
    pub fn revoke(home: &Home, id_or_token: &str) -> Result<()> {
        Self::change(home, |tokens| {
            let is_named = |token: &AccessToken| token.id == id_or_token || token.sha256 == digest(id_or_token);
            let Some(index) = tokens.iter().position(|token| is_named(token)) else {
                bail_usage!("there is no such token; `clotho token list` shows their ids");
            };
            tokens.remove(index);
            Ok(())
        })
    }

    fn change(home: &Home, change: impl FnOnce(&mut Vec<Arc<AccessToken>>) -> Result<()>) -> Result<()> {
        let _lock = files::lock_folder_of(&home.access_tokens())?;
        let mut stored = Self::read(home)?;
        change(&mut stored.tokens)?;
        stored.save(&home.access_tokens())
    }
}

/// Reads how long a token is to last.
pub fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let lifetime = humantime::parse_duration(text).ok().filter(|lifetime| !lifetime.is_zero());
    lifetime.ok_or("expected a time above 0 with its unit, such as 12h or 30d")
}

impl Expiry {
    /// The last second that RFC 3339 can write.
    const LATEST: u64 = 253_402_300_799;

    /// From seconds since 1970.
    pub fn at(seconds: f64) -> Self {
        Self(SystemTime::UNIX_EPOCH + Duration::from_secs((seconds as u64).min(Self::LATEST)))
    }

    /// It is rounded up to a whole second.
    pub fn after(lifetime: Duration) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self::at(now.saturating_add(lifetime).as_secs_f64().ceil())
    }

    pub fn time_left(self) -> Duration {
        self.0.duration_since(SystemTime::now()).unwrap_or_default()
    }

    pub fn has_passed(self) -> bool {
        self.time_left().is_zero()
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds(self.0).fmt(formatter)
    }
}

impl From<Expiry> for String {
    fn from(expiry: Expiry) -> Self {
        expiry.to_string()
    }
}

impl TryFrom<String> for Expiry {
    type Error = humantime::TimestampError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_rfc3339(&text).map(Self)
    }
}
