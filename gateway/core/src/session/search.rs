//! Finding a session's tools for a query, by its words and, where that is set up, by its meaning.

use std::sync::Arc;

use clotho_shared::Secret;
use clotho_shared::wire::EmbeddingProgress;

use super::Session;
use crate::catalog::Catalog;
use crate::embeddings::{Embeddings, NotByMeaning, Variables};
use crate::tool::Tool;

const MAX_WAITS: usize = 3;

pub struct Ranking {
    catalog: Arc<Catalog>,
    positions: Vec<usize>,
    /// Why the embeddings that are set up had no part in it.
    pub not_by_meaning: Option<NotByMeaning>,
}

impl Ranking {
    /// The tools that fit the query, best first, whoever may use them.
    pub fn tools(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.positions.iter().map(|position| &self.catalog.tools[*position])
    }
}

impl Session {
    /// Never waits long for a model: words alone answer then.
    pub async fn search(&self, query: &str) -> Ranking {
        Box::pin(self.rank(query, false)).await
    }

    /// Waits for the embeddings, however long they take. `report` gets their progress.
    pub async fn search_when_ready(&self, query: &str, report: impl Fn(EmbeddingProgress)) -> Ranking {
        let mut waits = 0;
        loop {
            if let Some((embeddings, variables)) = self.embeddings() {
                embeddings.wait_until_ready(&self.catalog(), &variables, &report).await;
            }
            waits += 1;

            // The catalog or the config may have changed, and only a query shows that an endpoint's model has.
            let ranking = Box::pin(self.rank(query, true)).await;
            if waits == MAX_WAITS || !matches!(ranking.not_by_meaning, Some(NotByMeaning::NotReady(_))) {
                return ranking;
            }
        }
    }

    /// Starts on the embeddings, for a caller that is about to search.
    pub(crate) fn prepare_search(&self) {
        if let Some((embeddings, variables)) = self.embeddings() {
            embeddings.prepare(&self.catalog(), &variables);
        }
    }

    async fn rank(&self, query: &str, is_patient: bool) -> Ranking {
        let catalog = self.catalog();
        let query = query.trim();
        // Whoever gives a tool's name wants that tool, at once.
        let has_meaning = !query.is_empty() && catalog.get(query).is_none();

        let outcome = match self.embeddings() {
            Some((embeddings, variables)) if has_meaning => {
                let query = self.redactor().apply(query);
                embeddings.similarities(&catalog, &query, &variables, is_patient).await.map(Some)
            }
            Some((embeddings, variables)) => embeddings.recent_problem(&variables).map_or(Ok(None), Err),
            None => Ok(None),
        };
        let not_by_meaning = outcome.as_ref().err().cloned();
        let similarities = outcome.unwrap_or_default();
        Ranking { positions: catalog.rank(query, similarities.as_deref()), catalog, not_by_meaning }
    }

    fn embeddings(&self) -> Option<(Arc<Embeddings>, Variables)> {
        let embeddings = self.gateway.embeddings.load_full()?;
        let env = self.model_variables();
        // Only the user's config says where this key goes, so the daemon's own may stand in for a client's.
        let key_named = |name| env.get(name).or(self.gateway.upstream().env.get(name));
        let variables = Variables {
            key: embeddings.settings.api_key_env.as_deref().and_then(key_named).map(Secret::new),
            hub: env.get("HF_ENDPOINT").map(Into::into),
            hub_token: env.get("HF_TOKEN").map(Secret::new),
        };
        Some((embeddings, variables))
    }
}
