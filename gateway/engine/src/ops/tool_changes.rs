//! Operations that show how a server's tools have changed, and approve the definitions that were shown.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{ApproveTools, CompareTools, DiffPart, Done, FieldDiff, ToolChange, ToolDiff, ToolDiffs};
use clotho_shared::{bail_usage, digest, visible};
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use super::Operations;

const MAX_COMPARED: usize = 50;
/// After this, a diff marks more words than have changed.
const DIFF_TIME_LIMIT: Duration = Duration::from_secs(1);

impl Operations {
    pub async fn compare_tools(&self, request: CompareTools) -> Result<ToolDiffs> {
        let server = self.session().await?.server(&request.server)?;
        let listing = server.running().map(|server| server.status().listing).unwrap_or_default();

        let deadline = Instant::now() + DIFF_TIME_LIMIT;
        let first = listing.changes.iter().take(MAX_COMPARED);
        let tools = run_blocking(|| first.map(|change| tool_diff(change, deadline)).collect());
        Ok(ToolDiffs { tools, total: listing.changes.len() })
    }

    pub async fn approve_tools(&self, request: ApproveTools) -> Result<Done> {
        let server = self.session().await?.server(&request.server)?;
        let server = server.require_running()?;
        let listing = server.status().listing;

        run_blocking(|| {
            let reviewed = listing.changes.iter().filter(|change| request.digests.contains(&digest_of(change)));
            let names: BTreeSet<_> = reviewed.map(|change| change.tool.as_str()).collect();
            if names.len() < request.digests.len() {
                bail_usage!("nothing was approved, since a tool is no longer as it was shown; review it again");
            }
            server.approve(&listing, |name| names.contains(name), &self.gateway.pool.servers())?;
            Ok(Done {})
        })
    }
}

/// A definition has its tool's name in it. The order of its keys is no change.
fn digest_of(change: &ToolChange) -> String {
    let mut definition = change.new.clone();
    definition.sort_all_objects();
    digest(definition.to_string())
}

fn tool_diff(change: &ToolChange, deadline: Instant) -> ToolDiff {
    let nothing = json!({});
    let old = change.old.as_ref().unwrap_or(&nothing);
    ToolDiff {
        tool: visible(&change.tool),
        digest: digest_of(change),
        is_new: change.old.is_none(),
        is_held: change.is_held,
        fields: changed_fields(&[], Some(old), Some(&change.new), deadline),
    }
}

fn changed_fields(path: &[String], old: Option<&Value>, new: Option<&Value>, deadline: Instant) -> Vec<FieldDiff> {
    let (old, new) = match (old, new) {
        _ if old == new => return Vec::new(),
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            let keys = new.keys().chain(old.keys().filter(|key| !new.contains_key(*key)));
            let inside =
                |key: &String| changed_fields(&[path, &[visible(key)]].concat(), old.get(key), new.get(key), deadline);
            return keys.flat_map(inside).collect();
        }
        // In JSON, so that `"1"` and `1` differ.
        (Some(old), Some(new)) if old.is_string() != new.is_string() => (format!("{old:#}"), format!("{new:#}")),
        _ => (text_of(old), text_of(new)),
    };
    vec![FieldDiff { path: path.into(), parts: changed_words(&spelt_out(&old), &spelt_out(&new), deadline) }]
}

fn text_of(value: Option<&Value>) -> String {
    match value {
        None => String::new(),
        Some(Value::String(text)) if !text.is_empty() => text.clone(),
        Some(value) => format!("{value:#}"),
    }
}

fn spelt_out(text: &str) -> String {
    Vec::from_iter(text.split('\n').map(visible)).join("\n")
}

fn changed_words(old: &str, new: &str, deadline: Instant) -> Vec<(DiffPart, String)> {
    let diff = TextDiff::configure().deadline(deadline).diff_words(old, new);
    let mut parts: Vec<(DiffPart, String)> = Vec::new();
    for change in diff.iter_all_changes() {
        let part = match change.tag() {
            ChangeTag::Equal => DiffPart::Same,
            ChangeTag::Delete => DiffPart::Removed,
            ChangeTag::Insert => DiffPart::Added,
        };
        match parts.last_mut() {
            Some((last, text)) if *last == part => text.push_str(change.value()),
            _ => parts.push((part, change.value().into())),
        }
    }
    parts
}
