//! `mcp export`.

use std::collections::BTreeSet;

use anyhow::Result;
use clotho_shared::config::{Config, Permissions, Rule, Sandbox, ServerConfig, ServerEntry, withhold_secrets};
use clotho_shared::variables::{Environment, secret_name};
use serde_json::{Map, Value, json};

use super::convert::portable_optional;
use crate::app::App;
use crate::terminal;

pub(super) fn export(app: &App) -> Result<()> {
    let mut servers = Map::new();
    let mut withheld = Environment::default();
    let mut variables = BTreeSet::new();
    let mut sandboxed = Vec::new();
    let mut with_fixed_arguments = Vec::new();
    let mut with_rules = Vec::new();
    let config = Config::load(&app.servers_file())?;
    for ServerConfig { name, entry } in config.servers {
        match entry {
            Err(error) => terminal::warning(&format!("{name} is left out: {error}")),
            Ok(entry) if entry.plugin.is_some() => terminal::warning(&format!("{name} is left out: it is a plugin")),
            Ok(entry) => {
                if entry.sandbox.as_ref().is_some_and(Sandbox::is_on) {
                    sandboxed.push(name.clone());
                }
                if entry.tools.values().any(|shape| !shape.arguments.is_empty()) {
                    with_fixed_arguments.push(name.clone());
                }
                if is_restricted(&name, &entry, &config.settings.permissions) {
                    with_rules.push(name.clone());
                }
                let mut written = entry.to_json();
                let mut name_for = |label: &str, value: &str| withheld.reserve(&secret_name(&name, label), value);
                variables.extend(withhold_secrets(&mut written, &mut name_for));
                servers.insert(name, to_portable(written, &entry));
            }
        }
    }

    terminal::print_json(&json!({"mcpServers": servers}));
    let remedy = "to keep it, use `clotho mcp connect`";
    if !sandboxed.is_empty() {
        let names = sandboxed.join(", ");
        terminal::warning(&format!("only clotho reads `sandbox`, so another client runs {names} without; {remedy}"));
    }
    if !with_fixed_arguments.is_empty() {
        let names = with_fixed_arguments.join(", ");
        terminal::warning(&format!(
            "only clotho reads `tools`, so another client fixes no argument of {names}; {remedy}"
        ));
    }

    if !with_rules.is_empty() {
        let names = with_rules.join(", ");
        terminal::warning(&format!(
            "permission rules are not exported, so another client has no `deny` or `ask` rule for {names}; {remedy}"
        ));
    }

    variables.extend(withheld.iter().map(|(name, _)| name.to_owned()));
    if !variables.is_empty() {
        terminal::note(&format!("Set these variables for the other client: {}", Vec::from_iter(variables).join(", ")));
    }
    terminal::note("Secrets are detected by their names and prefixes, so read this before you share it.");
    Ok(())
}

/// Whether a rule may deny a call to one of this server's tools, or ask first.
fn is_restricted(name: &str, entry: &ServerEntry, permissions: &Permissions) -> bool {
    let prefix = entry.tool_prefix.as_deref().unwrap_or(name);
    let mut restrictions = permissions.tool_overrides.iter().filter(|(_, rule)| **rule != Rule::Allow);
    restrictions.any(|(pattern, _)| !pattern.is_for_builtin() && pattern.selector().may_match_server(name, prefix))
}

/// Renames the keys that other clients know by another name.
fn to_portable(mut written: Value, entry: &ServerEntry) -> Value {
    if let Some(variable) = written["auth"]["token_env"].as_str().map(String::from) {
        written["headers"]["Authorization"] = format!("Bearer ${{{variable}}}").into();
        written["auth"].take();
    }

    for (name, value) in &entry.env {
        if let Some(portable) = portable_optional(value.expose()) {
            written["env"][name] = portable.into();
        }
    }

    written["envFile"] = written["env_file"].take();
    if entry.url.is_some() {
        written["type"] = if written["transport"] == "sse" { "sse" } else { "http" }.into();
    }
    written["disabled"] = json!((!entry.is_enabled()).then_some(true));
    if let Some(members) = written.as_object_mut() {
        members.retain(|key, value| !value.is_null() && key != "transport" && key != "enabled");
    }
    written
}
