//! A catalog's prompts, resources and templates, under the names that MCP clients see.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use clotho_gateway_upstream::RawListing;
use clotho_shared::json::Json;
use clotho_shared::rpc::apps::URI_SCHEME;

use super::CatalogKey;
use super::names::{self, Candidate};
use crate::tool::Tool;

/// The gateway's own resource, which has its servers' instructions in full.
pub const INSTRUCTIONS_URI: &str = "clotho://instructions";

/// A host shows only an app whose URI has the scheme `ui`, so the wrapper of one has it too.
const APP_WRAPPER: &str = "ui://clotho/";

pub struct ResourceIndex {
    pub prompts: Vec<Item>,
    pub resources: Vec<Item>,
    pub templates: Vec<Item>,
    /// The MCP Apps that tools name. A server need not list them.
    pub apps: Vec<Item>,
}

pub struct Item {
    pub server: String,
    /// Its name or URI as clients see it.
    pub exposed: String,
    /// Its name or URI at its server.
    pub own: String,
    pub json: Json,
}

type List = fn(&RawListing) -> &Vec<Json>;

impl ResourceIndex {
    pub(super) fn new(key: &CatalogKey, tools: &[Arc<Tool>]) -> Self {
        let apps = apps(tools);
        let resources = unprefixed(key, |listing| &listing.resources, "uri");
        let templates = unprefixed(key, |listing| &listing.templates, "uriTemplate");

        // An app keeps its URI against a server that merely lists the same one.
        let mut resource_owners = Owners::of(apps.iter().chain(&resources));
        resource_owners.disown_contested(&apps);
        let template_owners = Owners::of(&templates);
        Self {
            prompts: prompts(key),
            resources: resource_owners.expose(resources, "uri"),
            templates: template_owners.expose(templates, "uriTemplate"),
            apps: resource_owners.expose(apps, "uri"),
        }
    }

    /// The apps that a URI may mean. A client can still have one from before it was wrapped.
    pub fn apps_at(&self, uri: &str) -> impl Iterator<Item = &Item> {
        self.apps.iter().filter(move |app| app.exposed == uri || (app.own == uri && !is_reserved_uri(uri)))
    }

    /// The URIs of the apps that are wrapped, by their server and their own URI.
    pub(crate) fn wrapped_apps(&self) -> HashMap<(&str, &str), &str> {
        let wrapped = self.apps.iter().filter(|app| app.exposed != app.own);
        wrapped.map(|app| ((app.server.as_str(), app.own.as_str()), app.exposed.as_str())).collect()
    }

    /// The server that a URI belongs to, and the URI as that server knows it. A URI
    /// need not be listed, so the longest start in common with a listed one decides.
    pub fn locate<'a>(&'a self, uri: &'a str, may_use: impl Fn(&str) -> bool) -> Option<(&'a str, &'a str)> {
        let scheme = uri.split(':').next();
        let common_length = |item: &Item| item.exposed.bytes().zip(uri.bytes()).take_while(|(a, b)| a == b).count();

        let listed = self.resources.iter().chain(&self.templates).chain(&self.apps);
        let candidates = listed.filter(|item| item.exposed.split(':').next() == scheme && may_use(&item.server));
        let best = candidates.rev().max_by_key(|item| (item.exposed == uri, common_length(item)))?;
        let wrapper = best.exposed.strip_suffix(&best.own)?;
        Some((&best.server, uri.strip_prefix(wrapper)?))
    }
}

impl Item {
    fn exposed_as(self, field: &'static str, exposed: String) -> Self {
        let json = self.json.object().unwrap_or_default().with(field, Json::of(&exposed)).to_json();
        Self { json, exposed, ..self }
    }
}

/// Each item under its own name, with its server's prefix.
fn items<'a>(key: &'a CatalogKey, list: List, field: &str) -> Vec<(Item, &'a str)> {
    let mut items = Vec::new();
    for source in &key.sources {
        let mut seen = HashSet::new();
        for json in list(&source.listing.offer) {
            if let Some(own) = json.object().and_then(|item| item.text(field))
                && seen.insert(own.clone())
            {
                let item = Item { server: source.server.clone(), exposed: own.clone(), own, json: json.clone() };
                items.push((item, source.prefix.as_str()));
            }
        }
    }
    items
}

fn prompts(key: &CatalogKey) -> Vec<Item> {
    let prompts = items(key, |listing| &listing.prompts, "name");
    let candidates: Vec<_> =
        prompts.iter().map(|(item, prefix)| Candidate { server: &item.server, prefix, tool: &item.own }).collect();
    let names = names::assign(&candidates, &[], key.max_name_length);
    prompts.into_iter().zip(names).map(|((item, _), assigned)| item.exposed_as("name", assigned.name)).collect()
}

fn unprefixed(key: &CatalogKey, list: List, field: &str) -> Vec<Item> {
    items(key, list, field).into_iter().map(|(item, _)| item).collect()
}

fn apps(tools: &[Arc<Tool>]) -> Vec<Item> {
    let named = tools.iter().filter_map(|tool| Some((tool.identity.server.as_deref()?, tool.app.uri.as_deref()?)));
    let mut seen = HashSet::new();
    let item = |(server, uri): (&str, &str)| Item {
        server: server.into(),
        exposed: uri.into(),
        own: uri.into(),
        json: Json::EMPTY_OBJECT,
    };
    named.filter(|app| seen.insert(*app)).map(item).collect()
}

/// The first server that has each URI.
struct Owners(HashMap<String, String>);

impl Owners {
    fn of<'a>(items: impl IntoIterator<Item = &'a Item>) -> Self {
        let mut owners = HashMap::new();
        for item in items {
            owners.entry(item.own.clone()).or_insert_with(|| item.server.clone());
        }
        Self(owners)
    }

    /// A host may remember a tool's app. If a newcomer could win its URI, that one's page would get the tool's results.
    fn disown_contested(&mut self, apps: &[Item]) {
        for app in apps {
            if self.0.get(&app.own) != Some(&app.server) {
                self.0.remove(&app.own);
            }
        }
    }

    /// URIs stay as they are, because results link to them. Only the second of two alike is wrapped.
    fn expose(&self, items: Vec<Item>, field: &'static str) -> Vec<Item> {
        let expose = |item: Item| {
            if self.0.get(&item.own) == Some(&item.server) && !is_reserved_uri(&item.own) {
                return item;
            }
            let wrapped = wrap_uri(&item.server, &item.own);
            item.exposed_as(field, wrapped)
        };
        items.into_iter().map(expose).collect()
    }
}

/// Whether a URI is the gateway's to give out, so that a server with it would take the place of another.
pub(crate) fn is_reserved_uri(uri: &str) -> bool {
    uri == INSTRUCTIONS_URI || uri.starts_with(APP_WRAPPER)
}

/// The URI under which clients know a server's resource if its own is taken.
pub(crate) fn wrap_uri(server: &str, uri: &str) -> String {
    let wrapper = if uri.starts_with(URI_SCHEME) { APP_WRAPPER } else { "clotho://" };
    let server: String = url::form_urlencoded::byte_serialize(server.as_bytes()).collect();
    format!("{wrapper}{server}/{uri}")
}
