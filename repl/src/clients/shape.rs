//! Where in a file the servers are, and which client a file's shape points to.

use serde_json::Value;

use super::OtherClient;

/// The nested keys that clients keep their servers under.
const SECTIONS: [&[&str]; 8] = [
    &["mcpServers"],
    &["servers"],
    &["mcp_servers"],
    &["context_servers"],
    &["mcp", "servers"],
    &["mcp.servers"],
    &["mcp"],
    &["extensions"],
];
/// An object with one of these says what to run or where to connect.
const TARGET_KEYS: [&str; 8] = ["command", "cmd", "url", "uri", "serverUrl", "httpUrl", "baseUrl", "transport"];
/// Keys of an entry that only one client has.
const TELLTALE_KEYS: [(&str, OtherClient); 12] = [
    ("httpUrl", OtherClient::Gemini),
    ("trust", OtherClient::Gemini),
    ("includeTools", OtherClient::Gemini),
    ("excludeTools", OtherClient::Gemini),
    ("headersHelper", OtherClient::ClaudeCode),
    ("autoApprove", OtherClient::Cline),
    ("alwaysAllow", OtherClient::Cline),
    ("transportType", OtherClient::Cline),
    ("baseUrl", OtherClient::Mcporter),
    ("bearerTokenEnv", OtherClient::Mcporter),
    ("tokenCacheDir", OtherClient::Mcporter),
    ("oauthRedirectUrl", OtherClient::Mcporter),
];

impl OtherClient {
    /// The nested keys that a new entry goes under.
    pub(crate) fn section(self, document: &Value) -> &'static [&'static str] {
        match self {
            Self::Vscode => &["servers"],
            Self::Codex => &["mcp_servers"],
            Self::Zed => &["context_servers"],
            Self::Goose => &["extensions"],
            // Its second version nests them once more.
            Self::Opencode if is_section(document, &["mcp", "servers"]) => &["mcp", "servers"],
            Self::Opencode => &["mcp"],
            _ => &["mcpServers"],
        }
    }
}

pub(crate) fn at<'a>(document: &'a Value, keys: &[impl AsRef<str>]) -> &'a Value {
    keys.iter().fold(document, |value, key| &value[key.as_ref()])
}

/// The sections of servers that a file has, or one project's part of it.
pub(super) fn sections_in(document: &Value) -> impl Iterator<Item = &'static [&'static str]> {
    SECTIONS.into_iter().filter(|keys| is_section(document, keys))
}

/// The named entries in a document's sections or, failing that, at its top level. None if it is an entry itself.
pub(crate) fn servers_in(document: &Value) -> Vec<(&str, &Value)> {
    let members = |keys: &[&str]| at(document, keys).as_object().into_iter().flatten();
    let servers = sections_in(document).chain([&[][..]]).flat_map(members);
    let servers = servers.filter(|(_, entry)| looks_like_server(entry) && !looks_like_server(document));
    servers.map(|(name, entry)| (name.as_str(), entry)).collect()
}

fn is_section(document: &Value, keys: &[&str]) -> bool {
    let section = at(document, keys);
    let Some(members) = section.as_object() else { return false };
    match keys {
        // These two words also head settings that are not servers.
        ["mcp"] => members.values().any(|member| looks_like_server(member) || is_only_switch(member)),
        ["extensions"] => members.values().any(|member| member["type"].is_string() || looks_like_server(member)),
        _ => !looks_like_server(section),
    }
}

pub(super) fn looks_like_server(value: &Value) -> bool {
    let is_target = |target: &Value| target.is_string() || target.is_array() || target["path"].is_string();
    TARGET_KEYS.iter().any(|key| is_target(&value[key]))
}

/// Whether an entry only switches on or off a server that another file defines.
pub(super) fn is_only_switch(entry: &Value) -> bool {
    let is_switch = |key: &String| key == "enabled" || key == "disabled";
    entry.as_object().is_some_and(|entry| !entry.is_empty() && entry.keys().all(is_switch))
}

/// The client that wrote a file whose path does not say.
pub(super) fn client_of(document: &Value) -> Option<OtherClient> {
    let entries = || sections_in(document).filter_map(|keys| at(document, keys).as_object()).flatten();
    let has_type = |types: &[&str]| entries().any(|(_, entry)| types.iter().any(|name| entry["type"] == *name));
    let has = |key: &str| document.get(key).is_some();

    let signs = [
        (has("context_servers"), OtherClient::Zed),
        (has("mcp_servers"), OtherClient::Codex),
        (is_section(document, &["extensions"]), OtherClient::Goose),
        (has("mcp") && has_type(&["local", "remote"]), OtherClient::Opencode),
        (has("projects"), OtherClient::ClaudeCode),
        (has("inputs") || (has("servers") && has_type(&["stdio", "http", "sse"])), OtherClient::Vscode),
        (["allowed", "excluded"].iter().any(|key| document["mcp"][key].is_array()), OtherClient::Gemini),
        (has("imports"), OtherClient::Mcporter),
    ];
    let by_key = TELLTALE_KEYS.map(|(key, client)| (entries().any(|(_, entry)| entry.get(key).is_some()), client));
    signs.into_iter().chain(by_key).find(|(is_seen, _)| *is_seen).map(|(_, client)| client)
}

/// The paths of the objects that look like servers, apart from those under the `read` sections.
pub(super) fn unread_servers(document: &Value, read: &[Vec<String>]) -> Vec<Vec<String>> {
    fn walk(value: &Value, path: &mut Vec<String>, read: &[Vec<String>], found: &mut Vec<Vec<String>>) {
        if read.contains(path) {
            return;
        }
        if looks_like_server(value) {
            return found.push(path.clone());
        }

        let members = value.as_object().into_iter().flatten().map(|(key, member)| (key.clone(), member));
        let items = value.as_array().into_iter().flatten().enumerate().map(|(at, item)| (at.to_string(), item));
        for (key, child) in members.chain(items) {
            path.push(key);
            walk(child, path, read, found);
            path.pop();
        }
    }

    let mut found = Vec::new();
    walk(document, &mut Vec::new(), read, &mut found);
    found
}

/// Whether a key says that MCP servers are under it. Hooks and language servers have commands too.
pub(super) fn names_servers(key: &str) -> bool {
    let key = key.to_lowercase();
    let is_folder = key.contains('/');
    let is_about_mcp = key.contains("mcp") || key.contains("context");
    matches!(&*key, "mcp" | "mcps" | "servers") || (is_about_mcp && key.contains("server") && !is_folder)
}
