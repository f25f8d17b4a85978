//! Becoming an issuer's client.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clotho_gateway_base::net;
use clotho_gateway_base::redact::Redactor;
use clotho_shared::Secret;
use clotho_shared::config::OAuth;
use http::StatusCode;
use http::header::ACCEPT;
use serde_json::{Value, json};

use super::discovery::Discovered;
use super::issuer::{self, MAX_REPLY};
use super::record::{ClientInfo, PRIVATE_KEY_JWT};
use super::{LoginSettings, documents};

const TIMEOUT: Duration = Duration::from_secs(30);
const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

struct Refusal {
    status: StatusCode,
    body: String,
}

impl Discovered {
    /// The client to log in as, in the order of the spec. `None` if the user must register one.
    pub(super) async fn client(
        &self,
        settings: &LoginSettings,
        redirect_uri: &str,
        scopes: &[String],
        is_device: bool,
        redactor: &Redactor,
    ) -> Result<Option<ClientInfo>> {
        if let Some(client) = self.configured_client(&settings.oauth, redirect_uri) {
            return Ok(Some(client));
        }
        let Some(endpoint) = &self.metadata.registration_endpoint else { return Ok(None) };

        let mut request = self.registration_request(redirect_uri, scopes, is_device);
        let mut client = loop {
            match register(settings, endpoint, &request).await? {
                Ok(client) => break client,
                Err(refusal) if refusal.is_about_request() && ask_for_less(&mut request) => {}
                Err(refusal) => bail!(self.describe_refusal(&refusal, redactor)),
            }
        };
        // No key was registered, whatever the issuer says.
        client.token_endpoint_auth_method.take_if(|method| method == PRIVATE_KEY_JWT);
        if client.token_endpoint_auth_method.is_none() {
            let secret = client.client_secret.as_ref();
            let requested = request["token_endpoint_auth_method"].as_str();
            let requested = requested.filter(|method| *method != "none" && secret.is_some());
            client.token_endpoint_auth_method = Some(requested.unwrap_or(self.auth_method(secret)).into());
        }
        Ok(Some(client))
    }

    /// The configured client id, or else the metadata document if the issuer supports one.
    fn configured_client(&self, oauth: &OAuth, redirect_uri: &str) -> Option<ClientInfo> {
        let (client_id, client_secret) = match (&oauth.client_id, &oauth.client_metadata_url) {
            (Some(client_id), _) => (client_id, oauth.client_secret.clone()),
            (None, Some(document)) if self.has_flag("client_id_metadata_document_supported") => (document, None),
            (None, _) => return None,
        };
        Some(ClientInfo {
            client_id: client_id.clone(),
            token_endpoint_auth_method: Some(self.auth_method(client_secret.as_ref()).into()),
            repeats_id: false,
            client_secret,
            redirect_uris: Some(vec![redirect_uri.into()]),
        })
    }

    fn registration_request(&self, redirect_uri: &str, scopes: &[String], is_device: bool) -> Value {
        // Issuers disagree on the details of a secret in a header, so that comes last.
        let methods = ["none", issuer::SECRET_POST, issuer::SECRET_BASIC];
        let method = methods.into_iter().find(|method| self.supports_method(method) != Some(false));
        let method = method.unwrap_or(issuer::SECRET_POST);
        let mut grants = vec!["authorization_code", "refresh_token"];
        if is_device {
            grants.push(DEVICE_GRANT);
        }

        let mut request = json!({
            "client_name": "clotho",
            "application_type": "native",
            "redirect_uris": [redirect_uri],
            "grant_types": grants,
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        if !scopes.is_empty() {
            request["scope"] = scopes.join(" ").into();
        }
        request
    }

    fn describe_refusal(&self, refusal: &Refusal, redactor: &Redactor) -> String {
        let answer = format!("{}: {}", refusal.status, redactor.quote(&refusal.body));
        if !self.is_published {
            return format!(
                "the server publishes no OAuth metadata, and did not register clotho at /register ({answer}); if it takes a token, set `auth.token_env`"
            );
        }
        let remedy = if refusal.body.to_lowercase().contains("redirect") {
            "set `auth.redirect_uri` to one that it allows, such as http://localhost:8976/callback"
        } else {
            "register an app there, and set `auth.client_id`"
        };
        format!("the issuer refused to register clotho ({answer}); {remedy}")
    }

    fn auth_method(&self, client_secret: Option<&Secret>) -> &'static str {
        if client_secret.is_some() { self.secret_method() } else { "none" }
    }

    /// An issuer that lists no methods, as GitHub does, is most likely to accept the secret in the body.
    fn secret_method(&self) -> &'static str {
        if self.supports_method(issuer::SECRET_BASIC) == Some(true) {
            issuer::SECRET_BASIC
        } else {
            issuer::SECRET_POST
        }
    }

    fn supports_method(&self, method: &str) -> Option<bool> {
        let methods = self.metadata.additional_fields.get("token_endpoint_auth_methods_supported")?.as_array()?;
        Some(methods.iter().any(|listed| listed == method))
    }
}

impl Refusal {
    fn is_about_request(&self) -> bool {
        matches!(self.status, StatusCode::OK | StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY)
    }
}

/// Takes the next optional part out of a request, the least useful first. Returns whether there was one.
fn ask_for_less(request: &mut Value) -> bool {
    let Some(fields) = request.as_object_mut() else { return false };
    if ["application_type", "scope", "token_endpoint_auth_method"].iter().any(|key| fields.remove(*key).is_some()) {
        return true;
    }
    let Some(grants) = request["grant_types"].as_array_mut() else { return false };
    grants.extract_if(.., |grant| grant == "refresh_token").count() > 0
}

async fn register(settings: &LoginSettings, endpoint: &str, request: &Value) -> Result<Result<ClientInfo, Refusal>> {
    let post = issuer::post(settings.network, endpoint).await?.header(ACCEPT, "application/json");
    let sent = post.json(request).timeout(TIMEOUT).send().await;
    let response = sent.map_err(|error| anyhow!("cannot reach the issuer to register: {}", net::cause(&error)))?;
    let status = response.status();
    let body = net::read_body(response, MAX_REPLY).await?;

    let fields = documents::read_reply(&body);
    if !status.is_success() || fields.contains_key("error") {
        return Ok(Err(Refusal { status, body: String::from_utf8_lossy(&body).into() }));
    }
    let client = serde_json::from_value(fields.into()).map_err(|_| {
        anyhow!(
            "the issuer's answer to the registration has no client_id; register an app there, and set `auth.client_id`"
        )
    })?;
    Ok(Ok(client))
}
