//! An immutable snapshot of every tool that a view can name.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use clotho_gateway_upstream::{Listing, Server, ToolDefinition};
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;
use clotho_shared::wire::ToolInfo;
use clotho_shared::{Selector, ToolIdentity};
use parking_lot::Mutex;

use super::local::Local;
use super::names::{self, Candidate};
use super::resource_index::ResourceIndex;
use super::search::Index;

const KEPT_LISTINGS: usize = 8;

pub struct Catalog {
    /// The built-ins, then each server's tools, all in order of name.
    pub tools: Vec<Arc<Tool>>,
    /// Names that had to change and filters that match nothing, by server.
    pub(crate) warnings: HashMap<String, Vec<String>>,
    pub(crate) catalog_key: CatalogKey,
    by_name: HashMap<String, usize>,
    index: OnceLock<Index>,
    resource_index: OnceLock<ResourceIndex>,
    /// The latest listings, each under the tools and the era that it is for.
    listings: Mutex<VecDeque<(Vec<bool>, bool, Json)>>,
}

/// Everything that a catalog is made from. Views with equal recipes share one catalog.
#[derive(PartialEq)]
pub(crate) struct CatalogKey {
    pub(crate) sources: Vec<Source>,
    pub(crate) max_name_length: usize,
}

pub(crate) struct Source {
    pub(crate) server: Arc<Server>,
    pub(crate) listing: Arc<Listing>,
    pub(crate) prefix: String,
    pub(crate) filter: Option<Vec<Selector>>,
}

pub struct Tool {
    pub identity: ToolIdentity,
    pub definition: Arc<ToolDefinition>,
    pub(crate) route: Route,
}

pub(crate) enum Route {
    Local(Arc<Local>),
    Server(Arc<Server>),
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.server, &other.server)
            && Arc::ptr_eq(&self.listing, &other.listing)
            && (&self.prefix, &self.filter) == (&other.prefix, &other.filter)
    }
}

impl Catalog {
    pub(crate) fn new(local: &[Arc<Local>], catalog_key: CatalogKey) -> Self {
        let mut warnings: HashMap<String, Vec<String>> = HashMap::new();
        let mut warn =
            |source: &Source, warning| warnings.entry(source.server.name().into()).or_default().push(warning);
        let mut offered = Vec::new();
        for source in &catalog_key.sources {
            let tools = &source.listing.tools;
            let passes = |name: &str| {
                source.filter.as_ref().is_none_or(|filter| filter.iter().any(|wanted| wanted.matches_name(name)))
            };
            offered.extend(tools.iter().filter(|tool| passes(&tool.name)).map(|tool| (source, tool)));
            for wanted in source.filter.iter().flatten() {
                if !tools.is_empty() && !tools.iter().any(|tool| wanted.matches_name(&tool.name)) {
                    warn(source, format!("`{wanted}` in its tool_filter matches none of its tools"));
                }
            }
        }
        let candidates: Vec<_> = offered
            .iter()
            .map(|(source, tool)| Candidate { server: source.server.name(), prefix: &source.prefix, tool: &tool.name })
            .collect();
        let reserved: Vec<_> = local.iter().map(|local| local.definition.name.as_str()).collect();

        let mut tools: Vec<_> = local.iter().map(|local| Arc::new(Tool::local(local))).collect();
        for ((source, definition), assigned) in
            offered.iter().zip(names::assign(&candidates, &reserved, catalog_key.max_name_length))
        {
            if assigned.is_contested {
                warn(
                    source,
                    format!(
                        "more than one tool would be called {}, so its own is {}",
                        assigned.preferred, assigned.name
                    ),
                );
            }
            let mut identity = ToolIdentity::new(assigned.name, Some(source.server.name()), &definition.name);
            // A rule for the built-in `read` must not pass to a server's tool that wanted that name.
            if !reserved.contains(&assigned.preferred.as_str()) {
                identity.preferred = assigned.preferred;
            }
            tools.push(Arc::new(Tool {
                identity,
                definition: Arc::clone(definition),
                route: Route::Server(source.server.clone()),
            }));
        }

        // Later spellings win, and the exposed name is the last.
        let mut by_name = HashMap::with_capacity(2 * tools.len());
        let spellings: [fn(&ToolIdentity) -> &String; 3] = [|id| &id.qualified, |id| &id.dotted, |id| &id.exposed];
        for spelling in spellings {
            by_name.extend(tools.iter().enumerate().map(|(index, tool)| (spelling(&tool.identity).clone(), index)));
        }
        Self {
            tools,
            warnings,
            catalog_key,
            by_name,
            index: OnceLock::new(),
            resource_index: OnceLock::new(),
            listings: Mutex::default(),
        }
    }

    /// The tool with this exposed name, `key__name` or `key.name`.
    pub fn get(&self, name: &str) -> Option<&Arc<Tool>> {
        self.by_name.get(name).map(|index| &self.tools[*index])
    }

    pub fn resource_index(&self) -> &ResourceIndex {
        self.resource_index.get_or_init(|| ResourceIndex::new(&self.catalog_key))
    }

    /// The definitions of the tools that are `visible`, as a JSON array that is made only once.
    pub(crate) fn serialised(&self, visible: &[bool], is_stateless: bool) -> Json {
        let mut listings = self.listings.lock();
        if let Some((.., json)) = listings.iter().find(|(tools, era, _)| *tools == visible && *era == is_stateless) {
            return json.clone();
        }
        let shown = self.tools.iter().zip(visible).filter(|(_, is_visible)| **is_visible);
        let json = Json::array(&shown.map(|(tool, _)| tool.exposed_definition(is_stateless)).collect::<Vec<_>>());
        listings.push_front((visible.into(), is_stateless, json.clone()));
        listings.truncate(KEPT_LISTINGS);
        json
    }

    /// The tools that fit a query, best first. An exact name is the best there is.
    pub fn search(&self, query: &str) -> impl Iterator<Item = &Arc<Tool>> {
        let exact = self.by_name.get(query.trim()).copied();
        let build = || run_blocking(|| self.index.get_or_init(|| Index::new(&self.tools)));
        let ranked = self.index.get().unwrap_or_else(build).rank(query);
        exact
            .into_iter()
            .chain(ranked.into_iter().filter(move |index| Some(*index) != exact))
            .map(|index| &self.tools[index])
    }
}

impl Tool {
    fn local(local: &Arc<Local>) -> Self {
        let name = &local.definition.name;
        let identity = ToolIdentity::new(name.clone(), None, name);
        Self { identity, definition: local.definition.clone(), route: Route::Local(local.clone()) }
    }

    pub fn server(&self) -> Option<&Arc<Server>> {
        match &self.route {
            Route::Server(server) => Some(server),
            Route::Local(_) => None,
        }
    }

    /// Whether it could be called now, as far as is known.
    pub fn is_available(&self) -> bool {
        self.server().is_none_or(|server| server.state().works())
    }

    fn exposed_definition(&self, is_stateless: bool) -> Json {
        let mut definition =
            self.definition.json.object().unwrap_or_default().with("name", Json::of(&self.identity.exposed));
        // Clients of the old era refuse a whole list over one output that is not an object.
        let output =
            definition.get("outputSchema").map(|schema| schema.object().and_then(|schema| schema.text("type")));
        if !is_stateless && output.is_some_and(|kind| kind.as_deref() != Some("object")) {
            definition.take("outputSchema");
        }
        definition.to_json()
    }

    pub fn info(&self) -> ToolInfo {
        ToolInfo {
            name: self.identity.exposed.clone(),
            server: self.identity.server.clone(),
            tool: self.identity.own.clone(),
            description: self.definition.description.clone(),
            input_schema: self.definition.input_schema.to_value_lossy(),
        }
    }
}
