//! Tab completion of commands, servers, tools, parameters, prompts and resources.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use clotho_shared::properties_of;
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::{ListOffers, ListServers, ListTools};
use rustyline::completion::{Completer, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use crate::cli::Slash;
use crate::link::Link;

#[derive(Default)]
pub(super) struct Vocabulary {
    servers: Vec<String>,
    /// Each tool's parameters, under both of its names.
    tools: BTreeMap<String, Vec<String>>,
    /// `/server:prompt` and `@server:uri`.
    mentions: Vec<String>,
}

impl Vocabulary {
    /// Learns what there is now, and again once the servers that are starting have done so.
    pub(super) fn learn(link: &Link, into: Arc<Mutex<Self>>) -> impl Future<Output = ()> + use<> {
        let servers = link.request(ListServers::default());
        let rounds = [false, true]
            .map(|wait| (link.request(ListTools { wait, ..ListTools::default() }), link.request(ListOffers { wait })));
        async move {
            let servers: Vec<_> =
                servers.await.into_iter().flat_map(|reply| reply.servers).map(|server| quoted(&server.name)).collect();
            for (tools, offers) in rounds {
                let (Ok(tools), Ok(offers)) = (tools.await, offers.await) else { return };
                let tools = tools.tools.into_iter().flat_map(|tool| {
                    let parameters: Vec<_> =
                        properties_of(&tool.input_schema).map(|(name, ..)| format!("{name}=")).collect();
                    let dotted = tool.server.map(|server| format!("{server}.{}", tool.tool));
                    dotted.into_iter().chain([tool.name]).map(move |name| (name, parameters.clone()))
                });
                let prompts = offers.prompts.iter().map(|prompt| format!("/{}:{}", prompt.server, prompt.name));
                let mentions = prompts
                    .chain(offers.resources.iter().map(|resource| format!("@{}:{}", resource.server, resource.uri)))
                    .collect();
                _ = into
                    .lock()
                    .map(|mut known| *known = Self { servers: servers.clone(), tools: tools.collect(), mentions });
            }
        }
    }

    /// What the word that is being typed could be, after these.
    fn candidates(&self, before: &[&str], word: &str) -> Vec<String> {
        let root = Slash::described();
        let subcommands = |command: &clap::Command, lead: &str| -> Vec<String> {
            command
                .get_subcommands()
                .filter(|command| !command.is_hide_set())
                .map(|command| format!("{lead}{}", command.get_name()))
                .collect()
        };
        match before {
            [] => [subcommands(&root, "/"), self.mentions.clone()].concat(),
            ["/help"] => subcommands(&root, ""),
            ["/call" | "/tools"] | ["/permission", "set" | "clear"] => {
                self.tools.keys().filter(|name| name.contains('.') == word.contains('.')).cloned().collect()
            }
            ["/call", tool, ..] => self.tools.get(*tool).cloned().unwrap_or_default(),
            ["/logs"]
            | ["/mcp", "auth" | "logout" | "restart" | "remove" | "enable" | "disable" | "approve" | "diff"] => {
                self.servers.clone()
            }
            [first, rest @ ..] => {
                let Some(mut command) = first.strip_prefix('/').and_then(|name| root.find_subcommand(name)) else {
                    return self.mentions.iter().filter(|mention| mention.starts_with('@')).cloned().collect();
                };
                rest.iter().for_each(|word| command = command.find_subcommand(word).unwrap_or(command));
                let flags = command.get_arguments().filter_map(|argument| Some(format!("--{}", argument.get_long()?)));
                let values = command
                    .get_positionals()
                    .flat_map(|argument| argument.get_possible_values())
                    .map(|value| value.get_name().to_owned());
                subcommands(command, "").into_iter().chain(values).chain(flags).collect()
            }
        }
    }
}

pub(super) struct Assistant(pub(super) Arc<Mutex<Vocabulary>>);

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        let (before, word) = line[..cursor].rsplit_once(char::is_whitespace).unwrap_or(("", &line[..cursor]));
        let candidates = self
            .0
            .lock()
            .map(|known| known.candidates(&before.split_whitespace().collect::<Vec<_>>(), word))
            .unwrap_or_default();
        let pairs = candidates.iter().filter(|candidate| candidate.starts_with(word)).map(|candidate| {
            let display = one_line(candidate, 200);
            Pair { replacement: format!("{display}{}", if display.ends_with('=') { "" } else { " " }), display }
        });
        Ok((cursor - word.len(), pairs.collect()))
    }
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if context.input().ends_with('\\') { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl Hinter for Assistant {
    type Hint = String;
}

impl Highlighter for Assistant {}

impl Helper for Assistant {}
