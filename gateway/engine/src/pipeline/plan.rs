//! What each step will do. Every verb is found before any step runs.

use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::error::Describe;
use clotho_gateway_core::{CallError, Tool, door};
use clotho_shared::blocking::run_blocking;
use clotho_shared::text::{did_you_mean, one_line};

use super::registry::{CORE, verb_hints, verbs};
use super::run::Pipeline;
use super::syntax::{MAX_NESTING, SyntaxError, Word};

pub(super) struct Plan<'a> {
    /// The `tee` and `each` that go before the verb, outermost first.
    pub(super) wrappers: Vec<Wrapper>,
    pub(super) verb: Verb,
    pub(super) args: Vec<Word<'a>>,
}

#[derive(Clone, Copy)]
pub(super) enum Wrapper {
    Tee,
    Each,
}

pub(super) enum Verb {
    Echo,
    Get,
    Jq,
    Json,
    Read,
    Write,
    Plugin(Arc<Tool>),
    Tool(Arc<Tool>),
}

impl Pipeline<'_> {
    pub(super) async fn plan<'w>(&self, words: &[Word<'w>]) -> Result<Plan<'w>, SyntaxError> {
        let wrapper = |word: &Word| match word.as_text().as_str() {
            "tee" => Some(Wrapper::Tee),
            "each" => Some(Wrapper::Each),
            _ => None,
        };
        let wrappers: Vec<_> = words.iter().map_while(wrapper).collect();
        let Some((word, args)) = words[wrappers.len()..].split_first().filter(|_| wrappers.len() <= MAX_NESTING) else {
            return Err(SyntaxError::at(
                words[0].offset,
                format!("tee and each need a verb after them, and nest to a limit of {MAX_NESTING}"),
            ));
        };
        let name = word.as_text();
        let verb = self.find_verb(&name).await.map_err(|problem| SyntaxError::at(word.offset, problem))?;
        let args = match (&verb, args) {
            (Verb::Tool(_), [arguments]) => vec![arguments.as_arguments()?],
            (Verb::Tool(_), [first, extra, ..]) => {
                first.as_arguments()?;
                return Err(SyntaxError::at(extra.offset, "a tool takes only one JSON object"));
            }
            (Verb::Get | Verb::Jq | Verb::Read | Verb::Write, [])
            | (Verb::Jq | Verb::Read | Verb::Write, [_, _, ..]) => {
                let hint = CORE.iter().find(|(core, ..)| *core == name).map_or("", |(_, hints, _)| hints[0]);
                return Err(SyntaxError::at(word.offset, format!("{name} takes one {hint}, in single quotes")));
            }
            _ => args.to_vec(),
        };
        Ok(Plan { wrappers, verb, args })
    }

    async fn find_verb(&self, name: &str) -> Result<Verb, String> {
        let is_granted = || self.session.catalog().get(name).is_some_and(|tool| self.grant.covers(&tool.identity));
        match name {
            "get" | "read" | "write" if !is_granted() => {
                Err(format!("`{name}` is a built-in that this caller was not granted; name it in its toolset"))
            }
            "echo" => Ok(Verb::Echo),
            "get" => Ok(Verb::Get),
            "jq" => Ok(Verb::Jq),
            "json" => Ok(Verb::Json),
            "read" => Ok(Verb::Read),
            "write" => Ok(Verb::Write),
            _ => self
                .find_tool(name)
                .await
                .map(|tool| if verb_hints(&tool).is_some() { Verb::Plugin(tool) } else { Verb::Tool(tool) }),
        }
    }

    async fn find_tool(&self, name: &str) -> Result<Arc<Tool>, String> {
        // A plugin's verb has no prefix to say which plugin to wait for.
        let is_unknown = || self.session.catalog().get(name).is_none() && self.plugin_verb(name).is_none();
        self.session
            .wait_for_startup(
                Duration::MAX,
                |member| member.is_plugin() && is_unknown(),
                |names| self.caller.waiting_for(names),
            )
            .await;
        if let Some(tool) = self.plugin_verb(name) {
            return Ok(tool);
        }
        let style = self.session.client.command_style;
        door::find_tool(self.access(), name).await.map_err(|error| {
            let CallError::NoSuchTool { .. } = error else { return error.describe(style) };
            let known = run_blocking(|| verbs(self.session, self.grant, None));
            let hint = run_blocking(|| did_you_mean(name, known.iter().map(|verb| verb.name.as_str())));
            let servers = self.session.servers();
            let plugins = servers.iter().filter(|server| server.is_plugin() && server.may_be_granted(self.grant));
            let hint = if hint.is_empty() { " (the registry lists the verbs)".into() } else { hint };
            let unknown = format!("Unknown verb: {}{hint}", one_line(name, 200));
            [unknown]
                .into_iter()
                .chain(plugins.filter_map(|server| Some(server.problem()?.describe(style))))
                .collect::<Vec<_>>()
                .join("; ")
        })
    }

    fn plugin_verb(&self, name: &str) -> Option<Arc<Tool>> {
        let is_it = |tool: &&Arc<Tool>| {
            tool.identity.own == name && self.grant.covers(&tool.identity) && verb_hints(tool).is_some()
        };
        self.session.catalog().tools.iter().find(is_it).cloned()
    }
}
