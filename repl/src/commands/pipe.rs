//! `pipe` and `registry`.

use std::time::Duration;

use anyhow::{Result, bail};
use clotho_shared::json::Json;
use clotho_shared::text::one_line;
use clotho_shared::wire::{ListVerbs, RunPipeline};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Exit;
use crate::app::App;
use crate::cli::Format;
use crate::terminal::{self, Table};

#[derive(Deserialize)]
struct Outcome {
    value: Option<Box<RawValue>>,
    error: Option<String>,
    meta: Json,
}

pub(super) async fn run(app: &mut App, script: String, timeout: Option<Duration>, format: Format) -> Result<()> {
    let script = if script == "-" && !app.is_repl { app.input.rest().await? } else { script };
    let timeout_seconds = timeout.map(|timeout| timeout.as_secs_f64());
    let json = app.request(RunPipeline { script, timeout_seconds }).await?.json;
    let Outcome { value, error, meta } = serde_json::from_str(&json)?;
    if format.json {
        terminal::print_raw_json(&json);
        return if error.is_some() { Err(Exit::FAILED.into()) } else { Ok(()) };
    }

    let Some(error) = error else {
        print(value.as_deref().map_or("null", RawValue::get));
        return Ok(());
    };

    let meta = meta.to_value_lossy();
    let Some(last) = meta["trace"].as_array().and_then(|trace| trace.last()) else { bail!(error) };
    let name = one_line(last["station"].as_str().unwrap_or_default(), 60);
    bail!("step {} ({name}): {error}", last["step"])
}

/// Text is printed as it is. JSON is pretty-printed, unless that would round a long number.
fn print(json: &str) {
    let has_long_number = json.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 18);
    match serde_json::from_str(json) {
        Ok(Value::String(text)) => terminal::print(&text),
        Ok(value) if !has_long_number => terminal::print_json(&value),
        _ => terminal::print_raw_json(json),
    }
}

pub(super) async fn registry(app: &mut App, query: &str, format: Format) -> Result<()> {
    let found = app.request(ListVerbs { query: Some(query.into()) }).await?;
    let table = Table::new(&["VERB", "ARGUMENTS", "DESCRIPTION"]).cut_to_fit();
    table.list(&found.verbs, format, "No verb matches that.", |verb| {
        vec![verb.name.clone(), one_line(&verb.args_hint.join(" "), 32), verb.description.clone()]
    });

    for problem in &found.missing {
        terminal::warning(problem);
    }
    Ok(())
}
