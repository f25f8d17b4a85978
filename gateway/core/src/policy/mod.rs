//! Which calls are allowed, which are refused, and which need permission.

mod call;
mod offer;
mod question;
mod ruling;

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;
#[cfg(test)]
mod tests;

use clotho_shared::config::{Mode, Permissions, Rule};
use clotho_shared::rules::{Calls, Match};
use clotho_shared::wire::{AppliedRule, SessionOptions};
use clotho_shared::{CallPattern, ToolIdentity};

pub(crate) use self::call::{Call, may_be_harmless, restricting_tools};
pub(crate) use self::question::Question;
use self::ruling::{Basis, Ruling};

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
        self.ruling(call, options).decision()
    }

    /// What [`Self::decide`] goes by.
    pub(crate) fn explain(&self, call: &Call, options: &SessionOptions) -> AppliedRule {
        self.ruling(call, options).applied()
    }

    /// The rules that hold for only some calls of the call's tool, the strictest first.
    pub(crate) fn explain_arguments(&self, call: &Call, options: &SessionOptions) -> Vec<AppliedRule> {
        let flags = |rule| match rule {
            Rule::Allow => options.allow.as_slice(),
            Rule::Ask => &[],
            Rule::Deny => options.deny.as_slice(),
        };
        let mut applied = Vec::new();
        for rule in [Rule::Deny, Rule::Ask, Rule::Allow].into_iter().filter(|rule| *rule == Rule::Deny || !options.yolo)
        {
            let depends = |pattern: &&CallPattern| call.depends_on_arguments(pattern, rule);
            let of_flags = flags(rule).iter().filter(depends);
            applied.extend(of_flags.map(|pattern| Ruling::new(rule, Basis::Flag(pattern)).applied()));

            // Another file's `allow` allows nothing by itself.
            for file in self.files().filter(|file| rule != Rule::Allow || !self.is_foreign(file)) {
                let of_file = overrides_in(file, rule).filter(depends);
                applied.extend(of_file.map(|pattern| self.ruling_in(file, rule, Basis::Override(pattern)).applied()));
            }
        }
        applied
    }

    fn ruling<'a>(&'a self, call: &Call, options: &'a SessionOptions) -> Ruling<'a> {
        if let Some((pattern, doubt)) = first_restriction(&options.deny, call) {
            return Ruling { doubt, ..Ruling::new(Rule::Deny, Basis::Flag(pattern)) };
        }
        if let Some((pattern, doubt)) = first_restriction(self.overrides(Rule::Deny), call) {
            let is_foreign = self.home.tool_overrides.get(pattern) != Some(&Rule::Deny);
            return Ruling { rule: Rule::Deny, basis: Basis::Override(pattern), is_foreign, doubt };
        }
        if options.yolo {
            return Ruling::new(Rule::Allow, Basis::Yolo);
        }

        // Each command of a line may have a rule of its own.
        let parts = if self.has_argument_rules(call.tool, options) { call.parts() } else { Vec::new() };
        let of_parts = parts.iter().map(|part| self.rule_for(part, options));
        of_parts.max_by_key(Ruling::strictness).unwrap_or_else(|| self.rule_for(call, options))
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
        first_restriction(&self.restrictions(options), call).map(|(rule, _)| rule.to_string())
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Permissions> {
        self.foreign.iter().chain([&self.home])
    }

    fn overrides(&self, wanted: Rule) -> impl Iterator<Item = &CallPattern> {
        self.files().flat_map(move |permissions| overrides_in(permissions, wanted))
    }

    /// Each file gives a rule. The strictest holds.
    fn rule_for<'a>(&'a self, call: &Call, options: &'a SessionOptions) -> Ruling<'a> {
        if let Some(pattern) = options.allow.iter().find(|rule| call.is_allowed_by(rule)) {
            return Ruling::new(Rule::Allow, Basis::Flag(pattern));
        }
        if self.is_job {
            return Ruling::new(Rule::Ask, Basis::Job);
        }

        let rule_of = |file: &'a Permissions| {
            if let Some((rule, pattern)) = most_precise_override(file, call) {
                return Some(self.ruling_in(file, rule, Basis::Override(pattern)));
            }
            let mode = if self.is_foreign(file) { file.mode? } else { file.mode.unwrap_or_default() };
            Some(match call.is_harmless {
                true => Ruling::new(Rule::Allow, Basis::ReadsInFolder),
                false => self.ruling_in(file, mode.rule(), Basis::Mode(mode)),
            })
        };
        let strictest = self.files().filter_map(rule_of).max_by_key(Ruling::strictness);
        strictest.unwrap_or(Ruling::new(Rule::Ask, Basis::Mode(Mode::default())))
    }

    fn ruling_in<'a>(&self, file: &Permissions, rule: Rule, basis: Basis<'a>) -> Ruling<'a> {
        Ruling { is_foreign: self.is_foreign(file), ..Ruling::new(rule, basis) }
    }

    fn is_foreign(&self, file: &Permissions) -> bool {
        !std::ptr::eq(file, &self.home)
    }
}

fn overrides_in(permissions: &Permissions, wanted: Rule) -> impl Iterator<Item = &CallPattern> {
    permissions.tool_overrides.iter().filter(move |(_, rule)| **rule == wanted).map(|(pattern, _)| pattern)
}

/// A rule that matches for certain says more than one that may.
fn first_restriction<'a>(
    rules: impl IntoIterator<Item = &'a CallPattern>,
    call: &Call,
) -> Option<(&'a CallPattern, Option<&'static str>)> {
    let mut doubtful = None;
    for rule in rules {
        match call.is_restricted_by(rule) {
            Match::Yes => return Some((rule, None)),
            Match::Unknown(doubt) => _ = doubtful.get_or_insert((rule, Some(doubt))),
            Match::No => {}
        }
    }
    doubtful
}

/// An `ask` holds unless an `allow` is more precise, about the tool or its arguments, and no less so about the other.
fn most_precise_override<'a>(permissions: &'a Permissions, call: &Call) -> Option<(Rule, &'a CallPattern)> {
    let precision = |rule: &CallPattern| match rule.calls_of(call.tool) {
        Calls::Unknown => (rule.selector().precision(call.tool), usize::MAX),
        _ => (rule.selector().precision(call.tool), rule.argument_precision()),
    };
    let allowing = overrides_in(permissions, Rule::Allow).filter(|rule| call.is_allowed_by(rule));
    let allowing: Vec<_> = allowing.map(|rule| (precision(rule), rule)).collect();
    let asking = overrides_in(permissions, Rule::Ask).filter(|rule| call.is_restricted_by(rule) != Match::No);

    for rule in asking {
        let ask @ (about_tool, about_arguments) = precision(rule);
        let is_more_precise = |allow: &(_, _)| *allow != ask && allow.0 >= about_tool && allow.1 >= about_arguments;
        if !allowing.iter().any(|(allow, _)| is_more_precise(allow)) {
            return Some((Rule::Ask, rule));
        }
    }
    allowing.into_iter().max().map(|(_, rule)| (Rule::Allow, rule))
}
