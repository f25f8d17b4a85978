//! What a toolset would give an MCP client, and what it would not.

use clotho_shared::config::Toolset;
use clotho_shared::wire::{LeftOutTool, ToolsetPreview};
use clotho_shared::{Selector, ToolIdentity};

use crate::diagnostics;
use crate::grant::{ApprovalMode, Grant};
use crate::session::{Session, SessionServer};

pub fn preview(session: &Session, toolset: Toolset) -> ToolsetPreview {
    let grant = Grant { toolset, ..Grant::all(ApprovalMode::ClientAsks) };
    let servers = session.servers();
    let served_whole = servers.iter().filter(|server| server.state().works() && session.shows_whole(server, &grant));
    let mut preview = ToolsetPreview {
        tools: Vec::new(),
        left_out: Vec::new(),
        prompts_and_resources: served_whole.map(|server| server.name.clone()).collect(),
        unmatched: unmatched_selectors(session, &grant.toolset),
        missing: diagnostics::unavailable_servers(session, &grant),
    };

    for tool in session.catalog().tools.iter().filter(|tool| is_asked_for(&grant.toolset, &tool.identity)) {
        let reason = match grant.exclusion_of_tool(tool) {
            Some(exclusion) => exclusion.to_string(),
            None if !session.shows(tool, &grant) => "denied by the permissions".into(),
            None => {
                preview.tools.push(tool.info());
                continue;
            }
        };
        preview.left_out.push(LeftOutTool { name: tool.identity.exposed.clone(), reason });
    }
    for held in servers.iter().flat_map(held_tools).filter(|tool| grant.covers(tool)) {
        let reason = "new or changed, and held until `clotho mcp approve`".into();
        preview.left_out.push(LeftOutTool { name: held.exposed, reason });
    }
    preview
}

/// A toolset without `tools` asks for every server's tools, and for no built-in.
fn is_asked_for(toolset: &Toolset, tool: &ToolIdentity) -> bool {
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

fn unmatched_selectors(session: &Session, toolset: &Toolset) -> Vec<String> {
    let servers = session.servers();
    let held: Vec<_> = servers.iter().flat_map(held_tools).collect();
    // A server may have only prompts and resources.
    let is_accounted_for = |selector: &Selector| {
        servers.iter().any(|server| server.name == selector.as_str()) || held.iter().any(|tool| selector.matches(tool))
    };
    let selectors = toolset.tools.iter().flatten().chain(&toolset.disallowed_tools);
    let others = selectors.filter(|selector| !is_accounted_for(selector));
    others.filter_map(|selector| diagnostics::typo_in(session, selector, true)).collect()
}
