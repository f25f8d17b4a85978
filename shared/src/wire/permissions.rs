//! Requests about the permissions in the user's config.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{AppliedRule, Draft, PreviewRows, RowCheck, ToolRules};
use crate::config::{Mode, Rule};

#[derive(Debug, Serialize, Deserialize)]
pub struct GetPermissions {}

#[derive(Debug, Serialize, Deserialize)]
pub struct SavedPermissions {
    pub permissions: PermissionsForm,
    pub file: PathBuf,
    /// Why the file does not load. `permissions` are then its last good ones.
    pub problem: Option<String>,
    /// The client's flags, and the rules of its project.
    pub others: Vec<AppliedRule>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PermissionsForm {
    pub mode: Mode,
    pub overrides: Vec<Override>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Override {
    /// As it is typed, so it may not parse.
    pub selector: String,
    pub rule: Rule,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SavePermissions {
    pub draft: Draft<PermissionsForm>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PreviewPermissions {
    pub draft: Draft<PermissionsForm>,
    /// List only the tools with this in their name.
    #[serde(default)]
    pub query: String,
    /// List only the tools that get this rule.
    pub rule: Option<Rule>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PermissionsPreview {
    /// One for each of the edited overrides.
    pub checks: Vec<RowCheck>,
    pub counts: RuleCounts,
    pub tools: PreviewRows<RuledTool>,
    /// Each server whose tools are not known, with the reason.
    pub missing: Vec<String>,
}

/// Of all tools, whatever is listed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RuleCounts {
    pub allow: usize,
    pub ask: usize,
    pub deny: usize,
    pub changed: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RuledTool {
    pub name: String,
    pub rules: ToolRules,
    /// The rule that decides it now, if the draft changes what happens to any of its calls.
    pub before: Option<Rule>,
}
