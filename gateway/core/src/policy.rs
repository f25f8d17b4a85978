//! Which calls are allowed, which are refused, and which need permission.

use clotho_shared::ToolIdentity;
use clotho_shared::config::{Mode, Permissions, Rule};
use clotho_shared::wire::SessionOptions;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Allow,
    Ask { by_override: bool },
    Deny(DenyRule),
}

/// The rule that refuses a request.
#[derive(Debug, PartialEq, Eq)]
pub enum DenyRule {
    Flag { selector: String },
    Override { selector: String },
    ReadOnlyMode,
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
            return Decision::Deny(DenyRule::Flag { selector: selector.to_string() });
        }
        let overrides = self.foreign.iter().chain([&self.home]).flat_map(|permissions| &permissions.tool_overrides);
        let mut denials = overrides.filter(|(_, rule)| **rule == Rule::Deny);
        if let Some((selector, _)) = denials.find(|(selector, _)| selector.matches(tool)) {
            return Decision::Deny(DenyRule::Override { selector: selector.to_string() });
        }
        if options.yolo || options.allow.iter().any(|selector| selector.matches(tool)) {
            return Decision::Allow;
        }

        // Each file gives a rule, and whether that is from an override. The strictest holds.
        let rule_of = |permissions: &Permissions, default_mode: Option<Mode>| {
            if let Some(rule) = most_precise_override(permissions, tool) {
                return Some((rule, true));
            }
            let mode = permissions.mode.or(default_mode)?;
            Some((if is_harmless { Rule::Allow } else { mode.rule() }, false))
        };
        let foreign = self.foreign.iter().map(|permissions| rule_of(permissions, None));
        let home = rule_of(&self.home, Some(Mode::default()));
        match foreign.chain([home]).flatten().max() {
            Some((Rule::Allow, _)) | None => Decision::Allow,
            Some((Rule::Ask, by_override)) => Decision::Ask { by_override },
            Some((Rule::Deny, _)) => Decision::Deny(DenyRule::ReadOnlyMode),
        }
    }
}

fn most_precise_override(permissions: &Permissions, tool: &ToolIdentity) -> Option<Rule> {
    let overrides = permissions.tool_overrides.iter();
    let matching = overrides.filter(|(selector, rule)| **rule != Rule::Deny && selector.matches(tool));
    matching.max_by_key(|(selector, rule)| (selector.precision(tool), **rule)).map(|(_, rule)| *rule)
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
            Decision::Deny(_) => "deny",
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
