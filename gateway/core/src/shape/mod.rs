//! What a server's `tools` in the config do to one tool: a new description, and arguments that no caller can change.

mod fixed;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use clotho_gateway_upstream::{Server, ServerSpec, ToolDefinition};
use clotho_shared::json::{Json, Object};
use clotho_shared::text::did_you_mean;

pub(crate) use self::fixed::{Arguments, FixedArguments, are_alike};
use self::values::FixedValue;

/// A schema may spread its properties over the schemas in these lists.
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const MAX_DEPTH: usize = 4;

/// By the server's own name for each tool.
pub(crate) type Shapes = BTreeMap<String, Arc<Shape>>;

#[derive(PartialEq)]
pub(crate) struct Shape {
    description: Option<String>,
    arguments: BTreeMap<String, FixedValue>,
}

/// The entry's `tools`, with their variables expanded.
pub(crate) fn resolve(server: &Server, spec: &ServerSpec) -> Result<Shapes> {
    let mut shapes = Shapes::new();
    for (tool, written) in &spec.entry.tools {
        let mut arguments = BTreeMap::new();
        for (name, value) in &written.arguments {
            let value = FixedValue::resolve(name, value, server, spec);
            arguments.insert(name.clone(), value.with_context(|| format!("in `tools.{tool}.arguments.{name}`"))?);
        }
        shapes.insert(tool.clone(), Arc::new(Shape { description: written.description.clone(), arguments }));
    }
    Ok(shapes)
}

impl Shape {
    /// The definition that callers see. It keeps its mirrors, since a fixed argument still needs its header.
    pub(crate) fn definition(&self, own: &ToolDefinition) -> ToolDefinition {
        let input_schema = self.without_fixed(&own.input_schema, 0);
        let mut json = own.json.object().unwrap_or_default().with("inputSchema", input_schema.clone());
        if let Some(description) = &self.description {
            json.set("description", Json::of(description));
        }
        ToolDefinition {
            name: own.name.clone(),
            quoted_name: own.quoted_name.clone(),
            description: self.description.as_ref().unwrap_or(&own.description).clone(),
            input_schema,
            json: json.to_json(),
            mirrors: own.mirrors.clone(),
            returns_object: own.returns_object,
            task_support: own.task_support,
        }
    }

    /// A warning for each fixed argument that the tool does not have.
    pub(crate) fn warnings(&self, own: &ToolDefinition) -> Vec<String> {
        let declared = property_names(&own.input_schema, 0);
        let warning = |name: &String| {
            let hint = did_you_mean(name, declared.iter().map(String::as_str));
            format!("its `tools` fix `{name}`, which {} does not have{hint}; it is sent all the same", own.name)
        };
        self.arguments.keys().filter(|name| !declared.contains(name)).map(warning).collect()
    }

    fn without_fixed(&self, schema: &Json, depth: usize) -> Json {
        let Some(mut changed) = schema.object().filter(|_| depth <= MAX_DEPTH) else { return schema.clone() };
        let is_fixed = |name: &str| self.arguments.contains_key(name);

        if let Some(properties) = schema.get("properties").filter(Json::is_object) {
            let open = properties.members().filter(|(name, _)| !is_fixed(name));
            let open: Object = open.map(|(name, property)| (name.into_owned(), property)).collect();
            changed.set("properties", open.to_json());
        }
        if let Some(mut required) = items_under(schema, "required") {
            required.retain(|name| !name.as_str().is_some_and(|name| is_fixed(&name)));
            changed.set("required", Json::array(&required));
            // The oldest validators refuse an empty list.
            if required.is_empty() {
                changed.take("required");
            }
        }
        for key in COMBINATORS {
            if let Some(parts) = items_under(schema, key) {
                let parts: Vec<_> = parts.iter().map(|part| self.without_fixed(part, depth + 1)).collect();
                changed.set(key, Json::array(&parts));
            }
        }
        changed.to_json()
    }
}

fn property_names(schema: &Json, depth: usize) -> Vec<String> {
    let properties = schema.get("properties").unwrap_or(Json::NULL);
    let mut names: Vec<_> = properties.members().map(|(name, _)| name.into_owned()).collect();
    if depth < MAX_DEPTH {
        let parts = COMBINATORS.into_iter().filter_map(|key| items_under(schema, key)).flatten();
        names.extend(parts.flat_map(|part| property_names(&part, depth + 1)));
    }
    names
}

fn items_under(schema: &Json, key: &str) -> Option<Vec<Json>> {
    schema.get(key)?.items()
}
