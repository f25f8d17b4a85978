//! From a method's name to its operation, for the socket and the dashboard alike.

use std::sync::Arc;

use anyhow::Result;
use clotho_gateway_engine::ops::Operations;
use clotho_shared::UsageError;
use clotho_shared::json::Json;
use clotho_shared::text::one_line;
use clotho_shared::wire::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::daemon_state::Daemon;

#[derive(Debug, thiserror::Error)]
#[error("there is no method {0}")]
pub(crate) struct UnknownMethod(String);

pub(crate) async fn dispatch(daemon: &Daemon, ops: &Arc<Operations>, method: &str, params: &Json) -> Result<Json> {
    match method {
        GetStatus::NAME => encode(daemon.status()),
        GetRevisions::NAME => encode(ops.revisions(decode(params)?).await?),
        Reload::NAME => encode(ops.reload().await?),
        ListServers::NAME => encode(ops.list_servers(decode(params)?).await?),
        GetServer::NAME => encode(ops.get_server(decode(params)?).await?),
        MarkShown::NAME => encode(ops.mark_shown(decode(params)?).await?),
        RestartServers::NAME => encode(ops.restart_servers(decode(params)?).await?),
        GetServersOverview::NAME => encode(ops.servers_overview(decode(params)?).await?),
        InspectServer::NAME => encode(ops.inspect_server(decode(params)?).await?),
        ReadServerLog::NAME => encode(ops.read_server_log(decode(params)?)?),
        AddServer::NAME => encode(Box::pin(ops.add_server(decode(params)?)).await?),
        RemoveServer::NAME => encode(Box::pin(ops.remove_server(decode(params)?)).await?),
        EnableServer::NAME => encode(ops.enable_server(decode(params)?).await?),
        SetUpLogin::NAME => encode(Box::pin(ops.set_up_login(decode(params)?)).await?),
        CompareTools::NAME => encode(ops.compare_tools(decode(params)?).await?),
        ApproveTools::NAME => encode(ops.approve_tools(decode(params)?).await?),
        SearchRegistry::NAME => encode(Box::pin(ops.search_registry(decode(params)?)).await?),
        ListInstalled::NAME => encode(ops.list_installed()?),
        PlanInstall::NAME => encode(Box::pin(ops.plan_install(decode(params)?)).await?),
        PlanUpdate::NAME => encode(Box::pin(ops.plan_update(decode(params)?)).await?),
        ApplyInstall::NAME => encode(ops.apply_install(decode(params)?).await?),
        ListTools::NAME => encode(ops.list_tools(decode(params)?).await?),
        PageTools::NAME => encode(Box::pin(ops.page_tools(decode(params)?)).await?),
        GetTool::NAME => encode(ops.get_tool(decode(params)?).await?),
        ConvertArguments::NAME => encode(ops.convert_arguments(decode(params)?).await?),
        ReviewTools::NAME => encode(ops.review_tools(decode(params)?).await?),
        PreviewToolset::NAME => encode(ops.preview_toolset(decode(params)?).await?),
        ListToolsets::NAME => encode(ops.list_toolsets().await?),
        PreviewToolsetDraft::NAME => encode(ops.preview_toolset_draft(decode(params)?).await?),
        AddToolset::NAME => encode(ops.add_toolset(decode(params)?).await?),
        ChangeToolset::NAME => encode(ops.change_toolset(decode(params)?).await?),
        RemoveToolset::NAME => encode(ops.remove_toolset(decode(params)?).await?),
        GetPermissions::NAME => encode(ops.permissions().await?),
        PreviewPermissions::NAME => encode(ops.preview_permissions(decode(params)?).await?),
        SavePermissions::NAME => encode(ops.save_permissions(decode(params)?).await?),
        SuggestSelectors::NAME => encode(ops.suggest_selectors(decode(params)?).await?),
        ListTokens::NAME => encode(ops.list_tokens().await?),
        CreateToken::NAME => encode(ops.create_token(decode(params)?).await?),
        RevokeToken::NAME => encode(ops.revoke_token(decode(params)?).await?),
        CallTool::NAME => encode(ops.call_tool(decode(params)?).await?),
        RunCode::NAME => encode(ops.run_code(decode(params)?).await?),
        RunPipeline::NAME => encode(ops.run_pipeline(decode(params)?).await?),
        ListVerbs::NAME => encode(ops.list_verbs(decode(params)?).await?),
        CheckWorkflow::NAME => encode(ops.check_workflow(decode(params)?).await?),
        RunWorkflow::NAME => encode(ops.run_workflow(decode(params)?).await?),
        DetachWorkflow::NAME => encode(ops.detach_workflow(decode(params)?).await?),
        PlanGoal::NAME => encode(ops.plan_goal(decode(params)?).await?),
        ListRuns::NAME => encode(ops.list_runs(decode(params)?).await?),
        FindRuns::NAME => encode(ops.find_runs(&decode(params)?)?),
        GetRunGraph::NAME => encode(ops.run_graph(&decode(params)?)?),
        ReadRunStep::NAME => encode(ops.read_run_step(&decode(params)?)?),
        PlanResume::NAME => encode(Box::pin(ops.plan_resume(decode(params)?)).await?),
        ResumeRun::NAME => encode(ops.resume_run(decode(params)?).await?),
        FollowRun::NAME => encode(Box::pin(ops.follow_run(decode(params)?)).await?),
        CancelRun::NAME => encode(ops.cancel_run(decode(params)?).await?),
        ListJobs::NAME => encode(Box::pin(ops.list_jobs(&daemon.jobs, decode(params)?)).await?),
        ShowJob::NAME => encode(Box::pin(ops.show_job(&daemon.jobs, decode(params)?)).await?),
        DescribeJob::NAME => encode(Box::pin(ops.describe_job(&daemon.jobs, decode(params)?)).await?),
        SwitchJob::NAME => encode(ops.switch_job(&decode(params)?)?),
        StartJob::NAME => encode(Box::pin(ops.start_job(&daemon.jobs, decode(params)?)).await?),
        RunJob::NAME => encode(Box::pin(ops.run_job(&daemon.jobs, decode(params)?)).await?),
        ListCalls::NAME => encode(ops.list_calls(decode(params)?).await?),
        PageCalls::NAME => encode(ops.page_calls(decode(params)?).await?),
        GetCall::NAME => encode(ops.get_call(decode(params)?).await?),
        SumCalls::NAME => encode(ops.sum_calls(decode(params)?).await?),
        ListOffers::NAME => encode(ops.list_prompts_and_resources(decode(params)?).await?),
        ReadResource::NAME => encode(ops.read_resource(decode(params)?).await?),
        ListSkills::NAME => encode(ops.list_skills(None).await?),
        BeginLogin::NAME => encode(ops.begin_login(decode(params)?).await?),
        FinishLogin::NAME => encode(ops.finish_login(decode(params)?).await?),
        Logout::NAME => encode(ops.log_out(decode(params)?).await?),
        LogoutByFile::NAME => encode(ops.log_out_by_file(decode(params)?).await?),
        DeleteKeyringKey::NAME => encode(ops.delete_keyring_key().await?),
        ChangeSecrets::NAME => encode(ops.change_secrets(decode(params)?).await?),
        NameSecrets::NAME => encode(ops.name_secrets(decode(params)?).await?),
        ListSecrets::NAME => encode(ops.list_secrets().await?),
        SetSecret::NAME => encode(ops.set_secret(decode(params)?).await?),
        ChooseModel::NAME => encode(ops.choose_model(decode(params)?).await?),
        ListChats::NAME => encode(ops.list_chats(decode(params)?).await?),
        ReadChat::NAME => encode(ops.read_chat(decode(params)?).await?),
        BrowseChats::NAME => encode(Box::pin(ops.browse_chats(decode(params)?)).await?),
        ReadTranscript::NAME => encode(ops.read_transcript(decode(params)?).await?),
        SearchChats::NAME => encode(ops.search_chats(decode(params)?).await?),
        DeleteChat::NAME => encode(ops.delete_chat(decode(params)?).await?),
        ChooseChatModel::NAME => encode(ops.choose_chat_model(decode(params)?).await?),
        GetUsage::NAME => encode(ops.usage(decode(params)?).await?),
        GetUsageOverview::NAME => encode(ops.usage_overview(decode(params)?).await?),
        GetTurnUsage::NAME => encode(ops.turn_usage(&decode(params)?)?),
        MeasureContext::NAME => encode(ops.measure_context(&decode::<MeasureContext>(params)?.chat, false).await?),
        Compact::NAME => encode(ops.measure_context(&decode::<Compact>(params)?.chat, true).await?),
        ListBackground::NAME => encode(ops.list_background(decode(params)?).await?),
        Undo::NAME => encode(ops.undo(decode(params)?).await?),
        _ => Err(UnknownMethod(one_line(method, 100)).into()),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(params: &Json) -> Result<T> {
    // Through a `Value`, so that the last of two keys wins.
    let request = params.to_value().and_then(serde_json::from_value);
    Ok(request.map_err(|error| UsageError(format!("the request is not valid: {error}")))?)
}

/// It fails on a path that is not UTF-8.
pub(crate) fn encode(reply: impl Serialize) -> Result<Json> {
    Ok(Json::parse(serde_json::to_vec(&reply)?)?)
}
