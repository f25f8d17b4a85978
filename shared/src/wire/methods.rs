//! clotho's additions to ACP: the `_clotho/*` requests and notifications.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::background::{BackgroundList, ListBackground};
use super::calls::{Calls, ListCalls};
use super::chats::*;
use super::runs::{IfUnknown, RunInfo};
use super::skills::{ListSkills, SkillList};
use super::toolsets::{PreviewToolset, ToolsetPreview};
use super::undo::{Undo, Undone};
use super::uninstall::{DeleteKeyringKey, LogoutByFile};
use super::usage::{GetTurnUsage, GetUsage, LastTurn, UsageReport};
use super::{ContextUse, PromptInfo, ResourceInfo, ServerStatus, ToolChange, ToolInfo, VerbInfo};
use crate::Secret;

/// A request, and what answers it.
pub trait Method: Serialize + DeserializeOwned + Send + 'static {
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned + Send + 'static;
}

macro_rules! methods {
    ($($name:literal: $request:ty => $reply:ty;)*) => {$(
        impl Method for $request {
            const NAME: &'static str = $name;
            type Reply = $reply;
        }
    )*};
}

methods! {
    "_clotho/status": GetStatus => Status;
    "_clotho/stop": Stop => Stopping;
    "_clotho/reload": Reload => Done;
    "_clotho/servers": ListServers => Servers;
    "_clotho/servers/get": GetServer => ServerDetails;
    "_clotho/servers/shown": MarkShown => Done;
    "_clotho/servers/restart": RestartServers => Done;
    "_clotho/tools": ListTools => Tools;
    "_clotho/tools/review": ReviewTools => ToolChanges;
    "_clotho/toolset": PreviewToolset => ToolsetPreview;
    "_clotho/call": CallTool => CallResult;
    "_clotho/pipe": RunPipeline => PipelineReply;
    "_clotho/verbs": ListVerbs => Verbs;
    "_clotho/flow/check": CheckWorkflow => Checked;
    "_clotho/flow/run": RunWorkflow => RunReply;
    "_clotho/flow/plan": PlanGoal => Plan;
    "_clotho/runs": ListRuns => Runs;
    "_clotho/calls": ListCalls => Calls;
    "_clotho/auth/begin": BeginLogin => LoginStep;
    "_clotho/auth/finish": FinishLogin => LoggedIn;
    "_clotho/auth/logout": Logout => LoggedOut;
    "_clotho/auth/logout_by_file": LogoutByFile => LoggedOut;
    "_clotho/auth/delete_key": DeleteKeyringKey => Done;
    "_clotho/secrets": ChangeSecrets => SecretNames;
    "_clotho/secrets/name": NameSecrets => SecretNames;
    "_clotho/model": ChooseModel => ChosenModel;
    "_clotho/chats": ListChats => Chats;
    "_clotho/chats/read": ReadChat => ChatPage;
    "_clotho/chats/search": SearchChats => ChatMatches;
    "_clotho/chats/delete": DeleteChat => DeletedChat;
    "_clotho/chats/model": ChooseChatModel => ChatModels;
    "_clotho/usage": GetUsage => UsageReport;
    "_clotho/usage/turn": GetTurnUsage => LastTurn;
    "_clotho/context": MeasureContext => ContextUse;
    "_clotho/compact": Compact => ContextUse;
    "_clotho/background": ListBackground => BackgroundList;
    "_clotho/undo": Undo => Undone;
    "_clotho/offers": ListOffers => Offers;
    "_clotho/skills": ListSkills => SkillList;
    "_clotho/resource": ReadResource => CallResult;
}

/// The key in the `_meta` of a refused permission request that has the user's sentence for the model.
pub const REFUSAL_MESSAGE: &str = "clotho/message";

/// The client has shown these servers' errors and these warnings, and shows each [`NoticeKind::Event`] from now on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MarkShown {
    pub servers: Vec<String>,
    pub warnings: Vec<String>,
}

/// The method of a [`Notice`].
pub const NOTICE: &str = "_clotho/notice";

/// A notification with something that the user should know.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    /// What a request is waiting for. The next one replaces it.
    Progress,
    /// Something about this session's own request.
    Warning,
    /// A change in the daemon, such as a server that is lost or back.
    #[serde(other)]
    Event,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Done {}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetStatus {}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub version: String,
    pub home: PathBuf,
    pub uptime_seconds: u64,
    pub sessions: usize,
    pub servers: usize,
    pub servers_working: usize,
    /// The URL of the MCP endpoint, if it is on.
    pub http: Option<String>,
    #[serde(default)]
    pub http_problem: Option<HttpProblem>,
    /// What the sandboxes of the running servers leave open, each after its server's name.
    #[serde(default)]
    pub sandbox_warnings: Vec<String>,
}

/// What is wrong with the HTTP endpoint, such as a port that is taken or an issuer that is down.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HttpProblem {
    pub cause: String,
    pub remedy: String,
}

impl std::fmt::Display for HttpProblem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}; {}", self.cause, self.remedy)
    }
}

/// Like the hello, this never changes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stop {
    /// Keep running if a call or a turn is in flight.
    #[serde(default)]
    pub only_if_idle: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Stopping {
    pub stopping: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reload {}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListServers {
    /// Answer once no server is starting, or after this many seconds.
    pub wait_seconds: f64,
    /// Wait for this server alone.
    pub wait_for: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Servers {
    pub servers: Vec<ServerStatus>,
    /// Problems that belong to no one server.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetServer {
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServerDetails {
    #[serde(flatten)]
    pub status: ServerStatus,
    /// With its secrets hidden. `null` if it does not load.
    pub entry: Value,
    pub tool_names: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RestartServers {
    /// Every server when absent.
    pub name: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListTools {
    pub query: Option<String>,
    pub limit: Option<usize>,
    /// Give servers that are starting a few seconds.
    pub wait: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tools {
    pub tools: Vec<ToolInfo>,
    /// How many more the limit has left out.
    #[serde(default)]
    pub omitted: usize,
    /// Each server whose tools are absent, with the reason.
    pub missing: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReviewTools {
    /// Every server when absent.
    pub server: Option<String>,
    pub approve: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolChanges {
    pub changes: Vec<ToolChange>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallTool {
    pub tool: String,
    pub arguments: Arguments,
    pub timeout_seconds: Option<f64>,
}

/// JSON travels as text here, so that no digit of a large number is lost on the way.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arguments {
    Json(String),
    /// `key=value` words, to be typed by the tool's schema.
    Pairs(Vec<(String, String)>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallResult {
    /// The MCP result, as the server wrote it.
    pub json: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BeginLogin {
    pub server: String,
    /// Where the client listens for the browser's return.
    pub redirect_uri: String,
    pub device: bool,
}

/// What the user must do next.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum LoginStep {
    /// Open `url`. The browser comes back to `redirect_uri`, which the config may have fixed.
    Browser { url: String, redirect_uri: String, scopes: Vec<String> },
    /// Enter `user_code` at `url`.
    Device { url: String, user_code: String, scopes: Vec<String> },
    /// The issuer registers no clients, and none is configured.
    NeedsClient { issuer: String, server_url: String, has_device_flow: bool },
    /// The login needs nothing from the user.
    Unattended,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FinishLogin {
    pub server: String,
    /// The address that the browser came back to, after [`LoginStep::Browser`].
    pub callback_url: Option<Secret>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LoggedIn {
    pub server: ServerStatus,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Logout {
    pub server: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum LoggedOut {
    NoLogin,
    Revoked,
    /// Deleted here, but the issuer still honours it.
    Deleted {
        reason: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum ChangeSecrets {
    /// Only list them.
    Nothing,
    Set {
        name: String,
        value: Secret,
    },
    Remove {
        name: String,
    },
}

/// Asks under which names these values can be stored without replacing a different one.
#[derive(Debug, Serialize, Deserialize)]
pub struct NameSecrets {
    /// Each value, with its preferred name.
    /// Each value, with the name that is preferred for it.
    #[serde(rename = "wishes")]
    pub proposals: Vec<(String, Secret)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SecretNames {
    pub names: Vec<String>,
}

/// Asks which model this client's turns use, after switching to `profile` if one is given.
#[derive(Debug, Serialize, Deserialize)]
pub struct ChooseModel {
    pub profile: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChosenModel {
    /// `provider/model`, or `None` if no model is set up.
    pub model: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ListChats {
    /// Only chats that were started in this folder.
    pub folder: Option<String>,
    /// Only chats whose id starts with this.
    pub id_prefix: String,
    pub limit: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Chats {
    pub chats: Vec<ChatInfo>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MeasureContext {
    pub chat: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Compact {
    pub chat: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListOffers {
    /// Give servers that are starting a few seconds.
    pub wait: bool,
}

/// What servers offer besides tools.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offers {
    pub prompts: Vec<PromptInfo>,
    pub resources: Vec<ResourceInfo>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadResource {
    pub server: String,
    pub uri: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunPipeline {
    pub script: String,
    pub timeout_seconds: Option<f64>,
    #[serde(default)]
    pub stdin: Stdin,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stdin {
    #[default]
    Absent,
    /// The client reads it, and asks again, if the reply says that it is needed.
    Unread,
    Text(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PipelineReply {
    /// What `--json` prints.
    pub json: String,
    #[serde(default)]
    pub stdin_use: StdinUse,
}

/// What a pipeline's first step would do with a stdin that is unread.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StdinUse {
    #[default]
    Unused,
    /// It could have used a value, and has run without one.
    Possible,
    /// No step has run.
    Needed,
}

/// The most tools that a query for verbs finds.
pub const MAX_VERB_MATCHES: usize = 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct ListVerbs {
    pub query: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Verbs {
    pub verbs: Vec<VerbInfo>,
    /// Each server whose verbs cannot be used, with the reason.
    pub missing: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckWorkflow {
    pub path: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Checked {
    pub name: String,
    pub steps: usize,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunWorkflow {
    /// When absent, the resumed run's own workflow file is used.
    pub path: Option<PathBuf>,
    pub resume: Option<String>,
    pub if_unknown: Option<IfUnknown>,
    /// Send the run's answer, but not its result or the output of each step.
    #[serde(default)]
    pub omit_outputs: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum RunReply {
    /// Nothing has run: the user must say what to do about these steps.
    Unsure {
        steps: Vec<String>,
    },
    Ended(RunEnding),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunEnding {
    pub id: String,
    pub answer: String,
    pub result: Value,
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlanGoal {
    pub goal: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub path: PathBuf,
    pub text: String,
    pub workflow: Value,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListRuns {
    /// This run alone, with its steps.
    pub id: Option<String>,
    /// Send the steps without their content and results.
    #[serde(default)]
    pub omit_outputs: bool,
    pub limit: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Runs {
    pub runs: Vec<RunInfo>,
}
