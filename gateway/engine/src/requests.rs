//! From a method's name to its operation, for the socket and the dashboard alike.

use std::sync::Arc;

use anyhow::Result;
use clotho_shared::UsageError;
use clotho_shared::json::Json;
use clotho_shared::text::one_line;
use clotho_shared::wire::*;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::jobs::Scheduler;
use crate::ops::Operations;

/// Each operation is a future of its own, so a request takes only the memory that its operation needs.
type Reply<'a> = BoxFuture<'a, Result<Json>>;

#[derive(Debug, thiserror::Error)]
#[error("there is no method {0}")]
pub struct UnknownMethod(String);

pub fn start<'a>(ops: &'a Arc<Operations>, jobs: &'a Arc<Scheduler>, method: &str, params: &Json) -> Result<Reply<'a>> {
    Ok(match method {
        GetRevisions::NAME => later(ops.revisions(decode(params)?)),
        Reload::NAME => later(ops.reload()),
        ListServers::NAME => later(ops.list_servers(decode(params)?)),
        GetServer::NAME => later(ops.get_server(decode(params)?)),
        MarkShown::NAME => later(ops.mark_shown(decode(params)?)),
        RestartServers::NAME => later(ops.restart_servers(decode(params)?)),
        GetServersOverview::NAME => later(ops.servers_overview(decode(params)?)),
        InspectServer::NAME => later(ops.inspect_server(decode(params)?)),
        ReadServerLog::NAME => now(ops.read_server_log(decode(params)?)),
        AddServer::NAME => later(ops.add_server(decode(params)?)),
        RemoveServer::NAME => later(ops.remove_server(decode(params)?)),
        EnableServer::NAME => later(ops.enable_server(decode(params)?)),
        SetUpLogin::NAME => later(ops.set_up_login(decode(params)?)),
        CompareTools::NAME => later(ops.compare_tools(decode(params)?)),
        ApproveTools::NAME => later(ops.approve_tools(decode(params)?)),
        SearchRegistry::NAME => later(ops.search_registry(decode(params)?)),
        ListInstalled::NAME => now(ops.list_installed()),
        PlanInstall::NAME => later(ops.plan_install(decode(params)?)),
        PlanUpdate::NAME => later(ops.plan_update(decode(params)?)),
        ApplyInstall::NAME => later(ops.apply_install(decode(params)?)),
        ListTools::NAME => later(ops.list_tools(decode(params)?)),
        PageTools::NAME => later(ops.page_tools(decode(params)?)),
        GetTool::NAME => later(ops.get_tool(decode(params)?)),
        ConvertArguments::NAME => later(ops.convert_arguments(decode(params)?)),
        ReviewTools::NAME => later(ops.review_tools(decode(params)?)),
        PreviewToolset::NAME => later(ops.preview_toolset(decode(params)?)),
        ListToolsets::NAME => later(ops.list_toolsets()),
        PreviewToolsetDraft::NAME => later(ops.preview_toolset_draft(decode(params)?)),
        AddToolset::NAME => later(ops.add_toolset(decode(params)?)),
        ChangeToolset::NAME => later(ops.change_toolset(decode(params)?)),
        RemoveToolset::NAME => later(ops.remove_toolset(decode(params)?)),
        GetPermissions::NAME => later(ops.permissions()),
        PreviewPermissions::NAME => later(ops.preview_permissions(decode(params)?)),
        SavePermissions::NAME => later(ops.save_permissions(decode(params)?)),
        SuggestSelectors::NAME => later(ops.suggest_selectors(decode(params)?)),
        ListTokens::NAME => later(ops.list_tokens()),
        CreateToken::NAME => later(ops.create_token(decode(params)?)),
        RevokeToken::NAME => later(ops.revoke_token(decode(params)?)),
        CallTool::NAME => later(ops.call_tool(decode(params)?)),
        RunCode::NAME => later(ops.run_code(decode(params)?)),
        RunPipeline::NAME => later(ops.run_pipeline(decode(params)?)),
        ListVerbs::NAME => later(ops.list_verbs(decode(params)?)),
        CheckWorkflow::NAME => later(ops.check_workflow(decode(params)?)),
        RunWorkflow::NAME => later(ops.run_workflow(decode(params)?)),
        DetachWorkflow::NAME => later(ops.detach_workflow(decode(params)?)),
        PlanGoal::NAME => later(ops.plan_goal(decode(params)?)),
        ListRuns::NAME => later(ops.list_runs(decode(params)?)),
        FindRuns::NAME => now(ops.find_runs(&decode(params)?)),
        GetRunGraph::NAME => now(ops.run_graph(&decode(params)?)),
        ReadRunStep::NAME => now(ops.read_run_step(&decode(params)?)),
        PlanResume::NAME => later(ops.plan_resume(decode(params)?)),
        ResumeRun::NAME => later(ops.resume_run(decode(params)?)),
        FollowRun::NAME => later(ops.follow_run(decode(params)?)),
        CancelRun::NAME => later(ops.cancel_run(decode(params)?)),
        ListJobs::NAME => later(ops.list_jobs(jobs, decode(params)?)),
        ShowJob::NAME => later(ops.show_job(jobs, decode(params)?)),
        DescribeJob::NAME => later(ops.describe_job(jobs, decode(params)?)),
        SwitchJob::NAME => now(ops.switch_job(&decode(params)?)),
        StartJob::NAME => later(ops.start_job(jobs, decode(params)?)),
        RunJob::NAME => later(ops.run_job(jobs, decode(params)?)),
        ListCalls::NAME => later(ops.list_calls(decode(params)?)),
        PageCalls::NAME => later(ops.page_calls(decode(params)?)),
        GetCall::NAME => later(ops.get_call(decode(params)?)),
        SumCalls::NAME => later(ops.sum_calls(decode(params)?)),
        ListOffers::NAME => later(ops.list_prompts_and_resources(decode(params)?)),
        ReadResource::NAME => later(ops.read_resource(decode(params)?)),
        ListSkills::NAME => later(ops.list_skills(None)),
        BeginLogin::NAME => later(ops.begin_login(decode(params)?)),
        FinishLogin::NAME => later(ops.finish_login(decode(params)?)),
        Logout::NAME => later(ops.log_out(decode(params)?)),
        LogoutByFile::NAME => later(ops.log_out_by_file(decode(params)?)),
        DeleteKeyringKey::NAME => later(ops.delete_keyring_key()),
        ChangeSecrets::NAME => later(ops.change_secrets(decode(params)?)),
        NameSecrets::NAME => later(ops.name_secrets(decode(params)?)),
        ListSecrets::NAME => later(ops.list_secrets()),
        SetSecret::NAME => later(ops.set_secret(decode(params)?)),
        ChooseModel::NAME => later(ops.choose_model(decode(params)?)),
        ListChats::NAME => later(ops.list_chats(decode(params)?)),
        ReadChat::NAME => later(ops.read_chat(decode(params)?)),
        BrowseChats::NAME => later(ops.browse_chats(decode(params)?)),
        ReadTranscript::NAME => later(ops.read_transcript(decode(params)?)),
        SearchChats::NAME => later(ops.search_chats(decode(params)?)),
        DeleteChat::NAME => later(ops.delete_chat(decode(params)?)),
        ChooseChatModel::NAME => later(ops.choose_chat_model(decode(params)?)),
        GetUsage::NAME => later(ops.usage(decode(params)?)),
        GetUsageOverview::NAME => later(ops.usage_overview(decode(params)?)),
        GetTurnUsage::NAME => now(ops.turn_usage(&decode(params)?)),
        MeasureContext::NAME => {
            let MeasureContext { chat } = decode(params)?;
            later(async move { ops.measure_context(&chat, false).await })
        }
        Compact::NAME => {
            let Compact { chat } = decode(params)?;
            later(async move { ops.measure_context(&chat, true).await })
        }
        ListBackground::NAME => later(ops.list_background(decode(params)?)),
        Undo::NAME => later(ops.undo(decode(params)?)),
        _ => return Err(UnknownMethod(one_line(method, 100)).into()),
    })
}

fn later<'a, T: Serialize + 'a>(operation: impl Future<Output = Result<T>> + Send + 'a) -> Reply<'a> {
    Box::pin(async { encode(operation.await?) })
}

fn now<'a>(outcome: Result<impl Serialize>) -> Reply<'a> {
    Box::pin(std::future::ready(outcome.and_then(encode)))
}

pub fn decode<T: DeserializeOwned>(params: &Json) -> Result<T> {
    // Through a `Value`, so that the last of two keys wins.
    let request = params.to_value().and_then(serde_json::from_value);
    Ok(request.map_err(|error| UsageError(format!("the request is not valid: {error}")))?)
}

/// It fails on a path that is not UTF-8.
pub fn encode(reply: impl Serialize) -> Result<Json> {
    Ok(Json::parse(serde_json::to_vec(&reply)?)?)
}
