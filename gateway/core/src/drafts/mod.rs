//! Rules and toolsets as a form holds them: what is wrong with them, and what they would do once saved.
//!
//! The answers come from the policy and the grant that a call meets. All of it blocks.

mod permissions;
mod toolset;

use clotho_shared::Selector;
use clotho_shared::text::contains_words;
use clotho_shared::wire::PreviewRows;

pub use self::permissions::{PermissionsDraft, other_rules};
pub use self::toolset::{ToolsetDraft, read_toolset};
use crate::session::Session;

const MAX_ROWS: usize = 100;
const MAX_SUGGESTIONS: usize = 20;

/// The servers and the tools with `typed` in their name.
pub fn suggest_selectors(session: &Session, typed: &str) -> Vec<String> {
    let servers = session.servers();
    let catalog = session.catalog();
    let server_names = servers.iter().map(|server| &server.name);
    let names = server_names.chain(catalog.tools.iter().map(|tool| &tool.identity.exposed));

    names.filter(|name| contains_words(name, typed)).take(MAX_SUGGESTIONS).cloned().collect()
}

fn count_matches(session: &Session, selector: &Selector) -> usize {
    session.catalog().tools.iter().filter(|tool| selector.matches(&tool.identity)).count()
}

fn first_rows<T>(rows: Vec<T>, is_changed: impl Fn(&T) -> bool) -> PreviewRows<T> {
    let omitted = rows.len().saturating_sub(MAX_ROWS);
    let (changed, others): (Vec<_>, Vec<_>) = rows.into_iter().partition(is_changed);
    PreviewRows { rows: changed.into_iter().chain(others).take(MAX_ROWS).collect(), omitted }
}
