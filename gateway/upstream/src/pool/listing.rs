//! What a server offers. Each definition is kept as it came or repaired, and a bad one is dropped alone.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::Json;
use clotho_shared::text::one_line;
use clotho_shared::wire::ToolChange;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Server;
use super::connection::Connection;
use super::pages::list;
use crate::error::UpstreamError;
use crate::repair::{self, Repair, Shape};
use crate::transport::headers::{Mirror, parse_mirrors};

/// A server's tools do not wait longer than this for its prompts and resources.
const OPTIONAL_LIST_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct Listing {
    pub tools: Vec<Arc<ToolDefinition>>,
    pub offer: RawListing,
    /// What was dropped, and why.
    pub warnings: Vec<String>,
    /// The changed tools, in order of name. Those that are held are not among `tools`.
    pub changes: Vec<ToolChange>,
    pub(crate) mirrors_arguments: bool,
}

/// A listing as the server gave it. In a [`Listing`], all but its tools have been repaired.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RawListing {
    pub capabilities: Value,
    pub instructions: Option<String>,
    pub tools: Vec<Json>,
    pub prompts: Vec<Json>,
    pub resources: Vec<Json>,
    pub templates: Vec<Json>,
}

#[derive(Debug)]
pub struct ToolDefinition {
    pub name: String,
    /// The name as a JSON string, ready to be put in each call.
    pub quoted_name: Json,
    pub description: String,
    /// Always an object's schema.
    pub input_schema: Json,
    /// The whole definition, with that schema.
    pub json: Json,
    pub mirrors: Vec<Mirror>,
    /// Whether it has an `outputSchema` for an object.
    pub returns_object: bool,
    pub task_support: TaskSupport,
}

/// Whether a tool may be called as a task of 2025-11-25.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskSupport {
    #[default]
    Forbidden,
    Optional,
    Required,
}

impl TaskSupport {
    /// Where there is a choice, a task is worth its extra requests only to a caller that is ready for a long wait.
    pub fn asks_for_task(self, is_in_background: bool) -> bool {
        self == Self::Required || (self == Self::Optional && is_in_background)
    }
}

impl RawListing {
    pub(crate) fn size(&self) -> usize {
        let lists = [&self.tools, &self.prompts, &self.resources, &self.templates];
        lists.into_iter().flatten().map(|item| item.as_bytes().len()).sum()
    }
}

impl Listing {
    pub(crate) async fn fetch(connection: &Connection, server: &Server) -> Result<Self, UpstreamError> {
        let limit = server.connect_timeout();
        let capabilities = connection.negotiated.capabilities.clone();
        let optional_list = async |capability: &str, method: &str, key: &str| {
            if capabilities.get(capability).is_none() {
                return Ok(Vec::new());
            }
            let listed = list(connection, method, key, OPTIONAL_LIST_TIMEOUT).await;
            listed.map_err(|error| format!("its {key} are missing: {}", server.redactor.quote(&error.to_string())))
        };

        let tools = match list(connection, "tools/list", "tools", limit).await {
            // Some servers have tools without declaring the capability, so every server is asked.
            Err(UpstreamError::Rpc(_) | UpstreamError::Http { .. }) if capabilities.get("tools").is_none() => {
                Vec::new()
            }
            listed => listed?,
        };
        let (prompts, resources, templates) = tokio::join!(
            optional_list("prompts", "prompts/list", "prompts"),
            optional_list("resources", "resources/list", "resources"),
            optional_list("resources", "resources/templates/list", "resourceTemplates"),
        );

        let mut problems = Vec::new();
        let [prompts, resources, templates] = [prompts, resources, templates].map(|listed| match listed {
            Ok(items) => items,
            Err(problem) => {
                problems.push(problem);
                Vec::new()
            }
        });

        let instructions = connection.negotiated.instructions.clone();
        let offer = RawListing { capabilities, instructions, tools, prompts, resources, templates };
        let mut listing = run_blocking_if_large(offer.size(), || Self::of(offer, connection.mirrors_arguments()));
        listing.warnings.extend(problems);
        Ok(listing)
    }

    pub(crate) fn of(mut offer: RawListing, mirrors_arguments: bool) -> Self {
        let mut tools = Vec::new();
        let mut warnings = Vec::new();
        let mut names = HashSet::new();
        let mut repair = Repair::default();
        for json in &offer.tools {
            match ToolDefinition::read_with(json, mirrors_arguments, &mut repair) {
                Ok(tool) if names.insert(tool.name.clone()) => tools.push(Arc::new(tool)),
                Ok(tool) => warnings.push(format!("it lists `{}` twice; the first is used", one_line(&tool.name, 80))),
                Err(reason) => {
                    let name = json.object().and_then(|tool| tool.text("name")).unwrap_or_default();
                    let name = one_line(&name, 80);
                    let reason = one_line(&reason, 200);
                    warnings.push(format!("its tool `{name}` was dropped: {reason}"));
                }
            }
        }

        let mut repair_all = |items: &mut Vec<Json>, shape: &Shape, kind: &str, key: &str| {
            let count = items.len();
            *items = items.iter().filter_map(|item| repair.apply(shape, item)).collect();
            if items.len() < count {
                warnings.push(format!("it lists {kind} without a `{key}`; dropped {}", count - items.len()));
            }
        };
        repair_all(&mut offer.prompts, &repair::PROMPT, "prompts", "name");
        repair_all(&mut offer.resources, &repair::RESOURCE, "resources", "uri");
        repair_all(&mut offer.templates, &repair::TEMPLATE, "resource templates", "uriTemplate");
        if !repair.dropped.is_empty() {
            let keys = Vec::from_iter(repair.dropped).join(", ");
            warnings.push(format!("invalid fields were left out of its lists, as clients would refuse them: {keys}"));
        }

        tools.sort_by(|a, b| a.name.cmp(&b.name));
        Self { tools, offer, warnings, changes: Vec::new(), mirrors_arguments }
    }

    /// Whether it says the same, whatever the order of its tools and keys.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        fn same<'a>(a: impl ExactSizeIterator<Item = &'a Json>, b: impl ExactSizeIterator<Item = &'a Json>) -> bool {
            a.len() == b.len() && a.zip(b).all(|(a, b)| a.is_equivalent(b))
        }

        let ours = &self.offer;
        let theirs = &other.offer;
        ours.capabilities == theirs.capabilities
            && ours.instructions == theirs.instructions
            && self.warnings == other.warnings
            && self.changes == other.changes
            && same(self.tools.iter().map(|tool| &tool.json), other.tools.iter().map(|tool| &tool.json))
            && same(ours.prompts.iter(), theirs.prompts.iter())
            && same(ours.resources.iter(), theirs.resources.iter())
            && same(ours.templates.iter(), theirs.templates.iter())
    }
}

impl ToolDefinition {
    pub fn read(json: &Json, mirrors_arguments: bool) -> Result<Self, String> {
        Self::read_with(json, mirrors_arguments, &mut Repair::default())
    }

    fn read_with(given: &Json, mirrors_arguments: bool, repair: &mut Repair) -> Result<Self, String> {
        let json = repair.apply(&repair::TOOL, given).ok_or("it is not an object")?;
        let tool = json.object().unwrap_or_default();
        let name = tool.text("name").filter(|name| !name.is_empty()).ok_or("it has no name")?;
        let quoted_name = tool.get("name").map_or(Json::NULL, Json::detached);
        let description = tool.text("description").unwrap_or_default();

        let is_stated = |schema: Json| schema != Json::NULL;
        let given = match tool.get("inputSchema") {
            Some(schema) => schema.clone(),
            None if given.get("inputSchema").is_some_and(is_stated) => {
                return Err("its inputSchema is not an object".into());
            }
            None => Json::EMPTY_OBJECT,
        };
        let schema = given.object().unwrap_or_default();
        // Strict clients refuse a whole list over one schema that does not say `object`.
        let (input_schema, json) = match schema.get("type").map(Json::to_value_lossy) {
            Some(kind) if kind == "object" => (given, json),
            Some(kind) if kind.as_array().is_none_or(|kinds| !kinds.contains(&"object".into())) => {
                return Err(format!("its inputSchema is of type {kind}, not an object"));
            }
            _ => {
                let typed = schema.with("type", Json::of("object")).to_json();
                (typed.clone(), tool.with("inputSchema", typed).to_json())
            }
        };

        let mirrors = match parse_mirrors(&input_schema) {
            Ok(mirrors) => mirrors,
            Err(reason) if mirrors_arguments => return Err(reason),
            Err(_) => Vec::new(),
        };
        let output_type = json.get("outputSchema").and_then(|schema| schema.get("type"));
        let returns_object = output_type == Some(Json::literal(r#""object""#));
        let stated_support = json.get("execution").and_then(|execution| execution.get("taskSupport")?.read().ok());
        let task_support = stated_support.unwrap_or_default();
        Ok(Self { quoted_name, name, description, input_schema, json, mirrors, returns_object, task_support })
    }
}
