//! The entry that the words and flags of `mcp add` describe.

use std::path::Path;

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::text::quoted;
use clotho_shared::variables::is_variable_name;
use serde_json::{Map, Value, json};

use crate::cli::{AddArgs, TransportName};

pub(super) fn entry(args: &AddArgs, project: Option<&Path>) -> Result<Map<String, Value>> {
    let is_remote = match (args.transport, args.words().as_slice()) {
        (Some(transport), _) => transport != TransportName::Stdio,
        (None, [first, ..]) => may_be_http_url(first),
        (None, []) => false,
    };
    let mut entry = if is_remote { remote_entry(args)? } else { local_entry(args, project)? };
    entry.retain(|_, value| *value != json!([]) && *value != json!({}));
    Ok(entry)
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

    let mut entry = Map::new();
    if let Some(transport) = args.transport {
        entry.insert("type".into(), if transport == TransportName::Sse { "sse" } else { "http" }.into());
    }
    entry.insert("url".into(), url.as_str().into());
    entry.insert("headers".into(), headers.into());
    Ok(entry)
}

fn local_entry(args: &AddArgs, project: Option<&Path>) -> Result<Map<String, Value>> {
    // As in a shell, and as in Claude Code's `-e A=1 B=2`.
    let is_assignment = |word: &&String| word.split_once('=').is_some_and(|(name, _)| is_variable_name(name));
    let assignments: Vec<_> = args.words().into_iter().take_while(is_assignment).collect();
    let words: Vec<_> = args.words().into_iter().skip(assignments.len()).chain(&args.command).collect();

    // One word alone is more often a URL without its scheme.
    let is_unclear = args.transport.is_none() && args.command.is_empty() && words.len() < 2;
    let Some((program, arguments)) = words.split_first().filter(|_| !is_unclear) else {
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

    let arguments: Vec<_> = arguments.iter().map(|word| anchored_if_path(word, project)).collect();
    let command = anchored_if_path(program, project);
    Ok(Map::from_iter([
        ("command".into(), command.into()),
        ("args".into(), json!(arguments)),
        ("env".into(), env.into()),
    ]))
}

/// A URL with a variable in it cannot be checked until that is expanded.
fn may_be_http_url(word: &str) -> bool {
    let has_variable = word.starts_with('$') || (word.starts_with("http") && word.contains('$'));
    has_variable || url::Url::parse(word).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

fn split_pair<'a>(word: &'a str, separators: &[char], expected: &str) -> Result<(&'a str, &'a str)> {
    match word.split_once(separators) {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim(), value)),
        _ => bail_usage!("write {expected}"),
    }
}

/// A server does not run in this folder, so a path such as `./server.js` has to say where it starts. In a project's
/// file, which others clone elsewhere, that is `${workspaceFolder}`.
fn anchored_if_path(word: &str, project: Option<&Path>) -> String {
    let is_relative = matches!(word, "." | "..") || word.starts_with("./") || word.starts_with("../");
    let is_local_file = word.contains(['/', '.']) && !word.starts_with('/') && Path::new(word).is_file();
    let Some(path) = std::path::absolute(word).ok().filter(|_| is_relative || is_local_file) else {
        return word.into();
    };

    let anchored = match project.and_then(|project| path.strip_prefix(project).ok()) {
        Some(inside) => Path::new("${workspaceFolder}").iter().chain(inside).collect(),
        None => path,
    };
    anchored.display().to_string()
}
