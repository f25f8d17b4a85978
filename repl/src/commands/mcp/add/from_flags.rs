//! The entry that the words and flags of `mcp add` describe.

use std::path::Path;

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::config::new_entry::{self, as_assignment, may_be_http_url};
use clotho_shared::text::quoted;
use serde_json::{Map, Value};

use crate::cli::{AddArgs, TransportName};

pub(super) fn entry(args: &AddArgs, project: Option<&Path>) -> Result<Map<String, Value>> {
    let is_remote = match (args.transport, args.words().as_slice()) {
        (Some(transport), _) => transport != TransportName::Stdio,
        (None, [first, ..]) => may_be_http_url(first),
        (None, []) => false,
    };
    if is_remote { remote_entry(args) } else { local_entry(args, project) }
}

fn remote_entry(args: &AddArgs) -> Result<Map<String, Value>> {
    let words: Vec<_> = args.words().into_iter().chain(&args.command).collect();
    let url = match words.as_slice() {
        [url] if may_be_http_url(url) => url,
        [url, ..] if may_be_http_url(url) => {
            bail_usage!("a remote server takes one URL and no command; quote each header, as in -H 'Name: value'")
        }
        _ => bail_usage!("a remote server needs a URL that starts with https://"),
    };
    if !args.env.is_empty() {
        bail_usage!("--env is for a local command; give a remote server its token with --header");
    }

    let mut headers = Map::new();
    for header in &args.header {
        let (name, value) = split_pair(header, &[':', '='], "a header as 'Name: value'")?;
        headers.insert(name.into(), value.trim().into());
    }

    let kind = args.transport.map(|transport| if transport == TransportName::Sse { "sse" } else { "http" });
    Ok(new_entry::remote(url, kind, headers))
}

fn local_entry(args: &AddArgs, project: Option<&Path>) -> Result<Map<String, Value>> {
    // As in a shell, and as in Claude Code's `-e A=1 B=2`.
    let assignments: Vec<_> = args.words().into_iter().take_while(|word| as_assignment(word).is_some()).collect();
    let words: Vec<_> =
        args.words().into_iter().skip(assignments.len()).chain(&args.command).map(String::as_str).collect();

    // One word alone is more often a URL without its scheme.
    let is_unclear = args.transport.is_none() && args.command.is_empty() && words.len() < 2;
    let Some(program) = words.first().filter(|_| !is_unclear) else {
        bail_usage!(
            "give a URL that starts with https://, or a command after `--`: mcp add {} -- COMMAND",
            quoted(&args.name)
        );
    };
    if program.contains("://") {
        bail_usage!("a URL is not a command; for a remote server, write: mcp add {} URL", quoted(&args.name));
    }
    if !args.header.is_empty() {
        bail_usage!("--header is for a remote server; give a command its token with --env");
    }

    let mut env = Map::new();
    for variable in args.env.iter().chain(assignments) {
        let (name, value) = split_pair(variable, &['='], "a variable as KEY=VALUE")?;
        env.insert(name.into(), value.into());
    }

    Ok(new_entry::local(&words, env, &std::env::current_dir().unwrap_or_default(), project))
}

fn split_pair<'a>(word: &'a str, separators: &[char], expected: &str) -> Result<(&'a str, &'a str)> {
    match word.split_once(separators) {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim(), value)),
        _ => bail_usage!("write {expected}"),
    }
}
