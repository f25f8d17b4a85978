//! The tools that a model is offered. They are fixed for a turn.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use clotho_gateway_core::{Catalog, FLOW_TOOL, Found, Grant, Output, SearchTools, Session, Tool};
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;
use serde_json::Value;

use super::provider::ToolSpec;
use super::transcript::estimate_tokens;
use super::turn::Turn;
use super::turn_options::Submission;
use super::{Model, ToolUse, schema};
use crate::pipeline;

pub(super) struct Toolbox<'a> {
    pub(super) specs: Vec<ToolSpec>,
    /// The tokens that each server's tools take, for `/context`.
    pub(super) costs: BTreeMap<String, usize>,
    /// How many tools are behind search, because listing them would not fit.
    pub(super) searched: usize,
    listed: HashMap<String, Listed>,
    catalog: Arc<Catalog>,
    session: &'a Session,
    grant: &'a Grant,
    submission: Option<(&'a Submission, Renamed)>,
}

/// Parameters as the model was given them, and as their tool expects them.
type Renamed = Vec<(String, String)>;

struct Listed {
    tool: Arc<Tool>,
    renamed: Renamed,
}

impl<'a> Toolbox<'a> {
    pub(super) fn new(turn: &Turn<'a>) -> Self {
        let &Turn { session, grant, model, turn_options, .. } = turn;
        let catalog = session.catalog();
        let offered: Vec<_> =
            catalog.tools.iter().filter(|tool| grant.covers(&tool.identity) && tool.is_available()).cloned().collect();
        let mut toolbox = Self {
            specs: Vec::new(),
            costs: BTreeMap::new(),
            searched: 0,
            listed: HashMap::new(),
            catalog,
            session,
            grant,
            submission: None,
        };
        if let Some(submission) = &turn_options.submission {
            let schema::Adapted { schema, renamed } = schema::adapt(&submission.schema, model.provider);
            let description = "Hands in your result, and ends your work.".into();
            toolbox.add("built-in", ToolSpec { name: Submission::TOOL.into(), description, schema });
            toolbox.submission = Some((submission, renamed));
        }
        let (local, remote): (Vec<_>, Vec<_>) = offered.into_iter().partition(|tool| tool.server().is_none());
        local.iter().for_each(|tool| toolbox.list(tool, model));

        if session.offers_shortcut(FLOW_TOOL, grant) {
            toolbox.add("built-in", ToolSpec::of(&pipeline::definitions()[0]));
        }
        let size =
            |tool: &Arc<Tool>| (tool.definition.description.len() + tool.definition.input_schema.as_bytes().len()) / 4;
        if toolbox.specs.len() + remote.len() <= model.max_tools()
            && remote.iter().map(size).sum::<usize>() <= model.window / 10
        {
            remote.iter().for_each(|tool| toolbox.list(tool, model));
        } else {
            toolbox.searched = remote.len();
            // A chat asks leave for the tool inside a call, so it has no use for the third.
            for definition in &toolbox.search_tools().definitions()[..2] {
                toolbox.add("search", ToolSpec::of(definition));
            }
        }
        toolbox
    }

    pub(super) fn offers(&self, name: &str) -> bool {
        self.specs.iter().any(|spec| spec.name == name)
    }

    /// What a model's call comes to. Only what was offered can be called.
    pub(super) fn resolve(&self, call: &ToolUse) -> Found {
        let mut arguments = match &call.arguments {
            Value::Object(arguments) => arguments.clone(),
            Value::Null => Default::default(),
            Value::String(text) if text.trim().is_empty() => Default::default(),
            _ => {
                return Found::Answer(Output::failure(
                    "The arguments are not a valid JSON object, so the tool was not run.",
                ));
            }
        };
        let mut restore = |renamed: &Renamed| {
            for (written, expected) in renamed {
                arguments.remove(written).map(|value| arguments.insert(expected.clone(), value));
            }
        };
        if let Some((submission, renamed)) = self.submission.as_ref().filter(|_| call.name == Submission::TOOL) {
            restore(renamed);
            return Found::Answer(run_blocking(|| submission.submit(arguments.into())));
        }
        if let Some(Listed { tool, renamed }) = self.listed.get(&call.name) {
            restore(renamed);
            return Found::Call(tool.clone(), Json::of(&arguments));
        }
        let search_tools = self.search_tools();
        let found = (self.searched > 0).then(|| search_tools.handle(&call.name, &Json::of(&arguments))).flatten();
        found.unwrap_or_else(|| match self.catalog.get(&call.name).filter(|tool| self.grant.covers(&tool.identity)) {
            // Once it has found a tool, a model often calls it by name.
            Some(tool) if self.searched > 0 => Found::Call(tool.clone(), Json::of(&arguments)),
            _ => {
                let hint =
                    clotho_shared::text::did_you_mean(&call.name, self.specs.iter().map(|spec| spec.name.as_str()));
                let problem = [format!("There is no tool `{}`{hint}.", call.name)]
                    .into_iter()
                    .chain(self.session.missing(self.grant));
                Found::Answer(Output::failure(problem.collect::<Vec<_>>().join("\n")))
            }
        })
    }

    fn search_tools(&self) -> SearchTools<'_> {
        SearchTools { session: self.session, catalog: &self.catalog, grant: self.grant }
    }

    fn list(&mut self, tool: &Arc<Tool>, model: &Model) {
        let schema::Adapted { schema, renamed } =
            schema::adapt(&tool.definition.input_schema.to_value_lossy(), model.provider);
        let name = tool.identity.exposed.clone();
        // A denied tool takes no room in the window. A model that tries it all the same is told why.
        if !self.session.always_refuses(&tool.identity) {
            let spec = ToolSpec { name: name.clone(), description: describe(tool), schema };
            self.add(tool.identity.server.as_deref().unwrap_or("built-in"), spec);
        }
        self.listed.insert(name, Listed { tool: tool.clone(), renamed });
    }

    fn add(&mut self, owner: &str, spec: ToolSpec) {
        *self.costs.entry(owner.into()).or_default() += [&spec.name, &spec.description, &spec.schema.to_string()]
            .map(|text| estimate_tokens(text))
            .iter()
            .sum::<usize>();
        self.specs.push(spec);
    }
}

/// Providers have no field for a tool's hints or its output's shape, so they join its description.
fn describe(tool: &Tool) -> String {
    const MAX_OUTPUT_SCHEMA: usize = 1000;
    let definition = tool.definition.json.to_value_lossy();
    let mut description = Some(tool.definition.description.trim())
        .filter(|text| !text.is_empty())
        .unwrap_or(&tool.identity.own)
        .to_owned();
    for (hint, note) in [
        ("readOnlyHint", "\nIts server says that it only reads."),
        ("destructiveHint", "\nIts server says that it may destroy data."),
    ] {
        description.extend((definition["annotations"][hint] == true).then_some(note));
    }
    let output = definition["outputSchema"]
        .get("properties")
        .map(Value::to_string)
        .filter(|shape| shape.len() <= MAX_OUTPUT_SCHEMA);
    description.extend(output.map(|shape| format!("\nIt returns: {shape}")));
    description
}
