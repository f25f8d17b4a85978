//! Checking a workflow's tools and models before its first step.

use std::time::Duration;

use anyhow::{Result, bail};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_core::{Access, CallError, Session, SessionServer, diagnostics, door, meta_tools};
use clotho_shared::yaml::{Findings, Spanned};
use clotho_shared::{Selector, UsageError};

use super::Host;
use super::document::Step;
use super::load::Workflow;
use super::work::{grant_of, model_for};
use crate::pipeline::Pipeline;

/// Waits for the servers that it names, and returns the warnings.
pub(super) async fn preflight(workflow: &Workflow, session: &Session, host: &dyn Host) -> Result<Vec<String>> {
    let caller = &*host.caller("flow".into());
    let (mut errors, mut warnings, mut is_a_server_down) = (Vec::new(), Vec::new(), false);
    for workflow in workflow.family() {
        let mut check = Preflight {
            workflow,
            session,
            host,
            caller,
            findings: Findings::new(&workflow.path),
            is_a_server_down: false,
        };
        check.agents().await;
        for step in workflow.document.all_steps() {
            check.step(step).await;
        }
        is_a_server_down |= check.is_a_server_down;
        errors.append(&mut check.findings.errors);
        warnings.append(&mut check.findings.warnings);
    }
    match errors.join("\n") {
        errors if errors.is_empty() => Ok(warnings),
        errors if is_a_server_down => bail!(errors),
        errors => bail!(UsageError(errors)),
    }
}

struct Preflight<'a> {
    workflow: &'a Workflow,
    session: &'a Session,
    host: &'a dyn Host,
    caller: &'a dyn Caller,
    findings: Findings<'a>,
    is_a_server_down: bool,
}

impl Preflight<'_> {
    async fn agents(&mut self) {
        for (name, agent) in &self.workflow.document.agents {
            for selector in agent.value.tools.iter().flatten() {
                self.granted(name, selector).await;
            }
            for selector in &agent.value.disallowed_tools {
                let owners = self.owners(&selector.value).await;
                if owners.iter().all(|owner| owner.state().works()) && !self.picks_a_tool(&selector.value) {
                    let hint = diagnostics::hint_for(self.session, &selector.value);
                    self.findings.warn(
                        selector,
                        format!("agent {name:?} disallows unknown tool {:?}{hint}", selector.value.as_str()),
                    );
                }
            }
        }
    }

    async fn granted(&mut self, agent: &str, at: &Spanned<Selector>) {
        let (selector, owners) = (&at.value, self.owners(&at.value).await);
        if self.picks_a_tool(selector)
            || owners.iter().any(|owner| owner.name == selector.as_str() && owner.state().works())
        {
            return;
        }
        let unknown = format!("agent {agent:?} references unknown tool {:?}", selector.as_str());
        match owners.iter().find_map(|owner| Some((owner, owner.why_unusable()?))) {
            Some((owner, cause)) if self.expects_failure_of(owner) => {
                self.findings.warn(at, format!("agent {agent:?} lacks {selector}, since {cause}"))
            }
            Some((_, cause)) => {
                self.is_a_server_down = true;
                self.findings.error(at, format!("{cause}; so {unknown}"));
            }
            None => self.findings.error(at, unknown + &diagnostics::hint_for(self.session, selector)),
        }
    }

    /// A server that is down is no fault of the file's: the step fails when its time comes.
    async fn step(&mut self, step: &Step) {
        let (session, caller, id, grant) = (self.session, self.caller, &step.id.value, &grant_of(None));
        let access = Access { session, grant, caller };
        if let Some(tool) = &step.tool
            && let Err(problem @ (CallError::NoSuchTool { .. } | CallError::Ambiguous { .. })) =
                door::find_tool(access, &tool.value).await
        {
            self.findings.error(tool, format!("step {id:?} references unknown tool {:?}: {problem}", tool.value));
        }
        if let Some(script) = &step.pipe
            && let Err(slip) = Pipeline::new(access).check(&script.value).await
            && diagnostics::unavailable_servers(session, grant).is_empty()
        {
            self.findings.error(script, format!("in this pipeline, {slip}"));
        }
        let judge = step.repetition.as_ref().and_then(|repetition| repetition.value.until_agent.as_ref());
        let own = step.asks_a_model().then_some((step.agent.as_ref(), Some(step)));
        for (agent, step_itself) in own.into_iter().chain(judge.map(|judge| (Some(judge), None))) {
            let agent = agent.map(|name| &self.workflow.document.agents[&name.value].value);
            if let Err(error) = model_for(session, self.host, self.workflow, agent, step_itself) {
                let problem = format!("{error:#}");
                if !self.findings.errors.iter().any(|known| known.ends_with(&problem)) {
                    self.findings.error(&step.id, problem);
                }
            }
            let grant = grant_of(agent);
            if let Err(problem) = session.wait_for_required(&grant, caller).await {
                self.is_a_server_down = true;
                self.findings.error(&step.id, problem);
            }
        }
    }

    /// The servers whose tools it may pick, once they have started or failed to.
    async fn owners(&self, selector: &Selector) -> Vec<SessionServer> {
        let is_built_in = self.session.catalog().get(selector.as_str()).is_some_and(|tool| tool.is_builtin());
        let may_own = |member: &SessionServer| !is_built_in && selector.may_match_server(&member.name, member.prefix());
        self.session.wait_for_startup(Duration::MAX, may_own, |names| self.caller.waiting_for(names)).await;
        self.session.servers().iter().filter(|server| may_own(server)).cloned().collect()
    }

    fn picks_a_tool(&self, selector: &Selector) -> bool {
        selector.matches_name(meta_tools::PIPELINE)
            || self
                .session
                .catalog()
                .tools
                .iter()
                .any(|tool| selector.matches(&tool.identity) && self.session.is_available(tool))
    }

    fn expects_failure_of(&self, server: &SessionServer) -> bool {
        let mut guarded = self.workflow.document.all_steps().filter(|step| step.on_error.is_some());
        guarded.any(|step| {
            step.tool.as_ref().is_some_and(|tool| server.may_own(&tool.value, self.session.client.max_name_length))
        })
    }
}
