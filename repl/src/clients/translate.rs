//! Translates another client's server entry to our keys. A key with no equivalent is kept as it is.

use serde_json::{Map, Value, json};

use super::OtherClient;

const RENAMED: [(&str, &str); 9] = [
    ("serverUrl", "url"),
    ("httpUrl", "url"),
    ("type", "transport"),
    ("http_headers", "headers"),
    ("startup_timeout_sec", "timeout"),
    ("tool_timeout_sec", "call_timeout"),
    ("enabled_tools", "tool_filter"),
    ("includeTools", "tool_filter"),
    ("env_vars", "inherited"),
];
const SCRIPT_ENDINGS: [&str; 8] = [".js", ".mjs", ".cjs", ".ts", ".py", ".sh", ".jar", ".rb"];

pub(crate) struct Translated {
    pub(crate) entry: Value,
    /// The tools that the client was told to leave out.
    pub(crate) denied_tools: Vec<String>,
}

pub(crate) fn translate(original: &Value, client: Option<OtherClient>) -> Translated {
    let mut entry = original.as_object().cloned().unwrap_or_default();
    if let Some(client) = client {
        translate_timeout(&mut entry, client);
    }
    for (theirs, ours) in RENAMED {
        if let Some(value) = entry.shift_remove(theirs) {
            entry.insert(ours.into(), value);
        }
    }

    // A child inherits its environment here, so Codex's list of what to pass on has no use.
    entry.shift_remove("inherited");
    translate_credentials(&mut entry);
    let denied_tools = take_denied_tools(&mut entry);
    unwrap_mcp_remote(&mut entry);

    entry.retain(|key, value| !is_redundant(key, value));
    if depends_on_folder(&entry) {
        entry.entry("scope").or_insert("project".into());
    }
    Translated { entry: entry.into(), denied_tools }
}

/// In every other client, `timeout` is about calls. Gemini CLI and Claude Code count in milliseconds.
fn translate_timeout(entry: &mut Map<String, Value>, client: OtherClient) {
    let Some(timeout) = entry.shift_remove("timeout").and_then(|timeout| timeout.as_f64()) else { return };
    let is_millis = matches!(client, OtherClient::Gemini | OtherClient::ClaudeCode) || timeout >= 10_000.0;
    let seconds = if is_millis { timeout / 1000.0 } else { timeout };
    entry.insert("call_timeout".into(), json!(seconds));
}

/// Codex has keys of its own for credentials that come from variables.
fn translate_credentials(entry: &mut Map<String, Value>) {
    if let Some(Value::Object(headers)) = entry.shift_remove("env_http_headers") {
        for (name, variable) in headers {
            let reference = format!("${{{}}}", variable.as_str().unwrap_or_default());
            object_at(entry, "headers").insert(name, reference.into());
        }
    }

    if let Some(variable) = entry.shift_remove("bearer_token_env_var") {
        entry.insert("auth".into(), json!({"type": "token", "token_env": variable}));
    }
}

fn take_denied_tools(entry: &mut Map<String, Value>) -> Vec<String> {
    let mut denied = Vec::new();
    for key in ["excludeTools", "disabled_tools", "disabledTools"] {
        if let Some(list) = entry.shift_remove(key) {
            denied.extend(strings_in(&list));
        }
    }
    denied
}

/// Whether leaving the key out would mean the same.
fn is_redundant(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Object(members) => members.is_empty(),
        Value::Array(items) => items.is_empty() && key != "tool_filter",
        Value::String(text) => key == "transport" && text == "stdio",
        Value::Bool(true) => key == "enabled",
        Value::Bool(false) => key == "disabled",
        Value::Number(_) => false,
    }
}

/// Replaces `npx mcp-remote URL` with the URL, since clotho can reach a remote server by itself.
fn unwrap_mcp_remote(entry: &mut Map<String, Value>) {
    let words = command_line(entry);
    let Some(start) = words.iter().position(|word| is_mcp_remote(word)) else { return };

    let mut url = None;
    let mut headers = Map::new();
    let mut rest = words[start + 1..].iter();
    while let Some(word) = rest.next() {
        match word.as_str() {
            "--header" => {
                let Some((name, value)) = rest.next().and_then(|header| header.split_once(':')) else { return };
                let mut value = value.trim().to_owned();
                if let Some(Value::Object(env)) = entry.get("env") {
                    for (variable, setting) in env {
                        value = value.replace(&format!("${{{variable}}}"), setting.as_str().unwrap_or_default());
                    }
                }
                headers.insert(name.trim().into(), value.into());
            }
            "--transport" => _ = rest.next(),
            "--allow-http" | "--debug" | "--silent" => {}
            address if address.starts_with("http") && url.is_none() => url = Some(address),
            port if port.parse::<u16>().is_ok() => {}
            // This option cannot be carried over, and the entry still works as it is.
            _ => return,
        }
    }

    if let Some(url) = url {
        entry.retain(|key, _| !["command", "args", "env", "transport"].contains(&key.as_str()));
        entry.insert("url".into(), url.into());
        entry.insert("headers".into(), headers.into());
    }
}

fn is_mcp_remote(word: &str) -> bool {
    let package = word.rsplit('/').next().unwrap_or(word);
    package.split('@').next() == Some("mcp-remote")
}

/// Whether the entry means something else in each folder.
fn depends_on_folder(entry: &Map<String, Value>) -> bool {
    if json!(entry).to_string().contains("${workspaceFolder}") {
        return true;
    }
    if let Some(cwd) = entry.get("cwd").and_then(Value::as_str) {
        return !is_absolute(cwd);
    }

    let words = command_line(entry);
    let is_program_relative = words.first().is_some_and(|program| program.contains('/') && !is_absolute(program));
    let env = entry.get("env").and_then(Value::as_object);
    let has_relative_variable = env.is_some_and(|env| env.values().filter_map(Value::as_str).any(has_relative_path));
    is_program_relative || has_relative_variable || words.iter().any(|word| has_relative_path(word))
}

/// Whether the path is absolute once `~` and variables are expanded.
fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '~', '$']) && !path.contains("${workspaceFolder}")
}

fn has_relative_path(word: &str) -> bool {
    let path = word.rsplit('=').next().unwrap_or(word);
    let is_script = SCRIPT_ENDINGS.iter().any(|ending| path.ends_with(ending));
    let is_local_script = is_script && !is_absolute(path) && !path.contains([':', '@']);
    matches!(path, "." | "..") || path.starts_with("./") || path.starts_with("../") || is_local_script
}

/// The program and its arguments. Without `args`, `command` may hold them all.
fn command_line(entry: &Map<String, Value>) -> Vec<String> {
    let command = entry.get("command").and_then(Value::as_str).unwrap_or_default();
    let args = entry.get("args").map(strings_in).unwrap_or_default();
    if args.is_empty()
        && let Some(words) = shlex::split(command)
    {
        return words;
    }
    [vec![command.into()], args].concat()
}

fn strings_in(list: &Value) -> Vec<String> {
    let Some(items) = list.as_array() else { return Vec::new() };
    items.iter().filter_map(Value::as_str).map(Into::into).collect()
}

fn object_at<'a>(entry: &'a mut Map<String, Value>, key: &str) -> &'a mut Map<String, Value> {
    let slot = entry.entry(key).or_insert(Value::Null);
    if !slot.is_object() {
        *slot = json!({});
    }
    slot.as_object_mut().expect("it has just been made an object")
}
