//! What is wrong with a session's servers and rules.

use std::collections::{BTreeSet, HashMap};

use clotho_gateway_base::error::{CommandStyle, Describe};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::{ServerEntry, Transport};
use clotho_shared::rules::ONLY_IN_PERMISSIONS;
use clotho_shared::text::did_you_mean;
use clotho_shared::wire::{SandboxStatus, ServerStatus};
use clotho_shared::{CallPattern, Selector, properties_of};

use crate::grant::Grant;
use crate::policy::Policy;
use crate::session::{ServerProblem, Session, SessionServer};
use crate::tool::meta_tools;

pub fn statuses(session: &Session) -> Vec<ServerStatus> {
    let catalog = session.catalog();
    let mut tool_counts: HashMap<&str, usize> = HashMap::new();
    for server in catalog.tools.iter().filter_map(|tool| tool.identity.server.as_deref()) {
        *tool_counts.entry(server).or_default() += 1;
    }

    let status_of = |server: &SessionServer| {
        let tools = tool_counts.get(server.name.as_str()).copied().unwrap_or_default();
        let warnings = catalog.warnings.get(&server.name).cloned().unwrap_or_default();
        status(server, tools, warnings, session.client.command_style)
    };
    session.servers().iter().map(status_of).collect()
}

/// `tools` and `warnings` are the catalog's part of the answer.
fn status(server: &SessionServer, tools: usize, warnings: Vec<String>, style: CommandStyle) -> ServerStatus {
    let has_target = |entry: &&ServerEntry| entry.command.is_some() || entry.url.is_some() || entry.plugin.is_some();
    let stdio_entry = server.entry.as_ref().filter(|entry| entry.first_transport() == Transport::Stdio);
    let mut status = ServerStatus {
        name: server.name.clone(),
        state: server.state(),
        transport: server.entry.as_ref().filter(has_target).map(ServerEntry::first_transport),
        tools: 0,
        error: server.entry_error().map(Into::into),
        pid: None,
        prefix: server.prefix().into(),
        protocol: None,
        source: server.source.display().to_string(),
        login: None,
        sandbox: stdio_entry.map(|entry| SandboxStatus::before_start(entry.sandbox.clone().unwrap_or_default())),
        variables: Default::default(),
        warnings,
    };
    let Some(running) = server.running() else { return status };

    let now = running.status();
    status.state = now.state;
    status.error = now.error.map(|error| error.describe(style));
    status.pid = now.pid;
    status.protocol = now.protocol;
    status.transport = Some(now.transport);
    status.tools = if now.state.works() { tools } else { 0 };
    status.login = running.current_login().and_then(|login| login.status());
    status.variables =
        running.variable_sources().into_iter().map(|(name, place)| (name, place.map(Into::into))).collect();
    if let (Some(sandbox), Some(enforcement)) = (&mut status.sandbox, now.enforcement) {
        sandbox.mode = enforcement.mode;
        sandbox.warnings = enforcement.warnings;
    }
    status.warnings.extend(now.warning.iter().chain(&now.listing.warnings).cloned());
    status
}

/// Why each granted server whose tools cannot be used is so.
pub fn server_problems(session: &Session, grant: &Grant) -> Vec<ServerProblem> {
    session.servers().iter().filter(|server| server.may_be_granted(grant)).filter_map(SessionServer::problem).collect()
}

/// The same, worded for the session's client.
pub fn unavailable_servers(session: &Session, grant: &Grant) -> Vec<String> {
    server_problems(session, grant).iter().map(|problem| problem.describe(session.client.command_style)).collect()
}

/// What makes the rules in force other than the user thinks: broken files, and rules with a typo.
pub fn config_errors(session: &Session) -> Vec<String> {
    let config = session.config.load_full();
    let options = &session.client.options;
    let in_flags = options.deny.iter().chain(&options.allow).filter_map(|rule| problem_in(session, rule, true));
    let in_overrides = overrides(&config.policy).filter_map(|rule| problem_in(session, rule, false));
    config.errors.iter().cloned().chain(in_flags).chain(in_overrides).collect()
}

/// The rules of a job, or of `--allow`, that no call can match.
pub fn problems_in_allow(session: &Session) -> Vec<String> {
    session.client.options.allow.iter().filter_map(|rule| problem_in(session, rule, true)).collect()
}

/// Every reason why a caller may lack a tool that it expects.
pub fn problems(session: &Session, grant: &Grant) -> Vec<String> {
    [config_errors(session), unavailable_servers(session, grant)].concat()
}

/// Problems that belong to no one server.
pub fn warnings(session: &Session) -> Vec<String> {
    let config = session.config.load_full();
    let mut warnings = config_errors(session);
    for problem in overrides(&config.policy).filter_map(|rule| problem_in(session, rule, true)) {
        if !warnings.contains(&problem) {
            warnings.push(problem);
        }
    }
    for (name, toolset) in &config.toolsets {
        for selector in toolset.selectors() {
            if let Some(typo) = typo_in(session, selector, false) {
                warnings.push(format!("in the toolset {name}, {typo}"));
            }
        }
    }
    warnings.extend(config.warnings.iter().cloned());
    warnings.extend(session.gateway.http_problem().map(|problem| problem.to_string()));
    warnings
}

/// ` (did you mean …?)`, with the tools and servers that a selector is near.
pub fn hint_for(session: &Session, selector: &Selector) -> String {
    if selector.has_arguments() {
        let effect = "in `tools` it grants nothing, and in `disallowedTools` it leaves out the whole tool";
        return format!(" ({ONLY_IN_PERMISSIONS}; {effect})");
    }
    let catalog = session.catalog();
    let servers = session.servers();
    let tool_names = catalog.tools.iter().map(|tool| tool.identity.exposed.as_str());
    let server_names = servers.iter().map(|server| server.name.as_str());
    run_blocking(|| did_you_mean(selector.as_str(), tool_names.chain(server_names)))
}

fn overrides(policy: &Policy) -> impl Iterator<Item = &CallPattern> {
    policy.files().flat_map(|permissions| permissions.tool_overrides.keys())
}

/// Says that a rule is malformed, or that no call can match it.
pub(crate) fn problem_in(session: &Session, rule: &CallPattern, is_for_this_session: bool) -> Option<String> {
    let catalog = session.catalog();
    if let Some(warning) = rule.malformed_warning() {
        let is_a_name = session.servers().iter().any(|server| server.name == rule.as_str())
            || catalog.tools.iter().any(|tool| rule.covers_every_call(&tool.identity));
        return (!is_a_name).then_some(warning);
    }
    if let Some(typo) = typo_in(session, rule.selector(), is_for_this_session) {
        return Some(format!("the rule for {typo}"));
    }
    if rule.conditions().is_empty() {
        return None;
    }

    let tools = catalog.tools.iter().filter(|tool| rule.selector().matches(&tool.identity));
    let mut known = BTreeSet::new();
    for tool in tools {
        let schema = tool.definition.input_schema.to_value_lossy();
        known.extend(properties_of(&schema).map(|(name, ..)| name.clone()));
        known.extend(tool.fixed.iter().flat_map(|fixed| fixed.names().cloned()));
    }
    let mut arguments = rule.conditions().iter().map(|condition| &condition.argument);
    let unknown = arguments.find(|argument| !known.is_empty() && !known.contains(*argument))?;
    let hint = did_you_mean(unknown, known.iter().map(String::as_str));
    Some(format!("the rule `{rule}` names the argument `{unknown}`, which none of its tools has{hint}"))
}

/// Says that a selector matches nothing. One in the config may well be meant for another
/// project's servers, so it counts only if a name is near.
pub(crate) fn typo_in(session: &Session, selector: &Selector, is_for_this_session: bool) -> Option<String> {
    let servers = session.servers();
    let mut unlisted = servers.iter().filter(|server| !server.state().works());
    let may_match = meta_tools::ALL.iter().any(|name| selector.matches_name(name))
        || session.catalog().tools.iter().any(|tool| selector.matches(&tool.identity))
        || unlisted.any(|server| selector.may_match_server(&server.name, server.prefix()));
    if may_match {
        return None;
    }
    let hint = hint_for(session, selector);
    (is_for_this_session || !hint.is_empty()).then(|| format!("`{selector}` matches no tool{hint}"))
}
