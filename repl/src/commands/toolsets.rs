//! `toolset`: the selections of tools that other MCP clients are given.

use anyhow::Result;
use clotho_shared::access::AccessTokens;
use clotho_shared::config::{Config, Editor, ProjectFile, Toolset};
use clotho_shared::text::{did_you_mean, quoted};
use clotho_shared::wire::{PreviewToolset, Reload, ToolsetPreview};
use clotho_shared::{Selector, bail_usage};
use serde::Serialize;
use serde_json::json;

use super::daemon::connect_if_running;
use super::tokens::check_toolset;
use crate::app::App;
use crate::cli::{Format, ToolsetCommand};
use crate::terminal::{self, Table};

#[derive(Serialize)]
struct Row {
    name: String,
    tools: Option<Vec<Selector>>,
    disallowed_tools: Vec<Selector>,
    read_only: bool,
    /// The ids of the tokens that are limited to it.
    tokens: Vec<String>,
}

/// `outer` holds a flag that was typed before the subcommand.
pub(super) async fn run(app: &mut App, command: Option<ToolsetCommand>, outer: Format) -> Result<()> {
    match command.unwrap_or(ToolsetCommand::List(outer)) {
        ToolsetCommand::List(format) => list(app, format),
        ToolsetCommand::Show { name, format } => show(app, name, format).await,
        ToolsetCommand::Add { name, selectors, read_only } => {
            add(app, &name, &selectors, read_only)?;
            show(app, name, outer).await
        }
        ToolsetCommand::Remove { name } => remove(app, &name).await,
    }
}

fn list(app: &App, format: Format) -> Result<()> {
    let mut toolsets = Config::load(&app.home.config())?.settings.toolsets;
    if let Some(path) = &app.options.mcp_config {
        toolsets.extend(Config::load_named(path)?.settings.toolsets);
    }

    let access = AccessTokens::read(&app.home)?;
    let mut rows = Vec::new();
    for (name, Toolset { tools, disallowed_tools, read_only }) in toolsets {
        rows.push(Row { tokens: tokens_of(&access, &name), name, tools, disallowed_tools, read_only });
    }

    let empty_note = format!("No toolsets yet. `{}toolset add NAME SELECTOR…` creates one.", app.command_prefix());
    Table::new(&["TOOLSET", ">TOKENS", "TOOLS"])
        .list(&rows, format, &empty_note, |row| vec![row.name.clone(), row.tokens.len().to_string(), describe(row)]);
    Ok(())
}

fn describe(row: &Row) -> String {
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

fn add(app: &App, name: &str, selectors: &[Selector], read_only: bool) -> Result<()> {
    let path = app.servers_file();
    let editor = Editor::config(&path)?;
    let config = Config::parse(&path, &editor.text())?;
    refuse_patterns(app, &config, selectors)?;
    if config.settings.toolsets.contains_key(name) {
        let remove = format!("{}toolset remove {}", app.command_prefix(), quoted(name));
        bail_usage!("there is already a toolset `{name}`; pick another name, or run `{remove}`");
    }
    let tokens = tokens_using(app, name)?;

    let mut toolset = json!({});
    if !selectors.is_empty() {
        toolset["tools"] = json!(selectors);
    }
    if read_only {
        toolset["read_only"] = true.into();
    }
    editor.set(&["toolsets", name], &toolset);
    editor.save()?;

    terminal::note(&format!("Added the toolset {name} to {}.", path.display()));
    if !tokens.is_empty() {
        terminal::warning(&format!("these older tokens name it, and work again: {}", tokens.join(", ")));
    }
    Ok(())
}

fn refuse_patterns(app: &App, config: &Config, selectors: &[Selector]) -> Result<()> {
    let project_files = ProjectFile::around(&std::env::current_dir()?, &app.home);
    let projects: Vec<_> = project_files.iter().filter_map(|file| Config::load(&file.path).ok()).collect();
    let servers = projects.iter().chain([config]).flat_map(|config| &config.servers);
    let servers: Vec<_> = servers.map(|server| server.name.as_str()).collect();
    for selector in selectors {
        if let Some(tool) = Toolset::tool_of_pattern(selector, &servers) {
            bail_usage!(
                "`{selector}` has a pattern for arguments, which a toolset cannot have; name `{tool}` here, and limit \
                 its arguments in permissions.tool_overrides"
            );
        }
    }
    Ok(())
}

async fn remove(app: &App, name: &str) -> Result<()> {
    let path = app.servers_file();
    let editor = Editor::config(&path)?;
    if !editor.remove(&["toolsets", name]) {
        let toolsets = Config::parse(&path, &editor.text())?.settings.toolsets;
        let hint = did_you_mean(name, toolsets.keys().map(String::as_str));
        bail_usage!("there is no toolset `{name}` in {}{hint}", path.display());
    }
    let settings = Config::parse(&path, &editor.text()).unwrap_or_default().settings;
    editor.save()?;

    // Once this command returns, the toolset must grant nothing, whatever else is wrong with the config.
    if let Some(link) = connect_if_running(app).await? {
        _ = link.request(Reload {}).await;
    }
    terminal::print(&format!("Removed the toolset {name}. A client that uses it now gets no tools."));

    for problem in settings.http.oauth.iter().flat_map(|oauth| oauth.missing_toolsets(&settings.toolsets)) {
        terminal::warning(&problem);
    }
    for id in tokens_using(app, name)? {
        let revoke = format!("{}token revoke {id}", app.command_prefix());
        terminal::warning(&format!(
            "the token {id} opens nothing until that toolset is added again; `{revoke}` ends it"
        ));
    }
    Ok(())
}

/// Tokens name the toolsets of the user's config, never those of `--mcp-config`.
fn tokens_using(app: &App, name: &str) -> Result<Vec<String>> {
    if app.servers_file() != app.home.config() {
        return Ok(Vec::new());
    }
    Ok(tokens_of(&AccessTokens::read(&app.home)?, name))
}

fn tokens_of(access: &AccessTokens, toolset: &str) -> Vec<String> {
    let limited = access.tokens.iter().filter(|token| token.toolset.as_deref() == Some(toolset));
    limited.map(|token| token.id.clone()).collect()
}
