//! Another client's entry in our terms. A key that we have no word for is kept as it is.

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
    // In every other client, `timeout` is about calls. Gemini CLI counts in milliseconds.
    if let Some(time) = client.and_then(|_| entry.shift_remove("timeout")?.as_f64()) {
        let is_millis = matches!(client, Some(OtherClient::Gemini | OtherClient::ClaudeCode)) || time >= 10_000.0;
        entry.insert("call_timeout".into(), json!(if is_millis { time / 1000.0 } else { time }));
    }
    for (theirs, ours) in RENAMED {
        entry.shift_remove(theirs).map(|value| entry.insert(ours.into(), value));
    }
    // A child inherits its environment here, so Codex's list of what to pass on has no use.
    entry.shift_remove("inherited");
    for (name, variable) in entry.shift_remove("env_http_headers").iter().filter_map(Value::as_object).flatten() {
        object_at(&mut entry, "headers")
            .insert(name.clone(), format!("${{{}}}", variable.as_str().unwrap_or_default()).into());
    }
    if let Some(variable) = entry.shift_remove("bearer_token_env_var") {
        entry.insert("auth".into(), json!({"type": "token", "token_env": variable}));
    }
    let denied = ["excludeTools", "disabled_tools", "disabledTools"].map(|key| entry.shift_remove(key));
    let denied_tools = denied
        .iter()
        .flatten()
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(Value::as_str)
        .map(Into::into)
        .collect();

    unwrap_mcp_remote(&mut entry);
    entry.retain(|key, value| {
        let is_implied = (key == "transport" && *value == "stdio")
            || (key == "disabled" && *value == false)
            || (key == "enabled" && *value == true);
        !is_implied && !value.is_null() && *value != json!({}) && (*value != json!([]) || key == "tool_filter")
    });
    if depends_on_folder(&entry) {
        entry.entry("scope").or_insert("project".into());
    }
    Translated { entry: entry.into(), denied_tools }
}

/// `npx mcp-remote URL` only gives a stdio client what clotho has built in.
fn unwrap_mcp_remote(entry: &mut Map<String, Value>) {
    let words = words_of(entry);
    let Some(start) = words
        .iter()
        .position(|word| word.rsplit('/').next().and_then(|name| name.split('@').next()) == Some("mcp-remote"))
    else {
        return;
    };
    let (mut url, mut headers, mut rest) = (None, Map::new(), words[start + 1..].iter());
    while let Some(word) = rest.next() {
        match word.as_str() {
            "--header" => {
                let Some((name, value)) = rest.next().and_then(|header| header.split_once(':')) else { return };
                let given = entry.get("env").and_then(Value::as_object).into_iter().flatten();
                let value = given.fold(value.trim().to_owned(), |value, (name, set)| {
                    value.replace(&format!("${{{name}}}"), set.as_str().unwrap_or_default())
                });
                headers.insert(name.trim().into(), value.into());
            }
            "--transport" => _ = rest.next(),
            "--allow-http" | "--debug" | "--silent" => {}
            address if address.starts_with("http") && url.is_none() => url = Some(address),
            port if port.parse::<u16>().is_ok() => {}
            // An option that we cannot carry over: the entry still works as it is.
            _ => return,
        }
    }
    if let Some(url) = url {
        entry.retain(|key, _| !["command", "args", "env", "transport"].contains(&key.as_str()));
        entry.extend([("url".into(), url.into()), ("headers".into(), headers.into())]);
    }
}

/// Whether the entry means something else in each folder.
fn depends_on_folder(entry: &Map<String, Value>) -> bool {
    let is_anchored = |path: &str| path.starts_with(['/', '~', '$']) && !path.contains("${workspaceFolder}");
    let is_relative = |word: &str| {
        let path = word.rsplit('=').next().unwrap_or(word);
        let is_script = SCRIPT_ENDINGS.iter().any(|ending| path.ends_with(ending))
            && !is_anchored(path)
            && !path.contains([':', '@']);
        matches!(path, "." | "..") || path.starts_with("./") || path.starts_with("../") || is_script
    };
    let words = words_of(entry);
    let is_program_relative = words.first().is_some_and(|program| program.contains('/') && !is_anchored(program));
    let mut values =
        entry.get("env").and_then(Value::as_object).into_iter().flat_map(Map::values).filter_map(Value::as_str);
    json!(entry).to_string().contains("${workspaceFolder}")
        || match entry.get("cwd").and_then(Value::as_str) {
            Some(cwd) => !is_anchored(cwd),
            None => is_program_relative || words.iter().any(|word| is_relative(word)) || values.any(is_relative),
        }
}

fn words_of(entry: &Map<String, Value>) -> Vec<String> {
    let command = entry.get("command").and_then(Value::as_str).unwrap_or_default();
    let args: Vec<String> = entry
        .get("args")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(Into::into)
        .collect();
    let program = shlex::split(command).filter(|_| args.is_empty()).unwrap_or_else(|| vec![command.into()]);
    [program, args].concat()
}

fn object_at<'a>(entry: &'a mut Map<String, Value>, key: &str) -> &'a mut Map<String, Value> {
    let slot = entry.entry(key).or_insert(Value::Null);
    if !slot.is_object() {
        *slot = json!({});
    }
    slot.as_object_mut().expect("it has just been made an object")
}
