//! `pipe` and `registry`.

use std::io::{IsTerminal, stdin};
use std::time::Duration;

use anyhow::{Result, bail};
use clotho_shared::json::Json;
use clotho_shared::text::one_line;
use clotho_shared::wire::{ListVerbs, MAX_VERB_MATCHES, RunPipeline, Stdin, StdinUse};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::tools::describe_block;
use crate::Exit;
use crate::app::App;
use crate::cli::Format;
use crate::terminal::{self, Table};

#[derive(Deserialize)]
struct Outcome {
    value: Option<Box<RawValue>>,
    error: Option<String>,
    #[serde(default)]
    attachments: Vec<Json>,
    meta: Json,
}

pub(super) async fn run(app: &mut App, script: String, timeout: Option<Duration>, format: Format) -> Result<()> {
    let json = send(app, script, timeout.map(|timeout| timeout.as_secs_f64())).await?;
    let Outcome { value, error, attachments, meta } = serde_json::from_str(&json)?;
    if format.json {
        terminal::print_raw_json(&json);
        return if error.is_some() { Err(Exit::FAILED.into()) } else { Ok(()) };
    }

    let meta = meta.to_value_lossy();
    let trace = meta["trace"].as_array().map(Vec::as_slice).unwrap_or_default();
    let Some(error) = error else {
        print(value.as_deref().map_or("null", RawValue::get));
        // stdout has only the value, for the next program to parse.
        for block in &attachments {
            terminal::note(&describe_block(&block.to_value_lossy()));
        }
        for step in trace {
            if let Some(note) = step["note"].as_str() {
                terminal::warning(&format!("step {} {note}", step["step"]));
            }
        }
        return Ok(());
    };

    let Some(last) = trace.last() else { bail!(error) };
    let name = one_line(last["station"].as_str().unwrap_or_default(), 60);
    bail!("step {} ({name}): {error}", last["step"])
}

/// Runs the script, with stdin as its first value if it needs one. Returns the outcome as JSON.
async fn send(app: &mut App, script: String, timeout_seconds: Option<f64>) -> Result<String> {
    let is_script_on_stdin = script == "-" && !app.is_repl;
    let script = if is_script_on_stdin { app.input.rest().await? } else { script };
    let has_stdin = !is_script_on_stdin && !app.is_repl && !stdin().is_terminal();
    let request = |stdin| RunPipeline { script: script.clone(), timeout_seconds, stdin };

    let reply = app.request(request(if has_stdin { Stdin::Unread } else { Stdin::Absent })).await?;
    if reply.stdin_use == StdinUse::Needed {
        let text = app.input.rest_unchanged().await?;
        return Ok(app.request(request(Stdin::Text(text))).await?.json);
    }

    if reply.stdin_use == StdinUse::Possible && rustix::io::ioctl_fionread(stdin()).is_ok_and(|waiting| waiting > 0) {
        terminal::warning(
            "stdin was not read, since the first step runs without a value; to pass it, start with `echo |>`",
        );
    }
    Ok(reply.json)
}

/// Text is printed as it is. JSON is pretty-printed, unless that would round a long number.
pub(super) fn print(json: &str) {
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

    if !query.trim().is_empty() && found.verbs.len() >= MAX_VERB_MATCHES {
        terminal::note("These are only the best matches; without a query, every verb is listed.");
    }
    for problem in &found.missing {
        terminal::warning(problem);
    }
    Ok(())
}
