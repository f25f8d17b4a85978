//! Where a setting says that its model is.

use std::path::{Path, PathBuf};

use clotho_shared::files::expand_tilde;
use clotho_shared::http_url;
use clotho_shared::text::one_line;
use clotho_shared::wire::EmbeddingProblem;
use url::Url;

use super::{Embeddings, problem};

pub(super) const EXAMPLE_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

pub(super) enum Source {
    Endpoint(Url),
    Folder(PathBuf),
    /// With the folder that it is downloaded to.
    Hub {
        id: String,
        folder: PathBuf,
    },
}

impl Source {
    /// This blocks.
    pub(super) fn of(embeddings: &Embeddings) -> Result<Self, EmbeddingProblem> {
        let model = embeddings.settings.model.trim();
        if let Some(base_url) = &embeddings.settings.base_url {
            return endpoint_url(base_url).map(Self::Endpoint).ok_or_else(|| {
                problem("`search.embeddings.base_url` is not a URL", "write it like http://localhost:11434/v1")
            });
        }

        let folder = embeddings.config_folder.join(expand_tilde(Path::new(model)));
        if !model.is_empty() && folder.is_dir() {
            return Ok(Self::Folder(folder));
        }
        if model.starts_with(['/', '.', '~']) {
            let cause = format!("{} is not a folder", folder.components().collect::<PathBuf>().display());
            return Err(problem(cause, "set `search.embeddings.model` to the folder that has model.safetensors"));
        }

        let Some(name) = folder_name(model) else {
            let cause = format!("`{}` is neither a folder nor a model's id on the hub", one_line(model, 100));
            return Err(problem(cause, format!("write it like {EXAMPLE_MODEL}, or add the `base_url` that serves it")));
        };
        let Some(folder) = &embeddings.folder else {
            return Err(problem("there is no home to download the model to", "give its folder as the `model`"));
        };
        Ok(Self::Hub { id: model.into(), folder: folder.join("models").join(name) })
    }
}

/// People give the API's base, with or without a slash, or the whole address.
fn endpoint_url(base: &str) -> Option<Url> {
    let mut url = http_url::parse(base.trim())?;
    let path = format!("{}/embeddings", url.path().trim_end_matches('/').trim_end_matches("/embeddings"));
    url.set_path(&path);
    Some(url)
}

/// `None` unless this is an `OWNER/NAME` that the hub allows.
fn folder_name(id: &str) -> Option<String> {
    let is_name = |part: &str| {
        let has_legal_characters = part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        has_legal_characters && part.starts_with(|c: char| c.is_ascii_alphanumeric()) && part.len() <= 96
    };
    let (owner, name) = id.split_once('/')?;
    (is_name(owner) && is_name(name)).then(|| format!("{owner}--{name}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_id_stays_inside_its_folder_and_its_url(id in "[a./?#%]{0,3}/[a./?#%]{0,3}") {
            let Some(name) = folder_name(&id) else { return Ok(()) };
            prop_assert_eq!(Path::new(&name).file_name(), Some(name.as_ref()));
            let url = Url::parse(&format!("http://hub.invalid/{id}")).unwrap();
            prop_assert_eq!(&url.path()[1..], id);
        }
    }
}
