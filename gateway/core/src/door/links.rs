//! The links in a result, which an MCP client may read later without naming a server.

use std::collections::{HashMap, HashSet};

use clotho_gateway_upstream::Server;
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::{Json, Object};

use super::Access;
use crate::catalog::{is_reserved_uri, wrap_uri};

/// Remembers that `server` gave the links in a tool's result or a prompt. A link to a URI that another server lists is
/// wrapped, as it would be in a list, and then the changed result is returned.
pub(super) fn remember(access: Access, server: &Server, result: &Json) -> Option<Json> {
    // Few results have a link, and the others are not parsed.
    memchr::memmem::find(result.as_bytes(), br#""uri""#)?;

    // A server without resources can only mean another's.
    server.status().listing.offer.capabilities.get("resources")?;

    run_blocking(|| {
        let server = server.name();
        let catalog = access.session.catalog();
        let index = catalog.resource_index();
        let listed = index.resources.iter().chain(&index.apps);
        let owners: HashMap<_, _> = listed.map(|item| (item.exposed.as_str(), item.server.as_str())).collect();
        let contested: HashSet<_> = index.wrapped_apps().into_keys().map(|(_, own)| own).collect();

        let expose = |uri: &str| {
            let is_taken = is_reserved_uri(uri)
                || contested.contains(uri)
                || owners.get(uri).is_some_and(|owner| *owner != server);
            let wrapped = is_taken.then(|| wrap_uri(server, uri));
            access.session.origins.add_link(server, wrapped.as_deref().unwrap_or(uri), uri);
            wrapped
        };
        replace_links(result, &["messages", "content", "resource"], &expose)
    })
}

/// Follows as many of the keys in `path` as there are, through lists too, and passes each `uri` on the way to
/// `replace`. `None` if nothing was replaced.
fn replace_links(json: &Json, path: &[&'static str], replace: &dyn Fn(&str) -> Option<String>) -> Option<Json> {
    let Some(items) = json.items() else { return replace_in_object(json.object()?, path, replace) };

    let replaced: Vec<_> = items.iter().map(|item| replace_in_object(item.object()?, path, replace)).collect();
    let latest = replaced.iter().zip(&items).map(|(new, old)| new.as_ref().unwrap_or(old));
    replaced.iter().any(Option::is_some).then(|| Json::array(latest))
}

fn replace_in_object(object: Object, path: &[&'static str], replace: &dyn Fn(&str) -> Option<String>) -> Option<Json> {
    let (key, value) = match path.iter().enumerate().find_map(|(index, key)| Some((index, object.get(key)?))) {
        Some((index, inner)) => (path[index], replace_links(inner, &path[index + 1..], replace)?),
        None => ("uri", Json::of(&replace(&object.text("uri")?)?)),
    };
    Some(object.with(key, value).to_json())
}
