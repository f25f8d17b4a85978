//! The verbs that a caller can use.

use std::sync::Arc;

use clotho_gateway_core::{Catalog, Grant, Ranking, Session, Tool};
use clotho_shared::blocking::run_blocking;
use clotho_shared::text::one_line;
use clotho_shared::wire::{MAX_VERB_MATCHES, VerbInfo};
use serde::Deserialize;
use serde_json::Value;

pub(super) struct CoreVerb {
    name: &'static str,
    pub(super) args: &'static [&'static str],
    description: &'static str,
}

static CORE_VERBS: [CoreVerb; 8] = [
    CoreVerb::new("each", &["verb", "...args"], "Runs a verb on each item of an array, and keeps their order"),
    CoreVerb::new("echo", &["value?"], "Gives its argument, or else the current value"),
    CoreVerb::new("get", &["url", "headers?"], "Fetches a URL, and parses the reply if it is JSON"),
    CoreVerb::new("jq", &["program"], "Runs a jq program, or picks a dotted path such as .items.0"),
    CoreVerb::new("json", &[], "Parses the current string as JSON"),
    CoreVerb::new("read", &["path"], "Reads a text file"),
    CoreVerb::new("tee", &["verb", "...args"], "Runs a verb for its effect, and keeps the current value"),
    CoreVerb::new("write", &["path"], "Writes the current value to a file, and passes it on"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Hints {
    args_hint: Vec<String>,
    input_hint: Option<String>,
}

impl CoreVerb {
    const fn new(name: &'static str, args: &'static [&'static str], description: &'static str) -> Self {
        Self { name, args, description }
    }

    fn info(&self) -> VerbInfo {
        VerbInfo {
            name: self.name.into(),
            plugin: "core".into(),
            description: self.description.into(),
            args_hint: self.args.iter().map(ToString::to_string).collect(),
            input_hint: "any".into(),
            input_schema: None,
        }
    }
}

pub(super) fn core_verb(name: &str) -> Option<&'static CoreVerb> {
    CORE_VERBS.iter().find(|verb| verb.name == name)
}

/// What a plugin says about a verb, or `None` for a plain tool.
pub(super) fn verb_hints(tool: &Tool) -> Option<Hints> {
    if !tool.is_from_plugin {
        return None;
    }
    let hints = tool.definition.json.object()?.take("_meta")?.object()?.take("clotho/verb")?;
    // Hints are only displayed, so a verb whose hints are malformed still works.
    Some(hints.read().unwrap_or_default())
}

/// Lists every verb briefly or, for a query, the best matches with their schemas.
pub(crate) async fn verbs(session: &Session, grant: &Grant, query: Option<&str>) -> Vec<VerbInfo> {
    let search = match query.map(str::trim).filter(|query| !query.is_empty()) {
        Some(query) => Some((query, session.search(query).await)),
        None => None,
    };
    run_blocking(|| list_verbs(session, grant, search))
}

/// `search` is a query and what was found for it.
pub(super) fn list_verbs(session: &Session, grant: &Grant, search: Option<(&str, Ranking)>) -> Vec<VerbInfo> {
    let catalog = session.catalog();
    let (query, ranking) = search.unzip();

    let is_named =
        |name: &str| query.is_none_or(|query| query.split_whitespace().any(|word| word.eq_ignore_ascii_case(name)));
    let is_usable = |name: &str| catalog.get(name).is_none_or(|tool| !tool.is_builtin() || session.shows(tool, grant));
    let core = CORE_VERBS.iter().filter(|verb| is_named(verb.name) && is_usable(verb.name));

    let is_listed = |tool: &&Arc<Tool>| core_verb(&tool.identity.qualified).is_none() && session.shows(tool, grant);
    let tools: Vec<_> = match &ranking {
        Some(ranking) => ranking.tools().filter(is_listed).take(MAX_VERB_MATCHES).collect(),
        None => catalog.tools.iter().filter(is_listed).collect(),
    };
    let tools = tools.into_iter().map(|tool| tool_info(tool, &catalog, query.is_some()));
    core.map(CoreVerb::info).chain(tools).collect()
}

fn tool_info(tool: &Arc<Tool>, catalog: &Catalog, is_detailed: bool) -> VerbInfo {
    let identity = &tool.identity;
    let hints = verb_hints(tool);
    let name = if hints.is_some() && core_verb(&identity.own).is_none() {
        &identity.own
    } else if catalog.get(&identity.dotted).is_some_and(|named| Arc::ptr_eq(named, tool)) {
        &identity.dotted
    } else {
        &identity.exposed
    };

    let description = &tool.definition.description;
    let schema = tool.definition.input_schema.to_value_lossy();
    VerbInfo {
        name: name.clone(),
        plugin: identity.server.clone().unwrap_or_else(|| "core".into()),
        description: if is_detailed { description.clone() } else { one_line(description, 160) },
        args_hint: hints.as_ref().map_or_else(|| vec![outline(&schema)], |hints| hints.args_hint.clone()),
        input_schema: (is_detailed && hints.is_none()).then_some(schema),
        input_hint: hints.and_then(|hints| hints.input_hint).unwrap_or_else(|| "any".into()),
    }
}

/// A schema's properties in brief, as in `{owner, repo, state?}`.
pub(crate) fn outline(schema: &Value) -> String {
    let names: Vec<_> = clotho_shared::properties_of(schema)
        .map(|(name, _, is_required)| format!("{name}{}", if is_required { "" } else { "?" }))
        .collect();
    format!("{{{}}}", names.join(", "))
}
