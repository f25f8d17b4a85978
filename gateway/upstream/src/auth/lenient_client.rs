//! Sends oauth2's requests. It adds what that crate does not know of, and fixes the replies of issuers that depart
//! from the standard.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clotho_gateway_base::net::{self, NetworkPolicy};
use futures::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use parking_lot::Mutex;
use serde_json::Value;

use super::assertion::{ASSERTION_TYPE, ClientKey};
use super::clock;
use super::documents::{self, Fields};
use super::dpop::{INVALID_PROOF, Prover, USE_NONCE};
use super::issuer::{IssuerError, MAX_REPLY, post};

const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct LenientClient {
    pub(super) network: NetworkPolicy,
    pub(super) resource: Option<String>,
    /// For a client that repeats its id.
    pub(super) client_id: Option<String>,
    pub(super) client_key: Option<ClientKey>,
    pub(super) prover: Option<Prover>,
    /// What the last reply showed of the issuer's clock, if that is far from ours.
    pub(super) clock_skew: Mutex<Option<String>>,
}

impl<'c> AsyncHttpClient<'c> for LenientClient {
    type Error = IssuerError;
    type Future = BoxFuture<'c, Result<HttpResponse, IssuerError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let unreachable = |cause| IssuerError::Unreachable(format!("cannot reach the issuer: {cause}"));
        Box::pin(async move { self.send(&request).await.map_err(unreachable) })
    }
}

impl LenientClient {
    async fn send(&self, request: &HttpRequest) -> Result<HttpResponse> {
        let (mut fields, mut headers) = self.send_once(request).await?;
        if let Some(prover) = &self.prover {
            if prover.keep_nonce(&headers) && has_error(&fields, USE_NONCE) {
                (fields, headers) = self.send_once(request).await?;
                prover.keep_nonce(&headers);
            }
            if has_error(&fields, INVALID_PROOF) {
                prover.drop_stale_nonce(&headers);
            }
        }
        *self.clock_skew.lock() = clock::describe_skew(&headers);

        let status = if fields.contains_key("error") { StatusCode::BAD_REQUEST } else { StatusCode::OK };
        let mut reply = HttpResponse::new(Value::Object(fields).to_string().into_bytes());
        *reply.status_mut() = status;
        Ok(reply)
    }

    async fn send_once(&self, request: &HttpRequest) -> Result<(Fields, HeaderMap)> {
        let endpoint = request.uri().to_string();
        let assertion = self.client_key.as_ref().map(|key| key.assertion_for(&endpoint)).transpose()?;
        let form = self.with_added_fields(request.body(), assertion.as_deref());
        let builder = post(self.network, &endpoint).await?.headers(request.headers().clone());
        let (client, request) = builder.body(form).timeout(TIMEOUT).build_split();
        let mut request = request.map_err(|error| anyhow!(net::cause(&error)))?;
        if let Some(prover) = &self.prover {
            prover.sign(&mut request)?;
        }
        let response = client.execute(request).await.map_err(|error| anyhow!(net::cause(&error)))?;

        let status = response.status();
        let is_busy = matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        ensure!(!status.is_server_error() && !is_busy, "it answered {status}");
        let headers = response.headers().clone();
        let mut fields = normalize_reply(status, &net::read_body(response, MAX_REPLY).await?);

        // The redactor keeps only a few tokens, which an assertion for each poll would push out.
        if let (Some(assertion), Some(Value::String(text))) = (assertion, fields.get_mut("error_description")) {
            *text = text.replace(&assertion, "[secret]");
        }
        Ok((fields, headers))
    }

    fn with_added_fields(&self, form: &[u8], assertion: Option<&str>) -> String {
        let mut form = url::form_urlencoded::Serializer::for_suffix(String::from_utf8_lossy(form).into_owned(), 0);
        if let Some(resource) = &self.resource {
            form.append_pair("resource", resource);
        }
        if let Some(client_id) = &self.client_id {
            form.append_pair("client_id", client_id);
        }
        if let Some(assertion) = assertion {
            form.extend_pairs(assertion_fields(assertion));
        }
        form.finish()
    }
}

pub(super) fn assertion_fields(assertion: &str) -> [(&str, &str); 2] {
    [("client_assertion_type", ASSERTION_TYPE), ("client_assertion", assertion)]
}

fn has_error(reply: &Fields, code: &str) -> bool {
    reply.get("error").is_some_and(|error| error == code)
}

fn normalize_reply(status: StatusCode, body: &[u8]) -> Fields {
    let mut fields = documents::read_reply(body);
    if status.is_success() && fields.contains_key("access_token") {
        // Some issuers send a word such as `"error": "ok"` with a token.
        fields.remove("error");
    } else if !status.is_success() && !fields.contains_key("error") {
        // Web frameworks have their own words for a refusal.
        let message = ["message", "detail"].iter().find_map(|key| fields.get(*key).filter(|text| text.is_string()));
        if let Some(message) = message.cloned() {
            fields.entry("error_description").or_insert(message);
        }
        fields.insert("error".into(), status.to_string().into());
    }
    fields
}
