//! What each step will do. Every verb is resolved before any step runs.

use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::error::Describe;
use clotho_gateway_core::{ApprovalMode, CallError, Exclusion, SessionServer, Tool, door};
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;
use clotho_shared::text::{did_you_mean, one_line};

use super::pairs;
use super::registry::{core_verb, list_verbs, verb_hints};
use super::run::Pipeline;
use super::syntax::{MAX_NESTING, SyntaxError, Word, split_pair};

pub(super) struct Plan<'a> {
    /// The `tee` and `each` that go before the verb, outermost first.
    pub(super) wrappers: Vec<Wrapper>,
    pub(super) verb: Verb,
    pub(super) args: Vec<Word<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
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

impl Verb {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Echo => "echo",
            Self::Get => "get",
            Self::Jq => "jq",
            Self::Json => "json",
            Self::Read => "read",
            Self::Write => "write",
            Self::Plugin(tool) | Self::Tool(tool) => &tool.identity.exposed,
        }
    }
}

impl Wrapper {
    fn of(word: &Word) -> Option<Self> {
        match word.as_text().as_str() {
            "tee" => Some(Self::Tee),
            "each" => Some(Self::Each),
            _ => None,
        }
    }
}

impl Pipeline<'_> {
    pub(super) async fn plan<'w>(&self, words: &[Word<'w>]) -> Result<Plan<'w>, SyntaxError> {
        let wrappers: Vec<_> = words.iter().map_while(Wrapper::of).collect();
        if wrappers.len() == words.len() || wrappers.len() > MAX_NESTING {
            let message = format!("tee and each need a verb after them, and nest to a limit of {MAX_NESTING}");
            return Err(SyntaxError::at(words[0].offset, message));
        }

        let word = &words[wrappers.len()];
        let verb = self.find_verb(&word.as_text()).await.map_err(|message| SyntaxError::at(word.offset, message))?;
        let args = check_args(&verb, word, &words[wrappers.len() + 1..])?;
        Ok(Plan { wrappers, verb, args })
    }

    async fn find_verb(&self, name: &str) -> Result<Verb, String> {
        match name {
            "get" | "read" | "write" if let Some(reason) = self.why_builtin_is_missing(name) => {
                if !self.is_check {
                    door::record_unknown_tool(self.access(), name, &Json::EMPTY_OBJECT);
                }
                Err(format!("`{name}` is a built-in that this caller was not granted; {reason}"))
            }
            "echo" => Ok(Verb::Echo),
            "get" => Ok(Verb::Get),
            "jq" => Ok(Verb::Jq),
            "json" => Ok(Verb::Json),
            "read" => Ok(Verb::Read),
            "write" => Ok(Verb::Write),
            _ => {
                let tool = self.find_tool(name).await?;
                Ok(if verb_hints(&tool).is_some() { Verb::Plugin(tool) } else { Verb::Tool(tool) })
            }
        }
    }

    /// `None` if the caller has it.
    fn why_builtin_is_missing(&self, name: &str) -> Option<String> {
        let catalog = self.session.catalog();
        let Some(builtin) = catalog.get(name) else { return Some("this gateway does not have it".into()) };
        let is_mcp_client = self.grant.approval == ApprovalMode::ClientAsks;
        Some(match self.grant.exclusion_of_tool(builtin)? {
            Exclusion::Disallowed(selector) => format!("its disallowedTools has {selector}"),
            Exclusion::NotReadOnly => "it has only tools that read".into(),
            _ if is_mcp_client => self.session.client.how_to_get_toolflow().into(),
            _ => "name it among its tools".into(),
        })
    }

    async fn find_tool(&self, name: &str) -> Result<Arc<Tool>, String> {
        // A plugin's verb has no prefix that says which plugin to wait for.
        let is_unknown = || self.session.catalog().get(name).is_none() && self.plugin_verb(name).is_none();
        let may_provide = |server: &SessionServer| server.is_plugin() && is_unknown();
        self.session.wait_for_startup(Duration::MAX, may_provide, |names| self.caller.waiting_for(names)).await;
        if let Some(tool) = self.plugin_verb(name) {
            return Ok(tool);
        }

        let access = self.access();
        let found =
            if self.is_check { door::check_tool_name(access, name).await } else { door::find_tool(access, name).await };
        found.map_err(|error| match error {
            CallError::NoSuchTool { .. } => run_blocking(|| self.describe_unknown_verb(name)),
            error => error.describe(self.session.client.command_style),
        })
    }

    /// Suggests similar verbs, and names the plugins that are down, since one of them may have this verb.
    fn describe_unknown_verb(&self, name: &str) -> String {
        let known = list_verbs(self.session, self.grant, None);
        let mut hint = did_you_mean(name, known.iter().map(|verb| verb.name.as_str()));
        if hint.is_empty() {
            hint = " (`clotho pipe --verbs` and toolflow_registry list the verbs)".into();
        }

        let mut messages = vec![format!("Unknown verb: {}{hint}", one_line(name, 200))];
        for server in self.session.servers().iter() {
            if server.is_plugin()
                && server.may_be_granted(self.grant)
                && let Some(problem) = server.problem()
            {
                messages.push(problem.describe(self.session.client.command_style));
            }
        }
        messages.join("; ")
    }

    fn plugin_verb(&self, name: &str) -> Option<Arc<Tool>> {
        let is_match =
            |tool: &&Arc<Tool>| tool.identity.own == name && self.grant.covers_tool(tool) && verb_hints(tool).is_some();
        self.session.catalog().tools.iter().find(is_match).cloned()
    }
}

/// `word` is the one that names the verb.
fn check_args<'w>(verb: &Verb, word: &Word, args: &[Word<'w>]) -> Result<Vec<Word<'w>>, SyntaxError> {
    match (verb, args) {
        (Verb::Tool(tool), [first, ..]) if split_pair(first.written).is_some() => {
            Ok(vec![pairs::as_arguments(args, tool)?])
        }
        (Verb::Tool(_), [arguments]) => Ok(vec![arguments.as_arguments()?]),
        (Verb::Tool(_), [first, extra, ..]) => {
            first.as_arguments()?;
            Err(SyntaxError::at(extra.offset, "a tool takes only one JSON object"))
        }
        (Verb::Get | Verb::Jq | Verb::Read | Verb::Write, []) | (Verb::Jq | Verb::Read | Verb::Write, [_, _, ..]) => {
            let name = word.as_text();
            let expected = core_verb(&name).map_or("", |verb| verb.args[0]);
            Err(SyntaxError::at(word.offset, format!("{name} takes one {expected}, in single quotes")))
        }
        _ => Ok(args.to_vec()),
    }
}
