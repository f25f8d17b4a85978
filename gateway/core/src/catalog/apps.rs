//! The names by which MCP Apps call tools.
//!
//! An app has its server's own names written into it, and nothing in its call says which app it is from. So such a name
//! is followed only where one server alone can be meant.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Catalog, CatalogKey, names};
use crate::tool::{Tool, meta_tools};

/// The longest name that the protocol allows a tool.
const MAX_NAME_LENGTH: usize = 128;

#[derive(Default)]
pub(super) struct AppIndex {
    /// For each server that has apps, the positions of the tools that open one.
    openers: HashMap<String, Vec<usize>>,
    /// The tools of those servers, by their own names.
    by_own_name: HashMap<String, Vec<OwnName>>,
}

struct OwnName {
    server: String,
    /// `None` for a tool that is filtered out or held. Its app's call must fail, and not go to another server.
    position: Option<usize>,
}

/// What a name means when an app calls it.
pub(crate) enum AppCall<'a> {
    Unknown,
    Tool(&'a Arc<Tool>),
    /// The apps of each of these servers could have sent it.
    Ambiguous(Vec<&'a str>),
}

impl AppIndex {
    pub(super) fn new(key: &CatalogKey, tools: &[Arc<Tool>]) -> Self {
        let mut index = Self::default();
        let mut positions = HashMap::new();
        for (position, tool) in tools.iter().enumerate() {
            let Some(server) = &tool.identity.server else { continue };
            positions.insert((server, &tool.identity.own), position);
            if tool.app.uri.is_some() {
                index.openers.entry(server.clone()).or_default().push(position);
            }
        }

        let prefixed = key.sources.iter().filter(|source| !source.prefix.is_empty());
        let prefixes: Vec<_> =
            prefixed.map(|source| (&source.server, names::legal_prefix(&source.prefix) + "__")).collect();
        for source in key.sources.iter().filter(|source| index.openers.contains_key(&source.server)) {
            let listed = source.listing.tools.iter().map(|tool| &tool.name);
            let held = source.listing.changes.iter().filter(|change| change.is_held).map(|change| &change.tool);
            // Such a name would draw the calls for another server's tool whenever that tool is missing.
            let has_foreign_prefix = |name: &str| {
                prefixes.iter().any(|(server, prefix)| name.starts_with(prefix) && **server != source.server)
            };
            for name in listed.chain(held).filter(|name| !has_foreign_prefix(name)) {
                let position = positions.get(&(&source.server, name)).copied();
                index
                    .by_own_name
                    .entry(name.clone())
                    .or_default()
                    .push(OwnName { server: source.server.clone(), position });
            }
        }
        index
    }
}

impl Catalog {
    /// The tools that open one of a server's apps.
    pub(crate) fn app_openers(&self, server: &str) -> impl Iterator<Item = &Arc<Tool>> {
        let positions = self.app_index().and_then(|index| index.openers.get(server));
        positions.into_iter().flatten().map(|position| &self.tools[*position])
    }

    pub(crate) fn has_app(&self, server: &str, counts: impl Fn(&Tool) -> bool) -> bool {
        self.app_openers(server).any(|opener| counts(opener))
    }

    pub(crate) fn servers_with_apps(&self, counts: impl Fn(&Tool) -> bool) -> HashSet<&str> {
        let servers = self.app_index().into_iter().flat_map(|index| index.openers.keys());
        servers.map(String::as_str).filter(|server| self.has_app(server, &counts)).collect()
    }

    /// Only the servers of which the caller has an app count. The tool that is found need not be granted.
    pub(crate) fn app_call(&self, name: &str, has_app: impl Fn(&str) -> bool) -> AppCall<'_> {
        let named = self.app_index().and_then(|index| index.by_own_name.get(name));
        let meant: Vec<_> = named.into_iter().flatten().filter(|own| has_app(&own.server)).collect();
        match meant.as_slice() {
            [OwnName { position: Some(position), .. }] if self.tools[*position].app.is_for_apps => {
                AppCall::Tool(&self.tools[*position])
            }
            [] | [_] => AppCall::Unknown,
            several => AppCall::Ambiguous(several.iter().map(|own| own.server.as_str()).collect()),
        }
    }

    /// Whether a tool is listed under its own name too, since some hosts refuse a name that is not listed.
    pub(super) fn needs_alias(
        &self,
        tool: &Arc<Tool>,
        is_granted: impl Fn(&Tool) -> bool,
        with_apps: &HashSet<&str>,
    ) -> bool {
        let name = &tool.identity.own;
        let is_legal = name.len() <= MAX_NAME_LENGTH
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        is_legal
            && name != meta_tools::WAIT
            && !self.all_named(name).any(|other| other.identity.exposed == *name && is_granted(other))
            && matches!(self.app_call(name, |server| with_apps.contains(server)), AppCall::Tool(meant) if Arc::ptr_eq(meant, tool))
    }

    fn app_index(&self) -> Option<&AppIndex> {
        let has_apps = || self.tools.iter().any(|tool| tool.app.uri.is_some());
        self.app_index.get_or_init(|| has_apps().then(|| Box::new(AppIndex::new(&self.key, &self.tools)))).as_deref()
    }
}
