//! A named selection of tools.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{CallPattern, Selector, ToolIdentity};

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Toolset {
    /// What is granted; everything when absent.
    pub tools: Option<Vec<Selector>>,
    #[serde(rename = "disallowedTools", alias = "disallowed_tools")]
    pub disallowed_tools: Vec<Selector>,
    /// Of those tools, grant only the ones that their server marks `readOnlyHint`.
    #[serde(alias = "readOnly")]
    pub read_only: bool,
}

impl Toolset {
    /// Those of `tools`, then those of `disallowedTools`.
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.tools.iter().flatten().chain(&self.disallowed_tools)
    }

    /// Whether its selectors pick a tool. `read_only` may still leave it out.
    pub fn covers(&self, tool: &ToolIdentity) -> bool {
        let any_matches = |selectors: &[Selector]| selectors.iter().any(|selector| selector.matches(tool));
        self.tools.as_deref().is_none_or(any_matches) && !any_matches(&self.disallowed_tools)
    }

    /// A toolset cannot judge arguments, so a pattern in `disallowedTools` must leave out its whole tool.
    pub fn with_patterns_widened(mut self, servers: &[&str]) -> Self {
        let whole_tools = self.disallowed_tools.iter().filter_map(|selector| Self::tool_of_pattern(selector, servers));
        self.disallowed_tools.extend(whole_tools.collect::<Vec<_>>());
        self
    }

    /// `read` for `read(src/**)`; `None` for a plain selector, and for a server with brackets in its name.
    pub(crate) fn tool_of_pattern(selector: &Selector, servers: &[&str]) -> Option<Selector> {
        if !selector.has_arguments() || servers.iter().any(|server| selector.matches_name(server)) {
            return None;
        }
        Some(CallPattern::try_from(selector.to_string()).ok()?.selector().clone())
    }
}
