//! Why a request was not sent, for the call log. It may say more than the caller is told.

use std::sync::Arc;

use clotho_shared::ToolIdentity;
use clotho_shared::wire::CallOutcome;

use super::{Access, CallError, Denial};
use crate::catalog::AppCall;
use crate::grant::Exclusion;
use crate::policy::DenyRule;
use crate::session::SessionServer;
use crate::tool::{Tool, meta_tools};

const SERVER_UNAVAILABLE: &str = "server unavailable";

pub(super) struct Cause {
    pub(super) outcome: CallOutcome,
    /// What refused it.
    pub(super) rule: Option<String>,
    /// Why it was unavailable.
    pub(super) reason: Option<&'static str>,
    /// What the name stood for, where the door did not get that far.
    pub(super) tool: Option<Arc<Tool>>,
    pub(super) server: Option<String>,
}

impl Cause {
    /// `name` is the one that was asked for.
    pub(super) fn of(error: &CallError, access: Access, name: &str) -> Self {
        let plain = Self::plain(error.outcome());
        match error {
            CallError::NoSuchTool { .. } => Self::of_unknown_tool(access, name),
            CallError::Ambiguous { .. } | CallError::AmbiguousForApps { .. } => Self::unavailable("ambiguous name"),
            CallError::Unavailable { problem, .. } => {
                Self { server: Some(problem.server().into()), ..Self::unavailable(SERVER_UNAVAILABLE) }
            }
            CallError::Held { server, .. } => {
                Self { rule: Some("pin hold".into()), server: Some(server.clone()), ..plain }
            }
            CallError::Denied { denial, .. } => Self::refused(rule_of(denial, access)),
            CallError::Server { .. } if plain.outcome == CallOutcome::Unavailable => {
                Self::unavailable(SERVER_UNAVAILABLE)
            }
            CallError::Server { .. } => plain,
        }
    }

    /// The caller is told the same for a typo as for a tool that it was not granted.
    fn of_unknown_tool(access: Access, name: &str) -> Self {
        let Access { session, grant, .. } = access;
        let refused_by = |exclusion| Self::refused(rule_of_exclusion(exclusion, access));

        let catalog = session.catalog();
        let plugin_verb = || catalog.tools.iter().find(|tool| tool.is_from_plugin && tool.identity.own == name);
        let app_tool = || match catalog.app_call(name, |server| catalog.has_app(server, |tool| grant.covers_tool(tool)))
        {
            AppCall::Tool(tool) if grant.may_call_for_app() => Some(tool),
            _ => None,
        };
        if let Some(tool) = app_tool().or_else(|| catalog.all_named(name).next()).or_else(plugin_verb) {
            let cause = match grant.exclusion_of_tool(tool) {
                Some(exclusion) => refused_by(exclusion),
                None if session.is_available(tool) => Self::unavailable("not offered by that name"),
                None => Self::unavailable(SERVER_UNAVAILABLE),
            };
            return Self { tool: Some(tool.clone()), ..cause };
        }

        if [meta_tools::PIPELINE, meta_tools::RUN_CODE].contains(&name)
            && let Some(exclusion) = grant.exclusion_of(&ToolIdentity::new(name.into(), None, name))
        {
            return refused_by(exclusion);
        }

        let servers = session.servers();
        let may_have_it =
            |server: &&SessionServer| !server.state().works() && server.may_own(name, session.client.max_name_length);
        let Some(server) = servers.iter().find(may_have_it) else { return Self::unavailable("no such tool") };
        let cause = if server.may_be_granted(grant) {
            Self::unavailable(SERVER_UNAVAILABLE)
        } else {
            refused_by(Exclusion::NotSelected)
        };
        Self { server: Some(server.name.clone()), ..cause }
    }

    fn plain(outcome: CallOutcome) -> Self {
        Self { outcome, rule: None, reason: None, tool: None, server: None }
    }

    fn refused(rule: String) -> Self {
        Self { rule: Some(rule), ..Self::plain(CallOutcome::Denied) }
    }

    fn unavailable(reason: &'static str) -> Self {
        Self { reason: Some(reason), ..Self::plain(CallOutcome::Unavailable) }
    }
}

fn rule_of(denial: &Denial, access: Access) -> String {
    match denial {
        Denial::Rule(DenyRule::Flag { selector, .. }) => format!("--deny {selector}"),
        Denial::Rule(DenyRule::Override { selector, .. }) => format!("override {selector}"),
        Denial::Rule(DenyRule::ReadOnlyMode) => "mode readonly".into(),
        Denial::NotGranted => rule_of_exclusion(Exclusion::NotSelected, access),
        Denial::UserRefused { .. } => "user refused".into(),
        Denial::NoTerminal(_) => "no terminal".into(),
        Denial::ClientCannotAsk(_) => "client cannot ask".into(),
        Denial::UnreadableArguments(_) => "unreadable arguments".into(),
        Denial::NotInJob { .. } => "not in the job's allow".into(),
        Denial::JobChangesSettings => "a job cannot change settings".into(),
        Denial::NoFolder | Denial::RootFolder | Denial::OutsideFolder(_) => "outside the client's folder".into(),
    }
}

fn rule_of_exclusion(exclusion: Exclusion, access: Access) -> String {
    let client = &access.session.client;
    let names = client.options.toolset.iter().chain(client.login_toolsets.iter().flatten());
    let toolset =
        format!("toolset {}", names.map(String::as_str).collect::<Vec<_>>().join(" + ")).trim_end().to_owned();
    match exclusion {
        Exclusion::NotSelected => toolset,
        Exclusion::Disallowed(selector) => format!("{toolset}, disallowedTools {selector}"),
        Exclusion::Builtin => "built-in not granted".into(),
        Exclusion::AppOnly => "app only".into(),
        Exclusion::NotReadOnly => "read-only".into(),
    }
}
