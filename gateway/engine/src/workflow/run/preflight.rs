//! Checking a workflow's tools and models before its first step.

use std::time::Duration;

use anyhow::{Result, bail};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::error::Describe;
use clotho_gateway_core::active_runs::Owner;
use clotho_gateway_core::{Access, CallError, Session, SessionServer, diagnostics, door, meta_tools};
use clotho_shared::text::quoted;
use clotho_shared::yaml::{Findings, Spanned};
use clotho_shared::{Selector, UsageError};

use super::agent_step::{grant_of, model_for};
use crate::pipeline::Pipeline;
use crate::workflow::Host;
use crate::workflow::definition::document::{Step, Text};
use crate::workflow::definition::load::Workflow;

/// Waits for the servers that the workflow names, and returns the warnings.
pub(crate) async fn preflight(
    workflow: &Workflow,
    session: &Session,
    host: &dyn Host,
    owner: &Owner,
) -> Result<Vec<String>> {
    let caller = &*host.caller("flow".into(), None);
    let mut errors = Vec::new();
    let mut warnings = Vec::new();
    let mut is_a_server_down = false;
    for workflow in workflow.with_includes() {
        let findings = Findings::new(&workflow.path);
        let mut preflight = Preflight { workflow, session, host, owner, caller, findings, is_a_server_down: false };
        preflight.check_agents().await;
        for step in workflow.document.all_steps() {
            preflight.check_tools(step).await;
            preflight.check_models(step).await;
        }

        is_a_server_down |= preflight.is_a_server_down;
        errors.append(&mut preflight.findings.errors);
        warnings.append(&mut preflight.findings.warnings);
    }

    if errors.is_empty() {
        return Ok(warnings);
    }
    if is_a_server_down {
        bail!(errors.join("\n"));
    }
    bail!(UsageError(errors.join("\n")))
}

struct Preflight<'a> {
    workflow: &'a Workflow,
    session: &'a Session,
    host: &'a dyn Host,
    owner: &'a Owner,
    caller: &'a dyn Caller,
    findings: Findings<'a>,
    is_a_server_down: bool,
}

impl Preflight<'_> {
    async fn check_agents(&mut self) {
        for (name, agent) in &self.workflow.document.agents {
            for selector in agent.value.tools.iter().flatten() {
                self.check_granted(name, selector).await;
            }
            for selector in &agent.value.disallowed_tools {
                self.check_disallowed(name, selector).await;
            }
        }
    }

    async fn check_granted(&mut self, agent: &str, at: &Spanned<Selector>) {
        let selector = &at.value;
        let servers = self.wait_for_servers(selector).await;
        let names_a_server = servers.iter().any(|server| server.name == selector.as_str() && server.state().works());
        if names_a_server || self.matches_a_tool(selector) {
            return;
        }

        let unknown = if self.workflow.is_job_prompt {
            format!("no tool matches `{selector}` in `allow`")
        } else {
            format!("agent {agent:?} references unknown tool {:?}", selector.as_str())
        };
        let style = self.session.client.command_style;
        match servers.iter().find_map(|server| Some((server, server.why_unusable()?.describe(style)))) {
            Some((server, cause)) if self.handles_failure_of(server) => {
                self.findings.warn(at, format!("agent {agent:?} lacks {selector}, since {cause}"));
            }
            Some((_, cause)) => {
                self.is_a_server_down = true;
                self.findings.error(at, format!("{cause}; so {unknown}"));
            }
            None => self.findings.error(at, unknown + &diagnostics::hint_for(self.session, selector)),
        }
    }

    async fn check_disallowed(&mut self, agent: &str, at: &Spanned<Selector>) {
        let selector = &at.value;
        let servers = self.wait_for_servers(selector).await;
        if servers.iter().all(|server| server.state().works()) && !self.matches_a_tool(selector) {
            let hint = diagnostics::hint_for(self.session, selector);
            self.findings.warn(at, format!("agent {agent:?} disallows unknown tool {:?}{hint}", selector.as_str()));
        }
    }

    /// A server that is down is not an error in the file. Its step fails when it runs.
    async fn check_tools(&mut self, step: &Step) {
        let grant = &grant_of(None);
        let access = Access { session: self.session, grant, caller: self.caller };
        if let Some(name) = &step.tool {
            match door::check_tool_name(access, &name.value).await {
                Err(error @ (CallError::NoSuchTool { .. } | CallError::Ambiguous { .. })) => {
                    let message = format!("step {:?} references unknown tool {:?}: {error}", step.id.value, name.value);
                    self.findings.error(name, message);
                }
                // Its user would learn of this only after leaving. It is no error, since the step may not run.
                Ok(tool) if *self.owner == Owner::Daemon && self.session.always_asks(&tool.identity) => {
                    let tool = quoted(&tool.identity.exposed);
                    let message =
                        format!("{tool} needs permission, and a detached run cannot ask. Pass --allow {tool}.");
                    self.findings.warn(name, message);
                }
                _ => {}
            }
        }
        if let Some(script) = &step.pipe
            && let Err(error) = Pipeline::new(access).check(&script.value).await
            && diagnostics::unavailable_servers(self.session, grant).is_empty()
        {
            self.findings.error(script, format!("in this pipeline, {error}"));
        }
    }

    async fn check_models(&mut self, step: &Step) {
        if step.uses_model() {
            self.check_model(&step.id, step.agent.as_ref(), Some(step)).await;
        }
        if let Some(repetition) = &step.repetition
            && let Some(judge) = &repetition.value.until_agent
        {
            self.check_model(&step.id, Some(judge), None).await;
        }
    }

    /// A judge has no `step`, since the step's own model settings do not apply to it.
    async fn check_model(&mut self, at: &Text, agent: Option<&Text>, step: Option<&Step>) {
        let agent = agent.map(|name| &self.workflow.document.agents[&name.value].value);
        if let Err(error) = model_for(self.session, self.host.model_options(), self.workflow, agent, step) {
            let message = format!("{error:#}");
            let is_reported = self.findings.errors.iter().any(|reported| reported.ends_with(&message));
            if !is_reported {
                self.findings.error(at, message);
            }
        }

        if let Err(error) = self.session.wait_for_required(&grant_of(agent), self.caller).await {
            self.is_a_server_down = true;
            self.findings.error(at, error);
        }
    }

    /// Returns the servers whose tools the selector may match, once each has started or failed.
    async fn wait_for_servers(&self, selector: &Selector) -> Vec<SessionServer> {
        let is_builtin = self.session.catalog().get(selector.as_str()).is_some_and(|tool| tool.is_builtin());
        let may_match =
            |server: &SessionServer| !is_builtin && selector.may_match_server(&server.name, server.prefix());
        self.session.wait_for_startup(Duration::MAX, may_match, |names| self.caller.waiting_for(names)).await;
        self.session.servers().iter().filter(|server| may_match(server)).cloned().collect()
    }

    fn matches_a_tool(&self, selector: &Selector) -> bool {
        let catalog = self.session.catalog();
        [meta_tools::PIPELINE, meta_tools::RUN_CODE].iter().any(|name| selector.matches_name(name))
            || catalog.tools.iter().any(|tool| selector.matches(&tool.identity) && self.session.is_available(tool))
    }

    /// Whether a step that calls this server has an `onError`.
    fn handles_failure_of(&self, server: &SessionServer) -> bool {
        let guarded_steps = self.workflow.document.all_steps().filter(|step| step.on_error.is_some());
        let mut tools = guarded_steps.filter_map(|step| step.tool.as_ref());
        tools.any(|tool| server.may_own(&tool.value, self.session.client.max_name_length))
    }
}
