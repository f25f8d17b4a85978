//! The bearer tokens of the HTTP endpoint. Only their digests are kept.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::Home;
use crate::files::{self, Stored};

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

    pub fn change(home: &Home, change: impl FnOnce(&mut Vec<Arc<AccessToken>>) -> Result<()>) -> Result<()> {
        let _lock = files::lock_folder_of(&home.access_tokens())?;
        let mut stored = Self::read(home)?;
        change(&mut stored.tokens)?;
        stored.save(&home.access_tokens())
    }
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
