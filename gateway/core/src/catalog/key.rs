//! Everything that a catalog is made from. Sessions with equal keys share one catalog.

use std::sync::Arc;

use clotho_gateway_upstream::Listing;
use clotho_shared::Selector;

use crate::shape::Shapes;

#[derive(PartialEq)]
pub(crate) struct CatalogKey {
    pub(crate) sources: Vec<Source>,
    pub(crate) max_name_length: usize,
}

/// What one server adds to a catalog.
pub(crate) struct Source {
    pub(crate) server: String,
    pub(crate) prefix: String,
    pub(crate) filter: Option<Vec<Selector>>,
    pub(crate) shapes: Shapes,
    pub(crate) is_plugin: bool,
    pub(crate) listing: Arc<Listing>,
}

impl CatalogKey {
    /// The size of its tools' definitions, in bytes.
    pub(super) fn size(&self) -> usize {
        let tools = self.sources.iter().flat_map(|source| &source.listing.tools);
        tools.map(|tool| tool.json.as_bytes().len()).sum()
    }
}

impl Source {
    pub(super) fn passes_filter(&self, tool: &str) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.iter().any(|selector| selector.matches_name(tool)))
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.server == other.server
            && self.prefix == other.prefix
            && self.filter == other.filter
            && self.shapes == other.shapes
            && self.is_plugin == other.is_plugin
            && (Arc::ptr_eq(&self.listing, &other.listing) || lists_the_same(&self.listing, &other.listing))
    }
}

/// A server with `scope: session` has a process and a listing for each session, and they are usually alike.
fn lists_the_same(a: &Listing, b: &Listing) -> bool {
    let mut tools = a.tools.iter().zip(&b.tools);
    a.tools.len() == b.tools.len()
        && tools.all(|(a, b)| a.json == b.json && a.mirrors.len() == b.mirrors.len())
        && a.offer.prompts == b.offer.prompts
        && a.offer.resources == b.offer.resources
        && a.offer.templates == b.offer.templates
}
