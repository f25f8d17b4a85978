//! Our entry, in each client's form.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use clotho_shared::config::{Config, Trust};
use clotho_shared::files;
use clotho_shared::variables::is_variable_name;
use serde_json::{Value, json};

use super::NAME;
use crate::app::App;
use crate::cli::ConnectArgs;
use crate::clients::{self, OtherClient};
use crate::commands::toolsets;
use crate::terminal;

/// The flags without which a client gets other tools.
const TOOL_FLAGS: [&str; 4] = ["--toolset", "--read-only", "--expose", "--toolflow"];

pub(super) fn our_entry(app: &App, args: &ConnectArgs) -> Result<Value> {
    let executable = files::stable_executable()?;
    if let Some(warning) = files::warning_if_temporary(&executable) {
        terminal::warning(&warning);
    }

    let program = executable.display().to_string();
    let words = arguments(app, args)?;
    let (mut entry, env_key) = match args.client {
        OtherClient::Opencode => {
            (json!({"type": "local", "command": ([vec![program], words].concat())}), "environment")
        }
        OtherClient::Goose => {
            // goose's own default would cut a call short before clotho does.
            let entry =
                json!({"name": NAME, "type": "stdio", "cmd": program, "args": words, "enabled": true, "timeout": 600});
            (entry, "envs")
        }
        OtherClient::ClaudeCode | OtherClient::Vscode => {
            (json!({"command": program, "args": words, "type": "stdio"}), "env")
        }
        OtherClient::Codex => (json!({"command": program, "args": words, "tool_timeout_sec": 600}), "env"),
        _ => (json!({"command": program, "args": words}), "env"),
    };

    if !app.home.is_default() {
        entry[env_key] = json!({"CLOTHO_HOME": app.home.path()});
    }
    // Codex gives a child only a few variables, and those that its entry lists.
    if args.client == OtherClient::Codex {
        let variables = variables_of_servers(app)?;
        if !variables.is_empty() {
            entry["env_vars"] = json!(variables);
        }
    }
    Ok(entry)
}

/// Connecting again replaces the entry, which could give a client more tools than its user meant.
pub(super) fn warn_of_dropped_flags(old: &Value, new: &Value) {
    let has = |entry: &Value, flag: &str| {
        clients::command_line(entry).iter().any(|word| word.split('=').next() == Some(flag))
    };
    for flag in TOOL_FLAGS.into_iter().filter(|flag| has(old, flag) && !has(new, flag)) {
        terminal::warning(&format!("the old entry has {flag} and the new one does not; pass it again to keep it"));
    }
}

fn arguments(app: &App, args: &ConnectArgs) -> Result<Vec<String>> {
    args.serve_options.check()?;
    let mut words = vec!["mcp".to_owned(), "serve".into()];
    if let Some(name) = &args.serve_options.toolset {
        toolsets::check_toolset(app, name)?;
        words.extend(["--toolset".into(), name.clone()]);
    }

    if args.serve_options.read_only {
        words.push("--read-only".into());
    }

    if args.serve_options.expose != Default::default()
        && let Some(value) = args.serve_options.expose.to_possible_value()
    {
        words.extend(["--expose".into(), value.get_name().into()]);
    }

    if args.serve_options.toolflow {
        words.push("--toolflow".into());
        if !args.client.runs_servers_in_project() {
            words.extend(["--project".into(), std::env::current_dir()?.display().to_string()]);
        }
    }

    if let Some(delay) = detach_after(app, args) {
        words.extend(["--detach-after".into(), delay.as_secs_f64().to_string()]);
    }

    if args.client == OtherClient::ClaudeCode {
        words.extend(["--skip".into(), ".mcp.json".into()]);
    }
    Ok(words)
}

/// The flag replaces the user's own setting, so it is left out where that is soon enough for the client.
fn detach_after(app: &App, args: &ConnectArgs) -> Option<Duration> {
    if let (Some(given), Some(safe)) = (args.serve_options.detach_after, args.client.detach_after())
        && given > safe
    {
        let client = args.client.label();
        terminal::warning(&format!("{client} may give up on a call sooner; --detach-after {} is safe", safe.as_secs()));
    }

    let configured = Config::load(&app.home.config()).ok().and_then(|config| config.detach_after);
    let needed = args.client.detach_after().filter(|needed| configured.is_none_or(|delay| delay > *needed));
    args.serve_options.detach_after.or(needed)
}

/// The variables that the user's servers read, and this project's trusted ones.
fn variables_of_servers(app: &App) -> Result<BTreeSet<String>> {
    let mut entries: Vec<_> =
        Config::load(&app.home.config())?.servers.into_iter().flat_map(|server| server.entry).collect();
    let trust = Trust::read(&app.home)?;
    for file in app.project_files()? {
        for server in Config::load(&file)?.servers {
            entries.extend(server.entry.ok().filter(|entry| trust.covers(&file, &server.name, entry)));
        }
    }

    let is_from_environment = |name: &String| is_variable_name(name) && name != "workspaceFolder" && name != "userHome";
    Ok(entries.iter().flat_map(|entry| entry.variables()).filter(is_from_environment).collect())
}
