//! VS Code's sandbox for a server, as the nearest one of ours that allows no more.

use clotho_shared::config::{HostPattern, Network, Sandbox, SandboxLimits};
use clotho_shared::text::quoted;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Translated, is_redundant, strings_in};

/// What is neither translated nor ours already stays out of the entry, and is named.
pub(super) fn translate(server: &mut Translated, name: &str) {
    if !server.entry.contains_key("command") {
        return;
    }
    let is_enabled = server.entry.get("sandboxEnabled").and_then(Value::as_bool);
    if is_enabled.is_some() {
        server.take("sandboxEnabled");
    } else if server.entry.get("sandbox") == Some(&json!({})) {
        // This one is ours. Left empty, it would be dropped as redundant.
        server.entry.insert("sandbox".into(), json!({"network": "all"}));
    }
    if is_enabled != Some(true) || is_ours(server) {
        return;
    }

    let theirs = server.take("sandbox").unwrap_or_default();
    let write = Some(strings_in(&theirs["filesystem"]["allowWrite"]));
    let network = network_of(server, &strings_in(&theirs["network"]["allowedDomains"]));
    server.entry.insert("sandbox".into(), json!(SandboxLimits { write, network, ..SandboxLimits::default() }));
    name_other_keys(server, &theirs);

    let remedy = format!("clotho mcp sandbox {} --read PATH", quoted(name));
    server.notes.push(format!("its sandbox here also hides the files that it may not write; `{remedy}` shows it more"));
}

/// Whether the entry has a `sandbox` as `mcp export` writes it.
pub(super) fn is_ours(server: &Translated) -> bool {
    let Some(written) = server.entry.get("sandbox").filter(|_| server.entry.contains_key("command")) else {
        return false;
    };
    *written != json!({}) && Sandbox::deserialize(written).is_ok()
}

fn network_of(server: &mut Translated, domains: &[String]) -> Network {
    if domains.iter().any(|domain| domain == "*") {
        return Network::All;
    }

    let mut hosts = Vec::new();
    for domain in domains {
        match domain.parse::<HostPattern>() {
            Ok(host) => hosts.push(host),
            Err(error) => server.notes.push(format!("one of its `allowedDomains` is left out: {error}")),
        }
    }
    Network::of_hosts(hosts)
}

fn name_other_keys(server: &mut Translated, theirs: &Value) {
    for (section, members) in theirs.as_object().into_iter().flatten() {
        let Some(members) = members.as_object() else {
            server.dropped.push(format!("sandbox.{section}"));
            continue;
        };
        for (key, value) in members {
            let is_read = matches!((&**section, &**key), ("filesystem", "allowWrite") | ("network", "allowedDomains"));
            if !(is_redundant(key, value) || (is_read && value.is_array())) {
                server.dropped.push(format!("sandbox.{section}.{key}"));
            }
        }
    }
}
