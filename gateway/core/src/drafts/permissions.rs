//! A draft of the permissions in the user's config.

use std::collections::BTreeMap;

use clotho_shared::config::{Mode, Permissions, Rule};
use clotho_shared::permissions::denied_anyway;
use clotho_shared::rules::Calls;
use clotho_shared::text::contains_words;
use clotho_shared::wire::{
    AppliedRule, Draft, Override, PermissionsForm, PermissionsPreview, PreviewRows, RowCheck, RuleCounts, RuleSource,
    RuledTool, ToolRules,
};
use clotho_shared::{CallPattern, UsageError};

use super::{count_matches, first_rows};
use crate::diagnostics;
use crate::grant::{ApprovalMode, Grant};
use crate::session::Session;
use crate::tool::Tool;
use crate::tool_rules::Rules;

pub struct PermissionsDraft {
    /// `None` unless it was changed.
    mode: Option<Mode>,
    base: BTreeMap<CallPattern, Rule>,
    /// The rows that are valid.
    edited: BTreeMap<CallPattern, Rule>,
    rows: Vec<Row>,
}

enum Row {
    Blank,
    Valid(CallPattern, Rule),
    Invalid(UsageError),
}

impl PermissionsDraft {
    pub fn read(Draft { base, edited }: &Draft<PermissionsForm>) -> Self {
        let as_saved = |row: &Override| Some((CallPattern::try_from(row.selector.clone()).ok()?, row.rule));
        let mut draft = Self {
            mode: (edited.mode != base.mode).then_some(edited.mode),
            base: base.overrides.iter().filter_map(as_saved).collect(),
            edited: BTreeMap::new(),
            rows: Vec::new(),
        };

        for Override { selector, rule } in &edited.overrides {
            let row = match draft.parse(selector) {
                _ if selector.trim().is_empty() => Row::Blank,
                Ok(pattern) => {
                    draft.edited.insert(pattern.clone(), *rule);
                    Row::Valid(pattern, *rule)
                }
                Err(error) => Row::Invalid(error),
            };
            draft.rows.push(row);
        }
        draft
    }

    /// Fails with the first row that cannot be saved.
    pub fn check(&self) -> Result<(), UsageError> {
        for (index, row) in self.rows.iter().enumerate() {
            if let Row::Invalid(error) = row {
                return Err(UsageError(format!("override {} is not valid: {error}", index + 1)));
            }
        }
        Ok(())
    }

    /// Makes the form's changes, and no others, to permissions that may have changed since it started.
    pub fn apply_to(&self, permissions: &mut Permissions) {
        permissions.mode = self.mode.or(permissions.mode);

        let is_removed = |pattern: &CallPattern| self.base.contains_key(pattern) && !self.edited.contains_key(pattern);
        permissions.tool_overrides.retain(|pattern, _| !is_removed(pattern));

        let changed = self.edited.iter().filter(|(pattern, rule)| self.base.get(pattern) != Some(rule));
        permissions.tool_overrides.extend(changed.map(|(pattern, rule)| (pattern.clone(), *rule)));
    }

    pub fn preview(&self, session: &Session, query: &str, only: Option<Rule>) -> PermissionsPreview {
        let saved = session.config.load().policy.home.clone();
        let mut permissions = saved.clone();
        self.apply_to(&mut permissions);
        let checks = self.rows.iter().map(|row| check_row(session, &permissions, row)).collect();

        let changes = Changes::between(&saved, &permissions);
        let rules_now = Rules::of(session);
        let rules_then = Rules::of(session).with_user_permissions(permissions.clone());
        let rule_if_changed = |tool: &Tool| {
            let now = changes.may_affect(tool).then(|| rules_now.explain(tool))?;
            (!has_same_effect(&now, &rules_then.explain(tool))).then_some(now.deciding.rule)
        };

        let catalog = session.catalog();
        let mut counts = RuleCounts::default();
        let mut listed = Vec::new();
        for tool in &catalog.tools {
            let rule = rules_then.deciding(tool).rule;
            let before = rule_if_changed(tool);

            counts.changed += usize::from(before.is_some());
            match rule {
                Rule::Allow => counts.allow += 1,
                Rule::Ask => counts.ask += 1,
                Rule::Deny => counts.deny += 1,
            }
            if only.is_none_or(|only| only == rule) && contains_words(&tool.identity.exposed, query) {
                listed.push((tool, before));
            }
        }

        let first = first_rows(listed, |(_, before)| before.is_some());
        let mut tools = PreviewRows { rows: Vec::new(), omitted: first.omitted };
        for (tool, before) in first.rows {
            tools.rows.push(RuledTool { name: tool.identity.exposed.clone(), rules: rules_then.explain(tool), before });
        }
        let missing = diagnostics::unavailable_servers(session, &Grant::all(ApprovalMode::AskUser));
        PermissionsPreview { checks, counts, tools, missing }
    }

    /// A malformed rule is refused, unless the file has it already.
    fn parse(&self, typed: &str) -> Result<CallPattern, UsageError> {
        let pattern = CallPattern::try_from(typed.to_owned())?;
        if self.edited.contains_key(&pattern) {
            return Err(UsageError(format!("there is already an override for `{pattern}`; keep one")));
        }
        match pattern.error() {
            Some(error) if !self.base.contains_key(&pattern) => Err(UsageError(error.into())),
            _ => Ok(pattern),
        }
    }
}

/// What differs between two sets of permissions. Only the tools that it may affect need to be compared.
struct Changes<'a> {
    has_mode: bool,
    patterns: Vec<&'a CallPattern>,
}

impl<'a> Changes<'a> {
    fn between(one: &'a Permissions, other: &'a Permissions) -> Self {
        let patterns = one.tool_overrides.keys().chain(other.tool_overrides.keys());
        let changed = patterns.filter(|pattern| one.tool_overrides.get(pattern) != other.tool_overrides.get(pattern));
        Self { has_mode: one.mode != other.mode, patterns: changed.collect() }
    }

    /// A rule for one of the file tools may hold for another.
    fn may_affect(&self, tool: &Tool) -> bool {
        let applies = |pattern: &&CallPattern| !matches!(pattern.calls_of(&tool.identity), Calls::None);
        self.has_mode || tool.is_builtin() || self.patterns.iter().any(applies)
    }
}

/// What holds beside the user's config: the client's flags, and what its project's files restrict.
pub fn other_rules(session: &Session) -> Vec<AppliedRule> {
    let options = &session.client.options;
    let mut rules = Vec::new();
    let mut add = |rule, source, in_project| rules.push(AppliedRule { rule, source, in_project });

    for (rule, patterns) in [(Rule::Deny, &options.deny), (Rule::Allow, &options.allow)] {
        for pattern in patterns {
            add(rule, RuleSource::Flag { pattern: pattern.to_string() }, false);
        }
    }
    if options.yolo {
        add(Rule::Allow, RuleSource::Yolo, false);
    }
    for file in &session.config.load().policy.foreign {
        for (pattern, rule) in file.tool_overrides.iter().filter(|(_, rule)| **rule != Rule::Allow) {
            add(*rule, RuleSource::Override { pattern: pattern.to_string() }, true);
        }
        if let Some(mode) = file.mode.filter(|mode| mode.rule() != Rule::Allow) {
            add(mode.rule(), RuleSource::Mode { mode }, true);
        }
    }
    rules
}

fn check_row(session: &Session, permissions: &Permissions, row: &Row) -> RowCheck {
    match row {
        Row::Blank => RowCheck::default(),
        Row::Invalid(error) => RowCheck { error: Some(error.to_string()), ..RowCheck::default() },
        Row::Valid(pattern, rule) => RowCheck {
            matches: count_matches(session, pattern.selector()),
            error: None,
            warning: diagnostics::problem_in(session, pattern, true)
                .or_else(|| denied_anyway(permissions, pattern, *rule)),
        },
    }
}

/// An `ask` by an override is not one by the mode, since an MCP client is asked only for the first.
fn has_same_effect(one: &ToolRules, other: &ToolRules) -> bool {
    let effect = |rules: &ToolRules| {
        let AppliedRule { rule, source, .. } = &rules.deciding;
        (*rule, *rule == Rule::Ask && matches!(source, RuleSource::Override { .. }))
    };
    effect(one) == effect(other) && one.exceptions == other.exceptions
}
