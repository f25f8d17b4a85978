//! Whether a request may go on: what the rules decide and, where they say `ask`, what the user answers.

use clotho_gateway_base::caller::{Approval, Verdict};
use clotho_shared::ToolIdentity;
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;

use super::resolve::Destination;
use super::{Access, CallError, Denial};
use crate::grant::ApprovalMode;
use crate::local::Workspace;
use crate::policy::Decision;

pub(super) async fn check(
    access: Access<'_>,
    destination: &Destination<'_>,
    arguments: &Json,
) -> Result<(), CallError> {
    let denial = match (decide(access, destination, arguments)?, access.grant.approval) {
        (Decision::Deny(rule), _) => Denial::Rule(rule),
        (Decision::Allow, _)
        | (Decision::Ask { .. }, ApprovalMode::Preapproved)
        | (Decision::Ask { by_override: false }, ApprovalMode::ClientAsks) => return Ok(()),
        (Decision::Ask { .. }, mode) => match Box::pin(ask(access, destination, arguments)).await {
            Verdict::Allowed => return Ok(()),
            Verdict::Refused => Denial::UserRefused,
            Verdict::NoUser if mode == ApprovalMode::ClientAsks => Denial::ClientCannotAsk,
            Verdict::NoUser => Denial::NoTerminal,
        },
    };
    Err(match destination {
        Destination::ServerTool { tool, .. } | Destination::LocalTool { tool, .. } => {
            CallError::denied(&tool.identity.exposed, denial)
        }
        Destination::MetaTool { name, .. } => CallError::denied(name, denial),
        Destination::Item { owner, .. } => CallError::item_denied(&owner.name, denial),
    })
}

fn decide(access: Access, destination: &Destination, arguments: &Json) -> Result<Decision, CallError> {
    let session = access.session;
    let is_mcp_client = access.grant.approval == ApprovalMode::ClientAsks;
    Ok(match destination {
        Destination::ServerTool { tool, .. } => session.decide(&tool.identity, false),
        Destination::LocalTool { tool, implementation, workspace } => run_blocking(|| {
            if is_mcp_client {
                check_folder(access, arguments, workspace)
                    .map_err(|denial| CallError::denied(&tool.identity.exposed, denial))?;
            }
            let path = implementation.only_reads(arguments, workspace);
            Ok(session.decide(&tool.identity, path.is_some_and(|path| workspace.contains(&path))))
        })?,
        Destination::MetaTool { name, .. } => session.decide_meta_tool(name),
        // The user attaches these by name, so only an override stands in the way. An MCP client's model may not.
        Destination::Item { owner, .. } => session.decide(&owner.any_tool(), !is_mcp_client),
    })
}

/// An MCP client's files are those under its folder, and one over HTTP has no folder.
fn check_folder(access: Access, arguments: &Json, workspace: &Workspace) -> Result<(), Denial> {
    let arguments = arguments.to_value().map_err(|error| Denial::UnreadableArguments(error.to_string()))?;
    match arguments["path"].as_str() {
        Some(_) if access.session.client.is_remote => Err(Denial::NoFolder),
        Some(path) if !workspace.contains(&workspace.path(path)) => {
            Err(Denial::OutsideFolder(workspace.folder.clone()))
        }
        _ => Ok(()),
    }
}

async fn ask(access: Access<'_>, destination: &Destination<'_>, arguments: &Json) -> Verdict {
    let approval = match destination {
        Destination::ServerTool { tool, .. } => {
            Approval { tool: &tool.identity, is_tool: true, arguments, change: None }
        }
        Destination::LocalTool { tool, implementation, workspace } => {
            let change = run_blocking(|| implementation.preview(arguments, workspace));
            Approval { tool: &tool.identity, is_tool: true, arguments, change }
        }
        Destination::Item { owner, method, .. } => {
            let title = format!("{} on {}", method.name(), owner.name);
            Approval { tool: &ToolIdentity::new(title, Some(&owner.name), ""), is_tool: false, arguments, change: None }
        }
        Destination::MetaTool { .. } => return Verdict::Allowed,
    };
    access.caller.approve(approval).await
}
