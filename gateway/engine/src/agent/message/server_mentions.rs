//! What a typed message can pull in from a server: `/server:prompt arguments`, and `@server:uri`.

use anyhow::Result;
use clotho_gateway_core::prompts_and_resources::{get_prompt, prompts_of, read_resource};
use clotho_gateway_core::{Access, STARTUP_TIMEOUT, SessionServer};
use clotho_shared::bail_usage;
use clotho_shared::text::did_you_mean;
use clotho_shared::wire::PromptInfo;
use serde_json::{Map, Value};

use crate::agent::content::{parts_of_block, parts_of_resource, redact_secrets};
use crate::agent::{Part, text_of};

const MAX_MENTIONS: usize = 20;

/// Returns `None` unless the message is `/server:prompt arguments`.
pub(super) async fn expand_prompt_command(access: Access<'_>, typed: &str) -> Result<Option<Vec<Part>>> {
    let servers = access.session.servers();
    let command = typed.trim().strip_prefix('/').and_then(|command| split_server(&servers, command));
    let Some((server, rest)) = command else { return Ok(None) };

    let mut parts = expand_prompt(access, server, rest).await?;
    redact_secrets(&mut parts, access.session);
    Ok(Some(parts))
}

pub(super) async fn attach_resources(access: Access<'_>, typed: &str) -> Result<Vec<Part>> {
    let servers = access.session.servers();
    let words = typed.split_whitespace();
    let mentions: Vec<_> =
        words.filter_map(|word| split_server(&servers, word.trim_start_matches('(').strip_prefix('@')?)).collect();
    if mentions.len() > MAX_MENTIONS {
        bail_usage!("a message can mention at most {MAX_MENTIONS} resources");
    }

    let mut parts = Vec::new();
    for (server, uri) in mentions {
        let uri = uri.trim_end_matches([',', '.', ';', ':', '?', '!', ')']);
        let result = read_resource(access, server, uri).await?.to_value_lossy();
        for resource in result["contents"].as_array().into_iter().flatten() {
            parts.extend(parts_of_resource(resource));
        }
    }
    redact_secrets(&mut parts, access.session);
    Ok(parts)
}

/// Splits `server:rest`.
pub(super) fn split_server<'a>(servers: &'a [SessionServer], text: &'a str) -> Option<(&'a str, &'a str)> {
    servers.iter().find_map(|server| {
        let rest = text.strip_prefix(&server.name)?.strip_prefix(':')?;
        Some((&*server.name, rest))
    })
}

async fn expand_prompt(access: Access<'_>, server: &str, typed: &str) -> Result<Vec<Part>> {
    let Access { session, caller, .. } = access;
    session.wait_for_startup(STARTUP_TIMEOUT, |other| other.name == server, |names| caller.waiting_for(names)).await;

    let (name, words) = typed.split_once(char::is_whitespace).unwrap_or((typed, ""));
    let owner = session.server(server)?;
    let prompts = prompts_of(&owner);
    let Some(prompt) = prompts.iter().find(|prompt| prompt.name == name) else {
        if let Some(problem) = owner.problem() {
            bail_usage!("{problem}");
        }
        let hint = did_you_mean(name, prompts.iter().map(|prompt| prompt.name.as_str()));
        bail_usage!("{server} has no prompt `{name}`{hint}; /prompts lists them");
    };

    let result = get_prompt(access, server, name, &arguments(prompt, words)?).await?.to_value_lossy();
    let messages = result["messages"].as_array().into_iter().flatten();
    Ok(messages.flat_map(parts_of_message).collect())
}

fn parts_of_message(message: &Value) -> Vec<Part> {
    let parts = parts_of_block(&message["content"]);
    if message["role"] == "assistant" {
        return vec![Part::text(format!("An earlier answer of yours:\n{}", text_of(&parts)))];
    }
    parts
}

/// `name=value` words set arguments by name, and other words fill the remaining arguments in order.
/// The last argument takes any extra words.
fn arguments(prompt: &PromptInfo, typed: &str) -> Result<Value> {
    let words = shlex::split(typed).unwrap_or_else(|| typed.split_whitespace().map(Into::into).collect());
    let mut given = Map::new();
    let mut positional = Vec::new();
    for word in words {
        match word.split_once('=').filter(|(name, _)| prompt.arguments.iter().any(|known| known == name)) {
            Some((name, value)) => _ = given.insert(name.into(), value.into()),
            None => positional.push(word),
        }
    }

    let unset: Vec<_> = prompt.arguments.iter().filter(|name| !given.contains_key(*name)).cloned().collect();
    if unset.is_empty() && !positional.is_empty() {
        let known = if prompt.arguments.is_empty() {
            "no arguments".into()
        } else {
            format!("only {}", prompt.arguments.join(", "))
        };
        bail_usage!("/{}:{} takes {known}", prompt.server, prompt.name);
    }

    if positional.len() > unset.len() {
        let last = positional.split_off(unset.len() - 1).join(" ");
        positional.push(last);
    }
    for (name, value) in unset.into_iter().zip(positional) {
        given.insert(name, value.into());
    }
    Ok(given.into())
}
