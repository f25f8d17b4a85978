//! Requests about toolsets.

use serde::{Deserialize, Serialize};

use super::{Draft, PreviewRows, RowCheck, ToolInfo};

#[derive(Debug, Serialize, Deserialize)]
pub struct PreviewToolset {
    pub name: String,
}

/// It is also what `toolset show --json` prints.
#[derive(Debug, Serialize, Deserialize)]
pub struct ToolsetPreview {
    /// What a client gets.
    pub tools: Vec<ToolInfo>,
    /// What its `tools` pick, and a client does not get.
    pub left_out: Vec<LeftOutTool>,
    /// The servers whose prompts and resources a client gets.
    pub prompts_and_resources: Vec<String>,
    /// A message for each selector that matches nothing.
    pub unmatched: Vec<String>,
    /// Each server whose tools cannot be used, with the reason.
    pub missing: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LeftOutTool {
    pub name: String,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListToolsets {}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolsetList {
    pub toolsets: Vec<ToolsetRow>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolsetRow {
    pub name: String,
    pub toolset: ToolsetForm,
    /// The ids of the tokens that are limited to it.
    pub tokens: Vec<String>,
    /// How many tools a client gets.
    pub granted: usize,
}

/// The selectors are as they are typed, so they may not parse.
#[derive(Debug, Serialize, Deserialize)]
pub struct ToolsetForm {
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub read_only: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AddToolset {
    pub name: String,
    pub toolset: ToolsetForm,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChangeToolset {
    pub name: String,
    pub draft: Draft<ToolsetForm>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RemoveToolset {
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolsetEdited {
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PreviewToolsetDraft {
    /// The saved toolset that it is a draft of. A new one has none, and nothing in it counts as changed.
    pub name: Option<String>,
    pub draft: Draft<ToolsetForm>,
    /// List only the tools with this in their name.
    #[serde(default)]
    pub query: String,
    /// List only the tools that are granted, or only those that are not.
    pub granted: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolsetDraftPreview {
    /// One for each of the edited `tools`.
    pub tool_checks: Vec<RowCheck>,
    pub disallowed_checks: Vec<RowCheck>,
    pub counts: GrantCounts,
    pub tools: PreviewRows<SelectedTool>,
    /// The servers whose prompts and resources a client gets.
    pub prompts_and_resources: Vec<String>,
    /// Each server whose tools cannot be used, with the reason.
    pub missing: Vec<String>,
}

/// Of all tools, whatever is listed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct GrantCounts {
    pub granted: usize,
    pub left_out: usize,
    pub changed: usize,
}

/// A tool that a draft picks, or that the saved toolset grants.
#[derive(Debug, Serialize, Deserialize)]
pub struct SelectedTool {
    pub name: String,
    /// Why a client does not get it.
    pub left_out: Option<String>,
    /// Whether the draft grants it and the saved toolset does not, or the other way round.
    pub is_changed: bool,
}
