//! A model, and the vectors that it has given.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clotho_gateway_embed::Vectors;
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{EmbeddingProblem, EmbeddingProgress};
use parking_lot::RwLock;

use super::cache::CacheFile;
use super::endpoint::{Endpoint, QUERY_RETRIES, TOOL_RETRIES};
use super::local::LocalModel;
use super::source::Source;
use super::{Embeddings, Variables, hub, problem};
use crate::catalog::Catalog;
use crate::search::{MAX_EMBEDDED_BYTES, text_to_embed};

/// How many vectors are kept beyond those of the catalogs being embedded: those of other projects, and of earlier descriptions.
const SPARE_VECTORS: usize = 10_000;

pub(super) struct Index {
    model: Model,
    query_prefix: String,
    document_prefix: String,
    vectors: RwLock<Vectors>,
    file: Option<CacheFile>,
    is_unsaved: AtomicBool,
}

enum Model {
    Local(Box<LocalModel>),
    Remote(Endpoint),
}

impl Index {
    /// Downloads the model if that is needed, and reads its cached vectors. It does not start the model.
    pub(super) async fn open(
        embeddings: &Embeddings,
        variables: &Variables,
        report: impl Fn(EmbeddingProgress),
    ) -> Result<Self, EmbeddingProblem> {
        let local = |folder, is_downloaded| {
            Model::Local(Box::new(run_blocking(|| LocalModel::new(folder, is_downloaded, &embeddings.context))))
        };
        let model = match run_blocking(|| Source::of(embeddings))? {
            Source::Endpoint(url) => Model::Remote(Endpoint::new(url, &embeddings.settings).await?),
            Source::Folder(folder) => local(folder, false),
            Source::Hub { id, folder } => {
                hub::download_if_absent(&id, &folder, variables, report).await?;
                local(folder, true)
            }
        };

        let (query_prefix, document_prefix) = embeddings.settings.prefixes();
        let identity = match &model {
            Model::Local(model) => model.identity(),
            Model::Remote(endpoint) => endpoint.identity(),
        };
        let file = embeddings.folder.as_ref().map(|folder| CacheFile::new(folder, &[&identity, document_prefix]));
        let vectors = run_blocking(|| file.as_ref().map(CacheFile::read)).unwrap_or_default();
        Ok(Self {
            model,
            query_prefix: query_prefix.into(),
            document_prefix: document_prefix.into(),
            vectors: RwLock::new(vectors),
            file,
            is_unsaved: AtomicBool::new(false),
        })
    }

    /// Whether the model is still the one that it was opened for.
    pub(super) fn is_current(&self) -> bool {
        match &self.model {
            Model::Local(model) => run_blocking(|| model.has_same_files()),
            Model::Remote(_) => true,
        }
    }

    /// The positions of the tools that have no vector.
    pub(super) fn missing(&self, catalog: &Catalog) -> Vec<usize> {
        let keys = catalog.embedding_keys();
        self.vectors.read().missing(keys)
    }

    pub(super) async fn embed_tools(
        &self,
        catalog: &Catalog,
        positions: &[usize],
        variables: &Variables,
    ) -> Result<(), EmbeddingProblem> {
        let text_at =
            |position: &usize| format!("{}{}", self.document_prefix, text_to_embed(&catalog.tools[*position]));
        let texts: Vec<_> = positions.iter().map(text_at).collect();
        let embedded = match &self.model {
            Model::Local(model) => model.embed_in_background(&texts).await?,
            Model::Remote(endpoint) => endpoint.embed_each(&texts, variables, TOOL_RETRIES).await?,
        };
        check(&embedded, texts.len())?;

        let keys = catalog.embedding_keys();
        let mut vectors = self.vectors.write();
        if !vectors.fits(&embedded[0]) {
            // Stopping here keeps an endpoint whose lengths vary from being asked without end.
            *vectors = Vectors::default();
            self.is_unsaved.store(true, Ordering::Relaxed);
            return Err(problem("the length of the model's vectors has changed", "`clotho tools --wait` starts over"));
        }
        for (position, vector) in positions.iter().zip(&embedded) {
            vectors.insert(keys[*position], vector);
        }
        self.is_unsaved.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub(super) async fn embed_query(&self, query: &str, variables: &Variables) -> Result<Vec<f32>, EmbeddingProblem> {
        let texts = [format!("{}{}", self.query_prefix, &query[..query.floor_char_boundary(MAX_EMBEDDED_BYTES)])];
        let mut embedded = match &self.model {
            Model::Local(model) => model.embed(&texts).await?,
            Model::Remote(endpoint) => endpoint.embed_each(&texts, variables, QUERY_RETRIES).await?,
        };
        check(&embedded, 1)?;
        Ok(embedded.remove(0))
    }

    /// `None` if the query's vector shows that the model has changed. The tools' vectors are then dropped.
    pub(super) fn similarities(&self, catalog: &Catalog, query: &[f32]) -> Option<Vec<Option<f32>>> {
        let keys = catalog.embedding_keys();
        let vectors = self.vectors.read();
        if vectors.fits(query) {
            return Some(vectors.similarities(keys, query));
        }
        drop(vectors);
        *self.vectors.write() = Vectors::default();
        None
    }

    /// Stores what is new. The vectors of these catalogs are never dropped for room, or their jobs might not end.
    pub(super) fn save(&self, catalogs: &[Arc<Catalog>]) {
        if !self.is_unsaved.swap(false, Ordering::Relaxed) {
            return;
        }
        run_blocking(|| {
            let wanted: Vec<_> = catalogs.iter().flat_map(|catalog| catalog.embedding_keys()).copied().collect();
            self.vectors.write().prune(&wanted, SPARE_VECTORS);
            let Some(file) = &self.file else { return };
            let bytes = self.vectors.read().to_bytes();
            if let Err(error) = bytes.and_then(|bytes| file.write(&bytes)) {
                tracing::warn!("tools will have to be embedded again: {error:#}");
            }
        });
    }

    pub(super) async fn end_indexing(&self) {
        if let Model::Local(model) = &self.model {
            model.end_background().await;
        }
    }
}

fn check(embedded: &[Vec<f32>], expected: usize) -> Result<(), EmbeddingProblem> {
    let cause = if embedded.len() != expected {
        format!("the model gave {} vectors for {expected} texts", embedded.len())
    } else if embedded.iter().any(|vector| vector.len() != embedded[0].len()) {
        "the model gave vectors of different lengths".into()
    } else if !(1..=Vectors::MAX_DIMENSIONS).contains(&embedded[0].len()) {
        format!("the model's vectors have {} values, and not 1 to {}", embedded[0].len(), Vectors::MAX_DIMENSIONS)
    } else {
        return Ok(());
    };
    Err(problem(cause, "check that `search.embeddings.model` is a model for embeddings"))
}
