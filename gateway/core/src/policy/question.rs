//! What a user is asked about a call, and what their answer can cover. Its methods block.

use std::path::Path;

use clotho_gateway_base::caller::Offer;
use clotho_shared::CallPattern;
use clotho_shared::config::Rule;
use clotho_shared::rules::{Calls, Match};
use clotho_shared::wire::SessionOptions;

use super::{Call, Decision, Policy, offer};

/// More would not be read before they are agreed to.
const MAX_OFFERED_RULES: usize = 5;

pub(crate) struct Question<'a> {
    policy: &'a Policy,
    options: &'a SessionOptions,
    call: &'a Call<'a>,
    /// The commands of a line that has several.
    parts: Vec<Call<'a>>,
}

impl<'a> Question<'a> {
    pub(crate) fn new(policy: &'a Policy, options: &'a SessionOptions, call: &'a Call<'a>) -> Self {
        Self { policy, options, call, parts: call.parts() }
    }

    /// Whether rules that the user agreed to earlier answer it.
    pub(crate) fn is_answered_by(&self, rules: &[CallPattern]) -> bool {
        self.asking_rule().is_none() && self.pending().all(|part| rules.iter().any(|rule| part.is_allowed_by(rule)))
    }

    /// `home` is clotho's own folder.
    pub(crate) fn offer(&self, home: Option<&Path>) -> Offer {
        let mut rules = Vec::new();
        for part in self.pending() {
            if rules.iter().any(|rule| part.is_allowed_by(rule)) {
                continue;
            }
            match offer::rule_for(part, home) {
                Some(rule) if rules.len() < MAX_OFFERED_RULES => rules.push(rule),
                _ => return Offer::ThisCall,
            }
        }
        if !self.is_answered_by(&rules) {
            return Offer::ThisCall;
        }

        // A project's rule, or a more precise one, may still ask.
        let mut saved = self.policy.clone();
        saved.home.tool_overrides.extend(rules.iter().map(|rule| (rule.clone(), Rule::Allow)));
        Offer::Rules { can_be_saved: saved.decide(self.call, self.options) == Decision::Allow, rules }
    }

    /// Why the call needs permission, where its user's rules on arguments may make that a surprise.
    pub(crate) fn reason(&self) -> Option<String> {
        if let Some(rule) = self.asking_rule() {
            return Some(format!("the rule `{rule}` asks about it"));
        }
        let complication = self.call.line()?.complication?;
        let has_patterns = self.policy.has_argument_rules(self.call.tool, self.options);
        has_patterns.then(|| format!("no pattern allows a command line with {complication}"))
    }

    /// The `ask` on arguments that would cover the call if it were an `allow`.
    pub(crate) fn covering_ask_rule(&self) -> Option<&CallPattern> {
        self.asking_rule().filter(|rule| self.pending().all(|part| part.is_allowed_by(rule)))
    }

    /// The parts that no rule allows yet.
    fn pending(&self) -> impl Iterator<Item = &Call<'a>> {
        let parts = if self.parts.is_empty() { std::slice::from_ref(self.call) } else { &self.parts };
        parts.iter().filter(|part| self.policy.rule_for(part, self.options).rule != Rule::Allow)
    }

    /// An `ask` on arguments marks calls as special, so agreeing to a wider rule does not cover them.
    fn asking_rule(&self) -> Option<&CallPattern> {
        let mut rules =
            self.policy.overrides(Rule::Ask).filter(|rule| !matches!(rule.calls_of(self.call.tool), Calls::All));
        rules.find(|rule| self.pending().any(|part| part.is_restricted_by(rule) != Match::No))
    }
}
