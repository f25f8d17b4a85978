//! Search, then call: three small tools that stand in for a catalog too large to list.

use std::sync::Arc;

use clotho_gateway_upstream::Reply;
use clotho_shared::json::Json;
use clotho_shared::text::{nearest, one_line};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::catalog::Catalog;
use crate::diagnostics::unavailable_servers;
use crate::door::{self, Access};
use crate::grant::Grant;
use crate::local::Output;
use crate::session::Session;
use crate::tool::Tool;
use crate::tool::meta_tools::{CALL, CALL_READ_ONLY, SEARCH};
use crate::{arguments, script_names, typescript};

const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 50;
/// How many of the next best follow as single lines, unless the caller gives a limit.
const MORE_LINES: usize = 15;
const MAX_SENTENCE: usize = 120;

pub struct SearchTools<'a> {
    pub session: &'a Session,
    pub catalog: &'a Catalog,
    pub grant: &'a Grant,
}

/// What a call to one of the three comes to.
pub enum Found {
    Answer(Output),
    /// A search, for [`SearchTools::search`] once the door has permitted it.
    Search,
    /// This call, which has yet to go through the door.
    Call(Arc<Tool>, Json),
    Unknown(UnknownTool),
}

/// A call to a name that its caller was not offered.
pub struct UnknownTool {
    pub name: String,
    pub arguments: Json,
    /// What the caller is told.
    pub message: String,
}

impl UnknownTool {
    /// Records the call, and answers it.
    pub fn reject(&self, access: Access) -> Reply {
        door::record_unknown_tool(access, &self.name, &self.arguments);
        Output::failure(&self.message).into()
    }
}

impl SearchTools<'_> {
    pub const NAMES: [&'static str; 3] = [SEARCH, CALL, CALL_READ_ONLY];

    /// Whoever gets these will soon search, so this also starts on the embeddings.
    pub fn definitions(&self) -> [Value; 3] {
        self.session.prepare_search();

        let mut servers: Vec<_> = self.granted().filter_map(|tool| tool.identity.server.as_deref()).collect();
        servers.dedup();
        let call = json!({
            "type": "object",
            "properties": {
                "name": {"type": "string", "description": "The tool's name, from search_tools."},
                "arguments": {"type": "object", "description": "Arguments that fit the tool's inputSchema.", "additionalProperties": true},
            },
            "required": ["name"],
        });
        let servers = one_line(&servers.join(", "), 400);
        [
            json!({
                "name": SEARCH,
                "description": format!("Finds tools by what they do, and returns their names and schemas. Search before you say that something cannot be done. Servers: {servers}"),
                "inputSchema": {
                    "type": "object",
                    "properties": {
                        "query": {"type": "string", "description": "A few words on one thing to do, or a tool's name to get its schema."},
                        "limit": {"type": "integer", "description": format!("How many to return in full. By default {DEFAULT_LIMIT}, and then more by name.")},
                    },
                    "required": ["query"],
                },
                "annotations": {"readOnlyHint": true},
            }),
            json!({"name": CALL, "description": "Calls a tool that search_tools found.", "inputSchema": call}),
            json!({
                "name": CALL_READ_ONLY,
                "description": "Calls a tool that search_tools marked readOnly. Prefer it to call_tool for those.",
                "inputSchema": call,
                "annotations": {"readOnlyHint": true},
            }),
        ]
    }

    /// `None` if `name` is not one of the three.
    pub fn handle(&self, name: &str, arguments: &Json) -> Option<Found> {
        let outcome = match name {
            SEARCH => Ok(Found::Search),
            CALL => self.unwrap_call(arguments, false),
            CALL_READ_ONLY => self.unwrap_call(arguments, true),
            _ => return None,
        };
        Some(outcome.unwrap_or_else(|problem| Found::Answer(Output::failure(problem))))
    }

    /// The answer to `search_tools`: the best tools in full, and then the next best as single lines.
    pub async fn search(access: Access<'_>, arguments: &Json) -> Output {
        Self::answer(access, arguments, Usage::schema).await
    }

    /// The same for code mode, with TypeScript signatures in place of the schemas.
    pub async fn search_for_code(access: Access<'_>, arguments: &Json) -> Output {
        Self::answer(access, arguments, Usage::signature).await
    }

    async fn answer(access: Access<'_>, arguments: &Json, usage_of: fn(&Session, &Tool) -> Usage) -> Output {
        let Access { session, grant, .. } = access;
        let (query, limit) = match read_search(arguments) {
            Ok(search) => search,
            Err(problem) => return Output::failure(problem),
        };
        let (in_full, as_lines) = limit.map_or((DEFAULT_LIMIT, MORE_LINES), |limit| (limit.clamp(1, MAX_LIMIT), 0));

        let ranking = session.search(&query).await;
        let mut best = ranking.tools().filter(|tool| session.shows(tool, grant));
        let hits = Hits {
            tools: best.by_ref().take(in_full).map(|tool| Hit::of(tool, usage_of(session, tool))).collect(),
            more: best.take(as_lines).map(|tool| summary_line(tool)).collect(),
            unavailable: unavailable_servers(session, grant),
        };
        Output::text(Json::of(&hits).to_string())
    }

    fn unwrap_call(&self, call: &Json, must_be_read_only: bool) -> Result<Found, String> {
        let mut call = call.object().unwrap_or_default();
        let name = call.text("name").ok_or("expected {name, arguments}")?;
        let arguments = arguments::from_client(call.take("arguments"));
        let Some(tool) = self.catalog.get(&name).filter(|tool| self.grant.covers_tool(tool)) else {
            return Ok(Found::Unknown(UnknownTool { message: self.no_such_tool(&name), name, arguments }));
        };
        if must_be_read_only && !tool.is_read_only {
            return Err(format!("{name} is not marked read-only; use call_tool"));
        }
        let open = tool.fixed.as_ref().and_then(|fixed| fixed.strip(&arguments));
        let arguments = open.map_or(arguments, |open| open.to_json());
        // Arguments that we cannot parse are left to the server to judge.
        let parsed = arguments.to_value().ok();
        match parsed.and_then(|parsed| validation_error(&parsed, &tool.definition.input_schema.to_value_lossy())) {
            Some(problem) => {
                Err(format!("{name} was not run: {problem}. Its inputSchema is {}", tool.definition.input_schema))
            }
            None => Ok(Found::Call(tool.clone(), arguments)),
        }
    }

    fn no_such_tool(&self, name: &str) -> String {
        let mut near = nearest(name, self.granted().map(|tool| tool.identity.exposed.as_str()));
        if near.is_empty() {
            let found = self.catalog.search(name).filter(|tool| self.grant.covers_tool(tool));
            near.extend(found.take(3).map(|tool| tool.identity.exposed.as_str()));
        }
        let hint =
            if near.is_empty() { "Use search_tools.".into() } else { format!("The nearest are {}.", near.join(", ")) };

        let mut lines = vec![format!("There is no tool `{}`. {hint}", one_line(name, 200))];
        lines.extend(unavailable_servers(self.session, self.grant));
        lines.join("\n")
    }

    fn granted(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.catalog.tools.iter().filter(|tool| self.grant.covers_tool(tool))
    }
}

#[derive(Serialize)]
struct Hits<'a> {
    tools: Vec<Hit<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    more: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unavailable: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Hit<'a> {
    name: &'a str,
    description: &'a str,
    read_only: bool,
    #[serde(flatten)]
    usage: Usage,
}

/// How a tool is called.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Usage {
    InputSchema(Json),
    Signature(String),
}

impl Usage {
    fn schema(_: &Session, tool: &Tool) -> Self {
        Self::InputSchema(tool.definition.input_schema.clone())
    }

    fn signature(session: &Session, tool: &Tool) -> Self {
        let input = tool.definition.input_schema.to_value_lossy();
        let output = tool.definition.json.get("outputSchema").map(|schema| schema.to_value_lossy());
        Self::Signature(script_names::spell(session, tool) + &typescript::signature(&input, output.as_ref()))
    }
}

impl<'a> Hit<'a> {
    fn of(tool: &'a Tool, usage: Usage) -> Self {
        Self {
            name: &tool.identity.exposed,
            description: &tool.definition.description,
            read_only: tool.is_read_only,
            usage,
        }
    }
}

/// A tool's name, and the first sentence of its description.
fn summary_line(tool: &Tool) -> String {
    let name = &tool.identity.exposed;
    let paragraph = tool.definition.description.trim().split("\n\n").next().unwrap_or_default();
    let line = one_line(paragraph, MAX_SENTENCE);

    let starts_sentence = |at: usize| line[at..].starts_with(char::is_uppercase);
    let full_stop = line.match_indices(". ").map(|(at, _)| at).find(|at| starts_sentence(at + 2));
    match &line[..full_stop.or_else(|| line.find('。')).unwrap_or(line.len())] {
        "" => name.clone(),
        sentence => format!("{name}: {sentence}"),
    }
}

fn read_search(arguments: &Json) -> Result<(String, Option<usize>), String> {
    #[derive(Deserialize)]
    struct Search {
        query: String,
        limit: Option<Json>,
    }
    let Search { query, limit } = arguments.read().map_err(|error| format!("expected {{query, limit?}}: {error}"))?;
    Ok((query, limit.map(read_limit).transpose()?))
}

/// Models and clients write 5 as `"5"` and as `5.0` too.
fn read_limit(limit: Json) -> Result<usize, String> {
    let number: f64 = limit.unquoted().read().map_err(|_| "`limit` must be a number")?;
    Ok(number as usize)
}

/// The mistakes that come of not having read a schema. The server remains the judge of the rest.
fn validation_error(arguments: &Value, schema: &Value) -> Option<String> {
    let Some(given) = arguments.as_object() else { return Some("its arguments must be an object".into()) };
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if let Some(missing) = required.find(|name| !given.contains_key(*name) && schema["properties"].get(name).is_some())
    {
        return Some(format!("`{missing}` is missing"));
    }
    given.iter().find_map(|(name, value)| {
        let Some(property) = schema["properties"].get(name) else {
            return (schema["additionalProperties"] == false && schema.get("patternProperties").is_none())
                .then(|| format!("it takes no `{name}`"));
        };
        let fits = match property["type"].as_str()? {
            "string" => value.is_string(),
            "number" | "integer" => value.is_number(),
            "boolean" => value.is_boolean(),
            "array" => value.is_array(),
            "object" => value.is_object(),
            _ => true,
        };
        (!fits && !value.is_null()).then(|| format!("`{name}` must be of type {}", property["type"]))
    })
}
