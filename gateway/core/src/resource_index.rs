//! A catalog's prompts, resources and templates, under the names that MCP clients see.

use std::collections::HashSet;
use std::sync::Arc;

use clotho_gateway_upstream::{RawListing, Server};
use clotho_shared::json::Json;

use super::catalog::CatalogKey;
use super::names::{self, Candidate};

pub struct ResourceIndex {
    pub prompts: Vec<Item>,
    pub resources: Vec<Item>,
    pub templates: Vec<Item>,
}

pub struct Item {
    pub server: Arc<Server>,
    /// Its name or URI, here and at its server.
    pub exposed: String,
    pub own: String,
    pub json: Json,
}

impl ResourceIndex {
    pub(crate) fn new(catalog_key: &CatalogKey) -> Self {
        let prompts = items(catalog_key, |offer| &offer.prompts, "name");
        let candidates: Vec<_> = prompts
            .iter()
            .map(|(item, prefix)| Candidate { server: item.server.name(), prefix, tool: &item.own })
            .collect();
        let names = names::assign(&candidates, &[], catalog_key.max_name_length);
        Self {
            prompts: prompts
                .into_iter()
                .zip(names)
                .map(|((item, _), assigned)| item.exposed_as("name", assigned.name))
                .collect(),
            resources: by_uri(catalog_key, |offer| &offer.resources, "uri"),
            templates: by_uri(catalog_key, |offer| &offer.templates, "uriTemplate"),
        }
    }

    /// The server that a URI belongs to, and the URI as that server knows it. A link in a tool's
    /// result need not be listed, so the longest start in common with a listed one decides.
    pub fn locate(&self, uri: &str, may_use: impl Fn(&Server) -> bool) -> Option<(Arc<Server>, String)> {
        let listed = self.resources.iter().chain(&self.templates);
        let common = |item: &Item| item.exposed.bytes().zip(uri.bytes()).take_while(|(a, b)| a == b).count();
        let same_scheme =
            listed.filter(|item| item.exposed.split(':').next() == uri.split(':').next() && may_use(&item.server));
        let best = same_scheme.rev().max_by_key(|item| (item.exposed == uri, common(item)))?;
        Some((best.server.clone(), uri.strip_prefix(best.exposed.strip_suffix(&best.own)?)?.into()))
    }
}

impl Item {
    fn exposed_as(self, key: &'static str, exposed: String) -> Self {
        Self { json: self.json.object().unwrap_or_default().with(key, Json::of(&exposed)).to_json(), exposed, ..self }
    }
}

fn items<'a>(catalog_key: &'a CatalogKey, list: fn(&RawListing) -> &Vec<Json>, key: &str) -> Vec<(Item, &'a str)> {
    let mut items = Vec::new();
    for source in &catalog_key.sources {
        let mut seen = HashSet::new();
        for json in list(&source.listing.offer) {
            let own = json.object().and_then(|item| item.text(key)).filter(|own| seen.insert(own.clone()));
            items.extend(own.map(|own| {
                (Item { server: source.server.clone(), exposed: own.clone(), own, json: json.clone() }, &*source.prefix)
            }));
        }
    }
    items
}

/// URIs stay as they are, because results link to them. Only the second of two alike is wrapped.
fn by_uri(catalog_key: &CatalogKey, list: fn(&RawListing) -> &Vec<Json>, key: &'static str) -> Vec<Item> {
    let mut taken = HashSet::new();
    let expose = |(item, _): (Item, &str)| {
        if taken.insert(item.own.clone()) {
            return item;
        }
        let server: String = url::form_urlencoded::byte_serialize(item.server.name().as_bytes()).collect();
        let wrapped = format!("clotho://{server}/{}", item.own);
        item.exposed_as(key, wrapped)
    };
    items(catalog_key, list, key).into_iter().map(expose).collect()
}
