//! Tab completion of commands, servers, tools, parameters, prompts, resources and paths.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use clotho_shared::properties_of;
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::{ListOffers, ListServers, ListSkills, ListTools, ToolInfo};
use rustyline::completion::{Completer, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use super::paths;
use crate::cli::help::shown_slash_commands;
use crate::link::Link;

/// The subcommands of `mcp` that a server's name follows.
const TAKES_SERVER: [&str; 11] =
    ["approve", "auth", "diff", "disable", "enable", "get", "logout", "remove", "restart", "sandbox", "update"];

#[derive(Default)]
pub(super) struct Completions {
    servers: Vec<String>,
    /// Each tool's parameters, under both of its names.
    tools: BTreeMap<String, Vec<String>>,
    /// `/server:prompt`, `/skill` and `@server:uri`.
    mentions: Vec<String>,
}

impl Completions {
    /// Fetches what is available at once, and again when the servers that are starting have done so.
    pub(super) fn refresh(link: &Link, shared: Arc<Mutex<Self>>) -> impl Future<Output = ()> + use<> {
        let servers = link.request(ListServers::default());
        let skills = link.request(ListSkills {});
        let rounds = [false, true].map(|wait| {
            let tools = link.request(ListTools { wait, ..ListTools::default() });
            (tools, link.request(ListOffers { wait }))
        });

        async move {
            let servers = servers.await.map(|reply| reply.servers).unwrap_or_default();
            let servers: Vec<_> = servers.iter().map(|server| quoted(&server.name)).collect();
            let skills = skills.await.unwrap_or_default();
            let skills: Vec<_> = skills.usable().map(|skill| format!("/{}", skill.name)).collect();

            for (tools, listing) in rounds {
                let Ok(tools) = tools.await else { return };
                let Ok(listing) = listing.await else { return };

                let prompts = listing.prompts.iter().map(|prompt| format!("/{}:{}", prompt.server, prompt.name));
                let resources =
                    listing.resources.iter().map(|resource| format!("@{}:{}", resource.server, resource.uri));
                let latest = Self {
                    servers: servers.clone(),
                    tools: parameters_by_tool(tools.tools),
                    mentions: prompts.chain(resources).chain(skills.clone()).collect(),
                };
                if let Ok(mut completions) = shared.lock() {
                    *completions = latest;
                }
            }
        }
    }

    /// The candidates for `word`, given the words `before` it.
    fn candidates(&self, before: &[&str], word: &str) -> Vec<String> {
        let root = shown_slash_commands();
        match before {
            [] => [subcommands(root, "/"), self.mentions.clone()].concat(),
            ["/help"] => subcommands(root, ""),
            ["/call" | "/tools"] | ["/permission", "set" | "clear"] => {
                self.tools.keys().filter(|name| name.contains('.') == word.contains('.')).cloned().collect()
            }
            ["/call", tool, ..] => self.tools.get(*tool).cloned().unwrap_or_default(),
            ["/logs"] => self.servers.clone(),
            ["/mcp", name] if TAKES_SERVER.contains(name) && !word.starts_with('-') => self.servers.clone(),
            [first, rest @ ..] => match first.strip_prefix('/').and_then(|name| root.find_subcommand(name)) {
                Some(command) => arguments(command, rest),
                None => self.mentions.iter().filter(|mention| mention.starts_with('@')).cloned().collect(),
            },
        }
    }
}

fn parameters_by_tool(tools: Vec<ToolInfo>) -> BTreeMap<String, Vec<String>> {
    let mut by_tool = BTreeMap::new();
    for tool in tools {
        let parameters: Vec<_> = properties_of(&tool.input_schema).map(|(name, ..)| format!("{name}=")).collect();
        if let Some(server) = tool.server {
            by_tool.insert(format!("{server}.{}", tool.tool), parameters.clone());
        }
        by_tool.insert(tool.name, parameters);
    }
    by_tool
}

fn subcommands(command: &clap::Command, prefix: &str) -> Vec<String> {
    command.get_subcommands().map(|command| format!("{prefix}{}", command.get_name())).collect()
}

/// The subcommands, values and flags that may follow `command` and `words`.
fn arguments(mut command: &clap::Command, words: &[&str]) -> Vec<String> {
    for word in words {
        command = command.find_subcommand(word).unwrap_or(command);
    }

    let values = command.get_positionals().flat_map(clap::Arg::get_possible_values);
    let flags = command.get_arguments().filter_map(clap::Arg::get_long);

    let mut candidates = subcommands(command, "");
    candidates.extend(values.map(|value| value.get_name().to_owned()));
    candidates.extend(flags.map(|flag| format!("--{flag}")));
    candidates
}

pub(super) struct EditorHelper(pub(super) Arc<Mutex<Completions>>);

impl Completer for EditorHelper {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        let start = paths::word_start(&line[..cursor]);
        let (before, word) = line[..cursor].split_at(start);
        if line.starts_with('!') {
            let start = start.max(1).min(cursor);
            return Ok((start, paths::shell_words(&line[start..cursor])));
        }

        let before: Vec<_> = before.split_whitespace().collect();
        let candidates = self.0.lock().map(|completions| completions.candidates(&before, word)).unwrap_or_default();
        let pairs = candidates.iter().filter(|candidate| candidate.starts_with(word)).map(|candidate| {
            let display = one_line(candidate, 200);
            let separator = if display.ends_with('=') { "" } else { " " };
            Pair { replacement: format!("{display}{separator}"), display }
        });

        let mut pairs: Vec<_> = pairs.collect();
        if let Some(path) = word.strip_prefix('@') {
            pairs.extend(paths::mentions(path, pairs.is_empty()));
        }
        Ok((start, pairs))
    }
}

impl Validator for EditorHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if context.input().ends_with('\\') { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl Hinter for EditorHelper {
    type Hint = String;
}

impl Highlighter for EditorHelper {}

impl Helper for EditorHelper {}
