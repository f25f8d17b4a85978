//! What a typed message can pull in: `/server:prompt arguments`, and `@server:uri`.

use anyhow::Result;
use clotho_gateway_base::caller::Caller;
use clotho_gateway_core::{STARTUP_TIMEOUT, Session};
use clotho_shared::bail_usage;
use clotho_shared::text::did_you_mean;
use clotho_shared::wire::PromptInfo;
use serde_json::{Map, Value};

use super::content::{blank_secrets, parts_of_block, parts_of_resource};
use super::{Part, text_of};

const MAX_MENTIONS: usize = 20;

pub async fn expand_mentions(session: &Session, typed: &str, caller: &dyn Caller) -> Result<Vec<Part>> {
    let members = session.members();
    let after_server = |text: &str| {
        members.iter().find_map(|member| {
            Some((member.name.clone(), text.strip_prefix(&member.name)?.strip_prefix(':')?.to_owned()))
        })
    };
    if let Some((server, rest)) = typed.trim().strip_prefix('/').and_then(after_server) {
        session
            .wait_for_startup(STARTUP_TIMEOUT, |member| member.name == server, |names| caller.waiting_for(names))
            .await;
        let mut parts = prompt(session, &server, &rest, caller).await?;
        blank_secrets(&mut parts, session);
        return Ok(parts);
    }
    let mut parts = vec![Part::text(typed)];
    let mentions: Vec<_> = typed
        .split_whitespace()
        .filter_map(|word| after_server(word.trim_start_matches('(').strip_prefix('@')?))
        .collect();
    if mentions.len() > MAX_MENTIONS {
        bail_usage!("a message can mention at most {MAX_MENTIONS} resources");
    }
    for (server, uri) in mentions {
        let read =
            session.read_resource(&server, uri.trim_end_matches([',', '.', ';', ':', '?', '!', ')']), caller).await?;
        parts.extend(read.to_value_lossy()["contents"].as_array().into_iter().flatten().flat_map(parts_of_resource));
    }
    blank_secrets(&mut parts[1..], session);
    Ok(parts)
}

async fn prompt(session: &Session, server: &str, typed: &str, caller: &dyn Caller) -> Result<Vec<Part>> {
    let (name, words) = typed.split_once(char::is_whitespace).unwrap_or((typed, ""));
    let mut prompts = session.offers().prompts;
    prompts.retain(|prompt| prompt.server == server);
    let Some(known) = prompts.iter().find(|prompt| prompt.name == name) else {
        let hint = did_you_mean(name, prompts.iter().map(|prompt| prompt.name.as_str()));
        bail_usage!(
            "{}",
            session
                .member(server)?
                .problem()
                .unwrap_or_else(|| format!("{server} has no prompt `{name}`{hint}; /prompts lists them"))
        );
    };
    let result = session.get_prompt(server, name, &arguments(known, words)?, caller).await?.to_value_lossy();
    let of_message = |message: &Value| match (message["role"] == "assistant", parts_of_block(&message["content"])) {
        (true, parts) => vec![Part::text(format!("An earlier answer of yours:\n{}", text_of(&parts)))],
        (false, parts) => parts,
    };
    Ok(result["messages"].as_array().into_iter().flatten().flat_map(of_message).collect())
}

/// `name=value` words go by name, and the others fill the rest in order. The last takes what is left.
fn arguments(prompt: &PromptInfo, typed: &str) -> Result<Value> {
    let words = shlex::split(typed).unwrap_or_else(|| typed.split_whitespace().map(Into::into).collect());
    let (mut given, mut loose) = (Map::new(), Vec::new());
    for word in words {
        match word.split_once('=').filter(|(name, _)| prompt.arguments.iter().any(|known| known == name)) {
            Some((name, value)) => _ = given.insert(name.into(), value.into()),
            None => loose.push(word),
        }
    }
    let open: Vec<_> = prompt.arguments.iter().filter(|name| !given.contains_key(*name)).cloned().collect();
    if open.is_empty() && !loose.is_empty() {
        let known = if prompt.arguments.is_empty() {
            "no arguments".into()
        } else {
            format!("only {}", prompt.arguments.join(", "))
        };
        bail_usage!("/{}:{} takes {known}", prompt.server, prompt.name);
    }
    if loose.len() > open.len() {
        let last = loose.split_off(open.len() - 1).join(" ");
        loose.push(last);
    }
    given.extend(open.into_iter().zip(loose.into_iter().map(Value::from)));
    Ok(given.into())
}
