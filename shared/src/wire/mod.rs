//! What travels over the daemon's socket: one hello line, then ACP or MCP.

mod background;
mod call_history;
mod calls;
mod chats;
mod code;
mod daemon;
mod dashboard;
mod drafts;
mod embeddings;
mod hello;
mod install;
mod jobs;
mod logins;
mod methods;
mod permissions;
mod pipelines;
mod run_views;
mod runs;
mod secrets;
mod server_edits;
mod server_health;
mod servers;
mod session_options;
mod skills;
mod status;
mod tokens;
mod tool_changes;
mod tool_pages;
mod tool_rules;
mod tools;
mod toolsets;
mod undo;
mod uninstall;
mod usage;
mod workflows;

pub use background::{BackgroundInfo, BackgroundList, ListBackground};
pub use call_history::*;
pub use calls::{CallFilter, CallOutcome, CallRecord, CallSource, CallTarget, Calls, ListCalls, LogPosition, Skipped};
pub use chats::*;
pub use code::*;
pub use daemon::*;
pub use dashboard::*;
pub use drafts::*;
pub use embeddings::*;
pub use hello::{Hello, Protocol};
pub use install::*;
pub use jobs::*;
pub use logins::*;
pub use methods::Method;
pub use permissions::*;
pub use pipelines::*;
pub use run_views::*;
pub use runs::{
    ActiveRunInfo, EventKind, IfUnknown, RUN_EVENT, RunEvent, RunInfo, RunState, SECRET_PLACEHOLDER, StepRecord, Tokens,
};
pub use secrets::*;
pub use server_edits::*;
pub use server_health::*;
pub use servers::*;
pub use session_options::{Expose, SessionOptions};
pub use skills::{ListSkills, SkillInfo, SkillList};
pub use status::{
    ContextUse, LoginStatus, PromptInfo, ResourceInfo, SandboxMode, SandboxStatus, ServerState, ServerStatus,
    ToolChange, ToolInfo, VerbInfo,
};
pub use tokens::*;
use tokio::net::UnixStream;
pub use tool_changes::*;
pub use tool_pages::*;
pub use tool_rules::{AppliedRule, RuleSource, ToolRules};
pub use tools::*;
pub use toolsets::*;
pub use undo::{Undo, Undone};
pub use uninstall::{DeleteKeyringKey, LogoutByFile};
pub use usage::*;
pub use workflows::*;

/// The largest message from a server or an MCP client, without its line break.
pub const MAX_MESSAGE: usize = 64 << 20;
/// The largest message to the daemon. Arguments travel as a string inside one, and escaping can double them.
pub const MAX_ACP_MESSAGE: usize = 2 * MAX_MESSAGE + 4096;

/// In the `_meta` of `session/load`: `false` opens the chat without sending its history.
pub const REPLAY_HISTORY: &str = "clotho/replayHistory";

/// In the `_meta` of `session/prompt`: the message's [`Origin`].
pub const ORIGIN: &str = "clotho/origin";

/// A notification to clotho's own client: the turn's message is in the chat, however the turn ends.
pub const MESSAGE_ADDED: &str = "_clotho/message/added";

/// In the `_meta` of a prompt's text block: the command that the user ran, whose output the text is.
pub const SHELL_COMMAND: &str = "clotho/shellCommand";

/// In the `_meta` of a `tool_call_update`: its text is the end of what a command has printed so far.
pub const LIVE_OUTPUT: &str = "clotho/output";

/// In the `_meta` of a sub-agent's `tool_call`: the id of the `agent` call that it is part of.
pub const PARENT_CALL: &str = "clotho/parent";

/// Set for each child: the homes of the gateways that it serves, so that a loop can be refused.
pub const UPSTREAM_OF: &str = "CLOTHO_UPSTREAM_OF";

/// Whether the other end belongs to the same user. Both ends check: a hello holds an environment.
pub fn is_same_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}
