//! The `_clotho/*` requests about the daemon, its servers and their tools.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clotho_gateway_core::{ApprovalMode, Call, Grant, STARTUP_TIMEOUT, Session, from_pairs};
use clotho_gateway_engine::pipeline::{self, Pipeline};
use clotho_shared::json::Json;
use clotho_shared::wire::*;
use clotho_shared::{VERSION, bail_usage};

use super::AcpConnection;
use super::observer::AcpCaller;

const DEFAULT_SEARCH_LIMIT: usize = 10;

impl AcpConnection {
    pub(super) fn status(&self) -> Status {
        let (daemon, servers) = (&self.daemon, self.daemon.gateway.pool.servers());
        Status {
            pid: std::process::id(),
            version: VERSION.into(),
            home: daemon.home.path().into(),
            uptime_seconds: daemon.started.elapsed().as_secs(),
            sessions: daemon.gateway.sessions().len(),
            http: daemon.http.lock().map(|address| format!("http://{address}/mcp")),
            servers: servers.len(),
            servers_working: servers.iter().filter(|server| server.state().works()).count(),
        }
    }

    pub(super) fn stop(&self, request: &Stop) -> Stopping {
        let stopping = !request.only_if_idle || self.daemon.gateway.is_idle();
        if stopping {
            self.daemon.stop.cancel();
        }
        Stopping { stopping }
    }

    pub(super) async fn reload(&self) -> Result<Done> {
        self.daemon.gateway.refresh(true).await;
        match self.daemon.gateway.own.load().problems.as_slice() {
            [] => Ok(Done {}),
            problems => bail_usage!("{}", problems.join("\n")),
        }
    }

    pub(super) async fn list_servers(&self, request: ListServers) -> Result<Servers> {
        let session = self.session().await?;
        let time_limit = Duration::try_from_secs_f64(request.wait_seconds).unwrap_or(Duration::MAX);
        if !time_limit.is_zero() {
            session
                .wait_for_startup(
                    time_limit,
                    |member| request.wait_for.as_ref().is_none_or(|name| *name == member.name),
                    |names| self.waiting_for(names),
                )
                .await;
        }
        Ok(Servers { servers: session.statuses(), warnings: session.warnings() })
    }

    pub(super) async fn restart_servers(&self, request: RestartServers) -> Result<Done> {
        let session = self.session().await?;
        let members = request
            .name
            .map_or_else(|| Ok(session.members()), |name| session.member(&name).map(|member| vec![member]))?;
        members
            .iter()
            .filter_map(|member| member.server())
            .for_each(|server| server.restart(Some(self.client.env.clone())));
        Ok(Done {})
    }

    pub(super) async fn list_tools(&self, request: ListTools) -> Result<Tools> {
        let session = self.session().await?;
        if request.wait {
            session.wait_for_startup(STARTUP_TIMEOUT, |_| true, |names| self.waiting_for(names)).await;
        }
        let catalog = session.catalog();
        let (found, limit): (Vec<_>, _) = match &request.query {
            Some(query) => (catalog.search(query).collect(), DEFAULT_SEARCH_LIMIT),
            None => (catalog.tools.iter().collect(), usize::MAX),
        };
        let tools = found
            .into_iter()
            .filter(|tool| tool.is_available())
            .take(request.limit.unwrap_or(limit))
            .map(|tool| tool.info());
        let missing = session
            .config_errors()
            .into_iter()
            .chain(session.missing(&Grant::all(ApprovalMode::Preapproved)))
            .collect();
        Ok(Tools { tools: tools.collect(), missing })
    }

    pub(super) async fn review_tools(&self, request: ReviewTools) -> Result<ToolChanges> {
        let session = self.session().await?;
        let is_meant = |name: &str| request.server.as_ref().is_none_or(|server| server == name);
        request.server.iter().try_for_each(|name| session.member(name).map(drop))?;
        session
            .wait_for_startup(STARTUP_TIMEOUT, |member| is_meant(&member.name), |names| self.waiting_for(names))
            .await;
        let mut changes = Vec::new();
        for server in session
            .members()
            .iter()
            .filter(|member| is_meant(&member.name))
            .filter_map(|member| member.server().cloned())
        {
            let (listing, others) = (server.status().listing, session.gateway.pool.servers());
            changes.extend(listing.changes.iter().cloned());
            if request.approve && !listing.changes.is_empty() {
                tokio::task::spawn_blocking(move || server.approve(&others)).await??;
            }
        }
        Ok(ToolChanges { changes })
    }

    pub(super) async fn call_tool(self: &Arc<Self>, request: CallTool) -> Result<CallResult> {
        let (session, grant, caller) =
            (self.session().await?, &Grant::all(ApprovalMode::Preapproved), &AcpCaller::direct(self));
        self.warn_of_config_errors(session);
        let call = async {
            let arguments = match request.arguments {
                Arguments::Pairs(pairs) if pairs.is_empty() => Json::EMPTY_OBJECT,
                Arguments::Pairs(pairs) => from_pairs(
                    &pairs,
                    &session.find(&request.tool, grant, caller).await?.definition.input_schema.to_value_lossy(),
                )?,
                Arguments::Json(text) => match Json::parse(text) {
                    Ok(json) if json.is_object() => json,
                    Ok(_) => bail_usage!(r#"the arguments must be a JSON object, such as {{"path": "."}}"#),
                    Err(error) => bail_usage!("the arguments are not valid JSON: {error}"),
                },
            };
            Ok(CallResult {
                json: session
                    .call(Call { tool: &request.tool, arguments, caller, grant, passthrough: Default::default() })
                    .await?
                    .json
                    .to_string(),
            })
        };
        let limit = request
            .timeout_seconds
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .unwrap_or(Duration::MAX);
        let late =
            |_| anyhow!("{} timed out after {}, and was cancelled", request.tool, humantime::format_duration(limit));
        clotho_gateway_base::timeouts::timeout(limit, call).await.map_err(late)?
    }

    pub(super) async fn run_pipeline(self: &Arc<Self>, request: RunPipeline) -> Result<CallResult> {
        let (session, grant, caller) =
            (self.session().await?, &Grant::all(ApprovalMode::Preapproved), &AcpCaller::direct(self));
        self.warn_of_config_errors(session);
        let limit = request.timeout_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let outcome = Pipeline { session, grant, caller }.run(&request.script, Json::NULL, limit).await;
        Ok(CallResult { json: outcome.to_json().to_string() })
    }

    pub(super) async fn list_verbs(&self, request: ListVerbs) -> Result<Verbs> {
        let (session, grant) = (self.session().await?, &Grant::all(ApprovalMode::Preapproved));
        session.wait_for_startup(STARTUP_TIMEOUT, |_| true, |names| self.waiting_for(names)).await;
        let verbs = pipeline::verbs(session, grant, request.query.as_deref());
        Ok(Verbs { verbs, missing: [session.config_errors(), session.missing(grant)].concat() })
    }

    pub(super) async fn list_calls(&self, request: ListCalls) -> Result<Calls> {
        let log = self.daemon.gateway.calls.clone();
        Ok(Calls { calls: tokio::task::spawn_blocking(move || log.latest(request.limit)).await? })
    }

    pub(super) async fn list_offers(&self, request: ListOffers) -> Result<Offers> {
        let session = self.session().await?;
        if request.wait {
            session.wait_for_startup(STARTUP_TIMEOUT, |_| true, |names| self.waiting_for(names)).await;
        }
        Ok(session.offers())
    }

    pub(super) async fn read_resource(self: &Arc<Self>, request: ReadResource) -> Result<CallResult> {
        let read = self.session().await?.read_resource(&request.server, &request.uri, &AcpCaller::direct(self)).await?;
        Ok(CallResult { json: read.to_string() })
    }

    pub(super) fn warn_of_config_errors(&self, session: &Session) {
        session.config_errors().into_iter().for_each(|fault| self.notice(NoticeKind::Warning, fault));
    }

    pub(super) fn waiting_for(&self, servers: &str) {
        self.notice(NoticeKind::Progress, format!("waiting for {servers}"));
    }
}
