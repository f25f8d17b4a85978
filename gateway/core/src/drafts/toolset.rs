//! A draft of a toolset.

use clotho_shared::config::Toolset;
use clotho_shared::text::contains_words;
use clotho_shared::toolsets::refuse_pattern;
use clotho_shared::wire::{Draft, GrantCounts, RowCheck, SelectedTool, ToolsetDraftPreview, ToolsetForm};
use clotho_shared::{Selector, UsageError};

use super::{count_matches, first_rows};
use crate::diagnostics;
use crate::grant::Grant;
use crate::session::Session;
use crate::toolsets::{grant_of, held_back, is_asked_for, servers_granted_whole, unmatched, why_left_out};

pub struct ToolsetDraft<'a> {
    pub session: &'a Session,
    pub draft: &'a Draft<ToolsetForm>,
    /// What is in force now. `None` for a new toolset.
    pub saved: Option<Toolset>,
}

/// Fails with the first selector that does not parse.
pub fn read_toolset(form: &ToolsetForm) -> Result<Toolset, UsageError> {
    let read = |rows: &[String]| selectors_in(rows).collect::<Result<Vec<_>, _>>();
    Ok(Toolset {
        tools: form.tools.as_deref().map(read).transpose()?,
        disallowed_tools: read(&form.disallowed_tools)?,
        read_only: form.read_only,
    })
}

impl ToolsetDraft<'_> {
    pub fn preview(&self, query: &str, only_granted: Option<bool>) -> ToolsetDraftPreview {
        let servers = self.session.servers();
        let servers: Vec<_> = servers.iter().map(|server| server.name.as_str()).collect();
        let grant = grant_of(self.once_saved().with_patterns_widened(&servers));

        let mut rows = self.selected_tools(&grant);
        let granted = rows.iter().filter(|row| row.left_out.is_none()).count();
        let changed = rows.iter().filter(|row| row.is_changed).count();
        let counts = GrantCounts { granted, left_out: rows.len() - granted, changed };

        rows.retain(|row| {
            only_granted.is_none_or(|only| only == row.left_out.is_none()) && contains_words(&row.name, query)
        });

        let edited = &self.draft.edited;
        let check = |typed: &String| self.check_row(typed, &servers);
        ToolsetDraftPreview {
            tool_checks: edited.tools.iter().flatten().map(check).collect(),
            disallowed_checks: edited.disallowed_tools.iter().map(check).collect(),
            counts,
            tools: first_rows(rows, |row| row.is_changed),
            prompts_and_resources: servers_granted_whole(self.session, &grant),
            missing: diagnostics::unavailable_servers(self.session, &grant),
        }
    }

    /// The keys that the form has changed, over the saved ones. A row that does not parse is left out.
    fn once_saved(&self) -> Toolset {
        let read = |form: &ToolsetForm| Toolset {
            tools: form.tools.as_deref().map(|rows| selectors_in(rows).flatten().collect()),
            disallowed_tools: selectors_in(&form.disallowed_tools).flatten().collect(),
            read_only: form.read_only,
        };
        let edited = read(&self.draft.edited);
        let Some(saved) = self.saved.clone() else { return edited };

        let base = read(&self.draft.base);
        Toolset {
            tools: merged(saved.tools, &base.tools, edited.tools),
            disallowed_tools: merged(saved.disallowed_tools, &base.disallowed_tools, edited.disallowed_tools),
            read_only: merged(saved.read_only, &base.read_only, edited.read_only),
        }
    }

    fn selected_tools(&self, grant: &Grant) -> Vec<SelectedTool> {
        let session = self.session;
        let grant_now = self.saved.clone().map(grant_of);

        let mut rows = Vec::new();
        for tool in &session.catalog().tools {
            let is_granted_now = grant_now.as_ref().map(|grant| session.shows(tool, grant));
            if is_asked_for(&grant.toolset, &tool.identity) || is_granted_now == Some(true) {
                let left_out = why_left_out(session, grant, tool);
                let is_changed = is_granted_now == Some(left_out.is_some());
                rows.push(SelectedTool { name: tool.identity.exposed.clone(), left_out, is_changed });
            }
        }
        for held in held_back(session, grant) {
            rows.push(SelectedTool { name: held.name, left_out: Some(held.reason), is_changed: false });
        }
        rows
    }

    fn check_row(&self, typed: &str, servers: &[&str]) -> RowCheck {
        if typed.trim().is_empty() {
            return RowCheck::default();
        }

        match self.parse(typed, servers) {
            Ok(selector) => RowCheck {
                matches: count_matches(self.session, &selector),
                error: None,
                warning: unmatched(self.session, &selector),
            },
            Err(error) => RowCheck { error: Some(error.0), ..RowCheck::default() },
        }
    }

    /// A pattern for arguments is refused, unless the file has it already.
    fn parse(&self, typed: &str, servers: &[&str]) -> Result<Selector, UsageError> {
        let selector: Selector = typed.parse()?;
        let base = &self.draft.base;
        if !base.tools.iter().flatten().chain(&base.disallowed_tools).any(|old| old == selector.as_str()) {
            refuse_pattern(&selector, servers)?;
        }
        Ok(selector)
    }
}

fn selectors_in(rows: &[String]) -> impl Iterator<Item = Result<Selector, UsageError>> {
    rows.iter().filter(|typed| !typed.trim().is_empty()).map(|typed| typed.parse())
}

fn merged<T: PartialEq>(saved: T, base: &T, edited: T) -> T {
    if edited == *base { saved } else { edited }
}
