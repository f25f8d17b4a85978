//! Requests for a catalog that is read a page, or a tool, at a time.

use serde::{Deserialize, Serialize};

use super::{AppliedRule, Arguments, ToolRules};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageTools {
    pub query: String,
    /// A server's name, or `built-in`.
    pub server: Option<String>,
    /// Past the end, the last page is given.
    pub offset: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolPage {
    pub tools: Vec<ToolRow>,
    pub offset: usize,
    pub page_size: usize,
    /// How many tools match, on all pages.
    pub total: usize,
    /// What those cost, less the ones that no model is given.
    pub total_tokens: usize,
    /// The servers whose tools match the query, each with how many do.
    pub servers: Vec<(String, usize)>,
    /// Each reason why a tool may be absent, such as a server that has failed.
    pub missing: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolRow {
    pub name: String,
    /// `None` for a built-in.
    pub server: Option<String>,
    /// The start of its description.
    pub summary: String,
    pub rule: AppliedRule,
    /// Whether some of its calls have another rule.
    pub has_exceptions: bool,
    pub cost: ContextCost,
}

/// What a tool's definition takes of a model's window.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ContextCost {
    pub tokens: usize,
    /// It is not if it is denied, or only for its server's app.
    pub is_offered: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetTool {
    pub tool: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolDetails {
    pub name: String,
    pub server: Option<String>,
    pub description: String,
    /// The whole definition as a client gets it, as JSON text.
    pub definition: String,
    /// What its server says about it.
    pub read_only: bool,
    pub destructive: bool,
    pub rules: ToolRules,
    pub cost: ContextCost,
    /// The names of the arguments that the config sets.
    pub fixed_arguments: Vec<String>,
    /// `None` if its arguments can only be written as JSON.
    pub form: Option<Vec<FormField>>,
    /// Why its server cannot be used now.
    pub problem: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FormField {
    pub name: String,
    pub kind: FieldKind,
    pub is_required: bool,
    /// Its JSON types besides `null`; none if it may have any.
    pub types: Vec<String>,
    pub description: String,
    /// For a field of another kind than [`FieldKind::Choice`], these are suggestions.
    pub choices: Vec<String>,
    pub default: Option<String>,
    pub example: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldKind {
    Text,
    Number,
    Choice,
    Json,
}

/// Turns a form's pairs into JSON, or JSON into a form's pairs. Nothing is called.
#[derive(Debug, Serialize, Deserialize)]
pub struct ConvertArguments {
    pub tool: String,
    pub arguments: Arguments,
}
