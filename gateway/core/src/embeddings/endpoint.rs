//! A model behind an OpenAI-compatible `/embeddings`.

use std::time::Duration;

use clotho_gateway_base::backoff::Backoff;
use clotho_gateway_base::net::{self, NetworkPolicy};
use clotho_gateway_base::redact::Redactor;
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::config::EmbeddingSettings;
use clotho_shared::wire::EmbeddingProblem;
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Variables, problem};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
/// Words can answer a query, but tools that are given up on wait for the next search.
pub(super) const QUERY_RETRIES: usize = 1;
pub(super) const TOOL_RETRIES: usize = 4;
const MAX_REPLY_BYTES: usize = 16 << 20;
/// No text of this length has too many tokens for a model.
const SHORT_TEXT_BYTES: usize = 250;
const CHECK_SETTINGS: &str = "check `base_url` and `model` in `search.embeddings`";

pub(super) struct Endpoint {
    client: reqwest::Client,
    url: Url,
    model: String,
    key_variable: Option<String>,
}

struct Refusal {
    problem: EmbeddingProblem,
    next: Next,
}

/// What is worth trying after a refusal.
enum Next {
    Nothing,
    LessText,
    /// The same again, after at least this long.
    Retry(Duration),
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    /// Some leave out a 0, and some leave out all.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Endpoint {
    pub(super) async fn new(url: Url, settings: &EmbeddingSettings) -> Result<Self, EmbeddingProblem> {
        let client = NetworkPolicy::AnyAddress.client_for(&url).await;
        let client = client.map_err(|error| problem(format!("{error:#}"), CHECK_SETTINGS))?;
        Ok(Self { client, url, model: settings.model.clone(), key_variable: settings.api_key_env.clone() })
    }

    pub(super) fn identity(&self) -> String {
        format!("{}\n{}", self.url, self.model)
    }

    /// Tries all texts at once, then one at a time, and then only the start of one that is refused.
    pub(super) async fn embed_each(
        &self,
        texts: &[String],
        variables: &Variables,
        retries: usize,
    ) -> Result<Vec<Vec<f32>>, EmbeddingProblem> {
        let texts: Vec<_> = texts.iter().map(String::as_str).collect();

        if texts.len() > 1 {
            match self.post_with_retries(&texts, variables, retries).await {
                Err(Refusal { next: Next::LessText, .. }) => {}
                outcome => return outcome.map_err(|refusal| refusal.problem),
            }
        }

        let mut vectors = Vec::new();
        for text in texts {
            let mut outcome = self.post_with_retries(&[text], variables, retries).await;
            if let Err(Refusal { next: Next::LessText, .. }) = outcome {
                let start = &text[..text.floor_char_boundary(SHORT_TEXT_BYTES)];
                outcome = self.post_with_retries(&[start], variables, retries).await;
            }
            vectors.extend(outcome.map_err(|refusal| refusal.problem)?);
        }
        Ok(vectors)
    }

    async fn post_with_retries(
        &self,
        texts: &[&str],
        variables: &Variables,
        retries: usize,
    ) -> Result<Vec<Vec<f32>>, Refusal> {
        let mut backoff = Backoff::new(FIRST_RETRY_DELAY, MAX_RETRY_DELAY);
        for _ in 0..retries {
            match self.post(texts, variables).await {
                Err(Refusal { next: Next::Retry(asked), .. }) if asked <= MAX_RETRY_DELAY => {
                    tokio::time::sleep(backoff.next_delay().max(asked)).await;
                }
                outcome => return outcome,
            }
        }
        self.post(texts, variables).await
    }

    async fn post(&self, texts: &[&str], variables: &Variables) -> Result<Vec<Vec<f32>>, Refusal> {
        let body = json!({"model": self.model, "input": texts});
        let mut request = self.client.post(self.url.clone()).timeout(REQUEST_TIMEOUT).json(&body);
        if let Some(name) = &self.key_variable {
            let unset = || self.refusal(&format!("needs {name}, which is not set"), &self.key_remedy());
            request = request.bearer_auth(variables.key.as_ref().ok_or_else(unset)?.expose().trim());
        }

        let unreachable =
            |cause| self.refusal(&format!("does not answer: {cause}"), "check that it runs, and `base_url`");
        let response = request.send().await.map_err(|error| unreachable(net::cause(&error)))?;
        let status = response.status();
        let next = Next::after(&response, texts);
        let body = net::read_body(response, MAX_REPLY_BYTES).await.map_err(|error| unreachable(error.to_string()))?;

        let reply = run_blocking_if_large(body.len(), || serde_json::from_slice::<Reply>(&body));
        let Some(Reply { mut data }) = reply.ok().filter(|_| status.is_success()) else {
            return Err(Refusal { next, ..self.describe(status, &body, variables) });
        };
        data.sort_by_key(|item| item.index);
        Ok(data.into_iter().map(|item| item.embedding).collect())
    }

    fn describe(&self, status: StatusCode, body: &[u8], variables: &Variables) -> Refusal {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        let message = json["error"]["message"].as_str().or(json["error"].as_str()).unwrap_or(&text);
        let redactor = Redactor::default();
        if let Some(key) = &variables.key {
            redactor.hide(key.expose().trim());
        }

        let remedy = match status.as_u16() {
            401 | 403 => self.key_remedy(),
            429 | 502..=504 => "a later search tries again".into(),
            _ => CHECK_SETTINGS.into(),
        };
        let answer = if status.is_success() { "gave no embeddings".into() } else { format!("answered {status}") };
        self.refusal(format!("{answer}: {}", redactor.quote(message)).trim_end_matches([':', ' ', '.']), &remedy)
    }

    fn key_remedy(&self) -> String {
        match &self.key_variable {
            Some(name) => format!("store its key with `clotho secret set {name}`"),
            None => "name its key's variable in `search.embeddings.api_key_env`".into(),
        }
    }

    /// It names only the origin, since the rest of a URL may hold a key.
    fn refusal(&self, what: &str, remedy: &str) -> Refusal {
        let cause = format!("the endpoint at {} {what}", self.url.origin().ascii_serialization());
        Refusal { problem: problem(cause, remedy), next: Next::Nothing }
    }
}

impl Next {
    /// Endpoints have limits on a batch and on a text, and llama.cpp reports one of them as a 500.
    fn after(response: &Response, texts: &[&str]) -> Self {
        let is_smallest = matches!(texts, [text] if text.len() <= SHORT_TEXT_BYTES);
        match response.status().as_u16() {
            400 | 413 | 422 | 500 if !is_smallest => Self::LessText,
            429 | 500 | 502.. => Self::Retry(net::retry_after(response).unwrap_or_default()),
            _ => Self::Nothing,
        }
    }
}
