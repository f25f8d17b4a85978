//! Which rule decides each tool, for a user who wants to know. The answers are the policy's own.

use clotho_shared::config::{Permissions, Rule};
use clotho_shared::json::Json;
use clotho_shared::wire::{AppliedRule, RuleSource, ToolRules};

use crate::policy::{Call, Policy, may_be_harmless};
use crate::session::Session;
use crate::tool::Tool;

/// A session's rules at one moment. Its methods block.
pub struct Rules<'a> {
    session: &'a Session,
    policy: Policy,
}

impl<'a> Rules<'a> {
    pub fn of(session: &'a Session) -> Self {
        Self { session, policy: session.config.load().policy.clone() }
    }

    /// The rules as they would be with these in the user's config.
    #[must_use]
    pub(crate) fn with_user_permissions(mut self, permissions: Permissions) -> Self {
        self.policy.home = permissions;
        self
    }

    /// What holds for a call that no rule on arguments matches.
    pub fn deciding(&self, tool: &Tool) -> AppliedRule {
        self.policy.explain(&self.plain_call(tool, false), &self.session.client.options)
    }

    /// The same, with its exceptions.
    pub fn explain(&self, tool: &Tool) -> ToolRules {
        let options = &self.session.client.options;
        let deciding = self.deciding(tool);
        if deciding.rule == Rule::Deny && !matches!(deciding.source, RuleSource::Mode { .. }) {
            return ToolRules { deciding, exceptions: Vec::new() };
        }

        let call = self.plain_call(tool, may_be_harmless(&tool.identity));
        let mut exceptions = self.policy.explain_arguments(&call, options);
        exceptions.retain(|exception| *exception != deciding);
        let when_harmless = self.policy.explain(&call, options);
        if when_harmless.rule != deciding.rule {
            exceptions.push(when_harmless);
        }
        ToolRules { deciding, exceptions }
    }

    /// A call with only the arguments that the config fixes.
    fn plain_call<'b>(&'b self, tool: &'b Tool, is_harmless: bool) -> Call<'b> {
        let searches = tool.is_builtin() && matches!(tool.identity.own.as_str(), "glob" | "grep");
        let arguments = match tool.fixed.as_ref().and_then(|fixed| fixed.apply(&Json::EMPTY_OBJECT)) {
            Some(fixed) => fixed.shown,
            // An object without a path would stand for a search of the working folder.
            None if searches => Json::NULL,
            None => Json::EMPTY_OBJECT,
        };
        self.session.call(&tool.identity, arguments, is_harmless)
    }
}
