//! How toolsets, rules and flags name tools.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use globset::GlobBuilder;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::UsageError;
use crate::glob::Glob;

pub(crate) const GLOB_CHARS: [char; 4] = ['*', '?', '[', '{'];

/// Every name that one tool goes by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolIdentity {
    /// The name that models and clients see.
    pub exposed: String,
    /// The server's key in the config; `None` for a built-in.
    pub server: Option<String>,
    /// The server's own name for the tool.
    pub own: String,
    /// `key__name`, however the exposed name is prefixed or truncated.
    pub qualified: String,
    /// `key.name`, as commands and pipelines may spell it.
    pub dotted: String,
    /// The exposed name before it was truncated, or given a suffix for a clash. That differs between sessions.
    pub preferred: String,
}

impl ToolIdentity {
    pub fn new(exposed: String, server: Option<&str>, own: &str) -> Self {
        let joined = |separator| server.map_or_else(|| own.to_owned(), |server| format!("{server}{separator}{own}"));
        Self {
            preferred: exposed.clone(),
            exposed,
            server: server.map(Into::into),
            own: own.into(),
            qualified: joined("__"),
            dotted: joined("."),
        }
    }
}

/// Picks tools by a server's name, a tool's name or a glob.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector {
    text: String,
    glob: Option<Glob>,
}

impl Selector {
    pub fn matches(&self, tool: &ToolIdentity) -> bool {
        if tool.server.as_ref() == Some(&self.text) || self.matches_name(&tool.exposed) {
            return true;
        }

        let other_names = [&tool.qualified, &tool.dotted, &tool.preferred];
        other_names.into_iter().any(|name| *name != tool.exposed && self.matches_name(name))
    }

    pub fn matches_name(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }

    /// Whether this could pick a tool of a server whose tools are not known yet.
    pub fn may_match_server(&self, key: &str, prefix: &str) -> bool {
        if self.text == key || prefix.is_empty() {
            return true;
        }

        let literal = self.text.split(GLOB_CHARS).next().unwrap_or_default();
        let starts = [format!("{key}__"), format!("{key}."), format!("{prefix}__")];
        starts.iter().any(|start| literal.starts_with(start) || (self.glob.is_some() && start.starts_with(literal)))
    }

    /// Ranks selectors that match the same tool: the greater one is more specific.
    pub fn precision(&self, tool: &ToolIdentity) -> (bool, usize) {
        let names_the_tool = self.glob.is_none() && tool.server.as_ref() != Some(&self.text);
        let literal_length = self.text.chars().filter(|c| !GLOB_CHARS.contains(c)).count();
        (names_the_tool, literal_length)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl FromStr for Selector {
    type Err = UsageError;

    fn from_str(text: &str) -> Result<Self, UsageError> {
        let text = text.trim();
        if !text.contains(GLOB_CHARS) {
            return Ok(Self { text: text.into(), glob: None });
        }

        let glob = Glob::compile(&GlobBuilder::new(text)).map_err(UsageError)?;
        Ok(Self { text: text.into(), glob: Some(glob) })
    }
}

impl TryFrom<String> for Selector {
    type Error = UsageError;

    fn try_from(text: String) -> Result<Self, UsageError> {
        text.parse()
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.text
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Selector {}

impl JsonSchema for Selector {
    fn schema_name() -> Cow<'static, str> {
        "Selector".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"type": "string", "description": "A server's name, a tool's name or a glob."})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selector(text: &str) -> Selector {
        text.parse().unwrap()
    }

    #[test]
    fn no_prefix_hides_a_tool_from_its_selector() {
        let tool = ToolIdentity::new("gh__delete_repo".into(), Some("github"), "delete/repo");
        for text in ["github", "gh__delete_repo", "github__delete/repo", "github__delete*", "github.*", "*"] {
            assert!(selector(text).matches(&tool), "{text}");
            assert!(selector(text).may_match_server("github", "gh"), "{text}");
        }
        for text in ["git", "gh", "delete/repo", "gitlab__*"] {
            assert!(!selector(text).matches(&tool), "{text}");
            assert!(!selector(text).may_match_server("github", "gh"), "{text}");
        }
    }
}
