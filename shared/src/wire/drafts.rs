//! What the previews of unsaved rules and toolsets have in common.

use serde::{Deserialize, Serialize};

/// What a form holds. Only the difference is saved, so an edit that was made elsewhere meanwhile is kept.
#[derive(Debug, Serialize, Deserialize)]
pub struct Draft<T> {
    /// What the form started from.
    pub base: T,
    pub edited: T,
}

/// What is known about one row of a form. A blank row is ignored.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RowCheck {
    /// How many tools its selector picks.
    pub matches: usize,
    /// Why it cannot be saved.
    pub error: Option<String>,
    pub warning: Option<String>,
}

/// The first of the tools that a preview was asked for. Those that the draft changes come first.
#[derive(Debug, Serialize, Deserialize)]
pub struct PreviewRows<T> {
    pub rows: Vec<T>,
    pub omitted: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SuggestSelectors {
    pub typed: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SelectorSuggestions {
    /// Names of servers, then of tools.
    pub names: Vec<String>,
}
