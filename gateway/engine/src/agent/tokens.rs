//! What one request to a model spent.

use clotho_shared::profiles::Price;
use clotho_shared::wire::{Tokens, Usage};

use super::Model;

/// A provider's counts, with the same meaning for every provider. All are 0 if it gave none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TokenCounts {
    /// The whole prompt, with `cached` and `cache_write`.
    pub input: u64,
    /// The whole answer, with its thinking.
    pub output: u64,
    /// The part of the prompt that was read from the provider's cache.
    pub cached: u64,
    /// The part of the prompt that was written to that cache.
    pub cache_write: u64,
    /// Whether these are the counts of the whole request. An answer that is cut off spends more than is reported.
    pub is_final: bool,
}

impl TokenCounts {
    pub(crate) fn new(input: Option<u64>, output: Option<u64>) -> Self {
        Self { input: input.unwrap_or(0), output: output.unwrap_or(0), ..Self::default() }
    }

    pub(crate) fn with_cache(self, read: Option<u64>, written: Option<u64>) -> Self {
        let cached = read.unwrap_or(0).min(self.input);
        Self { cached, cache_write: written.unwrap_or(0).min(self.input - cached), ..self }
    }

    pub(crate) fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    pub(crate) fn priced_for(&self, model: &Model) -> Usage {
        Usage {
            input: self.input,
            output: self.output,
            cached: self.cached,
            cost: model.price.filter(|_| self.total() > 0).map(|price| self.cost_at(price)),
            unpriced: 0,
            unreported: u64::from(!self.is_final),
        }
    }

    fn cost_at(&self, price: Price) -> f64 {
        let uncached = self.input.saturating_sub(self.cached).saturating_sub(self.cache_write);
        price.input.for_tokens(uncached)
            + price.cached.unwrap_or(price.input).for_tokens(self.cached)
            + price.cache_write.unwrap_or(price.input).for_tokens(self.cache_write)
            + price.output.for_tokens(self.output)
    }
}

impl From<TokenCounts> for Tokens {
    fn from(counts: TokenCounts) -> Self {
        Self { prompt: counts.input, completion: counts.output, total: counts.total() }
    }
}
