//! The names by which MCP Apps call tools.
//!
//! An app has its server's own names written into it, and nothing in its call says which app it is from. So such a name
//! is followed only where one server alone can be meant.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Catalog, CatalogKey};
use crate::tool::Tool;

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

        for source in key.sources.iter().filter(|source| index.openers.contains_key(&source.server)) {
            let listed = source.listing.tools.iter().map(|tool| &tool.name);
            let held = source.listing.changes.iter().filter(|change| change.is_held).map(|change| &change.tool);
            for name in listed.chain(held) {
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

    /// Only the servers of which the caller has an app count. The tool that is found need not be granted.
    pub(crate) fn app_call(&self, name: &str, is_granted: impl Fn(&Tool) -> bool) -> AppCall<'_> {
        let named = self.app_index().and_then(|index| index.by_own_name.get(name));
        let has_app = |own: &&OwnName| self.app_openers(&own.server).any(|opener| is_granted(opener));
        let meant: Vec<_> = named.into_iter().flatten().filter(has_app).collect();
        match meant.as_slice() {
            [OwnName { position: Some(position), .. }] if self.tools[*position].app.is_for_apps => {
                AppCall::Tool(&self.tools[*position])
            }
            [] | [_] => AppCall::Unknown,
            several => AppCall::Ambiguous(several.iter().map(|own| own.server.as_str()).collect()),
        }
    }

    /// Whether a tool is listed under its own name too, since some hosts refuse a name that is not listed.
    pub(crate) fn needs_alias(&self, tool: &Arc<Tool>, is_granted: impl Fn(&Tool) -> bool) -> bool {
        let name = &tool.identity.own;
        let is_legal = name.len() <= MAX_NAME_LENGTH
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        is_legal
            && !self.all_named(name).any(|other| is_granted(other))
            && matches!(self.app_call(name, is_granted), AppCall::Tool(meant) if Arc::ptr_eq(meant, tool))
    }

    fn app_index(&self) -> Option<&AppIndex> {
        let has_apps = || self.tools.iter().any(|tool| tool.app.uri.is_some());
        self.app_index.get_or_init(|| has_apps().then(|| Box::new(AppIndex::new(&self.key, &self.tools)))).as_deref()
    }
}
