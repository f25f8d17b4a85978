//! What a model's tokens cost.

use serde::{Deserialize, Serialize};

/// In dollars for a million tokens. A key that is misspelt is an error, since it would make every cost wrong.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Dollars,
    pub output: Dollars,
    /// For input that is read from the provider's cache. It is `input` when absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached: Option<Dollars>,
    /// For input that is written to that cache. It is `input` when absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<Dollars>,
}

// A `Dollars` is never NaN.
impl Eq for Price {}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(f64);

impl Dollars {
    /// The cost of this many tokens, at this price for a million.
    pub fn for_tokens(self, tokens: u64) -> f64 {
        self.0 * tokens as f64 / 1e6
    }
}

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        let is_plausible = (0.0..=1e6).contains(&amount);
        is_plausible.then_some(Self(amount)).ok_or("a price is in dollars for a million tokens, from 0 to 1000000")
    }
}
