//! `tools` and `call`.

use std::time::Duration;

use anyhow::{Context, Result};
use clotho_shared::bail_usage;
use clotho_shared::json::Json;
use clotho_shared::wire::{Arguments, CallTool, ListTools, ToolInfo};
use serde_json::Value;

use crate::Exit;
use crate::app::App;
use crate::cli::Format;
use crate::terminal::{self, Table};

pub(super) async fn list(app: &mut App, query: &str, limit: Option<usize>, wait: bool, format: Format) -> Result<()> {
    let words = Some(query.trim().to_owned()).filter(|query| !query.is_empty());
    let found = app.request(ListTools { query: words, limit, wait: true, wait_for_embeddings: wait }).await?;

    match found.tools.first() {
        _ if format.json => terminal::print_json(&found.tools),
        None => terminal::note("No tool matches that."),
        Some(tool) if has_name(tool, query) => describe(tool),
        Some(_) => {
            let mut table = Table::new(&["TOOL", "DESCRIPTION"]).cut_to_fit();
            for tool in &found.tools {
                table.row(&[&tool.name, &tool.description]);
            }
            table.print();
        }
    }

    let is_described = !format.json && found.tools.first().is_some_and(|tool| has_name(tool, query));
    if found.omitted > 0 && !is_described {
        let total = found.tools.len() + found.omitted;
        terminal::note(&format!("Showing {} of {total} tools; --limit {total} shows them all.", found.tools.len()));
    }
    if matches!(query, "list" | "ls") {
        terminal::note(&format!("That was a search for `{query}`; `{}tools` lists them all.", app.command_prefix()));
    }
    for problem in &found.missing {
        terminal::warning(problem);
    }
    Ok(())
}

fn has_name(tool: &ToolInfo, name: &str) -> bool {
    if tool.name == name {
        return true;
    }

    let Some(server) = &tool.server else { return false };
    name == format!("{server}__{}", tool.tool) || name == format!("{server}.{}", tool.tool)
}

fn describe(tool: &ToolInfo) {
    terminal::print(&format!("{}\n\n{}\n\n", tool.name, tool.description.trim()));
    let parameters: Vec<_> = clotho_shared::properties_of(&tool.input_schema).collect();
    if parameters.is_empty() {
        return terminal::print("It takes no parameters.");
    }

    let mut table = Table::new(&["PARAMETER", "TYPE", "", "DESCRIPTION"]);
    for (name, parameter, is_required) in parameters {
        let types = type_names(parameter);
        let choices = parameter.get("enum").map(|choices| format!(" One of {choices}.")).unwrap_or_default();
        let description = format!("{}{choices}", parameter["description"].as_str().unwrap_or_default());
        table.row(&[name, &types.join("|"), if is_required { "required" } else { "" }, &description]);
    }
    table.print();
}

/// The types that a parameter may have, other than null.
fn type_names(parameter: &Value) -> Vec<&str> {
    let alternatives = parameter["anyOf"].as_array().into_iter().flatten();
    let mut names = Vec::new();
    for schema in alternatives.chain([parameter]) {
        match &schema["type"] {
            Value::String(name) => names.push(name.as_str()),
            Value::Array(list) => names.extend(list.iter().filter_map(Value::as_str)),
            _ => {}
        }
    }

    names.retain(|name| *name != "null");
    names
}

pub(super) async fn call(
    app: &mut App,
    tool: String,
    words: Vec<String>,
    timeout: Option<Duration>,
    format: Format,
) -> Result<()> {
    let arguments = match words.as_slice() {
        [dash] if dash == "-" && !app.is_repl => Arguments::Json(app.input.rest().await?),
        [json] if json.trim_start().starts_with(['{', '[']) => Arguments::Json(json.clone()),
        words => Arguments::Pairs(words.iter().map(|word| parse_pair(word)).collect::<Result<_>>()?),
    };
    let timeout_seconds = timeout.map(|timeout| timeout.as_secs_f64());
    let json = app.request(CallTool { tool, arguments, timeout_seconds }).await?.json;

    let result = Json::parse(json.clone()).context("the daemon's reply is not JSON")?;
    let blocks = result.get("content").and_then(|content| content.items());
    let structured = result.get("structuredContent").filter(|data| *data != Json::NULL);
    match (blocks.as_deref(), structured) {
        _ if format.json => terminal::print_raw_json(&json),
        (None | Some([]), Some(data)) => terminal::print_raw_json(&data.to_string()),
        (Some(blocks), _) => {
            for block in blocks {
                print_block(&block.to_value_lossy());
            }
        }
        (None, None) => terminal::print_raw_json(&json),
    }
    if result.get("isError") == Some(Json::literal("true")) { Err(Exit::FAILED.into()) } else { Ok(()) }
}

/// Prints a block of content, or the contents of a resource.
pub(super) fn print_block(block: &Value) {
    match block.get("resource").unwrap_or(block)["text"].as_str() {
        Some(text) => terminal::print(text),
        None => terminal::print(&describe_block(block)),
    }
}

pub(super) fn describe_block(block: &Value) -> String {
    let inner = block.get("resource").unwrap_or(block);
    let labels = [&block["type"], &inner["mimeType"], &inner["uri"]];
    let labels: Vec<_> = labels.into_iter().filter_map(Value::as_str).collect();
    format!("[{}; --json prints it]", labels.join(" "))
}

fn parse_pair(word: &str) -> Result<(String, String)> {
    match word.split_once('=').filter(|(key, _)| !key.is_empty()) {
        Some((key, value)) => Ok((key.into(), value.into())),
        None => {
            bail_usage!("expected key=value or one JSON object, not {word:?}; put quotes around a value with spaces")
        }
    }
}
