//! Operations on tools, prompts and resources. The user typed these, so `ask` does not ask again.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use clotho_gateway_base::error::Describe;
use clotho_gateway_base::timeouts::timeout;
use clotho_gateway_core::door::{self, Request};
use clotho_gateway_core::{
    Access, ApprovalMode, Catalog, Grant, NotByMeaning, Ranking, Session, Tool, diagnostics, from_pairs,
    prompts_and_resources,
};
use clotho_shared::bail_usage;
use clotho_shared::json::Json;
use clotho_shared::wire::{Arguments, CallResult, CallTool, ListOffers, ListTools, Offers, ReadResource, Tools};

use super::Operations;

const DEFAULT_SEARCH_LIMIT: usize = 10;
pub(super) static PREAPPROVED: LazyLock<Grant> = LazyLock::new(|| Grant::all(ApprovalMode::Preapproved));

impl Operations {
    pub async fn list_tools(&self, request: ListTools) -> Result<Tools> {
        let session = self.session().await?;
        if request.wait {
            self.wait_for_servers(session).await;
        }

        let catalog = session.catalog();
        let listed = match &request.query {
            None => Some(catalog.tools.iter().collect()),
            Some(query) => tools_of_named_server(session, &catalog, query),
        };
        let query = request.query.as_deref().filter(|_| listed.is_none()).unwrap_or_default();
        let ranking = if request.wait_for_embeddings {
            Some(session.search_when_ready(query, |progress| self.show_waiting(&progress.as_bar())).await)
        } else if listed.is_none() {
            Some(session.search(query).await)
        } else {
            None
        };

        let default_limit = if listed.is_some() { usize::MAX } else { DEFAULT_SEARCH_LIMIT };
        let mut found: Vec<_> = listed.unwrap_or_else(|| ranking.iter().flat_map(Ranking::tools).collect());
        found.retain(|tool| session.is_available(tool));

        let tools: Vec<_> = found.iter().take(request.limit.unwrap_or(default_limit)).map(|tool| tool.info()).collect();
        let mut missing = diagnostics::problems(session, &PREAPPROVED);
        missing.extend(ranking.as_ref().and_then(|ranking| ranking.not_by_meaning.as_ref()).map(describe));
        if request.wait_for_embeddings && self.gateway.embedding_status().is_none() {
            missing.push("search goes by words alone, since your user config has no `search.embeddings`".into());
        }
        Ok(Tools { omitted: found.len() - tools.len(), tools, missing })
    }

    pub async fn call_tool(self: &Arc<Self>, request: CallTool) -> Result<CallResult> {
        let session = self.session().await?;
        self.show_config_errors(session);

        let CallTool { tool, arguments, timeout_seconds } = request;
        let access = Access { session, grant: &PREAPPROVED, caller: &self.direct_caller("call") };
        let call = async {
            let arguments = read_arguments(access, &tool, arguments).await?;
            let reply = door::send(access, Request::tool_named(&tool, arguments)).await;
            let reply = reply.map_err(|error| anyhow!(error.describe(session.client.command_style)))?;
            Ok(CallResult { json: reply.json.to_string() })
        };
        let limit = as_duration(timeout_seconds).unwrap_or(Duration::MAX);
        let timed_out = |_| anyhow!("{tool} timed out after {}, and was cancelled", humantime::format_duration(limit));
        timeout(limit, call).await.map_err(timed_out)?
    }

    pub async fn list_prompts_and_resources(&self, request: ListOffers) -> Result<Offers> {
        let session = self.session().await?;
        if request.wait {
            self.wait_for_servers(session).await;
        }
        Ok(prompts_and_resources::list(session))
    }

    pub async fn read_resource(self: &Arc<Self>, request: ReadResource) -> Result<CallResult> {
        let session = self.session().await?;
        let access = Access { session, grant: &PREAPPROVED, caller: &self.direct_caller("call") };
        let contents = prompts_and_resources::read_resource(access, &request.server, &request.uri).await?;
        Ok(CallResult { json: contents.to_string() })
    }
}

fn describe(reason: &NotByMeaning) -> String {
    match reason {
        NotByMeaning::Failed(_) => why_by_words(reason),
        NotByMeaning::NotReady(_) => format!("{}; --wait waits for that", why_by_words(reason)),
    }
}

pub(super) fn why_by_words(reason: &NotByMeaning) -> String {
    let cause = match reason {
        NotByMeaning::Failed(problem) => return problem.to_string(),
        NotByMeaning::NotReady(Some(progress)) => progress.to_string(),
        NotByMeaning::NotReady(None) => "the embeddings are not ready".into(),
    };
    format!("search goes by words alone while {cause}")
}

/// All tools of the servers that have the query as their name or prefix. A tool of that name comes before them.
pub(super) fn tools_of_named_server<'a>(
    session: &Session,
    catalog: &'a Catalog,
    query: &str,
) -> Option<Vec<&'a Arc<Tool>>> {
    let servers = session.servers();
    let named: Vec<_> = servers.iter().filter(|server| server.name == query || server.prefix() == query).collect();
    if named.is_empty() || catalog.get(query).is_some() {
        return None;
    }

    let is_theirs = |tool: &&Arc<Tool>| named.iter().any(|server| tool.identity.server.as_ref() == Some(&server.name));
    Some(catalog.tools.iter().filter(is_theirs).collect())
}

async fn read_arguments(access: Access<'_>, tool: &str, arguments: Arguments) -> Result<Json> {
    match arguments {
        Arguments::Pairs(pairs) if pairs.is_empty() => Ok(Json::EMPTY_OBJECT),
        Arguments::Pairs(pairs) => type_pairs(&*door::find_tool(access, tool).await?, pairs),
        Arguments::Json(text) => parse_arguments(text),
    }
}

pub(super) fn type_pairs(tool: &Tool, mut pairs: Vec<(String, String)>) -> Result<Json> {
    pairs.retain(|(name, _)| !tool.fixes(name));
    from_pairs(&pairs, &tool.definition.input_schema.to_value_lossy())
}

pub(super) fn parse_arguments(text: String) -> Result<Json> {
    match Json::parse(text) {
        Ok(json) if json.is_object() => Ok(json),
        Ok(_) => bail_usage!(r#"the arguments must be a JSON object, such as {{"path": "."}}"#),
        Err(error) => bail_usage!("the arguments are not valid JSON: {error}"),
    }
}

pub(super) fn as_duration(seconds: Option<f64>) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds?).ok()
}
