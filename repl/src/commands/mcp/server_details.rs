//! `mcp get`.

use anyhow::Result;
use clotho_shared::text::quoted;
use clotho_shared::wire::{GetServer, SandboxStatus, ServerDetails, ServerState, ServerStatus};

use super::servers;
use crate::app::App;
use crate::terminal::{self, visible};

const LABEL_WIDTH: usize = 10;

pub(super) async fn show(app: &mut App, name: String, json: bool) -> Result<()> {
    let details = app.request(GetServer { name }).await?;
    if json {
        terminal::print_json(&details);
        return Ok(());
    }

    let mut lines = vec![visible(&details.status.name)];
    for (label, text) in rows(app, &details) {
        for (index, line) in text.lines().enumerate() {
            let label = if index == 0 { label } else { "" };
            lines.push(format!("  {label:<LABEL_WIDTH$} {}", visible(line)));
        }
    }
    terminal::print(&lines.join("\n"));
    Ok(())
}

/// Each label with its text, which may have several lines. A row without text is not shown.
fn rows(app: &App, ServerDetails { status, entry, tool_names }: &ServerDetails) -> Vec<(&'static str, String)> {
    let name = quoted(&status.name);
    let login = match &status.login {
        Some(login) => servers::describe_login(login, &name, app.command_prefix()).join(", "),
        None if status.state == ServerState::NeedsAuth => {
            format!("none; run `{}mcp auth {name}`", app.command_prefix())
        }
        None => String::new(),
    };
    let variables = status.outside_variables().map(|(name, place)| match place {
        Some(place) => format!("{name}, from {place}"),
        None => format!("{name} is not set"),
    });
    let members = entry.as_object().into_iter().flatten().map(|(key, value)| format!("{key}: {value}"));
    let sandbox_warnings = status.sandbox.iter().flat_map(|sandbox| &sandbox.warnings);

    vec![
        ("state", describe_state(status)),
        ("error", status.error.clone().unwrap_or_default()),
        ("file", status.source.clone()),
        ("entry", Vec::from_iter(members).join("\n")),
        ("variables", Vec::from_iter(variables).join("\n")),
        ("sandbox", status.sandbox.as_ref().map(describe_sandbox).unwrap_or_default()),
        ("login", login),
        ("tools", tool_names.join("\n")),
        ("warnings", Vec::from_iter(status.warnings.iter().chain(sandbox_warnings).map(String::as_str)).join("\n")),
    ]
}

fn describe_state(status: &ServerStatus) -> String {
    let mut parts = vec![status.state.label().to_owned()];
    parts.extend(status.transport.map(terminal::word));
    parts.extend(status.protocol.iter().map(|version| format!("MCP {version}")));
    parts.extend(status.pid.map(|pid| format!("process {pid}")));
    parts.join(", ")
}

fn describe_sandbox(status: &SandboxStatus) -> String {
    if !status.config.is_on() {
        return "off".into();
    }

    let mut lines = vec![format!("on ({})", terminal::word(status.mode))];
    lines.extend(status.config.describe_limits().into_iter().map(|(label, value)| format!("{label}: {value}")));
    lines.join("\n")
}
