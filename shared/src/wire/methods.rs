//! clotho's additions to ACP: each `_clotho/*` request, and what answers it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;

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
    "_clotho/dashboard/open": OpenDashboard => DashboardAddress;
    "_clotho/dashboard/close": CloseDashboard => Done;
    "_clotho/revisions": GetRevisions => Revisions;
    "_clotho/reload": Reload => Done;
    "_clotho/servers": ListServers => Servers;
    "_clotho/servers/get": GetServer => ServerDetails;
    "_clotho/servers/shown": MarkShown => Done;
    "_clotho/servers/restart": RestartServers => Done;
    "_clotho/servers/overview": GetServersOverview => ServersOverview;
    "_clotho/servers/inspect": InspectServer => ServerInspection;
    "_clotho/servers/log": ReadServerLog => ServerLog;
    "_clotho/servers/add": AddServer => AddedServer;
    "_clotho/servers/remove": RemoveServer => Leftovers;
    "_clotho/servers/enable": EnableServer => Done;
    "_clotho/servers/set_up_login": SetUpLogin => Done;
    "_clotho/servers/changes": CompareTools => ToolDiffs;
    "_clotho/servers/approve": ApproveTools => Done;
    "_clotho/registry/search": SearchRegistry => RegistryPage;
    "_clotho/install/list": ListInstalled => InstalledServers;
    "_clotho/install/plan": PlanInstall => InstallPlan;
    "_clotho/install/update": PlanUpdate => UpdateCheck;
    "_clotho/install/apply": ApplyInstall => Applied;
    "_clotho/tools": ListTools => Tools;
    "_clotho/tools/page": PageTools => ToolPage;
    "_clotho/tools/get": GetTool => ToolDetails;
    "_clotho/tools/arguments": ConvertArguments => Arguments;
    "_clotho/tools/review": ReviewTools => ToolChanges;
    "_clotho/toolset": PreviewToolset => ToolsetPreview;
    "_clotho/toolsets": ListToolsets => ToolsetList;
    "_clotho/toolsets/preview": PreviewToolsetDraft => ToolsetDraftPreview;
    "_clotho/toolsets/add": AddToolset => ToolsetEdited;
    "_clotho/toolsets/change": ChangeToolset => ToolsetEdited;
    "_clotho/toolsets/remove": RemoveToolset => ToolsetEdited;
    "_clotho/permissions": GetPermissions => SavedPermissions;
    "_clotho/permissions/preview": PreviewPermissions => PermissionsPreview;
    "_clotho/permissions/save": SavePermissions => Done;
    "_clotho/selectors": SuggestSelectors => SelectorSuggestions;
    "_clotho/tokens": ListTokens => TokenList;
    "_clotho/tokens/create": CreateToken => crate::access::CreatedToken;
    "_clotho/tokens/revoke": RevokeToken => Done;
    "_clotho/call": CallTool => CallResult;
    "_clotho/pipe": RunPipeline => PipelineReply;
    "_clotho/code": RunCode => CodeReply;
    "_clotho/verbs": ListVerbs => Verbs;
    "_clotho/flow/check": CheckWorkflow => Checked;
    "_clotho/flow/run": RunWorkflow => RunReply;
    "_clotho/flow/detach": DetachWorkflow => RunReply;
    "_clotho/flow/plan": PlanGoal => Plan;
    "_clotho/runs": ListRuns => Runs;
    "_clotho/runs/find": FindRuns => RunPage;
    "_clotho/runs/graph": GetRunGraph => RunGraph;
    "_clotho/runs/step": ReadRunStep => RunStep;
    "_clotho/runs/plan_resume": PlanResume => ResumePlan;
    "_clotho/runs/resume": ResumeRun => RunReply;
    "_clotho/runs/follow": FollowRun => RunEnding;
    "_clotho/runs/cancel": CancelRun => RunCancellation;
    "_clotho/calls": ListCalls => Calls;
    "_clotho/calls/page": PageCalls => CallPage;
    "_clotho/calls/get": GetCall => CallDetails;
    "_clotho/calls/sums": SumCalls => CallSums;
    "_clotho/jobs": ListJobs => Jobs;
    "_clotho/jobs/show": ShowJob => JobDetails;
    "_clotho/jobs/describe": DescribeJob => JobDescription;
    "_clotho/jobs/switch": SwitchJob => Done;
    "_clotho/jobs/start": StartJob => StartedJob;
    "_clotho/jobs/run": RunJob => JobEnding;
    "_clotho/auth/begin": BeginLogin => LoginStep;
    "_clotho/auth/finish": FinishLogin => LoggedIn;
    "_clotho/auth/logout": Logout => LoggedOut;
    "_clotho/auth/logout_by_file": LogoutByFile => LoggedOut;
    "_clotho/auth/delete_key": DeleteKeyringKey => Done;
    "_clotho/secrets": ChangeSecrets => SecretNames;
    "_clotho/secrets/name": NameSecrets => SecretNames;
    "_clotho/secrets/list": ListSecrets => SecretList;
    "_clotho/secrets/set": SetSecret => Done;
    "_clotho/model": ChooseModel => ChosenModel;
    "_clotho/chats": ListChats => Chats;
    "_clotho/chats/read": ReadChat => ChatPage;
    "_clotho/chats/browse": BrowseChats => ChatListing;
    "_clotho/chats/transcript": ReadTranscript => Transcript;
    "_clotho/chats/search": SearchChats => ChatMatches;
    "_clotho/chats/delete": DeleteChat => DeletedChat;
    "_clotho/chats/model": ChooseChatModel => ChatModels;
    "_clotho/usage": GetUsage => UsageReport;
    "_clotho/usage/overview": GetUsageOverview => UsageOverview;
    "_clotho/usage/turn": GetTurnUsage => LastTurn;
    "_clotho/context": MeasureContext => ContextUse;
    "_clotho/compact": Compact => ContextUse;
    "_clotho/background": ListBackground => BackgroundList;
    "_clotho/undo": Undo => Undone;
    "_clotho/offers": ListOffers => Offers;
    "_clotho/skills": ListSkills => SkillList;
    "_clotho/resource": ReadResource => CallResult;
}
