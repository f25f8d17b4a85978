//! What a toolset would give an MCP client, and what it would not.

use clotho_shared::config::Toolset;
use clotho_shared::wire::{LeftOutTool, ToolsetPreview};
use clotho_shared::{Selector, ToolIdentity};

use crate::diagnostics;
use crate::grant::{ApprovalMode, Grant};
use crate::session::{Session, SessionServer};
use crate::tool::Tool;

pub fn preview(session: &Session, toolset: Toolset) -> ToolsetPreview {
    let grant = grant_of(toolset);
    let mut preview = ToolsetPreview {
        tools: Vec::new(),
        left_out: Vec::new(),
        prompts_and_resources: servers_granted_whole(session, &grant),
        unmatched: grant.toolset.selectors().filter_map(|selector| unmatched(session, selector)).collect(),
        missing: diagnostics::unavailable_servers(session, &grant),
    };

    for tool in session.catalog().tools.iter().filter(|tool| is_asked_for(&grant.toolset, &tool.identity)) {
        match why_left_out(session, &grant, tool) {
            Some(reason) => preview.left_out.push(LeftOutTool { name: tool.identity.exposed.clone(), reason }),
            None => preview.tools.push(tool.info()),
        }
    }
    preview.left_out.extend(held_back(session, &grant));
    preview
}

pub fn count_granted(session: &Session, toolset: Toolset) -> usize {
    let grant = grant_of(toolset);
    session.catalog().tools.iter().filter(|tool| session.shows(tool, &grant)).count()
}

pub(crate) fn grant_of(toolset: Toolset) -> Grant {
    Grant { toolset, ..Grant::all(ApprovalMode::ClientAsks) }
}

/// The servers whose prompts and resources a client gets.
pub(crate) fn servers_granted_whole(session: &Session, grant: &Grant) -> Vec<String> {
    let servers = session.servers();
    let granted = servers.iter().filter(|server| server.state().works() && session.shows_whole(server, grant));
    granted.map(|server| server.name.clone()).collect()
}

pub(crate) fn why_left_out(session: &Session, grant: &Grant, tool: &Tool) -> Option<String> {
    match grant.exclusion_of_tool(tool) {
        Some(exclusion) => Some(exclusion.to_string()),
        None => (!session.shows(tool, grant)).then(|| "denied by the permissions".into()),
    }
}

/// The tools that a client would get once they are approved. They are in no catalog.
pub(crate) fn held_back(session: &Session, grant: &Grant) -> Vec<LeftOutTool> {
    let reason = "new or changed, and held until `clotho mcp approve`";
    let servers = session.servers();
    let held = servers.iter().flat_map(held_tools).filter(|tool| grant.covers(tool));
    held.map(|tool| LeftOutTool { name: tool.exposed, reason: reason.into() }).collect()
}

/// A toolset without `tools` asks for every server's tools, and for no built-in.
pub(crate) fn is_asked_for(toolset: &Toolset, tool: &ToolIdentity) -> bool {
    match &toolset.tools {
        Some(selectors) => selectors.iter().any(|selector| selector.matches(tool)),
        None => tool.server.is_some(),
    }
}

fn held_tools(server: &SessionServer) -> Vec<ToolIdentity> {
    let Some(running) = server.running() else { return Vec::new() };
    let listing = running.status().listing;
    let held = listing.changes.iter().filter(|change| change.is_held);
    let identity = |own: &str| ToolIdentity::new(format!("{}__{own}", server.prefix()), Some(&server.name), own);
    held.map(|change| identity(&change.tool)).collect()
}

/// Says that a toolset's selector matches nothing.
pub(crate) fn unmatched(session: &Session, selector: &Selector) -> Option<String> {
    let servers = session.servers();
    // A server may have only prompts and resources.
    let is_accounted_for = servers.iter().any(|server| server.name == selector.as_str())
        || servers.iter().flat_map(held_tools).any(|tool| selector.matches(&tool));
    if is_accounted_for { None } else { diagnostics::typo_in(session, selector, true) }
}
