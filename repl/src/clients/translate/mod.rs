//! Translates another client's server entry to our keys. What is left out or guessed gets a note, and a key that
//! nobody here knows is kept as it is, for the config's loader to warn of.

mod auth;
mod folder;
mod mcp_remote;
mod sandbox;
mod target;
mod timeouts;
mod variables;

use std::collections::BTreeMap;
use std::path::Path;

use clotho_shared::config::ToolShape;
use serde_json::{Map, Value, json};

use super::{OtherClient, Place};

const RENAMED: [(&str, &str); 12] = [
    ("environment", "env"),
    ("envs", "env"),
    ("envFile", "env_file"),
    ("working_directory", "cwd"),
    ("workingDirectory", "cwd"),
    ("http_headers", "headers"),
    ("enabled_tools", "tool_filter"),
    ("enabledTools", "tool_filter"),
    ("includeTools", "tool_filter"),
    ("allowedTools", "tool_filter"),
    ("allowed_tools", "tool_filter"),
    ("available_tools", "tool_filter"),
];
const DENIED_TOOLS: [&str; 5] = ["excludeTools", "disabled_tools", "disabledTools", "blockedTools", "blocked_tools"];
/// Keys that clients write and that have no equivalent. Kept, they would get a warning at every start, or worse, none.
const WITHOUT_EQUIVALENT: [&str; 34] = [
    "$schema",
    "alwaysAllow",
    "api_token",
    "authProviderType",
    "autoApprove",
    "bundled",
    "clientName",
    "default_tools_approval_mode",
    "description",
    "dev",
    "display_name",
    "gallery",
    "httpFetch",
    "lifecycle",
    "logging",
    "metadata",
    "name",
    "oauthCommand",
    "oauthTokenEndpointAuthMethod",
    "oauth_command",
    "prompts",
    "refresh",
    "registry",
    "remote",
    "resources",
    "sandbox",
    "sandboxEnabled",
    "settings",
    "source",
    "supports_parallel_tool_calls",
    "tokenCacheDir",
    "tools",
    "trust",
    "version",
];

/// Where an entry is written.
pub(super) struct Origin<'a> {
    pub(super) client: Option<OtherClient>,
    pub(super) file: &'a Path,
    pub(super) place: &'a Place,
    pub(super) document: &'a Value,
}

#[derive(Clone, Default)]
pub(crate) struct Translated {
    pub(crate) entry: Map<String, Value>,
    /// The tools that the client was told to leave out.
    pub(crate) denied_tools: Vec<String>,
    /// What the user should know or do.
    pub(crate) notes: Vec<String>,
    /// The keys that are not carried over.
    pub(crate) dropped: Vec<String>,
    /// The variables that stand for what the client asks its user for.
    pub(crate) inputs: Vec<String>,
    /// Their spelling of each key that has been renamed.
    spellings: BTreeMap<String, String>,
}

pub(super) fn translate(name: &str, original: &Value, origin: &Origin) -> Translated {
    let mut server = Translated::of(original);
    if server.entry.get("name").is_some_and(|given| given == name) {
        server.take("name");
    }

    // Cline names a server after its repository's address, which would leave no room for a tool's own name.
    if let Some(last) = name.rsplit('/').find(|part| !part.is_empty()).filter(|_| name.starts_with("github.com/")) {
        server.entry.entry("tool_prefix").or_insert(last.into());
    }

    target::translate(&mut server);
    translate_tool_lists(&mut server);
    for (theirs, ours) in RENAMED {
        server.rename(theirs, ours);
    }
    timeouts::translate(&mut server, origin);
    variables::translate(&mut server, name, origin);
    mcp_remote::unwrap(&mut server);
    auth::translate(&mut server, origin.client);
    target::drop_other_kinds_keys(&mut server);
    sandbox::translate(&mut server, name);
    folder::translate(&mut server, origin);

    server.entry.retain(|key, value| !is_redundant(key, value));
    for key in WITHOUT_EQUIVALENT {
        let is_ours = match key {
            "sandbox" => sandbox::is_ours(&server),
            "tools" => server.entry.get(key).is_some_and(ToolShape::is_meant_by),
            _ => false,
        };
        if !is_ours {
            server.drop_key(key);
        }
    }
    server
}

/// Whether an entry runs clotho itself as a server.
pub(crate) fn is_clotho(entry: &Value) -> bool {
    let words = command_line(entry);
    let runs_clotho = words.first().is_some_and(|program| Path::new(program).ends_with("clotho"));
    runs_clotho && words.iter().any(|word| word == "serve")
}

/// The program and arguments of an entry, in any client's form.
pub(crate) fn command_line(entry: &Value) -> Vec<String> {
    let mut server = Translated::of(entry);
    target::translate(&mut server);
    server.command_line()
}

impl Translated {
    pub(super) fn of(original: &Value) -> Self {
        let mut entry = original.as_object().cloned().unwrap_or_default();
        entry.retain(|_, value| !value.is_null());
        Self { entry, ..Self::default() }
    }

    pub(super) fn switch_off(&mut self, setting: &str) {
        self.take("disabled");
        self.entry.insert("enabled".into(), false.into());
        self.notes.push(format!("it is disabled, because of {setting}"));
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        self.entry.shift_remove(key)
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.entry.get(key)?.as_str()
    }

    fn drop_key(&mut self, key: &str) {
        if self.take(key).is_some_and(|value| !is_redundant(key, &value)) {
            self.dropped.push(self.spellings.remove(key).unwrap_or_else(|| key.into()));
        }
    }

    fn rename(&mut self, theirs: &str, ours: &str) {
        if let Some(value) = self.take(theirs) {
            self.set(ours, value, theirs);
        }
    }

    /// Sets our key from theirs, unless it has another value already.
    fn set(&mut self, ours: &str, value: Value, theirs: &str) {
        match self.entry.get(ours) {
            Some(present) if *present != value && !is_redundant(ours, present) => self.dropped.push(theirs.into()),
            _ => {
                self.entry.insert(ours.into(), value);
                self.spellings.insert(ours.into(), theirs.into());
            }
        }
    }

    /// Adds a variable or a header, unless there is one of that name. If the key holds no object, the loader says so.
    fn add_member(&mut self, key: &str, name: &str, value: String) {
        if let Value::Object(members) = self.entry.entry(key).or_insert(json!({})) {
            members.entry(name).or_insert(value.into());
        }
    }

    /// The program and its arguments. Without `args`, `command` may hold them all.
    fn command_line(&self) -> Vec<String> {
        let command = self.text("command").unwrap_or_default();
        let args = self.entry.get("args").map(strings_in).unwrap_or_default();
        if args.is_empty()
            && let Some(words) = shlex::split(command)
        {
            return words;
        }
        [vec![command.into()], args].concat()
    }
}

fn translate_tool_lists(server: &mut Translated) {
    for key in DENIED_TOOLS {
        match server.take(key) {
            Some(Value::String(tool)) => server.denied_tools.push(tool),
            Some(Value::Array(tools)) if tools.iter().all(Value::is_string) => {
                server.denied_tools.extend(strings_in(&tools.into()));
            }
            Some(_) => server.dropped.push(key.into()),
            None => {}
        }
    }

    // Gemini CLI takes `tool(…)` for `tool`.
    for tool in server.entry.get_mut("includeTools").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some((name, _)) = tool.as_str().and_then(|tool| tool.split_once('(')) {
            *tool = name.into();
        }
    }
    // To goose, an empty list means every tool.
    if server.entry.get("available_tools") == Some(&json!([])) {
        server.take("available_tools");
    }
    // Copilot lists the tools that it may use. In Codex, `tools` is a table of rules for approval.
    if server.entry.get("tools").and_then(Value::as_array).is_some_and(|tools| tools.iter().all(Value::is_string)) {
        server.rename("tools", "tool_filter");
    }
}

/// Whether leaving the key out would mean the same.
fn is_redundant(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Object(members) => members.is_empty(),
        Value::Array(items) if key == "tool_filter" => *items == ["*"],
        Value::Array(items) => items.is_empty(),
        Value::String(text) => text.is_empty() && key != "tool_prefix",
        Value::Bool(true) => key == "enabled",
        Value::Bool(false) => matches!(key, "disabled" | "remote" | "trust"),
        Value::Number(_) => false,
    }
}

pub(super) fn strings_in(list: &Value) -> Vec<String> {
    let Some(items) = list.as_array() else { return Vec::new() };
    items.iter().filter_map(Value::as_str).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const KEYS: &str = "command cmd args env envs envFile env_vars env_keys env_http_headers cwd url uri httpUrl baseUrl \
        headers http_headers headersHelper oauth auth scopes oauth_resource bearerToken bearer_token_env_var \
        oauthRedirectUrl excludeTools includeTools tools description settings sandbox sandboxEnabled other";

    fn translated(entry: &Value, client: OtherClient) -> Translated {
        let origin =
            Origin { client: Some(client), file: Path::new("/f"), place: &Place::User, document: &Value::Null };
        translate("s", entry, &origin)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn a_key_of_any_type_is_carried_over_or_named(
            client in select(OtherClient::value_variants()),
            base in select(vec![json!({"command": "srv"}), json!({"url": "http://h"})]),
            key in select(KEYS.split_whitespace().collect::<Vec<_>>()),
            value in select(vec![json!("mark"), json!(["mark"]), json!({"mark": "mark"}), json!([{"mark": "mark"}])]),
        ) {
            let mut entry = base;
            entry[key] = value;
            let Translated { entry, denied_tools, notes, dropped, .. } = translated(&entry, client);
            let is_carried = json!([entry, denied_tools]).to_string().contains("mark");
            let is_named = dropped.iter().chain(&notes).any(|text| text.contains(key));
            prop_assert!(is_carried || is_named, "{entry:?} {dropped:?}");
        }

        #[test]
        fn a_command_as_a_list_keeps_every_word(words in proptest::collection::vec("[a-z é\"']{1,6}", 2..5)) {
            prop_assert_eq!(translated(&json!({"command": words}), OtherClient::Opencode).command_line(), words);
        }
    }
}
