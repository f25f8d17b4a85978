//! `permission`.

use anyhow::Result;
use clotho_shared::config::{Config, Editor, LastPermissions, Permissions, Rule};
use clotho_shared::wire::ListServers;
use clotho_shared::{CallPattern, bail_usage};
use serde_json::json;

use crate::app::App;
use crate::cli::{Format, PermissionCommand};
use crate::terminal::{self, Table, word};

pub(super) fn show(app: &App, format: Format) -> Result<()> {
    let mut permissions = match Config::load(&app.home.config()) {
        Ok(config) => config.settings.permissions,
        Err(error) => {
            terminal::warning(&format!("{error} (these are its last good permissions)"));
            LastPermissions::read(&app.home)?.of(&app.home.config())
        }
    };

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
    let open = || Editor::config(&app.home.config());
    let editor = match &command {
        PermissionCommand::List(format) => return show(app, *format),
        PermissionCommand::Mode { mode } => {
            let editor = open()?;
            editor.set(&["permissions", "mode"], &json!(mode));
            editor
        }
        PermissionCommand::Set { selector, rule } => {
            let editor = open()?;
            editor.set(&["permissions", "tool_overrides", selector.as_str()], &json!(rule));
            editor
        }
        PermissionCommand::Clear { selector } => {
            let editor = open()?;
            if !editor.remove(&["permissions", "tool_overrides", selector]) {
                bail_usage!("there is no override `{selector}`; `{}permission list` shows them", app.command_prefix());
            }
            editor
        }
    };

    editor.save()?;
    show(app, Format::default())?;
    if let PermissionCommand::Set { selector, rule } = &command {
        warn_if_denied_anyway(&Config::load(&app.home.config())?.settings.permissions, selector, *rule);
        warn_if_unmatched(app, selector).await;
    }
    Ok(())
}

fn warn_if_denied_anyway(permissions: &Permissions, added: &CallPattern, rule: Rule) {
    let is_whole_tool = |other: &CallPattern| other.as_str() == added.selector().as_str();
    let mut denied = permissions.tool_overrides.iter().filter(|(_, rule)| **rule == Rule::Deny);
    if let Some((whole, _)) = denied.find(|(other, _)| is_whole_tool(other)).filter(|_| rule != Rule::Deny) {
        terminal::warning(&format!("the deny for `{whole}` comes first, so this has no effect; set `{whole}` to ask"));
    }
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
