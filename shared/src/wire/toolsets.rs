//! The preview of a toolset. It is also what `toolset show --json` prints.

use serde::{Deserialize, Serialize};

use super::ToolInfo;

#[derive(Debug, Serialize, Deserialize)]
pub struct PreviewToolset {
    pub name: String,
}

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
