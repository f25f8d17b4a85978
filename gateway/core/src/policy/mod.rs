//! Which calls are allowed, which are refused, and which need permission.

mod call;
mod offer;
mod question;

#[cfg(test)]
mod tests;

use clotho_shared::config::{Mode, Permissions, Rule};
use clotho_shared::rules::{Calls, Match};
use clotho_shared::wire::SessionOptions;
use clotho_shared::{CallPattern, ToolIdentity};

pub(crate) use self::call::{Call, restricting_tools};
pub(crate) use self::question::Question;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Allow,
    Ask { by_override: bool },
    Deny(DenyRule),
}

/// The rule that refuses a request. `doubt` says why, if it is not certain that the rule matches.
#[derive(Debug, PartialEq, Eq)]
pub enum DenyRule {
    Flag { selector: String, doubt: Option<&'static str> },
    Override { selector: String, doubt: Option<&'static str> },
    ReadOnlyMode,
}

#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub(crate) home: Permissions,
    /// From files that came with a project or a session. They can only make things stricter.
    pub(crate) foreign: Vec<Permissions>,
    /// For a job, the files can only deny: their modes and their other rules allow nothing.
    pub(crate) is_job: bool,
}

impl Policy {
    pub(crate) fn decide(&self, call: &Call, options: &SessionOptions) -> Decision {
        if let Some((selector, doubt)) = first_restriction(&options.deny, call) {
            return Decision::Deny(DenyRule::Flag { selector, doubt });
        }
        if let Some((selector, doubt)) = first_restriction(self.overrides(Rule::Deny), call) {
            return Decision::Deny(DenyRule::Override { selector, doubt });
        }
        if options.yolo {
            return Decision::Allow;
        }

        // Each command of a line may have a rule of its own.
        let parts = if self.has_argument_rules(call.tool, options) { call.parts() } else { Vec::new() };
        let of_parts = parts.iter().map(|part| self.rule_for(part, options));
        match of_parts.max().unwrap_or_else(|| self.rule_for(call, options)) {
            (Rule::Allow, _) => Decision::Allow,
            (Rule::Ask, by_override) => Decision::Ask { by_override },
            (Rule::Deny, _) => Decision::Deny(DenyRule::ReadOnlyMode),
        }
    }

    /// Whether a rule allows some calls of a tool, or asks about them, and not all.
    pub(crate) fn has_argument_rules(&self, tool: &ToolIdentity, options: &SessionOptions) -> bool {
        let mut rules = options.allow.iter().chain(self.overrides(Rule::Allow)).chain(self.overrides(Rule::Ask));
        rules.any(|rule| !rule.conditions().is_empty() && rule.selector().matches(tool))
    }

    /// The rules on arguments that deny or ask.
    pub(crate) fn restrictions(&self, options: &SessionOptions) -> Vec<CallPattern> {
        let asking = self.overrides(Rule::Ask).filter(|_| !options.yolo);
        let rules = options.deny.iter().chain(self.overrides(Rule::Deny)).chain(asking);
        rules.filter(|rule| !rule.conditions().is_empty()).cloned().collect()
    }

    /// The first of those that may hold for a call.
    pub(crate) fn restriction_on(&self, call: &Call, options: &SessionOptions) -> Option<String> {
        first_restriction(&self.restrictions(options), call).map(|(rule, _)| rule)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Permissions> {
        self.foreign.iter().chain([&self.home])
    }

    fn overrides(&self, wanted: Rule) -> impl Iterator<Item = &CallPattern> {
        self.files().flat_map(move |permissions| overrides_in(permissions, wanted))
    }

    /// Each file gives a rule, and whether that is from an override. The strictest holds.
    fn rule_for(&self, call: &Call, options: &SessionOptions) -> (Rule, bool) {
        if options.allow.iter().any(|rule| call.is_allowed_by(rule)) {
            return (Rule::Allow, false);
        }
        if self.is_job {
            return (Rule::Ask, false);
        }
        let rule_of = |permissions: &Permissions, default_mode: Option<Mode>| {
            if let Some(rule) = most_precise_override(permissions, call) {
                return Some((rule, true));
            }
            let mode = permissions.mode.or(default_mode)?;
            Some((if call.is_harmless { Rule::Allow } else { mode.rule() }, false))
        };
        let foreign = self.foreign.iter().map(|permissions| rule_of(permissions, None));
        let home = rule_of(&self.home, Some(Mode::default()));
        foreign.chain([home]).flatten().max().unwrap_or((Rule::Ask, false))
    }
}

fn overrides_in(permissions: &Permissions, wanted: Rule) -> impl Iterator<Item = &CallPattern> {
    permissions.tool_overrides.iter().filter(move |(_, rule)| **rule == wanted).map(|(pattern, _)| pattern)
}

/// A rule that matches for certain says more than one that may.
fn first_restriction<'a>(
    rules: impl IntoIterator<Item = &'a CallPattern>,
    call: &Call,
) -> Option<(String, Option<&'static str>)> {
    let mut doubtful = None;
    for rule in rules {
        match call.is_restricted_by(rule) {
            Match::Yes => return Some((rule.to_string(), None)),
            Match::Unknown(doubt) => _ = doubtful.get_or_insert_with(|| (rule.to_string(), Some(doubt))),
            Match::No => {}
        }
    }
    doubtful
}

/// An `ask` holds unless an `allow` is more precise, about the tool or its arguments, and no less so about the other.
fn most_precise_override(permissions: &Permissions, call: &Call) -> Option<Rule> {
    let precision = |rule: &CallPattern| match rule.calls_of(call.tool) {
        Calls::Unknown => (rule.selector().precision(call.tool), usize::MAX),
        _ => (rule.selector().precision(call.tool), rule.argument_precision()),
    };
    let allowing = overrides_in(permissions, Rule::Allow).filter(|rule| call.is_allowed_by(rule));
    let allowing: Vec<_> = allowing.map(precision).collect();
    let asking = overrides_in(permissions, Rule::Ask).filter(|rule| call.is_restricted_by(rule) != Match::No);

    for ask in asking.map(precision) {
        let (about_tool, about_arguments) = ask;
        let is_more_precise = |allow: &(_, _)| *allow != ask && allow.0 >= about_tool && allow.1 >= about_arguments;
        if !allowing.iter().any(is_more_precise) {
            return Some(Rule::Ask);
        }
    }
    (!allowing.is_empty()).then_some(Rule::Allow)
}
