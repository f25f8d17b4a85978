//! An immutable snapshot of every tool that a session can name.

mod apps;
mod cache;
mod key;
mod listing;
pub(crate) mod names;
mod resources;

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use clotho_gateway_embed::Key;
use clotho_gateway_upstream::ToolDefinition;
use clotho_shared::ToolIdentity;
use clotho_shared::blocking::run_blocking;
use clotho_shared::text::{did_you_mean, one_line};
use parking_lot::Mutex;

pub(crate) use self::apps::AppCall;
use self::apps::AppIndex;
pub(crate) use self::cache::CatalogCache;
pub(crate) use self::key::{CatalogKey, Source};
use self::listing::CachedListing;
pub(crate) use self::listing::View;
use self::names::Candidate;
use self::resources::ResourceIndex;
pub use self::resources::{INSTRUCTIONS_URI, Item};
pub(crate) use self::resources::{is_reserved_uri, wrap_uri};
use crate::search::{Index, embedding_key};
use crate::tool::{Tool, ToolId};

pub struct Catalog {
    /// The built-ins, then each server's tools, all in order of name.
    pub tools: Vec<Arc<Tool>>,
    pub(crate) warnings: Warnings,
    pub(crate) key: Arc<CatalogKey>,
    by_name: HashMap<String, Named>,
    search_index: OnceLock<Index>,
    embedding_keys: OnceLock<Vec<Key>>,
    resource_index: OnceLock<ResourceIndex>,
    /// `None` if no server has an app.
    app_index: OnceLock<Option<Box<AppIndex>>>,
    listings: Mutex<VecDeque<CachedListing>>,
}

/// Names that had to change, and filters and shapes that match nothing, by server.
type Warnings = HashMap<String, Vec<String>>;

/// The positions of the tools that go by one name.
enum Named {
    One(usize),
    /// `a.b.c` is both the tool `b.c` of `a` and the tool `c` of `a.b`.
    Several(Vec<usize>),
}

impl Catalog {
    /// Tools that are the same as in the `previous` catalog are shared with it.
    fn new(builtins: &[Arc<Tool>], key: Arc<CatalogKey>, previous: Option<&Self>) -> Self {
        let mut warnings = Warnings::new();
        let offered = filter_tools(&key, &mut warnings);
        let candidates: Vec<_> = offered
            .iter()
            .map(|(source, tool)| Candidate { server: &source.server, prefix: &source.prefix, tool: &tool.name })
            .collect();
        let reserved: Vec<_> = builtins.iter().map(|tool| tool.identity.exposed.as_str()).collect();
        let assigned_names = names::assign(&candidates, &reserved, key.max_name_length);

        let mut tools = builtins.to_vec();
        for ((source, definition), assigned) in offered.into_iter().zip(assigned_names) {
            if assigned.is_contested {
                let warning = format!(
                    "more than one tool would be called {}, so its own is {}",
                    assigned.preferred, assigned.name
                );
                warnings.entry(source.server.clone()).or_default().push(warning);
            }
            let mut identity = ToolIdentity::new(assigned.name, Some(&source.server), &definition.name);
            // A rule for the built-in `read` must not pass to a server's tool that wanted that name.
            if !reserved.contains(&assigned.preferred.as_str()) {
                identity.preferred = assigned.preferred;
            }
            let known = previous.and_then(|previous| previous.get(&identity.exposed));
            let unchanged = known.filter(|tool| Arc::ptr_eq(&tool.definition, definition) && tool.identity == identity);
            let new = || Tool::new(identity, definition.clone(), source.is_plugin);
            tools.push(match (source.shapes.get(&definition.name), unchanged) {
                (Some(shape), _) => Arc::new(new().shaped(shape)),
                (None, Some(tool)) => tool.clone(),
                (None, None) => Arc::new(new()),
            });
        }
        warn_of_misfit_shapes(&key, &mut warnings);
        warn_of_app_only_tools(&tools, &mut warnings);

        Self {
            by_name: index_by_name(&tools),
            tools,
            warnings,
            key,
            search_index: OnceLock::new(),
            embedding_keys: OnceLock::new(),
            resource_index: OnceLock::new(),
            app_index: OnceLock::new(),
            listings: Mutex::default(),
        }
    }

    /// The tool with this exposed name, `key__name` or `key.name`, unless there are several.
    pub fn get(&self, name: &str) -> Option<&Arc<Tool>> {
        match self.by_name.get(name)? {
            Named::One(position) => Some(&self.tools[*position]),
            Named::Several(_) => None,
        }
    }

    /// Every tool that goes by this name.
    pub(crate) fn all_named(&self, name: &str) -> impl Iterator<Item = &Arc<Tool>> {
        let positions = match self.by_name.get(name) {
            Some(Named::One(position)) => std::slice::from_ref(position),
            Some(Named::Several(positions)) => positions,
            None => &[],
        };
        positions.iter().map(|position| &self.tools[*position])
    }

    pub(crate) fn get_by_id(&self, id: &ToolId) -> Option<&Arc<Tool>> {
        let is_it = |tool: &&Arc<Tool>| id.matches(&tool.identity);
        self.all_named(&id.dotted()).find(is_it).or_else(|| self.tools.iter().find(is_it))
    }

    pub fn resource_index(&self) -> &ResourceIndex {
        self.resource_index.get_or_init(|| ResourceIndex::new(&self.key, &self.tools))
    }

    /// The tools that share a word with a query, best first.
    pub(crate) fn search(&self, query: &str) -> impl Iterator<Item = &Arc<Tool>> {
        self.rank(query.trim(), None).into_iter().map(|position| &self.tools[position])
    }

    /// The positions of the tools that fit a query, best first. An exact name is the best there is, and the name that
    /// a server itself gives a tool is next.
    pub(crate) fn rank(&self, query: &str, similarities: Option<&[Option<f32>]>) -> Vec<usize> {
        let build_index = || run_blocking(|| self.search_index.get_or_init(|| Index::new(&self.tools)));
        let index = self.search_index.get().unwrap_or_else(build_index);

        let exact = self.get(query);
        let closeness = |position: usize| {
            let tool = &self.tools[position];
            (exact.is_some_and(|exact| Arc::ptr_eq(exact, tool)), tool.identity.own == query)
        };
        let mut ranked = index.rank(query, similarities);
        for position in (0..self.tools.len()).filter(|position| closeness(*position) != (false, false)) {
            if !ranked.contains(&position) {
                ranked.push(position);
            }
        }
        ranked.sort_by_key(|position| Reverse(closeness(*position)));
        ranked
    }

    /// What each tool's vector is stored under.
    pub(crate) fn embedding_keys(&self) -> &[Key] {
        let keys = || self.tools.iter().map(|tool| embedding_key(tool)).collect();
        self.embedding_keys.get().unwrap_or_else(|| run_blocking(|| self.embedding_keys.get_or_init(keys)))
    }
}

/// The tools that pass their server's `tool_filter`.
fn filter_tools<'a>(key: &'a CatalogKey, warnings: &mut Warnings) -> Vec<(&'a Source, &'a Arc<ToolDefinition>)> {
    let mut offered = Vec::new();
    for source in &key.sources {
        let tools = &source.listing.tools;
        offered.extend(tools.iter().filter(|tool| source.passes_filter(&tool.name)).map(|tool| (source, tool)));

        for selector in source.filter.iter().flatten() {
            if !tools.is_empty() && !tools.iter().any(|tool| selector.matches_name(&tool.name)) {
                let mut warning = format!("`{selector}` in its tool_filter matches none of its tools");
                if selector.has_arguments() {
                    warning += &format!(" ({})", clotho_shared::rules::ONLY_IN_PERMISSIONS);
                }
                warnings.entry(source.server.clone()).or_default().push(warning);
            }
        }
    }
    offered
}

fn warn_of_misfit_shapes(key: &CatalogKey, warnings: &mut Warnings) {
    for Source { server, shapes, listing, .. } in key.sources.iter().filter(|source| !source.listing.tools.is_empty()) {
        for (name, shape) in shapes {
            let found = match listing.tools.iter().find(|tool| tool.name == *name) {
                Some(tool) => shape.warnings(tool),
                None if listing.changes.iter().any(|held| held.tool == *name) => continue,
                None => {
                    let own = name.rsplit_once("__").map_or(name.as_str(), |(_, own)| own);
                    let hint = did_you_mean(own, listing.tools.iter().map(|tool| tool.name.as_str()));
                    vec![format!("`{name}` in its `tools` matches none of its tools{hint}")]
                }
            };
            warnings.entry(server.clone()).or_default().extend(found);
        }
    }
}

fn warn_of_app_only_tools(tools: &[Arc<Tool>], warnings: &mut Warnings) {
    for of_server in tools.chunk_by(|a, b| a.identity.server == b.identity.server) {
        if of_server.iter().any(|tool| tool.app.uri.is_some()) {
            continue;
        }
        let hidden = of_server.iter().filter(|tool| !tool.app.is_for_models);
        let names: Vec<_> = hidden.map(|tool| tool.identity.own.as_str()).collect();
        if let (Some(server), [_, ..]) = (&of_server[0].identity.server, names.as_slice()) {
            let names = one_line(&names.join(", "), 200);
            let warning =
                format!("it marks some tools as only for its app, so no model gets them, but offers no app ({names})");
            warnings.entry(server.clone()).or_default().push(warning);
        }
    }
}

fn index_by_name(tools: &[Arc<Tool>]) -> HashMap<String, Named> {
    let mut by_name = HashMap::with_capacity(2 * tools.len());
    for (position, tool) in tools.iter().enumerate().filter(|(_, tool)| !tool.is_builtin()) {
        for name in [&tool.identity.qualified, &tool.identity.dotted] {
            let add = |named: &mut Named| match named {
                Named::One(other) => *named = Named::Several(vec![*other, position]),
                Named::Several(others) => others.push(position),
            };
            by_name.entry(name.clone()).and_modify(add).or_insert(Named::One(position));
        }
    }
    // Exposed names are unique, and win over another tool's other spellings.
    for (position, tool) in tools.iter().enumerate() {
        by_name.insert(tool.identity.exposed.clone(), Named::One(position));
    }
    by_name
}
