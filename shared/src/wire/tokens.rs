//! Requests about the bearer tokens of the HTTP endpoint.

use serde::{Deserialize, Serialize};

use crate::access::ListedToken;

#[derive(Debug, Serialize, Deserialize)]
pub struct ListTokens {}

#[derive(Debug, Serialize, Deserialize)]
pub struct TokenList {
    /// The newest first.
    pub tokens: Vec<TokenRow>,
    /// The toolsets that a token can be limited to.
    pub toolsets: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TokenRow {
    #[serde(flatten)]
    pub token: ListedToken,
    /// Whether its toolset has been removed, so that it opens nothing.
    pub lacks_toolset: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CreateToken {
    pub toolset: Option<String>,
    #[serde(default)]
    pub read_only: bool,
    /// Such as `30d`.
    pub expires: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RevokeToken {
    pub id: String,
}
