//! The catalog a page at a time, and all about one tool. These wait for no server and start none.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use clotho_gateway_base::error::Describe;
use clotho_gateway_core::{
    Access, ApprovalMode, CallError, Catalog, Grant, Ranking, Rules, Session, Tool, diagnostics, door, form,
};
use clotho_shared::blocking::run_blocking;
use clotho_shared::text::{contains_words, one_line};
use clotho_shared::wire::{
    Arguments, ContextCost, ConvertArguments, GetTool, PageTools, ToolDetails, ToolPage, ToolRow,
};

use super::Operations;
use super::tool_costs::ToolCosts;
use super::tools::{PREAPPROVED, parse_arguments, tools_of_named_server, type_pairs, why_by_words};
use crate::agent::BUILT_IN;

const PAGE_SIZE: usize = 50;
const MAX_SUMMARY: usize = 200;

impl Operations {
    pub async fn page_tools(&self, request: PageTools) -> Result<ToolPage> {
        let session = self.session().await?;
        let catalog = session.catalog();
        let query = request.query.trim();
        let listed = match query {
            "" => Some(catalog.tools.iter().collect()),
            query => tools_of_named_server(session, &catalog, query),
        };
        let ranking = if listed.is_none() { Some(session.search(query).await) } else { None };

        Ok(run_blocking(|| {
            let found = match &ranking {
                Some(ranking) => with_name_matches(ranking, &catalog, query),
                None => listed.unwrap_or_default(),
            };
            let mut page = self.page_of(session, found, &request);
            page.missing.extend(ranking.iter().filter_map(|ranking| ranking.not_by_meaning.as_ref()).map(why_by_words));
            page
        }))
    }

    pub async fn get_tool(self: &Arc<Self>, request: GetTool) -> Result<ToolDetails> {
        let session = self.session().await?;
        run_blocking(|| {
            let tool = self.tool_named(session, &request.tool)?;
            let server = tool.identity.server.as_ref().and_then(|name| session.server(name).ok());
            let problem = server.and_then(|server| server.problem());
            Ok(ToolDetails {
                name: tool.identity.exposed.clone(),
                server: tool.identity.server.clone(),
                description: tool.definition.description.trim().into(),
                definition: tool.exposed_definition(true).to_json().to_string(),
                read_only: tool.is_read_only(),
                destructive: tool.is_destructive(),
                rules: Rules::of(session).explain(&tool),
                cost: cost_of(&tool, session, &mut self.caches().tool_costs.lock()),
                fixed_arguments: tool.fixed_arguments(),
                form: form::fields(&tool.definition.input_schema.to_value_lossy()),
                problem: problem.map(|problem| problem.describe(session.client.command_style)),
            })
        })
    }

    pub async fn convert_arguments(self: &Arc<Self>, request: ConvertArguments) -> Result<Arguments> {
        let session = self.session().await?;
        run_blocking(|| {
            let tool = self.tool_named(session, &request.tool)?;
            Ok(match request.arguments {
                Arguments::Pairs(pairs) => Arguments::Json(type_pairs(&tool, pairs)?.to_string()),
                Arguments::Json(text) => {
                    let schema = tool.definition.input_schema.to_value_lossy();
                    Arguments::Pairs(form::fill(&parse_arguments(text)?, &schema)?)
                }
            })
        })
    }

    fn tool_named(self: &Arc<Self>, session: &Session, name: &str) -> Result<Arc<Tool>, CallError> {
        door::check_tool_name_now(Access { session, grant: &PREAPPROVED, caller: &self.direct_caller("call") }, name)
    }

    fn page_of(&self, session: &Session, mut found: Vec<&Arc<Tool>>, request: &PageTools) -> ToolPage {
        found.retain(|tool| session.is_available(tool));
        let mut servers = BTreeMap::new();
        for tool in &found {
            *servers.entry(owner_of(tool)).or_default() += 1;
        }
        let servers = servers.into_iter().map(|(name, count)| (name.to_owned(), count)).collect();
        if let Some(server) = &request.server {
            found.retain(|tool| owner_of(tool) == server);
        }

        let costs: Vec<_> = {
            let caches = self.caches();
            let mut known = caches.tool_costs.lock();
            known.forget_removed();
            found.iter().map(|tool| cost_of(tool, session, &mut known)).collect()
        };
        let offset = request.offset.min(found.len().saturating_sub(1) / PAGE_SIZE * PAGE_SIZE);
        let rules = Rules::of(session);
        let shown = found.iter().zip(&costs).skip(offset).take(PAGE_SIZE);
        ToolPage {
            tools: shown.map(|(tool, cost)| row(tool, *cost, &rules)).collect(),
            offset,
            page_size: PAGE_SIZE,
            total: found.len(),
            total_tokens: costs.iter().filter(|cost| cost.is_offered).map(|cost| cost.tokens).sum(),
            servers,
            missing: diagnostics::problems(session, &PREAPPROVED),
        }
    }
}

/// A ranking goes by whole words, so it misses one that is still being typed. Names that contain the query come first.
fn with_name_matches<'a>(ranking: &'a Ranking, catalog: &'a Catalog, query: &str) -> Vec<&'a Arc<Tool>> {
    let is_named = |tool: &&Arc<Tool>| contains_words(&tool.identity.exposed, query);
    let named = ranking.tools().chain(&catalog.tools).filter(is_named);
    let mut seen = HashSet::new();
    named.chain(ranking.tools()).filter(|tool| seen.insert(tool.identity.exposed.as_str())).collect()
}

fn row(tool: &Tool, cost: ContextCost, rules: &Rules) -> ToolRow {
    let rules = rules.explain(tool);
    ToolRow {
        name: tool.identity.exposed.clone(),
        server: tool.identity.server.clone(),
        summary: one_line(&tool.definition.description, MAX_SUMMARY),
        has_exceptions: rules.exceptions.iter().any(|exception| exception.rule != rules.deciding.rule),
        rule: rules.deciding,
        cost,
    }
}

fn owner_of(tool: &Tool) -> &str {
    tool.identity.server.as_deref().unwrap_or(BUILT_IN)
}

fn cost_of(tool: &Arc<Tool>, session: &Session, known: &mut ToolCosts) -> ContextCost {
    let is_for_models = Grant::all(ApprovalMode::AskUser).covers_tool(tool);
    ContextCost { tokens: known.tokens(tool), is_offered: is_for_models && !session.always_denies(&tool.identity) }
}
