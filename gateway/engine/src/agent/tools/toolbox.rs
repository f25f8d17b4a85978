//! The tools that a model is offered. They are fixed for a turn.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use clotho_gateway_core::{
    Catalog, Found, Grant, Output, SearchTools, Session, Tool, UnknownTool, diagnostics, meta_tools,
};
use clotho_shared::ToolIdentity;
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;
use clotho_shared::profiles::Provider;
use clotho_shared::text::did_you_mean;
use serde_json::{Map, Value};

use super::submission::Submission;
use super::{background, schema, sub_agent};
use crate::agent::instructions::persona;
use crate::agent::provider::ToolSpec;
use crate::agent::transcript::estimate_tokens;
use crate::agent::turn::Turn;
use crate::agent::{Model, ToolUse};
use crate::{code, pipeline};

pub(in crate::agent) struct Toolbox<'a> {
    pub(in crate::agent) specs: Vec<ToolSpec>,
    /// The tokens that each server's tools take, for `/context`.
    pub(in crate::agent) costs: BTreeMap<String, usize>,
    /// How many tools are behind search, because listing them would not fit.
    pub(in crate::agent) searched: usize,
    listed: HashMap<String, Listed>,
    catalog: Arc<Catalog>,
    session: &'a Session,
    grant: &'a Grant,
    submission: Option<(&'a Submission, Renamed)>,
    /// Which of a chat's own tools it has.
    has_background: bool,
    has_agent: bool,
    has_load_skill: bool,
}

/// What stands for a server's name where a tool has no server.
pub(crate) const BUILT_IN: &str = "built-in";
const BACKGROUND_ARGUMENT: &str = "run_in_background";

/// Parameters as the model was given them, and as their tool expects them.
type Renamed = Vec<(String, String)>;

struct Listed {
    tool: Arc<Tool>,
    renamed: Renamed,
}

/// What a model's call comes to.
pub(super) struct Resolved {
    pub(super) action: Action,
    /// Whether the model called a tool that only leads to others. That call goes through the door too.
    pub(super) is_meta_tool: bool,
}

pub(super) enum Action {
    Answer(Output),
    Call(Arc<Tool>, Json),
    Unknown(UnknownTool),
    Search,
    Pipeline,
    Code,
    LoadSkill,
    Chat(ChatAction),
}

/// What only a chat's turn can do.
#[derive(Clone, Copy)]
pub(super) enum ChatAction {
    StartCommand,
    ReadCommand,
    StopCommand,
    RunSubAgent,
}

impl<'a> Toolbox<'a> {
    pub(in crate::agent) fn new(turn: &Turn<'a>) -> Self {
        let &Turn { session, grant, model, turn_options, .. } = turn;
        let catalog = session.catalog();
        let offered = catalog.tools.iter().filter(|tool| grant.covers_tool(tool) && session.is_available(tool));
        let (builtins, of_servers): (Vec<_>, Vec<_>) = offered.cloned().partition(|tool| tool.is_builtin());

        let mut toolbox = Self {
            specs: Vec::new(),
            costs: BTreeMap::new(),
            searched: 0,
            listed: HashMap::new(),
            catalog,
            session,
            grant,
            submission: None,
            has_background: false,
            has_agent: false,
            has_load_skill: turn_options.persona.as_ref().is_some_and(|persona| !persona.skills.is_empty()),
        };
        if let Some(chat_tools) = &turn_options.chat_tools {
            let usable = || builtins.iter().chain(&of_servers).filter(|tool| !session.always_denies(&tool.identity));
            let has_bash = builtins.iter().any(|tool| is_bash(tool) && !session.always_denies(&tool.identity));
            toolbox.has_background =
                has_bash && toolbox.can_offer(meta_tools::BASH_OUTPUT) && toolbox.can_offer(meta_tools::BASH_STOP);
            toolbox.has_agent = chat_tools.depth < sub_agent::MAX_DEPTH
                && usable().next().is_some()
                && toolbox.grants(meta_tools::AGENT)
                && toolbox.can_offer(meta_tools::AGENT);
        }
        if let Some(submission) = &turn_options.submission {
            let schema::Adapted { schema, renamed } = schema::adapt(&submission.schema, model.provider);
            let description = "Hands in your result, and ends your work.".into();
            toolbox.add(BUILT_IN, ToolSpec { name: Submission::TOOL.into(), description, schema });
            toolbox.submission = Some((submission, renamed));
        }
        for tool in &builtins {
            toolbox.list(tool, model);
        }
        toolbox.add_own_meta_tools();
        toolbox.list_or_search(&of_servers, model);
        toolbox
    }

    fn add_own_meta_tools(&mut self) {
        if self.grants(meta_tools::PIPELINE) {
            self.add_meta_tool(BUILT_IN, &pipeline::definitions()[0]);
        }
        if self.has_code() {
            self.add_meta_tool(BUILT_IN, &code::definition());
        }
        if self.has_background {
            for definition in &background::definitions() {
                self.add_meta_tool(BUILT_IN, definition);
            }
        }
        if self.has_agent {
            self.add_meta_tool(BUILT_IN, &sub_agent::definition());
        }
        if self.has_load_skill {
            self.add_meta_tool(BUILT_IN, &persona::load_skill_definition());
        }
    }

    /// The servers' tools are listed if they fit, and else the model gets the tools that search them.
    fn list_or_search(&mut self, tools: &[Arc<Tool>], model: &Model) {
        let tokens_of =
            |tool: &Arc<Tool>| (tool.definition.description.len() + tool.definition.input_schema.as_bytes().len()) / 4;
        let fits = self.specs.len() + tools.len() <= model.max_tools()
            && tools.iter().map(tokens_of).sum::<usize>() <= model.window / 10;
        if fits {
            for tool in tools {
                self.list(tool, model);
            }
            return;
        }

        self.searched = tools.len();
        // A chat asks permission for the tool inside a call, so it has no use for the third.
        for definition in &self.search_tools().definitions()[..2] {
            self.add_meta_tool("search", definition);
        }
    }

    /// Only what was granted can be called.
    pub(super) fn resolve(&self, call: &ToolUse) -> Resolved {
        let direct = |action| Resolved { action, is_meta_tool: false };
        let meta = |action| Resolved { action, is_meta_tool: true };
        let name = call.name.as_str();
        let Some(arguments) = as_object(&call.arguments) else {
            let problem = "The arguments are not a valid JSON object, so the tool was not run.";
            return direct(Action::Answer(Output::failure(problem)));
        };

        if let Some((submission, renamed)) = self.submission.as_ref().filter(|_| name == Submission::TOOL) {
            return direct(Action::Answer(run_blocking(|| submission.submit(restore(arguments, renamed).into()))));
        }
        let asks_for_background = arguments.get(BACKGROUND_ARGUMENT) == Some(&Value::Bool(true));
        match name {
            meta_tools::PIPELINE if self.grants(name) => return meta(Action::Pipeline),
            meta_tools::RUN_CODE if self.has_code() => return meta(Action::Code),
            persona::LOAD_SKILL if self.has_load_skill => return meta(Action::LoadSkill),
            meta_tools::AGENT if self.has_agent => return meta(Action::Chat(ChatAction::RunSubAgent)),
            meta_tools::BASH_OUTPUT if self.has_background => return meta(Action::Chat(ChatAction::ReadCommand)),
            meta_tools::BASH_STOP if self.has_background => return meta(Action::Chat(ChatAction::StopCommand)),
            "bash" if self.has_background && asks_for_background => {
                return direct(Action::Chat(ChatAction::StartCommand));
            }
            _ => {}
        }
        if let Some(Listed { tool, renamed }) = self.listed.get(name) {
            return direct(Action::Call(tool.clone(), Json::of(&restore(arguments, renamed))));
        }
        if self.searched > 0 {
            let arguments = Json::of(&arguments);
            match self.search_tools().handle(name, &arguments) {
                Some(Found::Answer(output)) => return meta(Action::Answer(output)),
                Some(Found::Search) => return meta(Action::Search),
                Some(Found::Call(tool, arguments)) => return meta(Action::Call(tool, arguments)),
                Some(Found::Unknown(unknown)) => return meta(Action::Unknown(unknown)),
                None => {}
            }
            // Once it has found a tool, a model often calls it by name.
            if let Some(tool) = self.catalog.get(name).filter(|tool| self.grant.covers_tool(tool)) {
                return direct(Action::Call(tool.clone(), arguments));
            }
        }

        let hint = did_you_mean(name, self.specs.iter().map(|spec| spec.name.as_str()));
        let mut lines = vec![format!("There is no tool `{name}`{hint}.")];
        lines.extend(diagnostics::unavailable_servers(self.session, self.grant));
        let unknown = UnknownTool { name: name.into(), arguments: Json::of(&arguments), message: lines.join("\n") };
        direct(Action::Unknown(unknown))
    }

    fn grants(&self, meta_tool: &str) -> bool {
        self.grant.covers(&ToolIdentity::new(meta_tool.into(), None, meta_tool))
    }

    /// A server's own `run_code` is not.
    pub(super) fn is_script(&self, name: &str) -> bool {
        name == meta_tools::RUN_CODE && self.has_code()
    }

    fn has_code(&self) -> bool {
        self.grants(meta_tools::RUN_CODE) && self.catalog.get(meta_tools::RUN_CODE).is_none()
    }

    /// A server's tool of the same name keeps that name.
    fn can_offer(&self, meta_tool: &str) -> bool {
        self.catalog.get(meta_tool).is_none() && !self.session.denies_meta_tool(meta_tool)
    }

    fn add_meta_tool(&mut self, owner: &str, definition: &Value) {
        let spec = ToolSpec::of(definition);
        if !self.session.denies_meta_tool(&spec.name) {
            self.add(owner, spec);
        }
    }

    fn search_tools(&self) -> SearchTools<'_> {
        SearchTools { session: self.session, catalog: &self.catalog, grant: self.grant }
    }

    fn list(&mut self, tool: &Arc<Tool>, model: &Model) {
        let mut own_schema = tool.definition.input_schema.to_value_lossy();
        if is_bash(tool)
            && !self.has_background
            && let Some(properties) = own_schema["properties"].as_object_mut()
        {
            properties.remove(BACKGROUND_ARGUMENT);
        }
        let schema::Adapted { schema, renamed } = schema::adapt(&own_schema, model.provider);
        let name = tool.identity.exposed.clone();
        // A denied tool takes no room in the window. A model that tries it all the same is told why.
        if !self.session.always_denies(&tool.identity) {
            let spec = ToolSpec { name: name.clone(), description: describe(tool), schema };
            self.add(tool.identity.server.as_deref().unwrap_or(BUILT_IN), spec);
        }
        self.listed.insert(name, Listed { tool: tool.clone(), renamed });
    }

    fn add(&mut self, owner: &str, spec: ToolSpec) {
        *self.costs.entry(owner.into()).or_default() += tokens_of_spec(&spec);
        self.specs.push(spec);
    }
}

/// What `/context` counts for a tool that is listed. Providers differ from it by a keyword or two.
pub(crate) fn tokens_of_tool(tool: &Tool) -> usize {
    let schema = schema::adapt(&tool.definition.input_schema.to_value_lossy(), Provider::Openai).schema;
    tokens_of_spec(&ToolSpec { name: tool.identity.exposed.clone(), description: describe(tool), schema })
}

fn tokens_of_spec(spec: &ToolSpec) -> usize {
    [&spec.name, &spec.description, &spec.schema.to_string()].into_iter().map(|text| estimate_tokens(text)).sum()
}

fn is_bash(tool: &Tool) -> bool {
    tool.identity.qualified == "bash"
}

/// Models write "no arguments" in several ways.
fn as_object(arguments: &Value) -> Option<Map<String, Value>> {
    match arguments {
        Value::Object(arguments) => Some(arguments.clone()),
        Value::Null => Some(Map::new()),
        Value::String(text) if text.trim().is_empty() => Some(Map::new()),
        _ => None,
    }
}

fn restore(mut arguments: Map<String, Value>, renamed: &Renamed) -> Map<String, Value> {
    for (written, expected) in renamed {
        if let Some(value) = arguments.remove(written) {
            arguments.insert(expected.clone(), value);
        }
    }
    arguments
}

/// Providers have no field for a tool's hints or its output's shape, so they join its description.
fn describe(tool: &Tool) -> String {
    const MAX_OUTPUT_SCHEMA: usize = 1000;
    let definition = tool.definition.json.to_value_lossy();
    let own = tool.definition.description.trim();
    let mut description = if own.is_empty() { tool.identity.own.clone() } else { own.to_owned() };

    if definition["annotations"]["readOnlyHint"] == true {
        description.push_str("\nIts server says that it only reads.");
    }
    if definition["annotations"]["destructiveHint"] == true {
        description.push_str("\nIts server says that it may destroy data.");
    }
    if let Some(output) = definition["outputSchema"].get("properties").map(Value::to_string)
        && output.len() <= MAX_OUTPUT_SCHEMA
    {
        description.push_str(&format!("\nIt returns: {output}"));
    }
    description
}
