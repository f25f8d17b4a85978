//! The tools of a catalog as an MCP client's `tools/list` has them.

use std::cell::LazyCell;
use std::collections::HashSet;

use clotho_shared::json::Json;

use super::Catalog;
use crate::tool::Tool;
use crate::tool::app_meta::{self, Audience};

const MAX_CACHED_LISTINGS: usize = 8;

/// Which tools one caller is shown.
#[derive(Clone, PartialEq)]
pub(crate) struct View {
    /// One for each tool of the catalog.
    visible: Vec<bool>,
    /// For a host, the servers of which it is shown an app.
    with_apps: HashSet<String>,
    /// The positions of those servers' tools that are also listed under their own names.
    aliases: Vec<usize>,
}

impl View {
    fn has_app_of(&self, tool: &Tool) -> bool {
        tool.identity.server.as_ref().is_some_and(|server| self.with_apps.contains(server))
    }
}

pub(super) struct CachedListing {
    view: View,
    is_stateless: bool,
    json: Json,
}

impl Catalog {
    pub(crate) fn view(&self, shows: impl Fn(&Tool) -> bool) -> View {
        let visible = self.tools.iter().map(|tool| shows(tool)).collect();
        View { visible, with_apps: HashSet::new(), aliases: Vec::new() }
    }

    /// The view for a client that shows MCP Apps.
    pub(crate) fn view_of_host(&self, shows: impl Fn(&Tool) -> bool, is_granted: impl Fn(&Tool) -> bool) -> View {
        let with_apps = self.servers_with_apps(&shows).into_iter().map(String::from).collect();
        let view = View { with_apps, ..self.view(shows) };

        let granted_apps = self.servers_with_apps(&is_granted);
        let needs_alias = |position: &usize| {
            let tool = &self.tools[*position];
            view.visible[*position] && view.has_app_of(tool) && self.needs_alias(tool, &is_granted, &granted_apps)
        };
        let aliases = (0..self.tools.len()).filter(needs_alias).collect();
        View { aliases, ..view }
    }

    /// The definitions in a view, as a JSON array that is made only once.
    pub(crate) fn serialised(&self, view: &View, is_stateless: bool) -> Json {
        let mut listings = self.listings.lock();
        let cached = listings.iter().find(|listing| listing.is_stateless == is_stateless && listing.view == *view);
        if let Some(listing) = cached {
            return listing.json.clone();
        }

        let json = Json::array(&self.definitions(view, is_stateless));
        listings.push_front(CachedListing { view: view.clone(), is_stateless, json: json.clone() });
        listings.truncate(MAX_CACHED_LISTINGS);
        json
    }

    fn definitions(&self, view: &View, is_stateless: bool) -> Vec<Json> {
        let wrapped_apps = LazyCell::new(|| self.resource_index().wrapped_apps());
        let mut definitions = Vec::new();
        for (tool, _) in self.tools.iter().zip(&view.visible).filter(|(_, is_visible)| **is_visible) {
            let mut definition = tool.exposed_definition(is_stateless);
            if let (Some(server), Some(own)) = (tool.identity.server.as_deref(), tool.app.uri.as_deref())
                && let Some(exposed) = wrapped_apps.get(&(server, own))
            {
                definition = app_meta::with_uri(definition, own, exposed);
            }
            // To a host we are one server, so it would let an app call the tools of every other.
            if !view.with_apps.is_empty() && tool.app.is_for_models && !view.has_app_of(tool) {
                definition = app_meta::only_for(definition, Audience::Model);
            }
            definitions.push(definition.to_json());
        }

        for tool in view.aliases.iter().map(|position| &self.tools[*position]) {
            let alias = tool.exposed_definition(is_stateless).with("name", tool.definition.quoted_name.clone());
            definitions.push(app_meta::only_for(alias, Audience::App).to_json());
        }
        definitions
    }
}
