//! Search, then call: three small tools that stand in for a catalog too large to list.

use std::sync::Arc;

use clotho_gateway_upstream::Reply;
use clotho_shared::json::Json;
use clotho_shared::text::{nearest, one_line};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::arguments;
use crate::catalog::Catalog;
use crate::diagnostics::unavailable_servers;
use crate::door::{self, Access};
use crate::grant::Grant;
use crate::local::Output;
use crate::session::Session;
use crate::tool::Tool;
use crate::tool::meta_tools::{CALL, CALL_READ_ONLY, SEARCH};

const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 50;

pub struct SearchTools<'a> {
    pub session: &'a Session,
    pub catalog: &'a Catalog,
    pub grant: &'a Grant,
}

/// What a call to one of the three comes to.
pub enum Found {
    Answer(Output),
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

    pub fn definitions(&self) -> [Value; 3] {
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
                        "query": {"type": "string", "description": "A few words on one thing to do, or a tool's name."},
                        "limit": {"type": "integer", "description": format!("How many to return: {DEFAULT_LIMIT} by default.")},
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
            SEARCH => self.search(arguments).map(Found::Answer),
            CALL => self.unwrap_call(arguments, false),
            CALL_READ_ONLY => self.unwrap_call(arguments, true),
            _ => return None,
        };
        Some(outcome.unwrap_or_else(|problem| Found::Answer(Output::failure(problem))))
    }

    fn search(&self, arguments: &Json) -> Result<Output, String> {
        #[derive(Deserialize)]
        struct Search {
            query: String,
            limit: Option<Json>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Hit<'a> {
            name: &'a str,
            description: &'a str,
            read_only: bool,
            input_schema: &'a Json,
        }
        #[derive(Serialize)]
        struct Hits<'a> {
            tools: Vec<Hit<'a>>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            unavailable: Vec<String>,
        }
        let Search { query, limit } =
            arguments.read().map_err(|error| format!("expected {{query, limit?}}: {error}"))?;
        let limit = limit.map(read_limit).transpose()?;
        let best = self.catalog.search(&query).filter(|tool| self.session.shows(tool, self.grant));
        let tools = best.take(limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT)).map(|tool| Hit {
            name: &tool.identity.exposed,
            description: &tool.definition.description,
            read_only: tool.is_read_only,
            input_schema: &tool.definition.input_schema,
        });
        let hits = Hits { tools: tools.collect(), unavailable: unavailable_servers(self.session, self.grant) };
        Ok(Output::text(Json::of(&hits).to_string()))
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
