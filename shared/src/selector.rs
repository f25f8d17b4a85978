use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use globset::{Glob, GlobMatcher};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::UsageError;

const GLOB_SIGNS: [char; 4] = ['*', '?', '[', '{'];

/// Every name that one tool goes by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolIdentity {
    /// The name that models and clients see.
    pub exposed: String,
    /// The server's key in the config; `None` for a built-in.
    pub server: Option<String>,
    /// The server's own name for the tool.
    pub own: String,
    /// `key__name`, whatever prefix or cut the exposed name has.
    pub qualified: String,
    /// `key.name`, as commands and pipelines may spell it.
    pub dotted: String,
    /// The exposed name before it was cut, or suffixed for a clash. That happens differently in each view.
    pub preferred: String,
}

impl ToolIdentity {
    pub fn new(exposed: String, server: Option<&str>, own: &str) -> Self {
        let joined = |sign| server.map_or_else(|| own.to_owned(), |server| format!("{server}{sign}{own}"));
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
    glob: Option<GlobMatcher>,
}

impl Selector {
    pub fn matches(&self, tool: &ToolIdentity) -> bool {
        let other_names =
            [&tool.qualified, &tool.dotted, &tool.preferred].into_iter().filter(|name| **name != tool.exposed);
        tool.server.as_ref() == Some(&self.text)
            || [&tool.exposed].into_iter().chain(other_names).any(|name| self.matches_name(name))
    }

    pub fn matches_name(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }

    /// Whether this could pick a tool of a server whose tools are not known yet.
    pub fn may_match_server(&self, key: &str, prefix: &str) -> bool {
        let literal = self.text.split(GLOB_SIGNS).next().unwrap_or_default();
        let could_start_with =
            |start: String| literal.starts_with(&start) || (self.glob.is_some() && start.starts_with(literal));
        self.text == key
            || prefix.is_empty()
            || [format!("{key}__"), format!("{key}."), format!("{prefix}__")].into_iter().any(could_start_with)
    }

    /// Of two selectors that match one tool, the greater says more about it.
    pub fn precision(&self, tool: &ToolIdentity) -> (bool, usize) {
        let names_the_tool = self.glob.is_none() && tool.server.as_ref() != Some(&self.text);
        (names_the_tool, self.text.chars().filter(|c| !GLOB_SIGNS.contains(c)).count())
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl FromStr for Selector {
    type Err = UsageError;

    fn from_str(text: &str) -> Result<Self, UsageError> {
        let text = text.trim();
        let glob = text.contains(GLOB_SIGNS).then(|| Glob::new(text)).transpose();
        let glob = glob.map_err(|error| UsageError(error.to_string()))?;
        Ok(Self { text: text.into(), glob: glob.map(|glob| glob.compile_matcher()) })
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

impl PartialOrd for Selector {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Selector {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.text.cmp(&other.text)
    }
}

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
