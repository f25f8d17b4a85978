//! A profile with everything filled in that a request to its model needs.

use anyhow::{Context, Result, bail};
use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_core::Session;
use clotho_shared::http_url;
use clotho_shared::profiles::{Price, Profile, Profiles, Provider};
use clotho_shared::variables::Environment;
use clotho_shared::wire::SessionOptions;
use clotho_shared::{Secret, Thinking, bail_usage};
use tokio::sync::OnceCell;
use url::Url;

use super::transcript::Api;

pub struct Model {
    /// The profile that gave its address and key.
    pub(super) profile: Option<String>,
    pub(super) price: Option<Price>,
    pub(super) provider: Provider,
    pub(super) name: String,
    /// Ends in a slash.
    pub(super) base_url: Url,
    pub(super) api: Api,
    pub(super) key: Option<Secret>,
    /// Where the key is, or should be, in the user's terms.
    pub(super) key_source: String,
    pub(super) window: usize,
    pub(super) max_output_tokens: Option<u32>,
    /// `None` leaves it to the model.
    pub(super) thinking: Option<Thinking>,
    pub(crate) tuning: Tuning,
    /// The turns of a bundle's agent share one model, and so its connections.
    http: OnceCell<reqwest::Client>,
}

/// What a workflow may set. Where it does not, the defaults hold.
#[derive(Default)]
pub(crate) struct Tuning {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    /// How often a busy provider is asked again.
    pub retries: Option<usize>,
}

impl Model {
    /// The model that the options ask for; `None` if none is set up. This blocks.
    pub(crate) fn choose(session: &Session, options: &SessionOptions) -> Result<Option<Self>> {
        let profiles = match &session.gateway.home {
            Some(home) => Profiles::load(&home.profiles())?,
            None => Profiles::default(),
        };
        let variables = session.model_variables();
        let profile = profiles.choose(options.profile.as_deref(), options.model.as_deref(), &variables)?;
        let Some(mut profile) = profile else { return Ok(None) };
        profile.thinking = options.thinking.or(profile.thinking);
        Self::from_profile(profile, &variables).map(Some)
    }

    /// This blocks.
    pub(crate) fn require(session: &Session, options: &SessionOptions) -> Result<Self> {
        Self::choose(session, options)?
            .context("no model is set up; run `clotho profile add`, or export ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY")
    }

    pub(super) async fn http_client(&self) -> Result<&reqwest::Client> {
        // Only the user names a model's address, and a local model is the usual reason to.
        self.http.get_or_try_init(|| NetworkPolicy::AnyAddress.client_for(&self.base_url)).await
    }

    pub(crate) fn label(&self) -> String {
        format!("{}/{}", self.provider, self.name)
    }

    /// The longest message in bytes. Two bytes for each token of the window are about half of the window.
    pub(crate) fn max_message(&self) -> usize {
        self.window * 2
    }

    pub(super) fn max_tools(&self) -> usize {
        match self.provider {
            Provider::Openai | Provider::Ollama => 128,
            Provider::Anthropic | Provider::Gemini => 512,
        }
    }

    pub(crate) fn from_profile(profile: Profile, variables: &Environment) -> Result<Self> {
        let provider = profile.provider;
        let (default_address, window) = match provider {
            Provider::Anthropic => ("https://api.anthropic.com", 200_000),
            Provider::Openai => ("https://api.openai.com", 128_000),
            Provider::Gemini => ("https://generativelanguage.googleapis.com", 1_000_000),
            Provider::Ollama => ("http://localhost:11434", 32_000),
        };

        let address = profile.address(variables);
        let names = profile.key_variables();
        let name = names.iter().find(|name| variables.get(name).is_some()).unwrap_or(&names[0]);
        let (key, key_source) = match profile.api_key.as_ref().filter(|key| !key.expose().is_empty()) {
            Some(key) => (Some(key.expose()), "`api_key` in profiles.json".to_owned()),
            None => (variables.get(name), format!("the variable {name}")),
        };
        if let Some(name) = profile.missing_key(variables) {
            bail!("{provider} needs a key; export {name}, or run `clotho secret set {name}`");
        }

        Ok(Self {
            base_url: normalise(provider, address.unwrap_or(default_address))?,
            api: api_at(provider, address),
            key: key.map(|key| Secret::new(key.trim())),
            window: profile.context_window.filter(|window| *window > 0).map_or(window, |window| window as usize),
            max_output_tokens: profile.max_output_tokens,
            thinking: profile.thinking,
            tuning: Tuning::default(),
            http: OnceCell::new(),
            profile: profile.name,
            price: profile.price,
            name: profile.model,
            provider,
            key_source,
        })
    }
}

/// OpenAI's own service gets its Responses API; a compatible server does only if its address says so.
fn api_at(provider: Provider, address: Option<&str>) -> Api {
    let names_responses = |address: &str| {
        let without_query = address.split('?').next().unwrap_or_default();
        without_query.trim().trim_end_matches('/').ends_with("/responses")
    };
    match provider {
        Provider::Anthropic => Api::Anthropic,
        Provider::Openai if address.is_none_or(names_responses) => Api::Responses,
        Provider::Openai => Api::ChatCompletions,
        Provider::Gemini => Api::Gemini,
        Provider::Ollama => Api::Ollama,
    }
}

/// People type a host, an API's root or a whole endpoint. All three mean the root.
fn normalise(provider: Provider, typed: &str) -> Result<Url> {
    let typed = typed.trim();
    let has_scheme = typed.contains("://");
    let url = Url::parse(&if has_scheme { typed.into() } else { format!("http://{typed}") }).ok();
    let Some(mut url) = url.filter(http_url::is_http) else {
        bail_usage!("the model's base_url must be like http://localhost:8080/v1");
    };
    let endpoints = ["/chat/completions", "/responses", "/messages", "/api/chat"];
    let mut root = url.path().trim_end_matches('/');
    for endpoint in endpoints {
        root = root.trim_end_matches(endpoint);
    }

    let path = match provider {
        Provider::Openai if root.is_empty() => "/v1/".into(),
        Provider::Gemini if root.is_empty() => "/v1beta/".into(),
        Provider::Anthropic => format!("{}/v1/", root.trim_end_matches("/v1")),
        Provider::Ollama => format!("{}/", root.trim_end_matches("/v1").trim_end_matches("/api")),
        Provider::Openai | Provider::Gemini => format!("{root}/"),
    };

    url.set_path(&path);
    // A URL forgets the port that is its scheme's default.
    let has_port = url.port().is_some() || typed.split('/').next().is_some_and(|host| host.ends_with(":80"));
    if provider == Provider::Ollama && !has_scheme && !has_port {
        _ = url.set_port(Some(11434));
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_means_the_same_however_it_is_typed() {
        for (provider, typed, expected) in [
            (Provider::Openai, "localhost:1 ", "http://localhost:1/v1/"),
            (Provider::Openai, "http://h/api/v1/chat/completions", "http://h/api/v1/"),
            (Provider::Anthropic, "http://h", "http://h/v1/"),
            (Provider::Anthropic, "http://h/x/v1/messages/", "http://h/x/v1/"),
            (Provider::Ollama, "h", "http://h:11434/"),
            (Provider::Ollama, "h:80/api", "http://h/"),
            (Provider::Ollama, "http://h:1/v1", "http://h:1/"),
            (Provider::Gemini, "http://h/", "http://h/v1beta/"),
        ] {
            assert_eq!(normalise(provider, typed).unwrap().as_str(), expected);
        }
    }
}
