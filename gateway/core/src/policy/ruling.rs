//! What the rules say about a call, and which of them says so.

use clotho_shared::CallPattern;
use clotho_shared::config::{Mode, Rule};
use clotho_shared::wire::{AppliedRule, RuleSource};

use super::{Decision, DenyRule};

pub(super) struct Ruling<'a> {
    pub(super) rule: Rule,
    pub(super) basis: Basis<'a>,
    /// Whether it is from a file that came with a project or a session.
    pub(super) is_foreign: bool,
    /// Why it is not certain that a `deny` matches.
    pub(super) doubt: Option<&'static str>,
}

pub(super) enum Basis<'a> {
    Flag(&'a CallPattern),
    Yolo,
    Override(&'a CallPattern),
    Mode(Mode),
    ReadsInFolder,
    Job,
}

impl<'a> Ruling<'a> {
    pub(super) fn new(rule: Rule, basis: Basis<'a>) -> Self {
        Self { rule, basis, is_foreign: false, doubt: None }
    }

    /// An override's `ask` is stricter than a mode's, since it holds for an MCP client too.
    pub(super) fn strictness(&self) -> (Rule, bool) {
        (self.rule, self.rule == Rule::Ask && matches!(self.basis, Basis::Override(_)))
    }

    pub(super) fn decision(self) -> Decision {
        let Self { rule, basis, doubt, .. } = self;
        match (rule, basis) {
            (Rule::Allow, _) => Decision::Allow,
            (Rule::Ask, basis) => Decision::Ask { by_override: matches!(basis, Basis::Override(_)) },
            (Rule::Deny, Basis::Flag(pattern)) => {
                Decision::Deny(DenyRule::Flag { selector: pattern.to_string(), doubt })
            }
            (Rule::Deny, Basis::Override(pattern)) => {
                Decision::Deny(DenyRule::Override { selector: pattern.to_string(), doubt })
            }
            (Rule::Deny, _) => Decision::Deny(DenyRule::ReadOnlyMode),
        }
    }

    pub(super) fn applied(self) -> AppliedRule {
        let source = match self.basis {
            Basis::Flag(pattern) => RuleSource::Flag { pattern: pattern.to_string() },
            Basis::Yolo => RuleSource::Yolo,
            Basis::Override(pattern) => RuleSource::Override { pattern: pattern.to_string() },
            Basis::Mode(mode) => RuleSource::Mode { mode },
            Basis::ReadsInFolder => RuleSource::ReadsInFolder,
            Basis::Job => RuleSource::Job,
        };
        AppliedRule { rule: self.rule, source, in_project: self.is_foreign }
    }
}
