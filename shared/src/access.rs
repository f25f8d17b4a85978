//! The bearer tokens of the HTTP endpoint. Only their digests are kept.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::Home;
use crate::files::{self, Stored};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessTokens {
    pub tokens: Vec<AccessToken>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessToken {
    /// Not secret: it is the start of the token, by which it is listed and revoked.
    pub id: String,
    /// A token is long and random, so a plain SHA-256 cannot be reversed.
    pub sha256: String,
    pub toolset: Option<String>,
    /// In RFC 3339.
    pub created: String,
}

impl Stored for AccessTokens {
    const VERSION: u32 = 1;
}

impl AccessTokens {
    pub fn read(home: &Home) -> Result<Self> {
        Ok(Self::load(&home.access_tokens())?.unwrap_or_default())
    }

    pub fn change(home: &Home, change: impl FnOnce(&mut Vec<AccessToken>) -> Result<()>) -> Result<()> {
        let _lock = files::lock_folder_of(&home.access_tokens())?;
        let mut stored = Self::read(home)?;
        change(&mut stored.tokens)?;
        stored.save(&home.access_tokens())
    }
}
