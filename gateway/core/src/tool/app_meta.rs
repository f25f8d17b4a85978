//! `_meta.ui` in a tool's definition: the MCP App that shows its results, and who may call it.

use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::apps::URI_SCHEME;

/// The keys of `_meta` that named an app before `ui.resourceUri` did. Servers still send them beside it.
const OLDER_URI_KEYS: [&str; 2] = ["ui/resourceUri", "openai/outputTemplate"];

pub(crate) struct AppMeta {
    /// The app's URI at its server.
    pub(crate) uri: Option<Box<str>>,
    pub(crate) is_for_models: bool,
    pub(crate) is_for_apps: bool,
}

/// The one caller that a host lets use a tool.
#[derive(Clone, Copy)]
pub(crate) enum Audience {
    Model,
    App,
}

impl AppMeta {
    pub(crate) fn of(definition: &Json) -> Self {
        let meta = definition.get("_meta").unwrap_or(Json::NULL);
        let ui = meta.get("ui").unwrap_or(Json::NULL);

        let uris = ui.get("resourceUri").into_iter().chain(OLDER_URI_KEYS.iter().filter_map(|key| meta.get(key)));
        let uri = uris.filter_map(|uri| uri.as_str().map(Box::<str>::from)).find(|uri| uri.starts_with(URI_SCHEME));

        let audiences = match ui.get("visibility") {
            Some(one) if one.is_string() => Some(vec![one]),
            list => list.and_then(|list| list.items()),
        };
        let is_for = |wanted: &str| {
            let is_wanted = |audience: &Json| audience.as_str().is_some_and(|audience| audience == wanted);
            audiences.as_ref().is_none_or(|audiences| audiences.iter().any(is_wanted))
        };
        Self { uri, is_for_models: is_for("model"), is_for_apps: is_for("app") }
    }
}

/// Makes a definition name its app by `exposed`, wherever it named it by `own`.
pub(crate) fn with_uri(definition: Object, own: &str, exposed: &str) -> Object {
    let rename = |object: &mut Object, key: &'static str| {
        if object.text(key).as_deref() == Some(own) {
            object.set(key, Json::of(exposed));
        }
    };
    let mut meta = member(&definition, "_meta");
    for key in OLDER_URI_KEYS {
        rename(&mut meta, key);
    }
    if let Some(mut ui) = meta.get("ui").and_then(Json::object) {
        rename(&mut ui, "resourceUri");
        meta.set("ui", ui.to_json());
    }
    definition.with("_meta", meta.to_json())
}

/// Leaves a definition to one audience. What an app calls opens no second app.
pub(crate) fn only_for(definition: Object, audience: Audience) -> Object {
    let visibility = match audience {
        Audience::Model => Json::literal(r#"["model"]"#),
        Audience::App => Json::literal(r#"["app"]"#),
    };
    let mut meta = member(&definition, "_meta");
    let mut ui = member(&meta, "ui").with("visibility", visibility);
    if let Audience::App = audience {
        ui.take("resourceUri");
        for key in OLDER_URI_KEYS {
            meta.take(key);
        }
    }
    definition.with("_meta", meta.with("ui", ui.to_json()).to_json())
}

fn member(object: &Object, key: &str) -> Object {
    object.get(key).and_then(Json::object).unwrap_or_default()
}
