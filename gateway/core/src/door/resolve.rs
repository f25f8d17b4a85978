//! From what was asked for to where it goes. Only what the caller was granted is found.

use std::borrow::Cow;
use std::sync::Arc;

use clotho_gateway_upstream::Server;
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;
use clotho_shared::text::{did_you_mean, one_line};
use clotho_shared::wire::ServerState;

use super::request::{ItemMethod, MetaWork, Target};
use super::{Access, CallError, Denial};
use crate::arguments;
use crate::catalog::{AppCall, Catalog};
use crate::grant::ShowsApps;
use crate::local::{LocalTool, Workspace};
use crate::session::SessionServer;
use crate::shape::Arguments;
use crate::tool::{Tool, ToolId};

const MAX_QUOTED_NAME: usize = 200;

pub(super) enum Destination<'a> {
    ServerTool { tool: Arc<Tool>, server: Arc<Server> },
    LocalTool { tool: Arc<Tool>, implementation: &'a dyn LocalTool, workspace: Box<Workspace> },
    MetaTool { name: &'a str, work: parking_lot::Mutex<MetaWork<'a>> },
    Item { owner: &'a SessionServer, server: &'a Arc<Server>, method: ItemMethod<'a>, name: &'a str, is_app: bool },
}

impl Destination<'_> {
    /// The arguments with the tool's fixed ones in place, if it has any.
    pub(super) fn fix_arguments(&self, given: &Json) -> Result<Option<Box<Arguments>>, CallError> {
        let Self::ServerTool { tool, .. } = self else { return Ok(None) };
        let Some(fixed) = &tool.fixed else { return Ok(None) };
        let Some(arguments) = fixed.apply(&arguments::from_client(Some(given.clone()))) else {
            let denial = Denial::UnreadableArguments("they are not an object".into());
            return Err(CallError::denied(&tool.identity.exposed, denial));
        };
        Ok(Some(Box::new(arguments)))
    }
}

#[derive(Clone, Copy)]
enum Wanted<'a> {
    Name(&'a str),
    Id(&'a ToolId),
}

pub(super) async fn resolve<'a>(access: Access<'a>, target: Target<'a>) -> Result<Destination<'a>, CallError> {
    let wanted = match target {
        Target::ToolNamed(name) => Wanted::Name(name),
        Target::Tool(id) => Wanted::Id(id),
        Target::MetaTool { name, work } => return Ok(Destination::MetaTool { name, work: work.into() }),
        Target::Item { server: owner, method, name } => {
            let is_app =
                matches!(method, ItemMethod::ReadResource) && access.session.shows_app(&owner.name, name, access.grant);
            if !is_app && !owner.is_granted_whole(access.grant) {
                return Err(CallError::item_denied(&owner.name, Denial::NotGranted));
            }
            let server = owner
                .require_running()
                .map_err(|problem| CallError::Unavailable { tool: None, problem: problem.into() })?;
            return Ok(Destination::Item { owner, server, method, name, is_app });
        }
    };
    let tool = find(access, wanted).await?;

    let session = access.session;
    if let Some(server) = session.server_of(&tool) {
        return Ok(Destination::ServerTool { tool, server });
    }
    match session.gateway.local_tools.get(&tool.identity.own).filter(|_| tool.is_builtin()) {
        Some(implementation) => {
            let workspace = Box::new(Workspace { watcher: access.caller.watcher(), ..session.workspace() });
            Ok(Destination::LocalTool { tool, implementation, workspace })
        }
        // Its server was removed just now.
        None => Err(CallError::NoSuchTool { name: wanted.quoted(), hint: String::new() }),
    }
}

/// The tool of that name. This waits for a server that is starting, and retries one that is down. It leaves no record,
/// so it is for checking a name that nobody calls yet.
pub async fn check_tool_name(access: Access<'_>, name: &str) -> Result<Arc<Tool>, CallError> {
    find(access, Wanted::Name(name)).await
}

/// The same as things stand: this waits for no server, and retries none.
pub fn check_tool_name_now(access: Access, name: &str) -> Result<Arc<Tool>, CallError> {
    let wanted = Wanted::Name(name);
    look_up(access, wanted)?.ok_or_else(|| why_not_found(access, wanted, &possible_owners(access, wanted)))
}

async fn find(access: Access<'_>, wanted: Wanted<'_>) -> Result<Arc<Tool>, CallError> {
    match look_up(access, wanted)? {
        Some(tool) => Ok(tool),
        // Boxed, so that the usual call does not carry this future's size.
        None => Box::pin(wait_for_tool(access, wanted)).await,
    }
}

fn look_up(access: Access, wanted: Wanted) -> Result<Option<Arc<Tool>>, CallError> {
    let catalog = access.session.catalog();
    let is_granted = |tool: &&Arc<Tool>| access.grant.covers_tool(tool);
    let name = match wanted {
        Wanted::Id(id) => return Ok(catalog.get_by_id(id).filter(is_granted).cloned()),
        Wanted::Name(name) => name,
    };

    let is_named = |tool: &&Arc<Tool>| tool.identity.exposed == name || !needs_listed_names(access, &catalog);
    let mut granted = catalog.all_named(name).filter(is_granted).filter(is_named);
    match (granted.next(), granted.next()) {
        (Some(first), Some(second)) => {
            let candidates = [first, second].into_iter().chain(granted).map(|tool| tool.identity.exposed.clone());
            Err(CallError::Ambiguous { name: wanted.quoted(), candidates: candidates.collect() })
        }
        (None, _) if access.grant.may_call_for_app() => look_up_for_app(access, &catalog, name),
        (only, _) => Ok(only.cloned()),
    }
}

/// A host keeps an app from a tool by the name that is listed, so another name for it would let the app through.
fn needs_listed_names(access: Access, catalog: &Catalog) -> bool {
    access.grant.shows_apps == ShowsApps::Yes
        && !catalog.servers_with_apps(|tool| access.grant.covers_tool(tool)).is_empty()
}

fn look_up_for_app(access: Access, catalog: &Catalog, name: &str) -> Result<Option<Arc<Tool>>, CallError> {
    let is_granted = |tool: &Tool| access.grant.covers_tool(tool);
    match catalog.app_call(name, |server| catalog.has_app(server, is_granted)) {
        AppCall::Tool(tool) if is_granted(tool) => Ok(Some(tool.clone())),
        AppCall::Tool(_) | AppCall::Unknown => Ok(None),
        AppCall::Ambiguous(servers) => Err(CallError::AmbiguousForApps {
            name: Wanted::Name(name).quoted(),
            servers: servers.into_iter().map(String::from).collect(),
        }),
    }
}

fn possible_owners(access: Access, wanted: Wanted) -> Vec<SessionServer> {
    let Access { session, grant, .. } = access;
    let may_own = |server: &SessionServer| match wanted {
        Wanted::Name(name) => server.may_own(name, session.client.max_name_length),
        Wanted::Id(id) => id.server.as_ref() == Some(&server.name),
    };
    session.servers().iter().filter(|server| may_own(server) && server.may_be_granted(grant)).cloned().collect()
}

/// Waits only for the servers that could have the tool.
async fn wait_for_tool(access: Access<'_>, wanted: Wanted<'_>) -> Result<Arc<Tool>, CallError> {
    let Access { session, caller, .. } = access;
    let owners = possible_owners(access, wanted);

    let mut changes = session.gateway.upstream().changes.subscribe();
    let listed = async {
        while let Ok(None) = look_up(access, wanted) {
            _ = changes.changed().await;
        }
    };
    let mut starting = Vec::new();
    for server in owners.iter().filter_map(SessionServer::running) {
        if server.state() != ServerState::Ready {
            caller.waiting_for(server.name());
            starting.push(server.wait_until_ready());
        }
    }
    tokio::select! {
        _ = futures::future::join_all(starting) => {}
        () = listed => {}
    }
    look_up(access, wanted)?.ok_or_else(|| why_not_found(access, wanted, &owners))
}

fn why_not_found(access: Access, wanted: Wanted, owners: &[SessionServer]) -> CallError {
    let name = wanted.quoted();
    if let Some(problem) = owners.iter().find_map(SessionServer::why_unusable) {
        return CallError::Unavailable { tool: Some(name), problem: problem.into() };
    }

    let holds_it = |owner: &&SessionServer| {
        let is_wanted = |own: &str| match wanted {
            Wanted::Name(name) => owner.may_be_name_of(name, own, access.session.client.max_name_length),
            Wanted::Id(id) => id.name == own,
        };
        owner.running().is_some_and(|server| holds_tool(server, is_wanted))
    };
    if let Some(owner) = owners.iter().find(holds_it) {
        return CallError::Held { tool: name, server: owner.name.clone() };
    }

    let catalog = access.session.catalog();
    // A host may pass the hint on to its model.
    let may_be_told = |tool: &Tool| tool.app.is_for_models || !access.grant.may_call_for_app();
    let granted = catalog.tools.iter().filter(|tool| access.grant.covers_tool(tool) && may_be_told(tool));
    let is_dotted = name.contains('.') && !needs_listed_names(access, &catalog);
    let known = granted.map(|tool| &tool.identity).map(|tool| if is_dotted { &*tool.dotted } else { &*tool.exposed });
    let hint = run_blocking(|| did_you_mean(&name, known));
    CallError::NoSuchTool { name, hint }
}

/// Whether a tool, picked by the server's own name for it, is new or changed and waits for approval.
pub(super) fn holds_tool(server: &Server, is_wanted: impl Fn(&str) -> bool) -> bool {
    server.status().listing.changes.iter().any(|change| change.is_held && is_wanted(&change.tool))
}

impl Wanted<'_> {
    fn quoted(self) -> String {
        let name = match self {
            Self::Name(name) => Cow::Borrowed(name),
            Self::Id(id) => Cow::Owned(id.dotted()),
        };
        one_line(&name, MAX_QUOTED_NAME)
    }
}
