//! `mcp diff` and `mcp approve`.

use anyhow::Result;
use clotho_shared::wire::{ReviewTools, ToolChange};
use serde_json::Value;

use crate::app::App;
use crate::cli::Format;
use crate::terminal::{self, visible};

pub(super) async fn review(app: &mut App, server: Option<String>, approve: bool, format: Format) -> Result<()> {
    let changes = app.request(ReviewTools { server, approve }).await?.changes;
    if format.json {
        terminal::print_json(&changes);
    } else if changes.is_empty() {
        terminal::note("No tool has changed.");
    } else {
        for change in &changes {
            show(change);
        }
        if approve {
            terminal::print(&format!("Approved {}.", terminal::count(changes.len(), "change")));
        }
    }
    Ok(())
}

fn show(change: &ToolChange) {
    let sorted = |definition: &Value| {
        let mut definition = definition.clone();
        definition.sort_all_objects();
        format!("{definition:#}\n")
    };
    let how = if change.old.is_some() { "has changed" } else { "is new" };
    let held = if change.is_held { ", and is held" } else { "" };
    terminal::print(&visible(&format!("{}.{} {how}{held}", change.server, change.tool)));

    let old = change.old.as_ref().map(sorted).unwrap_or_default();
    terminal::write(terminal::diff(&old, &sorted(&change.new)));
}
