//! `toolset`: the selections of tools that other MCP clients are given.

use anyhow::Result;
use clotho_shared::Selector;
use clotho_shared::config::Toolset;
use clotho_shared::toolsets::{self, ListedToolset, ToolsetFile};
use clotho_shared::wire::{PreviewToolset, ToolsetPreview};

use super::daemon::reload_if_running;
use crate::app::App;
use crate::cli::{Format, ToolsetCommand};
use crate::terminal::{self, Table};

/// `outer` holds a flag that was typed before the subcommand.
pub(super) async fn run(app: &mut App, command: Option<ToolsetCommand>, outer: Format) -> Result<()> {
    match command.unwrap_or(ToolsetCommand::List(outer)) {
        ToolsetCommand::List(format) => list(app, format),
        ToolsetCommand::Show { name, format } => show(app, name, format).await,
        ToolsetCommand::Add { name, selectors, read_only } => {
            add(app, &name, selectors, read_only)?;
            show(app, name, outer).await
        }
        ToolsetCommand::Remove { name } => remove(app, &name).await,
    }
}

fn list(app: &App, format: Format) -> Result<()> {
    let rows = toolsets::list(&app.home, app.options.mcp_config.as_deref())?;
    let empty_note = format!("No toolsets yet. `{}toolset add NAME SELECTOR…` creates one.", app.command_prefix());
    Table::new(&["TOOLSET", ">TOKENS", "TOOLS"])
        .list(&rows, format, &empty_note, |row| vec![row.name.clone(), row.tokens.len().to_string(), describe(row)]);
    Ok(())
}

fn describe(row: &ListedToolset) -> String {
    let joined = |selectors: &[Selector]| selectors.iter().map(Selector::as_str).collect::<Vec<_>>().join(", ");
    let mut text = match row.tools.as_deref() {
        None => "every tool".into(),
        Some([]) => "none".into(),
        Some(selectors) => joined(selectors),
    };
    if !row.disallowed_tools.is_empty() {
        text += &format!("; not {}", joined(&row.disallowed_tools));
    }
    if row.read_only {
        text += "; read-only";
    }
    text
}

async fn show(app: &mut App, name: String, format: Format) -> Result<()> {
    check_toolset(app, &name)?;
    let preview = app.request(PreviewToolset { name }).await?;
    if format.json {
        terminal::print_json(&preview);
    } else {
        print_preview(&preview);
    }

    for problem in preview.unmatched.iter().chain(&preview.missing) {
        terminal::warning(problem);
    }
    Ok(())
}

fn print_preview(preview: &ToolsetPreview) {
    Table::new(&["GRANTED", "DESCRIPTION"]).cut_to_fit().list(
        &preview.tools,
        Format::default(),
        "It grants no tools.",
        |tool| vec![tool.name.clone(), tool.description.clone()],
    );

    if !preview.left_out.is_empty() {
        terminal::print("\n");
        let mut table = Table::new(&["LEFT OUT", "WHY"]);
        for tool in &preview.left_out {
            table.row(&[&tool.name, &tool.reason]);
        }
        table.print();
    }

    if !preview.prompts_and_resources.is_empty() {
        let servers = preview.prompts_and_resources.join(", ");
        terminal::print(&format!("\nIt also grants any prompts and resources of {servers}."));
    }
}

fn add(app: &App, name: &str, selectors: Vec<Selector>, read_only: bool) -> Result<()> {
    let file = file_of(app);
    let toolset = Toolset { tools: (!selectors.is_empty()).then_some(selectors), read_only, ..Toolset::default() };
    let warnings = file.add(name, &toolset, &std::env::current_dir()?)?;

    terminal::note(&format!("Added the toolset {name} to {}.", file.path.display()));
    for warning in warnings {
        terminal::warning(&warning);
    }
    Ok(())
}

async fn remove(app: &App, name: &str) -> Result<()> {
    let file = file_of(app);
    let scope_warnings = file.remove(name)?;
    reload_if_running(app).await?;
    terminal::print(&format!("Removed the toolset {name}. A client that uses it now gets no tools."));

    for warning in scope_warnings {
        terminal::warning(&warning);
    }
    for warning in file.token_warnings(name)? {
        terminal::warning(&warning);
    }
    Ok(())
}

pub(super) fn check_toolset(app: &App, name: &str) -> Result<()> {
    toolsets::check_exists(name, &[app.servers_file(), app.home.config()], app.command_prefix())
}

fn file_of(app: &App) -> ToolsetFile {
    ToolsetFile { home: app.home.clone(), path: app.servers_file(), command_prefix: app.command_prefix() }
}
