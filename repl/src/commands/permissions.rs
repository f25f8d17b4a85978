//! `permission`.

use anyhow::Result;
use clotho_shared::wire::ListServers;
use clotho_shared::{CallPattern, bail_usage, permissions};

use crate::app::App;
use crate::cli::{Format, PermissionCommand};
use crate::terminal::{self, Table, word};

pub(super) fn show(app: &App, format: Format) -> Result<()> {
    let (mut permissions, problem) = permissions::read(&app.home)?;
    if let Some(error) = problem {
        terminal::warning(&format!("{error} (these are its last good permissions)"));
    }

    let mode = *permissions.mode.get_or_insert_default();
    if format.json {
        terminal::print_json(&permissions);
        return Ok(());
    }

    let mut table = Table::new(&["TOOLS", "RULE", "FROM"]);
    for selector in &app.options.deny {
        table.row(&[selector.as_str(), "deny", "--deny"]);
    }

    for selector in &app.options.allow {
        table.row(&[selector.as_str(), "allow", "--allow"]);
    }

    for (selector, rule) in &permissions.tool_overrides {
        let from = selector.error().map_or("an override".into(), |error| format!("a malformed override: {error}"));
        table.row(&[selector.as_str(), &word(rule), &from]);
    }

    let from = format!("the mode, {}", word(mode));
    table.row(&["reading in this folder, but no secrets", "allow", &from]);
    if app.options.yolo {
        table.row(&["all else", "allow", "--yolo"]);
    } else {
        table.row(&["all else", &word(mode.rule()), &from]);
    }

    table.print();
    Ok(())
}

pub(super) async fn change(app: &mut App, command: PermissionCommand) -> Result<()> {
    if let PermissionCommand::List(format) = command {
        return show(app, format);
    }

    let saved = permissions::change(&app.home, |permissions| {
        match &command {
            PermissionCommand::List(_) => {}
            PermissionCommand::Mode { mode } => permissions.mode = Some(*mode),
            PermissionCommand::Set { selector, rule } => _ = permissions.tool_overrides.insert(selector.clone(), *rule),
            PermissionCommand::Clear { selector } => {
                let pattern = CallPattern::try_from(selector.clone());
                if !pattern.is_ok_and(|pattern| permissions.tool_overrides.remove(&pattern).is_some()) {
                    let prefix = app.command_prefix();
                    bail_usage!("there is no override `{selector}`; `{prefix}permission list` shows them");
                }
            }
        }
        Ok(())
    })?;

    show(app, Format::default())?;
    if let PermissionCommand::Set { selector, rule } = &command {
        if let Some(warning) = permissions::denied_anyway(&saved, selector, *rule) {
            terminal::warning(&warning);
        }
        warn_if_unmatched(app, selector).await;
    }
    Ok(())
}

/// Only the daemon knows the servers' tools. The rule is saved whether it answers or not.
async fn warn_if_unmatched(app: &mut App, added: &CallPattern) {
    if added.is_for_builtin() {
        return;
    }
    let warnings = match app.request(ListServers { wait_seconds: 3.0, wait_for: None }).await {
        Ok(listed) => listed.warnings,
        Err(error) => return terminal::warning(&format!("cannot check that the rule matches a tool: {error:#}")),
    };
    let starts = [format!("the rule `{added}`"), format!("the rule for `{}`", added.selector())];
    for warning in warnings.iter().filter(|warning| starts.iter().any(|start| warning.starts_with(start))) {
        terminal::warning(warning);
    }
}
