//! The entry in the JSON that is given to `mcp add-json`.

use std::path::Path;

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::config::{Document, Sandbox};
use serde::Deserialize;
use serde_json::Value;

use crate::clients::servers_in;

pub(super) fn entry(name: &str, text: &str) -> Result<Value> {
    let entry = find_entry(name, &Document::parse(Path::new("the JSON"), text)?.to_value())?;

    // The translation would drop a `sandbox` that is misspelt, and the server would start without one.
    if let Some(sandbox) = entry.get("sandbox").filter(|_| entry["sandboxEnabled"] != true)
        && let Err(error) = Sandbox::deserialize(sandbox)
    {
        bail_usage!("{name} was not added: fix its `sandbox`: {error}");
    }
    Ok(entry)
}

/// Servers' READMEs show a whole config as often as one entry, so both are taken.
fn find_entry(name: &str, document: &Value) -> Result<Value> {
    let servers = servers_in(document);
    if let Some((_, entry)) = servers.iter().find(|(their_name, _)| *their_name == name) {
        return Ok((*entry).clone());
    }

    match servers.as_slice() {
        [] if document.is_object() => Ok(document.clone()),
        [] => bail_usage!(r#"the JSON is empty; give an entry such as '{{"command": "npx", "args": ["PACKAGE"]}}'"#),
        [(_, entry)] => Ok((*entry).clone()),
        _ => {
            let names: Vec<_> = servers.iter().map(|(name, _)| *name).collect();
            bail_usage!(
                "the JSON has the servers {}; use one of those names, or save it and run `clotho mcp import FILE`",
                names.join(", ")
            )
        }
    }
}
