//! The verbs that a caller has.

use std::sync::Arc;

use clotho_gateway_core::{Catalog, Grant, Session, Tool};
use clotho_shared::text::one_line;
use clotho_shared::wire::VerbInfo;
use serde::Deserialize;
use serde_json::Value;

const MAX_FOUND: usize = 10;

/// Each one's name, its arguments and what it does.
pub(super) const CORE: [(&str, &[&str], &str); 8] = [
    ("each", &["verb", "...args"], "Runs a verb on each item of an array, and keeps their order"),
    ("echo", &["value?"], "Gives its argument, or else the current value"),
    ("get", &["url", "headers?"], "Fetches a URL, and parses the reply if it is JSON"),
    ("jq", &["program"], "Runs a jq program, or picks a dotted path such as .items.0"),
    ("json", &[], "Parses the current string as JSON"),
    ("read", &["path"], "Reads a text file"),
    ("tee", &["verb", "...args"], "Runs a verb for its effect, and keeps the current value"),
    ("write", &["path"], "Writes the current value to a file, and passes it on"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Hints {
    args_hint: Vec<String>,
    input_hint: Option<String>,
}

/// What a plugin says of a verb; `None` for a plain tool.
pub(super) fn verb_hints(tool: &Tool) -> Option<Hints> {
    if !tool.is_from_plugin {
        return None;
    }
    let hints = tool.definition.json.object()?.take("_meta")?.object()?.take("clotho/verb")?;
    Some(hints.read().unwrap_or_default())
}

/// Every verb in brief, or the best few for a query with their schemas.
pub(crate) fn verbs(session: &Session, grant: &Grant, query: Option<&str>) -> Vec<VerbInfo> {
    let (catalog, query) = (session.catalog(), query.map(str::trim).filter(|query| !query.is_empty()));
    let is_named =
        |name: &str| query.is_none_or(|query| query.split_whitespace().any(|word| word.eq_ignore_ascii_case(name)));
    let is_usable = |name: &str| catalog.get(name).is_none_or(|tool| !tool.is_builtin() || session.shows(tool, grant));
    let core =
        CORE.into_iter().filter(|(name, ..)| is_named(name) && is_usable(name)).map(|(name, hints, description)| {
            VerbInfo {
                name: name.into(),
                plugin: "core".into(),
                description: description.into(),
                args_hint: hints.iter().map(ToString::to_string).collect(),
                input_hint: "any".into(),
                input_schema: None,
            }
        });
    let (tools, limit): (Vec<_>, _) = match query {
        Some(query) => (catalog.search(query).collect(), MAX_FOUND),
        None => (catalog.tools.iter().collect(), usize::MAX),
    };
    let tools =
        tools.into_iter().filter(|tool| !is_core(&tool.identity.qualified) && session.shows(tool, grant)).take(limit);
    core.chain(tools.map(|tool| describe(tool, &catalog, query.is_some()))).collect()
}

fn is_core(name: &str) -> bool {
    CORE.iter().any(|(core, ..)| *core == name)
}

fn describe(tool: &Arc<Tool>, catalog: &Catalog, in_full: bool) -> VerbInfo {
    let is_dotted_name_unique = catalog.get(&tool.identity.dotted).is_some_and(|named| Arc::ptr_eq(named, tool));
    let full_name = if is_dotted_name_unique { &tool.identity.dotted } else { &tool.identity.exposed };
    let (identity, description) = (&tool.identity, &tool.definition.description);
    let (hints, schema) = (verb_hints(tool), tool.definition.input_schema.to_value_lossy());
    VerbInfo {
        name: if hints.is_some() && !is_core(&identity.own) { &identity.own } else { full_name }.clone(),
        plugin: identity.server.clone().unwrap_or_else(|| "core".into()),
        description: if in_full { description.clone() } else { one_line(description, 160) },
        args_hint: hints.as_ref().map_or_else(|| vec![outline(&schema)], |hints| hints.args_hint.clone()),
        input_schema: (in_full && hints.is_none()).then_some(schema),
        input_hint: hints.and_then(|hints| hints.input_hint).unwrap_or_else(|| "any".into()),
    }
}

/// `{owner, repo, state?}`.
pub(crate) fn outline(schema: &Value) -> String {
    let names = clotho_shared::properties_of(schema)
        .map(|(name, _, is_required)| format!("{name}{}", if is_required { "" } else { "?" }));
    format!("{{{}}}", names.collect::<Vec<_>>().join(", "))
}
