//! The names that JavaScript calls tools by: `tools["my-server"]["get-sum"]`, or `tools.my_server.get_sum`.
//!
//! A name as it is written always wins over one that only looks the same as an identifier.

use std::sync::Arc;
use std::time::Duration;

use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;
use clotho_shared::text::{nearest, one_line};

use crate::catalog::Catalog;
use crate::door::{self, Access, CallError};
use crate::session::{Session, SessionServer};
use crate::tool::{Tool, meta_tools};

/// JavaScript itself asks every object for these, so `tools` has neither.
const RESERVED: [&str; 2] = ["then", "toJSON"];

/// The tool that the names after `tools` stand for. If there is none, that is recorded as the call's end.
pub async fn find(access: Access<'_>, path: &[String]) -> Result<Arc<Tool>, CallError> {
    let Access { session, grant, caller } = access;
    let servers = session.servers();
    let owners = possible_owners(&servers, path);
    let look_up = || matching(&session.catalog(), &owners, path);

    let mut found = look_up();
    if found.is_empty() {
        let may_have_it = |server: &SessionServer| {
            owners.iter().any(|owner| owner.name == server.name) && server.may_be_granted(grant)
        };
        session.wait_for_startup(Duration::MAX, may_have_it, |names| caller.waiting_for(names)).await;
        found = look_up();
    }

    let granted: Vec<_> = found.iter().filter(|tool| grant.covers_tool(tool)).collect();
    match granted.as_slice() {
        [only] => Ok(Arc::clone(only)),
        [] => {
            // The door knows why: the server is down, or the tool is held or was not granted.
            let name = match (found.first(), owners.as_slice(), path) {
                (Some(tool), ..) => tool.identity.dotted.clone(),
                (None, [owner], [_, own]) => format!("{}.{own}", owner.name),
                _ => path.join("."),
            };
            door::find_tool(access, &name).await.map_err(|error| match error {
                CallError::NoSuchTool { .. } => {
                    CallError::NoSuchTool { name: quote(path), hint: run_blocking(|| hint(access, path)) }
                }
                error => error,
            })
        }
        several => {
            door::record_unknown_tool(access, &path.join("."), &Json::EMPTY_OBJECT);
            let candidates = several.iter().map(|tool| spell(session, tool)).collect();
            Err(CallError::Ambiguous { name: quote(path), candidates })
        }
    }
}

/// How a script calls this tool, with identifiers wherever they lead to no other.
pub fn spell(session: &Session, tool: &Tool) -> String {
    let own = tool.identity.own.as_str();
    let exact: Vec<String> = tool.identity.server.as_deref().into_iter().chain([own]).map(Into::into).collect();
    if exact.iter().any(|name| RESERVED.contains(&name.as_str())) {
        return write_path(std::slice::from_ref(&tool.identity.dotted));
    }

    let short: Vec<_> = exact.iter().map(|name| identifier(name).collect()).collect();
    let servers = session.servers();
    let found = matching(&session.catalog(), &possible_owners(&servers, &short), &short);
    let leads_to_it = matches!(found.as_slice(), [only] if only.id() == tool.id());
    write_path(if leads_to_it { &short } else { &exact })
}

/// A server goes by its key or its prefix. A lone name is a tool's exposed name, which starts with one of them.
fn possible_owners<'a>(servers: &'a [SessionServer], path: &[String]) -> Vec<&'a SessionServer> {
    let names = |server: &'a SessionServer| [server.name.as_str(), server.prefix()];
    match path {
        [name] => {
            let name: String = identifier(name).collect();
            let starts_it = |start: &&str| start.is_empty() || name.starts_with(&identifier(start).collect::<String>());
            servers.iter().filter(|server| names(server).iter().any(starts_it)).collect()
        }
        [key, _] => match servers.iter().find(|server| server.name == *key) {
            Some(server) => vec![server],
            None => servers.iter().filter(|server| names(server).iter().any(|name| stands_for(key, name))).collect(),
        },
        _ => Vec::new(),
    }
}

fn matching(catalog: &Catalog, owners: &[&SessionServer], path: &[String]) -> Vec<Arc<Tool>> {
    let is_theirs = |tool: &&Arc<Tool>| owners.iter().any(|owner| tool.identity.server.as_ref() == Some(&owner.name));
    let exact: Vec<_> = match path {
        [name] => catalog.all_named(name).cloned().collect(),
        [_, own] => {
            let named =
                owners.iter().flat_map(|owner| catalog.all_named(&format!("{}.{own}", owner.name)).collect::<Vec<_>>());
            named.filter(is_theirs).filter(|tool| tool.identity.own == *own).cloned().collect()
        }
        _ => Vec::new(),
    };
    if !exact.is_empty() {
        return exact;
    }

    let looks_alike = |tool: &&Arc<Tool>| match path {
        [name] => stands_for(name, &tool.identity.exposed),
        [_, own] => stands_for(own, &tool.identity.own),
        _ => false,
    };
    catalog.tools.iter().filter(is_theirs).filter(looks_alike).cloned().collect()
}

fn hint(access: Access, path: &[String]) -> String {
    let Access { session, grant, .. } = access;
    let typed = path.join(".");
    if meta_tools::ALL.contains(&typed.as_str()) {
        return "; it cannot be called from a script".into();
    }

    let catalog = session.catalog();
    let shown: Vec<_> = catalog.tools.iter().filter(|tool| session.shows(tool, grant)).collect();
    let has_the_name = |tool: &&Arc<Tool>| path.last().is_some_and(|own| stands_for(own, &tool.identity.own));
    let mut near: Vec<_> = shown.iter().copied().filter(has_the_name).take(3).collect();
    if near.is_empty() {
        let names = nearest(&typed, shown.iter().map(|tool| tool.identity.dotted.as_str()));
        near.extend(names.into_iter().filter_map(|name| catalog.get(name)));
    }
    if !near.is_empty() {
        let spelled: Vec<_> = near.iter().map(|tool| spell(session, tool)).collect();
        return format!(" (did you mean {}?)", spelled.join(" or "));
    }

    let mut servers: Vec<_> = shown.iter().filter_map(|tool| tool.identity.server.as_deref()).collect();
    servers.dedup();
    match servers.as_slice() {
        [] => String::new(),
        servers => format!("; search for it among the tools of {}", one_line(&servers.join(", "), 200)),
    }
}

fn stands_for(written: &str, name: &str) -> bool {
    written == name || written.chars().eq(identifier(name))
}

/// A name with `_` for each character that an identifier cannot have, and before a leading digit.
fn identifier(name: &str) -> impl Iterator<Item = char> {
    let lead = name.starts_with(|c: char| c.is_ascii_digit()).then_some('_');
    lead.into_iter().chain(name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }))
}

pub(crate) fn is_identifier(name: &str) -> bool {
    !name.is_empty() && name.chars().eq(identifier(name))
}

fn write_path(path: &[String]) -> String {
    let member = |name: &String| if is_identifier(name) { format!(".{name}") } else { format!("[{}]", Json::of(name)) };
    format!("tools{}", path.iter().map(member).collect::<String>())
}

fn quote(path: &[String]) -> String {
    one_line(&write_path(path), 200)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_name_has_an_identifier_that_stands_for_it(name in r#"[a3_.é "\\-]{1,6}"#) {
            let short: String = identifier(&name).collect();
            prop_assert!(is_identifier(&short) && !short.starts_with(|c: char| c.is_ascii_digit()));
            prop_assert!(stands_for(&short, &name) && stands_for(&name, &name));
            let longer = short + "x";
            prop_assert!(!stands_for(&longer, &name));
        }
    }
}
