//! Whether a request may go on: what the rules decide and, where they say `ask`, what the user answers.

use clotho_gateway_base::caller::{Approval, Offer, Verdict};
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;
use clotho_shared::{CallPattern, Home, ToolIdentity};

use super::error::PermissionNeeded;
use super::resolve::Destination;
use super::{Access, CallError, Denial};
use crate::grant::ApprovalMode;
use crate::local::Workspace;
use crate::policy::{Decision, Question};
use crate::secret_files::is_secret_file;
use crate::session::{ClientJob, is_setting};

/// What a built-in's call reads, if that is all it does.
#[derive(Clone, Copy, PartialEq)]
enum Reads {
    InFolder,
    SecretFile,
    Other,
}

pub(super) async fn check(
    access: Access<'_>,
    destination: &Destination<'_>,
    arguments: &Json,
) -> Result<(), CallError> {
    permit(access, destination, arguments).await.map_err(|denial| match destination {
        Destination::ServerTool { tool, .. } | Destination::LocalTool { tool, .. } => {
            CallError::denied(&tool.identity.exposed, denial)
        }
        Destination::MetaTool { name, .. } => CallError::denied(name, denial),
        Destination::Item { owner, .. } => CallError::item_denied(&owner.name, denial),
    })
}

async fn permit(access: Access<'_>, destination: &Destination<'_>, arguments: &Json) -> Result<(), Denial> {
    let session = access.session;
    let mode = access.grant.approval;
    let reads = what_it_reads(access, destination, arguments)?;

    let decision = match destination {
        Destination::ServerTool { tool, .. } | Destination::LocalTool { tool, .. } => {
            session.decide(&session.call(&tool.identity, arguments.clone(), reads == Reads::InFolder))
        }
        Destination::MetaTool { name, .. } => session.decide_meta_tool(name, arguments.clone()),
        Destination::Item { is_app: true, .. } => Decision::Allow,
        // The user attaches these by name, so only an override stands in the way. An MCP client's model may not.
        Destination::Item { owner, .. } => {
            session.decide(&session.call(&owner.any_tool(), Json::NULL, mode != ApprovalMode::ClientAsks))
        }
    };
    match (decision, mode) {
        (Decision::Deny(rule), _) => Err(Denial::Rule(rule)),
        (Decision::Allow, _) | (Decision::Ask { .. }, ApprovalMode::Preapproved) => Ok(()),
        // A client that lets its model read does not know which files are secret.
        (Decision::Ask { by_override: false }, ApprovalMode::ClientAsks) if reads != Reads::SecretFile => Ok(()),
        (Decision::Ask { .. }, _) => Box::pin(ask(access, destination, arguments, reads)).await,
    }
}

fn what_it_reads(access: Access, destination: &Destination, arguments: &Json) -> Result<Reads, Denial> {
    let Destination::LocalTool { tool, implementation, workspace } = destination else { return Ok(Reads::Other) };
    run_blocking(|| {
        if access.grant.approval == ApprovalMode::ClientAsks {
            check_folder(access, arguments, workspace)?;
        }
        if access.session.client.job.is_some() && matches!(tool.identity.own.as_str(), "write" | "edit") {
            check_not_a_setting(arguments, workspace)?;
        }
        // `grep` leaves secret files out by itself, and `glob` shows only names.
        let shows_a_model = tool.identity.own == "read" && access.grant.approval != ApprovalMode::Preapproved;
        Ok(match implementation.only_reads(arguments, workspace) {
            Some(path) if shows_a_model && is_secret_file(&path) => Reads::SecretFile,
            Some(path) if workspace.contains(&path) || access.session.is_instruction(&path) => Reads::InFolder,
            _ => Reads::Other,
        })
    })
}

/// An MCP client's files are those under its folder. One over HTTP has no folder, unless its token names one.
fn check_folder(access: Access, arguments: &Json, workspace: &Workspace) -> Result<(), Denial> {
    let arguments = arguments.to_value().map_err(|error| Denial::UnreadableArguments(error.to_string()))?;
    let client = &access.session.client;
    match arguments["path"].as_str() {
        Some(_) if client.is_remote && !client.options.toolflow => Err(Denial::NoFolder),
        // Desktop apps start their servers there.
        Some(_) if client.options.toolflow && workspace.folder.parent().is_none() => Err(Denial::RootFolder),
        Some(path) if !workspace.folder_contains(&workspace.path(path)) => {
            Err(Denial::OutsideFolder(workspace.folder.clone()))
        }
        _ => Ok(()),
    }
}

/// Whatever a job is allowed to write, it must not give itself more rights that way.
fn check_not_a_setting(arguments: &Json, workspace: &Workspace) -> Result<(), Denial> {
    let arguments = arguments.to_value().map_err(|error| Denial::UnreadableArguments(error.to_string()))?;
    let Some(path) = arguments["path"].as_str() else { return Err(Denial::UnreadableArguments("no `path`".into())) };
    match &workspace.home {
        Some(home) if is_setting(home, &workspace.path(path)) => Err(Denial::JobChangesSettings),
        _ => Ok(()),
    }
}

async fn ask(access: Access<'_>, destination: &Destination<'_>, arguments: &Json, reads: Reads) -> Result<(), Denial> {
    let (tool, change) = match destination {
        Destination::ServerTool { tool, .. } => (&tool.identity, None),
        Destination::LocalTool { tool, implementation, workspace } => {
            (&tool.identity, run_blocking(|| implementation.preview(arguments, workspace)))
        }
        Destination::Item { owner, method, .. } => {
            let tool = &ToolIdentity::new(format!("{} on {}", method.name(), owner.name), Some(&owner.name), "");
            let approval = Approval {
                tool,
                arguments,
                change: None,
                reason: None,
                offer: Offer::Server,
                is_answered_by: &|_| false,
            };
            return put_to_user(access, approval, None).await;
        }
        Destination::MetaTool { .. } => return Ok(()),
    };

    let session = access.session;
    let config = session.config.load_full();
    let call = session.call(tool, arguments.clone(), reads == Reads::InFolder);
    let question = Question::new(&config.policy, &session.client.options, &call);
    let home = session.gateway.home.as_ref().map(Home::path);
    let (offer, reason, covering_ask_rule) =
        run_blocking(|| (question.offer(home), question.reason(), question.covering_ask_rule()));

    let is_secret = reads == Reads::SecretFile;
    let reason = reason.or_else(|| is_secret.then(|| "the file may hold secrets".into()));
    // Allowing the whole tool would not override an `ask` on arguments, and would give away every secret file.
    let rule_to_allow = match &offer {
        Offer::Rules { rules, .. } if is_secret => rules.first(),
        _ => covering_ask_rule,
    };
    let rule_to_allow = rule_to_allow.map(CallPattern::to_string);
    let is_answered_by = &|rules: &[CallPattern]| run_blocking(|| question.is_answered_by(rules));
    put_to_user(access, Approval { tool, arguments, change, reason, offer, is_answered_by }, rule_to_allow).await
}

async fn put_to_user(access: Access<'_>, approval: Approval<'_>, rule_to_allow: Option<String>) -> Result<(), Denial> {
    if let Some(job) = &access.session.client.job {
        return Err(refuse_for_job(job, approval, rule_to_allow));
    }
    let needed = Box::new(PermissionNeeded { reason: approval.reason.clone(), rule_to_allow });
    match access.caller.approve(approval).await {
        Verdict::Allowed => Ok(()),
        Verdict::Refused { message } => Err(Denial::UserRefused { message }),
        Verdict::NoUser if access.grant.approval == ApprovalMode::ClientAsks => Err(Denial::ClientCannotAsk(needed)),
        Verdict::NoUser => Err(Denial::NoTerminal(needed)),
    }
}

/// Nobody is asked, even if a user has started the job, so that trying it shows what its schedule will do.
fn refuse_for_job(job: &ClientJob, approval: Approval, rule_to_allow: Option<String>) -> Denial {
    let tool = approval.tool;
    let rules = match approval.offer {
        Offer::Rules { rules, .. } => rules.iter().map(CallPattern::to_string).collect(),
        Offer::ThisCall => vec![rule_to_allow.unwrap_or_else(|| tool.qualified.clone())],
        Offer::Server => Vec::from_iter(tool.server.clone()),
    };
    job.note_refusal(&rules);
    Denial::NotInJob { rules, file: job.file.clone() }
}
