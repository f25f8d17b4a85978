//! What one request to a model spent.

use clotho_shared::wire::Tokens;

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
}

impl From<TokenCounts> for Tokens {
    fn from(counts: TokenCounts) -> Self {
        Self { prompt: counts.input, completion: counts.output, total: counts.total() }
    }
}
