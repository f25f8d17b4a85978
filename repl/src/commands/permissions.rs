//! `permissions` and `permission`.

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::config::{Config, Editor, LastPermissions};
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
        table.row(&[selector.as_str(), &word(rule), "an override"]);
    }

    let from = format!("the mode, {}", word(mode));
    table.row(&["reading in this folder", "allow", &from]);
    if app.options.yolo {
        table.row(&["all else", "allow", "--yolo"]);
    } else {
        table.row(&["all else", &word(mode.rule()), &from]);
    }

    table.print();
    Ok(())
}

pub(super) fn change(app: &App, command: PermissionCommand) -> Result<()> {
    let editor = Editor::config(&app.home.config())?;
    match &command {
        PermissionCommand::Mode { mode } => editor.set(&["permissions", "mode"], &json!(mode)),
        PermissionCommand::Set { selector, rule } => {
            editor.set(&["permissions", "tool_overrides", selector.as_str()], &json!(rule))
        }
        PermissionCommand::Clear { selector } => {
            if !editor.remove(&["permissions", "tool_overrides", selector]) {
                bail_usage!("there is no override `{selector}`; `{}permissions` lists them", app.command_prefix());
            }
        }
    }

    editor.save()?;
    show(app, Format::default())
}
