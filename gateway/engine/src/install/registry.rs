//! The MCP Registry's API. A search reads one page, since a page can take many seconds.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_gateway_base::net::{self, NetworkPolicy};
use clotho_shared::bail_usage;
use clotho_shared::http_url;
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::RegistryPage;
use reqwest::StatusCode;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::names::default_server_name;
use super::server_json::{Description, Status};

pub(super) const OFFICIAL: &str = "https://registry.modelcontextprotocol.io";
const PAGE_SIZE: usize = 100;
const MAX_REPLY: usize = 8 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_SUGGESTIONS: usize = 5;

pub(crate) struct Registry {
    base: Url,
    network: NetworkPolicy,
}

impl Registry {
    pub(super) fn at(address: &str, network: NetworkPolicy) -> Result<Self> {
        // It is written into entries and errors, so it may hold no credential.
        let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
        let is_safe = |url: &Url| http_url::is_http(url) && !net::is_cleartext(url);
        match Url::parse(address.trim()) {
            Ok(base) if is_safe(&base) && is_plain(&base) => Ok(Self { base, network }),
            _ => bail_usage!("the registry's address must be like https://registry.example.com; fix `mcp.registry`"),
        }
    }

    pub(super) fn address(&self) -> String {
        self.base.as_str().trim_end_matches('/').into()
    }

    /// The registry matches one piece of a name, so it gets the first word, and the others narrow its answer.
    pub(crate) async fn search(&self, query: &str) -> Result<RegistryPage> {
        let query = query.to_lowercase();
        let words: Vec<_> = query.split_whitespace().collect();
        let Some((&first, others)) = words.split_first() else { bail_usage!("give a word to search for") };
        // Most names start with `io.github.`.
        let piece = if "github".starts_with(first) { format!("/{first}") } else { first.into() };

        let mut url = self.url(&[]);
        url.query_pairs_mut().extend_pairs([
            ("search", &*piece),
            ("version", "latest"),
            ("limit", PAGE_SIZE.to_string().as_str()),
        ]);
        let reply = self.get(url).await?.unwrap_or_default();
        let rows = reply["servers"].as_array().with_context(|| self.not_a_registry())?;

        let rows = &rows[..rows.len().min(PAGE_SIZE)];
        let mut found: Vec<_> = rows.iter().filter_map(|row| Description::parse(row.clone()).ok()).collect();
        let unreadable = rows.len() - found.len();
        found.retain(|server| {
            let text = format!("{} {}", server.name, server.description).to_lowercase();
            server.status != Status::Deleted && others.iter().all(|word| text.contains(word))
        });
        found.sort_by_key(|server| (server.status == Status::Deprecated, default_server_name(&server.name) != first));

        let has_more = reply["metadata"]["nextCursor"].as_str().is_some_and(|cursor| !cursor.is_empty());
        Ok(RegistryPage { servers: found.iter().map(Description::summary).collect(), has_more, unreadable })
    }

    /// A short name is never completed for the user, since anyone can publish a server with the same ending.
    pub(super) async fn find(&self, name: &str) -> Result<Description> {
        let short_name = name.rsplit('/').next().unwrap_or_default();
        if short_name != name
            && let Some(description) = self.latest(name).await?
        {
            return Ok(description);
        }

        let similar = self.search(short_name).await?.servers;
        if similar.is_empty() {
            bail_usage!("the registry has no server {name}; look for it with `clotho mcp search WORD`");
        }
        let mut message = format!("the registry has no server with the full name {name}. Did you mean:");
        for server in similar.iter().take(MAX_SUGGESTIONS) {
            let [name, description] = [&server.name, &server.description].map(|text| one_line(text, 200));
            message += &format!("\n  clotho mcp install {}\n      {description}", quoted(&name));
        }
        bail_usage!("{message}")
    }

    pub(super) async fn latest(&self, name: &str) -> Result<Option<Description>> {
        let mut url = self.url(&[name, "versions", "latest"]);
        // The entry of a deleted server says why it was deleted.
        url.set_query(Some("include_deleted=true"));
        let Some(reply) = self.get(url).await? else { return Ok(None) };
        let description =
            Description::parse(reply).with_context(|| format!("cannot read the registry's entry {name}"))?;
        ensure!(description.name == name, "the registry was asked for {name}, and sent {}", description.name);
        Ok(Some(description))
    }

    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["v0.1", "servers"]).extend(segments);
        }
        url
    }

    /// `None` for a 404.
    async fn get(&self, url: Url) -> Result<Option<Value>> {
        let unreachable = |cause: String| anyhow!("cannot read the registry at {}: {cause}", self.address());
        let client = self.network.client_for(&url).await?;
        let deadline = Instant::now() + TIMEOUT;
        let too_slow = |_| unreachable(format!("its reply took longer than the limit of {} s", TIMEOUT.as_secs()));
        let response = timeout_at(deadline, client.get(url).send()).await.map_err(too_slow)?;
        let response = response.map_err(|error| unreachable(net::cause(&error)))?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok(None),
            status => bail!(unreachable(format!("it answered {status}"))),
        }

        let body = timeout_at(deadline, net::read_body(response, MAX_REPLY)).await.map_err(too_slow)?;
        let body = body.map_err(|error| unreachable(error.to_string()))?;
        serde_json::from_slice(&body).map(Some).map_err(|_| anyhow!(self.not_a_registry()))
    }

    fn not_a_registry(&self) -> String {
        format!("{} does not answer as an MCP registry does; check `mcp.registry`", self.address())
    }
}
