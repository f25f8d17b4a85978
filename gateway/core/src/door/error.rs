//! Why a request has no result.

use std::path::PathBuf;

use clotho_gateway_base::error::{Delivery, Describe, Remedy, display_with_remedy};
use clotho_gateway_upstream::{Server, UpstreamError};
use clotho_shared::text::quoted;
use clotho_shared::wire::CallOutcome;

use crate::policy::DenyRule;
use crate::session::ServerProblem;

#[derive(Debug)]
pub enum CallError {
    NoSuchTool {
        name: String,
        hint: String,
    },
    /// Several tools go by the name. `candidates` are their exposed names.
    Ambiguous {
        name: String,
        candidates: Vec<String>,
    },
    /// An app has called a tool by its server's own name for it, and several servers with apps have that name.
    AmbiguousForApps {
        name: String,
        servers: Vec<String>,
    },
    /// There may be such a tool, prompt or resource, but its server cannot be used.
    Unavailable {
        tool: Option<String>,
        problem: Box<ServerProblem>,
    },
    /// The tool is new or has changed, and waits for approval.
    Held {
        tool: String,
        server: String,
    },
    /// `subject` is the tool's name or, for a prompt or a resource, its server's.
    Denied {
        subject: String,
        is_tool: bool,
        denial: Denial,
    },
    Server {
        server: String,
        error: UpstreamError,
    },
}

#[derive(Debug)]
pub enum Denial {
    Rule(DenyRule),
    NotGranted,
    /// `message` is what the user said besides no.
    UserRefused {
        message: Option<String>,
    },
    NoTerminal(Box<PermissionNeeded>),
    ClientCannotAsk(Box<PermissionNeeded>),
    UnreadableArguments(String),
    NoFolder,
    RootFolder,
    OutsideFolder(PathBuf),
    /// `rules` would allow it, in the job's `file`.
    NotInJob {
        rules: Vec<String>,
        file: PathBuf,
    },
    JobChangesSettings,
}

/// A call that needs permission, with no user to ask.
#[derive(Debug)]
pub struct PermissionNeeded {
    /// Why the call needs permission, where that may be a surprise.
    pub(super) reason: Option<String>,
    /// What to allow, where the whole tool would be the wrong advice.
    pub(super) rule_to_allow: Option<String>,
}

impl PermissionNeeded {
    fn selector(&self, subject: &str) -> String {
        self.rule_to_allow.as_deref().unwrap_or(subject).into()
    }

    fn describe(&self, subject: &str, obstacle: &str) -> String {
        let reason = self.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("{subject} needs permission, and {obstacle}{reason}")
    }
}

impl CallError {
    pub(super) fn denied(tool: &str, denial: Denial) -> Self {
        Self::Denied { subject: tool.into(), is_tool: true, denial }
    }

    pub(super) fn item_denied(server: &str, denial: Denial) -> Self {
        Self::Denied { subject: server.into(), is_tool: false, denial }
    }

    pub(super) fn from_server(server: &Server, error: UpstreamError) -> Self {
        Self::Server { server: server.name().into(), error }
    }

    /// Whether the request may have had its effect all the same.
    pub fn may_have_run(&self) -> bool {
        matches!(self, Self::Server { error, .. } if error.delivery() == Delivery::Unknown)
    }

    pub(super) fn outcome(&self) -> CallOutcome {
        match self {
            Self::Denied { .. } => CallOutcome::Denied,
            Self::Server { error, .. } => Self::outcome_of(error),
            Self::NoSuchTool { .. }
            | Self::Ambiguous { .. }
            | Self::AmbiguousForApps { .. }
            | Self::Unavailable { .. }
            | Self::Held { .. } => CallOutcome::Unavailable,
        }
    }

    pub(super) fn outcome_of(error: &UpstreamError) -> CallOutcome {
        match (error, error.delivery()) {
            (UpstreamError::TimedOut(_), _) => CallOutcome::TimedOut,
            (_, Delivery::Answered) => CallOutcome::Error,
            (_, Delivery::Unknown) => CallOutcome::Unknown,
            (_, Delivery::NotSent) => CallOutcome::Unavailable,
        }
    }
}

impl Describe for CallError {
    fn cause(&self) -> String {
        match self {
            Self::NoSuchTool { name, hint } => format!("there is no tool `{name}`{hint}"),
            Self::Ambiguous { name, candidates } => {
                format!("more than one tool goes by `{name}`; write {}", candidates.join(" or "))
            }
            Self::AmbiguousForApps { name, servers } => format!(
                "the servers {} have apps and a tool `{name}`, and an app's call does not say which is meant; connect \
                 this client once for each, with `clotho mcp serve --toolset NAME`",
                servers.join(" and ")
            ),
            Self::Unavailable { tool: Some(tool), problem } => format!("cannot call {tool}: {}", problem.cause()),
            Self::Unavailable { tool: None, problem } => problem.cause(),
            Self::Held { tool, .. } => format!("cannot call {tool}: it is new or has changed, and is held"),
            Self::Denied { subject, is_tool, denial } => describe_denial(subject, *is_tool, denial),
            Self::Server { server, error } => describe_server_error(&quoted(server), error),
        }
    }

    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::NoSuchTool { .. } | Self::Ambiguous { .. } | Self::AmbiguousForApps { .. } => None,
            Self::Unavailable { problem, .. } => problem.remedy(),
            Self::Held { server, .. } => Some(Remedy::ApproveTools { server: server.clone() }),
            Self::Denied { subject, denial, .. } => match denial {
                Denial::Rule(DenyRule::ReadOnlyMode) => Some(Remedy::PassAllow { selector: subject.clone() }),
                Denial::NoTerminal(needed) => Some(Remedy::PassAllow { selector: needed.selector(subject) }),
                Denial::NotInJob { rules, file } => {
                    Some(Remedy::AllowInJob { rules: rules.clone(), file: file.clone() })
                }
                Denial::ClientCannotAsk(needed) if needed.reason.is_none() || needed.rule_to_allow.is_some() => {
                    Some(Remedy::SetPermission { selector: needed.selector(subject) })
                }
                _ => None,
            },
            Self::Server { server, error } => {
                let is_down = error.delivery() == Delivery::NotSent && !matches!(error, UpstreamError::Auth(_));
                error.remedy().or_else(|| is_down.then(|| Remedy::ReadLog { server: server.clone() }))
            }
        }
    }
}

display_with_remedy!(CallError);

impl std::error::Error for CallError {}

fn describe_denial(subject: &str, is_tool: bool, denial: &Denial) -> String {
    let reason = match denial {
        Denial::NoTerminal(needed) => return needed.describe(subject, "there is no terminal to ask on"),
        Denial::ClientCannotAsk(needed) => return needed.describe(subject, "this client has no user to ask"),
        Denial::Rule(DenyRule::Flag { selector, doubt }) => refuses(&format!("--deny {selector}"), *doubt),
        Denial::Rule(DenyRule::Override { selector, doubt }) => {
            refuses(&format!("the override `{selector}` in the config's permissions"), *doubt)
        }
        Denial::Rule(DenyRule::ReadOnlyMode) => "the permission mode is readonly".into(),
        Denial::NotGranted => "the toolset does not name the whole server".into(),
        Denial::UserRefused { message: None } => "the user said no".into(),
        Denial::UserRefused { message: Some(message) } => format!("the user said no, and added: {message}"),
        Denial::UnreadableArguments(error) => format!("its arguments cannot be read: {error}"),
        Denial::NotInJob { .. } => "the job's `allow` does not cover it".into(),
        Denial::JobChangesSettings => "a job cannot change clotho's jobs or settings".into(),
        Denial::NoFolder => {
            "a client over HTTP has no folder to use it in; use a token from `clotho token --toolflow DIR`".into()
        }
        Denial::RootFolder => {
            "this client's folder is /, which holds every file; add --project DIR to its `clotho mcp serve`".into()
        }
        Denial::OutsideFolder(folder) => format!("the path is outside this client's folder, {}", folder.display()),
    };
    if is_tool {
        format!("{subject} was not run: {reason}")
    } else {
        format!("nothing was sent to {subject}: {reason}")
    }
}

fn refuses(rule: &str, doubt: Option<&str>) -> String {
    match doubt {
        Some(doubt) => format!("{rule} refuses it, since it may match: {doubt}"),
        None => format!("{rule} refuses it"),
    }
}

fn describe_server_error(server: &str, error: &UpstreamError) -> String {
    let cause = error.cause();
    match (error, error.delivery()) {
        (UpstreamError::Lost(_), _) => {
            format!("outcome unknown: {server} was lost during the call, which was not repeated ({cause})")
        }
        (UpstreamError::TimedOut(_), _) => {
            format!("{server} gave {cause}, so the call was cancelled; its `call_timeout` sets that limit")
        }
        (_, Delivery::Unknown) => format!("outcome unknown: {server}: {cause}; the call was not repeated"),
        (UpstreamError::Auth(_), _) | (_, Delivery::Answered) => format!("{server}: {cause}"),
        (_, Delivery::NotSent) => format!("{server} is unavailable: {}", error.summary()),
    }
}
