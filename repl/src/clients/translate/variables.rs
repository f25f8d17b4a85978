//! Each client's way to refer to a variable, or to a value that it keeps or asks for itself.

use std::sync::LazyLock;

use clotho_shared::text::quoted;
use clotho_shared::variables::{is_credential_name, is_variable_name, referenced_by, secret_name};
use regex::{Captures, Regex};
use serde_json::Value;

use super::{Origin, OtherClient, Translated};

/// `${…}`, opencode's `{env:…}` and `{file:…}`, and mcporter's `$env:…`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{([^{}]*)\}|\{((?:env|file):[^{}]+)\}|^\$(env:[[:word:]]+)$").expect("the pattern is valid")
});

pub(super) fn translate(server: &mut Translated, name: &str, origin: &Origin) {
    let mut rewriter = Rewriter { server: name, origin, notes: Vec::new(), inputs: Vec::new() };
    for key in ["env", "headers"] {
        let members = server.entry.get_mut(key).and_then(Value::as_object_mut);
        for value in members.into_iter().flat_map(|members| members.values_mut()) {
            if value.is_number() || value.is_boolean() {
                *value = value.to_string().into();
            }
        }
    }
    server.entry.values_mut().for_each(|value| rewriter.rewrite_all(value));
    server.notes.extend(rewriter.notes);
    server.inputs = rewriter.inputs;

    // Codex passes these on if they are set.
    if !server.entry.contains_key("command") {
        server.drop_key("env_vars");
    }
    for variable in take_names(server, "env_vars") {
        server.add_member("env", &variable, format!("${{optional:{variable}}}"));
    }
    // goose keeps these in its keyring. A remote server's headers name them themselves.
    for variable in take_names(server, "env_keys") {
        if server.entry.contains_key("command") {
            server.add_member("env", &variable, format!("${{{variable}}}"));
        }
        server.notes.push(format!("goose keeps {variable}, of `env_keys`, itself; run `clotho secret set {variable}`"));
    }
    inline_env_in_headers(server);
}

/// Takes a list of variables' names. Codex also writes each as `{name = "NAME"}`.
fn take_names(server: &mut Translated, key: &str) -> Vec<String> {
    let Some(list) = server.take(key) else { return Vec::new() };
    let name_of =
        |item: &Value| item.as_str().or(item["name"].as_str()).filter(|name| is_variable_name(name)).map(String::from);
    let names: Vec<_> = list.as_array().into_iter().flatten().filter_map(name_of).collect();
    if list.as_array().is_none_or(|items| items.len() > names.len()) {
        server.dropped.push(key.into());
    }
    names
}

/// In goose and mcporter, a remote server's `env` is there to fill in its headers.
pub(super) fn inline_env_in_headers(server: &mut Translated) {
    if server.entry.contains_key("command") {
        return;
    }
    let Some(Value::Object(mut env)) = server.entry.get("env").cloned() else { return };
    let Some(Value::Object(headers)) = server.entry.get_mut("headers") else { return };

    env.retain(|variable, setting| {
        let reference = format!("${{{variable}}}");
        let mut is_used = false;
        for value in headers.values_mut() {
            if let (Value::String(text), Some(setting)) = (value, setting.as_str())
                && text.contains(&reference)
            {
                *text = text.replace(&reference, setting);
                is_used = true;
            }
        }
        !is_used
    });
    server.entry.insert("env".into(), env.into());
}

struct Rewriter<'a> {
    server: &'a str,
    origin: &'a Origin<'a>,
    notes: Vec<String>,
    inputs: Vec<String>,
}

impl Rewriter<'_> {
    fn rewrite_all(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = REFERENCE.replace_all(text, |found: &Captures| self.rewrite(found)).into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.rewrite_all(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.rewrite_all(member)),
            _ => {}
        }
    }

    fn rewrite(&mut self, found: &Captures) -> String {
        let whole = &found[0];
        let inner = found.iter().skip(1).flatten().next().map_or("", |inner| inner.as_str());
        let is_ours = whole.starts_with("${");
        // To any other client, opencode's braces are plain text.
        if whole.starts_with('{') && self.origin.client.is_some_and(|client| client != OtherClient::Opencode) {
            return whole.into();
        }

        match inner.split_once(':') {
            Some(("env", variable)) if !is_ours => format!("${{{variable}}}"),
            Some(("file", path)) if !is_ours || self.origin.client == Some(OtherClient::Windsurf) => {
                let variable = secret_name(self.server, path.rsplit('/').next().unwrap_or(path));
                let path = path.strip_prefix("~/").map_or_else(|| quoted(path), |rest| format!("~/{}", quoted(rest)));
                self.note(format!("it reads a value from a file; run `clotho secret set {variable} < {path}`"));
                format!("${{{variable}}}")
            }
            Some(("input", id)) => self.input(id),
            _ if matches!(inner, "/" | "pathSeparator") => "/".into(),
            _ if inner == "workspaceRoot" => "${workspaceFolder}".into(),
            _ => {
                let is_editors = |name: &String| !is_variable_name(name) || name == "workspaceFolderBasename";
                if referenced_by(whole).iter().any(is_editors) {
                    self.note(format!("clotho cannot fill in {whole}; write its value in its place"));
                }
                whole.into()
            }
        }
    }

    /// A variable in place of a value that VS Code asks its user for.
    fn input(&mut self, id: &str) -> String {
        let document = self.origin.document;
        let inputs = [&document["inputs"], &document["mcp"]["inputs"]].into_iter().filter_map(Value::as_array);
        let input = inputs.flatten().find(|input| input["id"] == id).unwrap_or(&Value::Null);
        let description = input["description"].as_str().map(|text| format!(" ({text})")).unwrap_or_default();

        let variable = secret_name(self.server, id);
        let client = self.origin.client.map_or("the editor", OtherClient::label);
        self.note(format!("{client} asks for the input {id}{description}; run `clotho secret set {variable}`"));
        self.inputs.push(variable.clone());
        let is_secret = input["password"] == true || is_credential_name(id);
        match input["default"].as_str().filter(|default| !default.contains(['$', '}']) && !is_secret) {
            Some(default) => format!("${{{variable}:-{default}}}"),
            None => format!("${{{variable}}}"),
        }
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
