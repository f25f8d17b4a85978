//! Reviewing a server's changed tools, and approving exactly what was reviewed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct CompareTools {
    pub server: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolDiffs {
    /// The first of them, in order of name.
    pub tools: Vec<ToolDiff>,
    pub total: usize,
}

/// In its texts, invisible characters are spelt out.
#[derive(Debug, Serialize, Deserialize)]
pub struct ToolDiff {
    pub tool: String,
    /// Identifies the new definition.
    pub digest: String,
    pub is_new: bool,
    pub is_held: bool,
    pub fields: Vec<FieldDiff>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FieldDiff {
    /// The keys that lead to it in the definition.
    pub path: Vec<String>,
    /// Its old and its new value, merged.
    pub parts: Vec<(DiffPart, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffPart {
    Same,
    Removed,
    Added,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ApproveTools {
    pub server: String,
    /// The `digest` of each definition that the user has seen. If one is out of date, none is approved.
    pub digests: BTreeSet<String>,
}
