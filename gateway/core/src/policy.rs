//! Which tools a caller has, and which of them need leave.

use clotho_shared::config::{Mode, Permissions, Rule, Toolset};
use clotho_shared::wire::SessionOptions;
use clotho_shared::{Selector, ToolIdentity};

/// The built-ins that an MCP client has if its toolset names them.
const LENDABLE: [&str; 3] = ["get", "read", "write"];

/// What one caller may use. It holds for listing, searching and calling alike.
#[derive(Clone, PartialEq)]
pub struct Grant {
    pub toolset: Toolset,
    pub approval: ApprovalMode,
}

/// What the rule `ask` means for a caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ApprovalMode {
    /// The person typed this very call.
    Preapproved,
    /// A model chose the call.
    AskUser,
    /// An MCP client asks its own user, so only an override makes us ask too.
    ClientAsks,
}

impl Grant {
    pub fn all(approval: ApprovalMode) -> Self {
        Self { toolset: Toolset::default(), approval }
    }

    pub fn covers(&self, tool: &ToolIdentity) -> bool {
        let is_lent = || {
            LENDABLE.contains(&tool.own.as_str())
                && self.toolset.tools.iter().flatten().any(|name| name.as_str() == tool.own)
        };
        (tool.server.is_some() || self.approval != ApprovalMode::ClientAsks || is_lent()) && self.toolset.covers(tool)
    }

    /// Whether it may cover tools of a server that has not listed them.
    pub fn may_cover_server(&self, name: &str, prefix: &str) -> bool {
        let picks = |selectors: &[Selector]| selectors.iter().any(|selector| selector.may_match_server(name, prefix));
        self.toolset.tools.as_deref().is_none_or(picks)
            && !self.toolset.disallowed_tools.iter().any(|selector| selector.as_str() == name)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Allow,
    Ask { by_override: bool },
    Deny { why: String },
}

#[derive(Default)]
pub(crate) struct Policy {
    pub(crate) home: Permissions,
    /// From files that came with a project or a session. They can only make things stricter.
    pub(crate) foreign: Vec<Permissions>,
}

impl Policy {
    /// `is_harmless` says that the call only reads, and only in the client's folder.
    pub(crate) fn decide(&self, tool: &ToolIdentity, is_harmless: bool, options: &SessionOptions) -> Decision {
        if let Some(selector) = options.deny.iter().find(|selector| selector.matches(tool)) {
            return Decision::Deny { why: format!("--deny {selector} refuses it") };
        }
        let overrides = self.foreign.iter().chain([&self.home]).flat_map(|permissions| &permissions.tool_overrides);
        if let Some((selector, _)) =
            overrides.filter(|(_, rule)| **rule == Rule::Deny).find(|(selector, _)| selector.matches(tool))
        {
            return Decision::Deny { why: format!("the override `{selector}` in the config's permissions refuses it") };
        }
        if options.yolo || options.allow.iter().any(|selector| selector.matches(tool)) {
            return Decision::Allow;
        }
        let rule_of = |permissions: &Permissions, default: Option<Mode>| {
            let matching = permissions
                .tool_overrides
                .iter()
                .filter(|(selector, rule)| **rule != Rule::Deny && selector.matches(tool));
            let by_override = matching
                .max_by_key(|(selector, rule)| (selector.precision(tool), **rule))
                .map(|(_, rule)| (*rule, true));
            by_override.or_else(|| {
                permissions.mode.or(default).map(|mode| (if is_harmless { Rule::Allow } else { mode.rule() }, false))
            })
        };
        let foreign = self.foreign.iter().map(|permissions| rule_of(permissions, None));
        match foreign.chain([rule_of(&self.home, Some(Mode::default()))]).flatten().max() {
            Some((Rule::Allow, _)) | None => Decision::Allow,
            Some((Rule::Ask, by_override)) => Decision::Ask { by_override },
            Some((Rule::Deny, _)) => {
                Decision::Deny { why: format!("the permission mode is readonly; pass --allow {}", tool.exposed) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(home: Value, foreign: Value, options: Value) -> &'static str {
        let policy = Policy {
            home: serde_json::from_value(home).unwrap(),
            foreign: vec![serde_json::from_value(foreign).unwrap()],
        };
        let tool = ToolIdentity::new("gh__delete_repo".into(), Some("github"), "delete_repo");
        match policy.decide(&tool, false, &serde_json::from_value(options).unwrap()) {
            Decision::Allow => "allow",
            Decision::Ask { .. } => "ask",
            Decision::Deny { .. } => "deny",
        }
    }

    #[test]
    fn the_first_rule_that_applies_decides() {
        let overrides = |overrides: Value| json!({"mode": "readonly", "tool_overrides": overrides});
        for (home, options, expected) in [
            (json!({}), json!({}), "ask"),
            (json!({"mode": "autonomous"}), json!({}), "allow"),
            (json!({"mode": "readonly"}), json!({}), "deny"),
            (json!({"mode": "readonly"}), json!({"allow": ["github"]}), "allow"),
            (json!({}), json!({"yolo": true, "deny": ["github__*"]}), "deny"),
            (overrides(json!({"github": "deny", "gh__delete_repo": "allow"})), json!({"yolo": true}), "deny"),
            (overrides(json!({"github": "allow", "github__delete_*": "ask"})), json!({}), "ask"),
            (overrides(json!({"github__*": "ask", "gh__delete_repo": "allow"})), json!({}), "allow"),
            (overrides(json!({"github": "ask"})), json!({"yolo": true}), "allow"),
        ] {
            assert_eq!(check(home.clone(), json!({}), options.clone()), expected, "{home} {options}");
        }
    }

    #[test]
    fn a_project_can_tighten_and_never_loosen() {
        let loose = json!({"mode": "autonomous", "tool_overrides": {"*": "allow"}});
        assert_eq!(check(json!({}), loose.clone(), json!({})), "ask");
        assert_eq!(check(loose.clone(), json!({"mode": "interactive"}), json!({})), "ask");
        assert_eq!(check(loose, json!({"tool_overrides": {"github": "deny"}}), json!({"yolo": true})), "deny");
    }
}
