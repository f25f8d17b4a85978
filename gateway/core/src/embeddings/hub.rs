//! Downloading a model from the Hugging Face hub. Its folder appears only once it is whole.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_gateway_base::net::{self, MAX_REDIRECTS, NetworkPolicy};
use clotho_gateway_base::timeouts::timeout;
use clotho_gateway_embed::{OPTIONAL_FILES, SETTINGS_FILES, WEIGHTS_FILE, check_settings};
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{EmbeddingProblem, EmbeddingProgress};
use clotho_shared::{Secret, files};
use reqwest::redirect::Policy;
use reqwest::{Response, StatusCode};
use tempfile::TempDir;
use url::Url;

use super::local::unusable_model;
use super::{Variables, problem};

const DEFAULT_HUB: &str = "https://huggingface.co";
const DRAFT_PREFIX: &str = ".download-";
const MAX_SETTINGS_BYTES: u64 = 64 << 20;
const MAX_WEIGHTS_BYTES: u64 = 2 << 30;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3600);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
const REPORT_EVERY_BYTES: u64 = 1_000_000;

struct Download<'a> {
    /// What each file's name is added to.
    base: String,
    token: Option<&'a Secret>,
    draft: TempDir,
}

pub(super) async fn download_if_absent(
    id: &str,
    folder: &Path,
    variables: &Variables,
    report: impl Fn(EmbeddingProgress),
) -> Result<(), EmbeddingProblem> {
    let models = folder.parent().unwrap_or(folder);
    run_blocking(|| remove_old_drafts(models));
    if run_blocking(|| folder.is_dir()) {
        return Ok(());
    }
    report(EmbeddingProgress::Downloading { done: 0, total: 0 });

    let download = async {
        let download = Download::start(id, models, variables).await?;
        for name in SETTINGS_FILES.into_iter().chain(OPTIONAL_FILES) {
            download.fetch(name, MAX_SETTINGS_BYTES, |_| {}).await?;
        }
        run_blocking(|| check_settings(download.draft.path()))
            .map_err(|error| unusable_model(id, &format!("{error:#}")))?;
        download.fetch(WEIGHTS_FILE, MAX_WEIGHTS_BYTES, report).await?;

        // Another process may have finished first.
        run_blocking(|| {
            fs::rename(download.draft.path(), folder).or_else(|error| folder.is_dir().then_some(()).ok_or(error))
        })?;
        Ok(())
    };
    let outcome = timeout(DOWNLOAD_TIMEOUT, download).await.unwrap_or_else(|_| Err(anyhow!("it took over an hour")));
    outcome.map_err(|error| {
        error.downcast().unwrap_or_else(|error| {
            let remedy =
                "check its id and your network, set HF_TOKEN if it is private, or give a folder as the `model`";
            problem(format!("{id} cannot be downloaded: {error:#}"), remedy)
        })
    })
}

impl<'a> Download<'a> {
    async fn start(id: &str, models: &Path, variables: &'a Variables) -> Result<Self> {
        let hub = variables.hub.as_deref().unwrap_or(DEFAULT_HUB).trim().trim_end_matches('/');
        ensure!(Url::parse(hub).is_ok_and(|url| url.has_host()), "HF_ENDPOINT is not a URL");

        run_blocking(|| files::create_private_folder(models))?;
        let draft = run_blocking(|| TempDir::with_prefix_in(DRAFT_PREFIX, models))?;
        Ok(Self { base: format!("{hub}/{id}/resolve/main"), token: variables.hub_token.as_ref(), draft })
    }

    /// Weights come from another host. reqwest would give it the token after all, if it redirected to itself.
    async fn follow_redirects(&self, name: &str) -> Result<Response> {
        let first = Url::parse(&format!("{}/{name}", self.base))?;
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let builder = NetworkPolicy::AnyAddress.builder_for(&url).await?.redirect(Policy::none());
            let client = builder.https_only(first.scheme() == "https").read_timeout(SILENCE_TIMEOUT).build()?;
            let mut request = client.get(url.clone());
            if let Some(token) = self.token.filter(|_| url.origin() == first.origin()) {
                request = request.bearer_auth(token.expose().trim());
            }

            let response = request.send().await.map_err(|error| anyhow!(net::cause(&error)))?;
            let Some(target) = net::redirect_target(&response) else { return Ok(response) };
            url = target;
        }
        bail!("{name} has more than {MAX_REDIRECTS} redirects")
    }

    async fn fetch(&self, name: &str, limit: u64, report: impl Fn(EmbeddingProgress)) -> Result<()> {
        let mut response = self.follow_redirects(name).await?;
        match response.status() {
            StatusCode::OK => {}
            // Some mirrors refuse what they do not have.
            StatusCode::NOT_FOUND | StatusCode::FORBIDDEN if OPTIONAL_FILES.contains(&name) => return Ok(()),
            status => bail!("the hub answered {status} for {name}"),
        }

        let path = self.draft.path().join(name);
        let mut file = run_blocking(|| {
            files::create_private_folder(path.parent().unwrap_or(&path))?;
            anyhow::Ok(File::create(&path)?)
        })?;
        let total = response.content_length().unwrap_or(0);
        let mut done = 0;
        loop {
            ensure!(total.max(done) <= limit, "{name} is larger than the limit of {} MiB", limit >> 20);
            let chunk = response.chunk().await.map_err(|error| anyhow!("{name} broke off: {}", net::cause(&error)))?;
            let Some(chunk) = chunk else { return Ok(run_blocking(|| file.sync_all())?) };
            run_blocking(|| file.write_all(&chunk)).with_context(|| format!("cannot write {}", path.display()))?;

            let before = done;
            done += chunk.len() as u64;
            if before / REPORT_EVERY_BYTES != done / REPORT_EVERY_BYTES {
                report(EmbeddingProgress::Downloading { done, total });
            }
        }
    }
}

/// Those that are too old for any process to be writing them. This blocks.
fn remove_old_drafts(models: &Path) {
    for entry in files::entries_of(models) {
        let is_draft = entry.file_name().is_some_and(|name| name.to_string_lossy().starts_with(DRAFT_PREFIX));
        let age = entry.metadata().and_then(|folder| folder.modified()).ok().and_then(|time| time.elapsed().ok());
        if is_draft && age.is_some_and(|age| age > DOWNLOAD_TIMEOUT) {
            _ = fs::remove_dir_all(entry);
        }
    }
}
