//! The one way to call a tool: resolve the name, check the grant and the permission, call, record.

use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::caller::{Approval, Caller, Verdict};
use clotho_gateway_base::error::{Delivery, Describe};
use clotho_gateway_upstream::{Passthrough, Reply, Request, UpstreamError};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Pin;
use clotho_shared::json::{Json, Object};
use clotho_shared::text::{did_you_mean, one_line, quoted};
use clotho_shared::wire::{CallOutcome, ServerState};

use super::catalog::Route;
use super::local::{Output, Workspace};
use super::member::SessionServer;
use super::policy::Decision;
use super::{ApprovalMode, Grant, Session, Tool};

pub struct Call<'a> {
    pub tool: &'a str,
    pub arguments: Json,
    pub caller: &'a dyn Caller,
    pub grant: &'a Grant,
    pub passthrough: Passthrough,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    NoSuchTool(String),
    /// There may be such a tool, but its server is off or holds it.
    #[error("{0}")]
    Unavailable(String),
    #[error("{tool} was not run: {why}")]
    Denied { tool: String, why: String },
    #[error("{}", explain(server, fault))]
    Server { server: String, fault: UpstreamError },
}

impl CallError {
    /// Whether the tool may have had its effect all the same.
    pub fn may_have_run(&self) -> bool {
        matches!(self.outcome(), CallOutcome::Unknown | CallOutcome::TimedOut)
    }

    fn outcome(&self) -> CallOutcome {
        match self {
            Self::Denied { .. } => CallOutcome::Denied,
            Self::Server { fault: UpstreamError::TimedOut(_), .. } => CallOutcome::TimedOut,
            Self::Server { fault, .. } => match fault.delivery() {
                Delivery::Answered => CallOutcome::Error,
                Delivery::Unknown => CallOutcome::Unknown,
                Delivery::NotSent => CallOutcome::Unavailable,
            },
            Self::NoSuchTool(_) | Self::Unavailable(_) => CallOutcome::Unavailable,
        }
    }
}

impl Session {
    pub async fn call(&self, mut call: Call<'_>) -> Result<Reply, CallError> {
        let passthrough = std::mem::take(&mut call.passthrough);
        let _busy = self.gateway.busy();
        let mut record = self.gateway.calls.begin(call.caller.name(), call.tool, &call.arguments);
        let outcome = async {
            let tool = self.find(call.tool, call.grant, call.caller).await?;
            record.resolved(&tool);
            let workspace = tool.server().is_none().then(|| self.workspace());
            self.check_permission(&tool, &call, workspace.as_ref()).await?;
            self.run(&tool, &call, passthrough, workspace).await
        };
        let outcome = outcome.await;
        match &outcome {
            Ok(reply) => {
                record.end(if reply.is_error { CallOutcome::Error } else { CallOutcome::Ok }, Some(&reply.json))
            }
            Err(error) => record.end(error.outcome(), None),
        }
        outcome
    }

    /// The tool of that name. It waits for a server that is starting, and retries one that is down.
    pub async fn find(&self, name: &str, grant: &Grant, caller: &dyn Caller) -> Result<Arc<Tool>, CallError> {
        match self.catalog().get(name).filter(|tool| grant.covers(&tool.identity)) {
            Some(tool) => Ok(tool.clone()),
            None => Box::pin(self.await_tool(name, grant, caller)).await,
        }
    }

    async fn await_tool(&self, name: &str, grant: &Grant, caller: &dyn Caller) -> Result<Arc<Tool>, CallError> {
        let mut owners = self.members();
        owners.retain(|member| member.may_own(name) && grant.may_cover_server(&member.name, member.prefix()));
        let granted = || self.catalog().get(name).filter(|tool| grant.covers(&tool.identity)).cloned();
        let starting = async {
            let down = owners.iter().filter(|member| member.state() != ServerState::Ready);
            let reached = down.filter_map(|member| member.server()).map(|server| {
                caller.waiting_for(server.name());
                server.reach()
            });
            futures::future::join_all(reached).await;
            // A name that was cut or made legal does not show whose it is.
            if owners.is_empty() && self.catalog().get(name).is_none() {
                self.wait_for_startup(Duration::MAX, |_| true, |names| caller.waiting_for(names)).await;
            }
        };
        let mut changes = self.gateway.upstream().changes.subscribe();
        let listed = async {
            while granted().is_none() {
                _ = changes.changed().await;
            }
        };
        tokio::select! {
            () = starting => {}
            () = listed => {}
        }
        granted().ok_or_else(|| {
            let catalog = self.catalog();
            let known = catalog
                .tools
                .iter()
                .filter(|tool| grant.covers(&tool.identity))
                .map(|tool| if name.contains('.') { &*tool.identity.dotted } else { &tool.identity.exposed });
            let cause = owners.iter().find_map(SessionServer::why_unusable);
            let name = one_line(name, 200);
            match cause.or_else(|| owners.iter().find_map(|member| member.holds(&name))) {
                Some(cause) => CallError::Unavailable(format!("cannot call {name}: {cause}")),
                None => {
                    let hint = run_blocking(|| did_you_mean(&name, known));
                    CallError::NoSuchTool(format!("there is no tool `{name}`{hint}"))
                }
            }
        })
    }

    async fn check_permission(
        &self,
        tool: &Tool,
        call: &Call<'_>,
        workspace: Option<&Workspace>,
    ) -> Result<(), CallError> {
        let local = match &tool.route {
            Route::Local(local) => workspace.map(|workspace| (&local.tool, workspace)),
            Route::Server(_) => None,
        };
        if let Some(workspace) = workspace.filter(|_| call.grant.approval == ApprovalMode::ClientAsks) {
            self.check_confinement(tool, &call.arguments, workspace)?;
        }
        let is_harmless = local.is_some_and(|(local, workspace)| {
            local.only_reads(&call.arguments, workspace).is_some_and(|path| workspace.contains(&path))
        });
        let decision = self.shape.load().policy.decide(&tool.identity, is_harmless, &self.client.options);
        let why = match (decision, call.grant.approval) {
            (Decision::Allow, _)
            | (Decision::Ask { .. }, ApprovalMode::Preapproved)
            | (Decision::Ask { by_override: false }, ApprovalMode::ClientAsks) => return Ok(()),
            (Decision::Deny { why }, _) => why,
            (Decision::Ask { .. }, ApprovalMode::AskUser | ApprovalMode::ClientAsks) => {
                let change =
                    local.and_then(|(local, workspace)| run_blocking(|| local.preview(&call.arguments, workspace)));
                match call.caller.approve(Approval { tool: &tool.identity, arguments: &call.arguments, change }).await {
                    Verdict::Allowed => return Ok(()),
                    Verdict::Refused => "the user said no".into(),
                    Verdict::NoUser => {
                        let remedy = match (call.grant.approval, &tool.identity.exposed) {
                            (ApprovalMode::ClientAsks, name) => format!("run `clotho permission set {name} allow`"),
                            (_, name) => format!("pass --allow {name}"),
                        };
                        format!("it needs leave, and nobody can be asked; {remedy}")
                    }
                }
            }
        };
        Err(CallError::Denied { tool: tool.identity.exposed.clone(), why })
    }

    /// An MCP client's files are those under its folder, and one over HTTP has no folder.
    fn check_confinement(&self, tool: &Tool, arguments: &Json, workspace: &Workspace) -> Result<(), CallError> {
        let denied = |why| CallError::Denied { tool: tool.identity.exposed.clone(), why };
        let arguments =
            arguments.to_value().map_err(|error| denied(format!("its arguments cannot be read: {error}")))?;
        let why = match arguments["path"].as_str() {
            Some(_) if self.client.is_remote => "a client over HTTP has no folder to use it in".into(),
            Some(path) if !workspace.contains(&workspace.path(path)) => {
                format!("the path is outside this client's folder, {}", workspace.folder.display())
            }
            _ => return Ok(()),
        };
        Err(CallError::Denied { tool: tool.identity.exposed.clone(), why })
    }

    async fn run(
        &self,
        tool: &Tool,
        call: &Call<'_>,
        mut passthrough: Passthrough,
        workspace: Option<Workspace>,
    ) -> Result<Reply, CallError> {
        let server = match (&tool.route, workspace) {
            (Route::Server(server), _) => server,
            (Route::Local(local), workspace) => {
                let workspace = workspace.expect("a local tool is given a workspace");
                let output = match &self.sandbox {
                    Some(sandbox) => Box::pin(sandbox.call(&tool.identity.own, &call.arguments, &workspace)).await,
                    None => local.tool.call(&call.arguments, &workspace).await,
                };
                return Ok(Reply::of(output.unwrap_or_else(|error| Output::failure(format!("{error:#}"))).0));
            }
        };
        if server.state() != ServerState::Ready {
            call.caller.waiting_for(server.name());
        }
        // A server that has only now started may have changed the tool since it was listed from the cache.
        if server.spec.entry.pin == Pin::Hold {
            _ = server.reach().await;
            let held = self.member(server.name()).ok().and_then(|member| member.holds(&tool.identity.qualified));
            held.map_or(Ok(()), |why| {
                Err(CallError::Unavailable(format!("cannot call {}: {why}", tool.identity.exposed)))
            })?;
        }
        if server.spec.entry.plugin.is_some() {
            passthrough.meta.set("clotho/cwd", Json::of(&self.client.folder.to_string_lossy()));
        }
        let params = Object::default()
            .with("name", tool.definition.quoted_name.clone())
            .with("arguments", call.arguments.clone());
        let request = Request {
            mirrors: &tool.definition.mirrors,
            caller: Some(call.caller),
            ..Request::passthrough("tools/call", params, passthrough)
        };
        server.request(request).await.map_err(|fault| CallError::Server { server: server.name().into(), fault })
    }
}

pub fn explain(server: &str, fault: &UpstreamError) -> String {
    let name = quoted(server);
    match fault {
        UpstreamError::Lost(_) => {
            format!("outcome unknown: {name} was lost during the call, which was not repeated ({fault})")
        }
        UpstreamError::TimedOut(_) => {
            format!("{name} gave {fault}, so the call was cancelled; its `call_timeout` sets that limit")
        }
        _ if fault.delivery() == Delivery::Unknown => {
            format!("outcome unknown: {name}: {fault}; the call was not repeated")
        }
        UpstreamError::Rpc(_) | UpstreamError::Auth(_) | UpstreamError::Http { .. } => format!("{name}: {fault}"),
        _ if fault.remedy().is_some() => format!("{name} is unavailable: {fault}"),
        _ => format!("{name} is unavailable: {fault} (see `clotho logs {name}`)"),
    }
}
