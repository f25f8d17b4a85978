//! Finding what would make a job fail, while its user is there to fix it. Nothing is called.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clotho_gateway_base::error::Describe;
use clotho_gateway_core::{CallError, Client, GatewayState, ServerProblem, Session, diagnostics, door};
use clotho_shared::blocking::run_blocking;
use clotho_shared::jobs::{lack_a_service, no_such_job};
use clotho_shared::text::one_line;
use clotho_shared::wire::{JobDescription, JobDetails, JobInfo, ServerState};
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::timeout;

use super::Scheduler;
use super::delivery::{Delivery, Sender};
use super::job::{Job, error_line};
use crate::runs::check_for_job;
use crate::workflow::Workflow;

/// What needs a server that takes longer to start is not checked.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

impl Scheduler {
    pub(crate) async fn list(&self, is_thorough: bool) -> Result<Vec<JobInfo>> {
        let jobs = run_blocking(|| self.snapshot())?;
        Ok(join_all(jobs.into_iter().map(|(info, job)| self.inspect(info, job, is_thorough))).await)
    }

    pub(crate) async fn show(&self, name: &str) -> Result<JobDetails> {
        let (info, job) = self.find(name)?;
        let output = run_blocking(|| self.store.output(name))?;
        Ok(JobDetails { job: self.inspect(info, job, true).await, output })
    }

    pub(crate) async fn describe_fully(&self, name: &str, is_thorough: bool) -> Result<JobDescription> {
        let (info, job) = self.find(name)?;
        let definition = job.as_ref().map(|job| run_blocking(|| job.definition(info.next.as_deref())));
        let lacks_service = run_blocking(|| lack_a_service(std::slice::from_ref(&info), &self.home));
        Ok(JobDescription { job: self.inspect(info, job, is_thorough).await, definition, lacks_service })
    }

    fn find(&self, name: &str) -> Result<(JobInfo, Option<Arc<Job>>)> {
        let mut jobs = run_blocking(|| self.snapshot())?;
        let Some(position) = jobs.iter().position(|(info, _)| info.name == name) else {
            return Err(no_such_job(name, jobs.iter().map(|(info, _)| info.name.as_str())).into());
        };
        Ok(jobs.swap_remove(position))
    }

    async fn inspect(&self, mut info: JobInfo, job: Option<Arc<Job>>, is_thorough: bool) -> JobInfo {
        let Some(job) = job else { return info };
        info.needs_login = shared_servers_needing_login(&self.gateway, &job);

        let checks = async {
            let workflow = run_blocking(|| job.load())?.workflow;
            if is_thorough {
                let checks = Box::pin(check_in_session(&self.gateway, &job, workflow, &mut info));
                timeout(CHECK_TIMEOUT, checks).await.unwrap_or(Ok(()))?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = checks.await {
            info.error.get_or_insert(error_line(&format!("{error:#}")));
        }
        info
    }
}

/// This needs no session, so it starts no server.
fn shared_servers_needing_login(gateway: &GatewayState, job: &Job) -> Vec<String> {
    let grant = job.server_tools();
    let mut names = Vec::new();
    for server in gateway.pool.servers().iter().filter(|server| server.spec.is_home) {
        let prefix = server.spec.entry.tool_prefix.as_deref().unwrap_or(server.name());
        if server.state() == ServerState::NeedsAuth && grant.may_cover_server(server.name(), prefix) {
            names.push(server.name().to_owned());
        }
    }
    names.sort();
    names.dedup();
    names
}

async fn check_in_session(
    gateway: &Arc<GatewayState>,
    job: &Job,
    workflow: Workflow,
    info: &mut JobInfo,
) -> Result<()> {
    let today = run_blocking(|| job.schedule.date(Timestamp::now()));
    let session = Session::open(gateway, job.client(gateway, today)).await?;
    check_servers(&session, job, info).await;
    // The rest would only say again that a server is unavailable.
    if !info.needs_login.is_empty() {
        return Ok(());
    }

    let workflow = check_for_job(&session, &info.name, workflow).await?;
    info.warnings.extend(workflow.steps_outside_allow(&session));
    info.warnings.extend(diagnostics::problems_in_allow(&session));
    info.warnings.extend(check_model_without_environment(&session, &workflow).await);
    info.warnings.extend(workflow.warnings);

    let sender = Sender::new(&session, None);
    for delivery in &job.deliveries {
        if let Some(problem) = delivery_problem(&sender, delivery).await {
            let warning = job.error_at(delivery.target(), format!("this delivery fails, since {problem}"));
            info.warnings.push(warning.to_string());
        }
    }
    Ok(())
}

async fn delivery_problem(sender: &Sender<'_>, delivery: &Delivery) -> Option<String> {
    let Delivery::Tool { tool: name, arguments } = delivery else { return None };
    let schema = match door::check_tool_name(sender.access(), &name.value).await {
        Ok(tool) => tool.definition.input_schema.to_value_lossy(),
        Err(error @ (CallError::NoSuchTool { .. } | CallError::Ambiguous { .. })) => return Some(error.to_string()),
        Err(_) => return None,
    };
    let mut required = schema["required"].as_array()?.iter().filter_map(Value::as_str);
    let missing = required.find(|name| arguments.get(name).is_none())?;
    Some(format!("its `arguments` lack `{}`", one_line(missing, 80)))
}

async fn check_servers(session: &Session, job: &Job, info: &mut JobInfo) {
    let grant = job.server_tools();
    session.wait_for_startup(CHECK_TIMEOUT / 2, |server| server.may_be_granted(&grant), |_| {}).await;

    for server in session.servers().iter().filter(|server| server.may_be_granted(&grant)) {
        match server.problem() {
            None | Some(ServerProblem::Starting { .. }) => {}
            Some(_) if info.needs_login.contains(&server.name) => {}
            Some(_) if server.state() == ServerState::NeedsAuth => info.needs_login.push(server.name.clone()),
            Some(problem) => info.warnings.push(problem.describe(session.client.command_style)),
        }
    }
}

/// A daemon that a shell started has that shell's keys, so the job would work until the next reboot.
async fn check_model_without_environment(session: &Session, workflow: &Workflow) -> Option<String> {
    let mut client = Client { env: Arc::default(), ..session.client.clone() };
    client.options.no_mcp = true;
    client.options.sandbox = false;
    let bare = Session::open(&session.gateway, client).await.ok()?;

    let error = run_blocking(|| workflow.check_models(&bare)).err()?;
    Some(format!("its model works only with the daemon's present environment, which a service lacks: {error:#}"))
}
