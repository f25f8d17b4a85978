//! What both HTTP transports share: authenticated requests and error responses.

use clotho_gateway_base::net::{self, MAX_REDIRECTS, NetworkPolicy};
use clotho_gateway_base::redact::Redactor;
use clotho_shared::json::Json;
use clotho_shared::rpc::Message;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::redirect::Policy;
use reqwest::{Client, Request, RequestBuilder, Response};
use url::Url;

use super::body::decode;
use super::cookies::CookieJar;
use super::frames::{Frame, Framer};
use super::headers::SESSION;
use super::mux::{is_mcp_result, parse_request_id};
use super::redirects::Redirect;
use super::session::SESSION_LOST;
use crate::auth::dpop::{self, Prover};
use crate::auth::{AuthError, Credential, challenge};
use crate::error::UpstreamError;

pub(crate) const EVENT_STREAM: &str = "text/event-stream";
/// Other callers may replace the token more than once while a request is being retried.
const MAX_TOKEN_CHANGES: usize = 4;
const MAX_ERROR_BODY: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct Remote {
    pub(crate) client: Client,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) credential: Credential,
    pub(crate) redactor: Redactor,
    pub(crate) cookies: CookieJar,
}

/// A response that is not a success.
pub(super) struct Failure {
    pub(super) status: StatusCode,
    pub(super) error: UpstreamError,
    /// The id of the reply in its body.
    pub(super) id: Option<u64>,
    /// Some servers give a tool's failed result a status to match.
    pub(super) result: Option<Json>,
}

impl Remote {
    pub(crate) async fn client(network: NetworkPolicy, url: &Url) -> anyhow::Result<Client> {
        // Without this header, a server may choose any compression.
        let headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))]);
        Ok(network.builder_for(url).await?.redirect(Policy::none()).default_headers(headers).build()?)
    }

    /// Sends a request with the credential. A 401 means that it did not run, so it is sent again
    /// whenever there is another token to try.
    pub(crate) async fn send(&self, build: impl Fn(&Client) -> RequestBuilder) -> Result<Response, UpstreamError> {
        let mut may_renew = true;
        for _ in 0..MAX_TOKEN_CHANGES {
            let access = self.credential.access().await?;
            let mut request = build(&self.client).headers(self.headers.clone());
            if let Some(authorization) = access.authorization()? {
                request = request.header(AUTHORIZATION, authorization);
            }
            let request = request.build().map_err(|error| self.transport_error(&error))?;
            let has_session = request.headers().contains_key(SESSION);
            let response = self.follow_redirects(request, access.prover.as_ref()).await?;

            let challenge = challenge::of(response.headers());
            match response.status() {
                StatusCode::UNAUTHORIZED => {
                    if let Some(prover) = &access.prover {
                        prover.check_refusal(&response, !may_renew, &self.redactor)?;
                    }
                    // Older versions of the Rust SDK say this after a restart.
                    if has_session && challenge.is_none() && says_session_not_found(response).await {
                        return Err(UpstreamError::NotSent(SESSION_LOST.into()));
                    }
                    self.credential.after_401(access.token, challenge.as_deref(), &mut may_renew).await?
                }
                StatusCode::FORBIDDEN => {
                    if let Some(error) = self.credential.after_403(challenge.as_deref()) {
                        return Err(error.into());
                    }
                    return Ok(response);
                }
                _ => return Ok(response),
            }
        }
        Err(AuthError::Unavailable("the server refused every token that it was given".into()).into())
    }

    async fn follow_redirects(&self, mut request: Request, prover: Option<&Prover>) -> Result<Response, UpstreamError> {
        let mut may_have_run = false;
        let mut may_add_nonce = true;
        let mut redirects = 0;
        loop {
            let mut next = request.try_clone();
            if let Some(prover) = prover {
                prover.sign(&mut request)?;
            }
            self.cookies.add_to(request.headers_mut());
            let response = match self.client.execute(request).await.map_err(|error| self.transport_error(&error)) {
                Err(UpstreamError::NotSent(cause)) if may_have_run => return Err(UpstreamError::Lost(cause)),
                outcome => outcome?,
            };
            self.cookies.store(response.headers());

            // Only the refused step is repeated, and not a POST that led to it.
            if prover.is_some_and(|prover| prover.keep_nonce(response.headers()))
                && dpop::may_want_nonce(&response)
                && std::mem::take(&mut may_add_nonce)
                && let Some(same) = next.take()
            {
                request = same;
                continue;
            }

            let (Some(next), Some(redirect)) = (next, Redirect::of(&response)) else {
                let status = response.status();
                if may_have_run && !status.is_success() {
                    let cause = format!("it redirected to an address that answered HTTP {status}; check its `url`");
                    return Err(UpstreamError::Protocol(cause));
                }
                return Ok(response);
            };

            request = next;
            if matches!(redirect, Redirect::Fetch(_)) && request.method() == Method::POST {
                may_have_run = true;
                *request.method_mut() = Method::GET;
                *request.body_mut() = None;
                request.headers_mut().remove(CONTENT_TYPE);
            }
            redirects += 1;
            if redirects > MAX_REDIRECTS {
                let cause = format!("it redirects more than the limit of {MAX_REDIRECTS} times; check its `url`");
                return Err(if may_have_run { UpstreamError::Protocol(cause) } else { UpstreamError::Unusable(cause) });
            }
            let (Redirect::Resend(url) | Redirect::Fetch(url)) = redirect;
            *request.url_mut() = url;
        }
    }

    pub(super) async fn read_failure(&self, response: Response) -> Failure {
        let status = response.status();
        let http_error = |detail, error| UpstreamError::Http { status, detail, error };
        if let Some(target) = net::redirect_target(&response) {
            let origin = target.origin().ascii_serialization();
            let detail = format!(", pointing to {origin}; if you trust that, put it in `url`");
            return Failure { status, error: http_error(detail, None), id: None, result: None };
        }

        let body = net::read_body(response, MAX_ERROR_BODY).await.unwrap_or_default();
        let body = decode(body, MAX_ERROR_BODY).unwrap_or_default();
        let reply = Framer::split(body.clone()).find_map(|frame| match frame {
            Frame::Message(Message::Response { id, outcome })
            | Frame::StrayReply(Message::Response { id, outcome }) => Some((parse_request_id(&id), outcome)),
            _ => None,
        });
        let (id, outcome) = reply.unzip();

        let text = body.trim_ascii();
        let quote = |text: &str| format!(": {}", self.redactor.quote(text));
        let error = match outcome.clone().and_then(Result::err) {
            Some(error) if !status.is_server_error() => UpstreamError::Rpc(error),
            Some(error) => http_error(quote(&error.to_string()), Some(error)),
            None if text.is_empty() || text.starts_with(b"<") => http_error(String::new(), None),
            None => http_error(quote(&String::from_utf8_lossy(text)), None),
        };
        Failure { status, error, id: id.flatten(), result: outcome.and_then(Result::ok).filter(is_mcp_result) }
    }

    fn transport_error(&self, error: &reqwest::Error) -> UpstreamError {
        let origin = self.url.origin().ascii_serialization();
        let cause = net::cause(error);
        if !error.is_connect() {
            UpstreamError::Lost(format!("the connection to {origin} broke: {cause}"))
        } else if cause.contains("UnknownIssuer") {
            UpstreamError::NotSent(format!(
                "the certificate of {origin} is from an unknown CA; add that CA to the system's, or set SSL_CERT_FILE"
            ))
        } else {
            UpstreamError::NotSent(format!("cannot connect to {origin}: {cause}"))
        }
    }
}

async fn says_session_not_found(response: Response) -> bool {
    let body = net::read_body(response, MAX_ERROR_BODY).await.unwrap_or_default();
    String::from_utf8_lossy(&body).to_lowercase().contains("session not found")
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    response.status().is_success() && net::has_content_type(response, EVENT_STREAM)
}
