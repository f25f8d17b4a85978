//! The tool that fetches a page.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_gateway_base::net;
use clotho_gateway_base::timeouts::timeout;
use clotho_shared::http_url;
use clotho_shared::rules::{Match, ValuePattern};
use http::HeaderMap;
use http::header::LOCATION;
use reqwest::redirect::Policy;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{Builtin, Output, Workspace};

const MAX_BYTES: usize = 16 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Fetches a web address, and returns its text.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Get {
    url: String,
    headers: Option<BTreeMap<String, String>>,
}

impl Builtin for Get {
    const NAME: &'static str = "get";

    async fn run(self, workspace: Workspace) -> Result<Output> {
        let timed_out = |_| anyhow!("no whole answer within the limit of {} s", TIME_LIMIT.as_secs());
        timeout(TIME_LIMIT, self.fetch(&workspace)).await.map_err(timed_out)?.map(Output::text)
    }
}

impl Get {
    /// Redirects are followed here, so that each address is checked.
    async fn fetch(self, workspace: &Workspace) -> Result<String> {
        let mut url = Url::parse(self.url.trim()).ok().context("the address must be like https://host/path")?;
        let headers: HashMap<_, _> = self.headers.into_iter().flatten().collect();
        let mut headers = HeaderMap::try_from(&headers).ok().context("a header is not valid")?;
        for _ in 0..=net::MAX_REDIRECTS {
            ensure!(http_url::is_http(&url), "only http and https addresses are fetched");
            let client = workspace.network.builder_for(&url).await?.redirect(Policy::none()).build()?;
            let origin = url.origin().ascii_serialization();
            let sent = client.get(url.clone()).headers(headers.clone()).send().await;
            let response = sent.map_err(|error| anyhow!("cannot reach {origin}: {}", net::cause(&error)))?;
            let status = response.status();
            let Some(location) = response.headers().get(LOCATION).filter(|_| status.is_redirection()) else {
                ensure!(status.is_success(), "GET {origin}{} failed with {status}", url.path());
                return Ok(String::from_utf8_lossy(&net::read_body(response, MAX_BYTES).await?).into());
            };
            // The response's own URL has lost the user and password.
            let next = url.join(location.to_str()?)?;
            check_redirect(workspace, &url, &next)?;
            if next.origin() != url.origin() {
                headers.clear();
            }
            url = next;
        }
        bail!("it redirects more than the limit of {} times", net::MAX_REDIRECTS)
    }
}

/// A rule that also matches the address before has been answered already.
fn check_redirect(workspace: &Workspace, from: &Url, to: &Url) -> Result<()> {
    for (rule, pattern) in workspace.restrictions_on(Get::NAME) {
        let ValuePattern::Url(pattern) = pattern else { continue };
        let is_restricted = |url: &Url| pattern.restricts(url.as_str()) != Match::No;
        ensure!(is_restricted(from) || !is_restricted(to), "it redirects to {to}, which the rule `{rule}` restricts");
    }
    Ok(())
}
