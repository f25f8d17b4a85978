//! `code`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use clotho_shared::bail_usage;
use clotho_shared::files::read_text_or_pipe;
use clotho_shared::wire::{CodeOutcome, RunCode};

use super::pipe::print;
use super::tools::describe_block;
use crate::app::App;
use crate::cli::Format;
use crate::{Exit, terminal};

const EXTENSIONS: [&str; 4] = [".js", ".mjs", ".cjs", ".ts"];

pub(super) async fn run(app: &mut App, script: String, timeout: Option<Duration>, format: Format) -> Result<()> {
    let code = read(app, script).await?;
    let reply = app.request(RunCode { code, timeout_seconds: timeout.map(|timeout| timeout.as_secs_f64()) }).await?;
    if format.json {
        terminal::print_raw_json(&reply.json);
        return if reply.failure.is_some() { Err(Exit::FAILED.into()) } else { Ok(()) };
    }

    // stdout has only the value, for the next program to parse.
    let CodeOutcome { value, logs, warnings, attachments, .. } = serde_json::from_str(&reply.json)?;
    for line in &logs {
        terminal::note(line);
    }
    if let Some(value) = value {
        print(&value.to_string());
    }
    for block in &attachments {
        terminal::note(&describe_block(&block.to_value_lossy()));
    }
    for warning in &warnings {
        terminal::warning(warning);
    }
    match reply.failure {
        Some(failure) => bail!(failure),
        None => Ok(()),
    }
}

async fn read(app: &mut App, script: String) -> Result<String> {
    if script == "-" {
        if app.is_repl {
            bail_usage!("the REPL has no stdin to read a script from; write the script, or name its file");
        }
        return app.input.rest_unchanged().await;
    }

    let path = Path::new(&script);
    if !path.exists() && !looks_like_a_path(&script) {
        return Ok(script);
    }
    match read_text_or_pipe(path)? {
        Some(code) => Ok(code),
        None => bail_usage!("there is no file {script}"),
    }
}

/// So that a mistyped file's name is not run as JavaScript.
fn looks_like_a_path(text: &str) -> bool {
    let has_code = text.starts_with("return ") || text.contains(['(', '=', ';', '\n']);
    let has_extension = EXTENSIONS.iter().any(|extension| text.to_lowercase().ends_with(extension));
    !has_code && (has_extension || text.starts_with("./") || text.starts_with("../"))
}
