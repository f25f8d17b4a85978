//! Requests about tools, prompts and resources.

use serde::{Deserialize, Serialize};

use super::{PromptInfo, ResourceInfo, ToolInfo};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListTools {
    pub query: Option<String>,
    pub limit: Option<usize>,
    /// Give servers that are starting a few seconds.
    pub wait: bool,
    /// Wait until the embeddings cover the catalog.
    pub wait_for_embeddings: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tools {
    pub tools: Vec<ToolInfo>,
    /// How many more the limit has left out.
    #[serde(default)]
    pub omitted: usize,
    /// Each reason why a tool may be absent, such as a server that has failed.
    pub missing: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallTool {
    pub tool: String,
    pub arguments: Arguments,
    pub timeout_seconds: Option<f64>,
}

/// JSON travels as text here, so that no digit of a large number is lost on the way.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arguments {
    Json(String),
    /// `key=value` words, to be typed by the tool's schema.
    Pairs(Vec<(String, String)>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallResult {
    /// The MCP result, as the server wrote it.
    pub json: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListOffers {
    /// Give servers that are starting a few seconds.
    pub wait: bool,
}

/// What servers offer besides tools.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offers {
    pub prompts: Vec<PromptInfo>,
    pub resources: Vec<ResourceInfo>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadResource {
    pub server: String,
    pub uri: String,
}
