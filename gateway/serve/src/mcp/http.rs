//! The routes of the endpoint over Streamable HTTP.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use clotho_gateway_base::error::catch_panic;
use clotho_gateway_core::GatewayState;
use clotho_gateway_upstream::headers::{SESSION, VIA};
use clotho_shared::bail_usage;
use clotho_shared::random_id;
use clotho_shared::rpc::batch::Batch;
use clotho_shared::rpc::{Message, RpcError};
use clotho_shared::wire::ServerState;
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use http::header::{CONNECTION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::access::{self, header_text};
use super::authentication::Authenticator;
use super::extra_routes::{ExtraRoutes, HttpCaller};
use super::http_sessions::{HttpSession, HttpSessions};
use super::identity::Identity;
use super::outbox::new_outbox;
use super::responses::{self, Accepts, HttpError, Responder};
use super::task_methods::task_id_in;
use super::{batches, connections, metrics};

const MAX_BODY: usize = 16 << 20;
const MAX_IN_FLIGHT: usize = 4096;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct HttpOptions {
    pub(crate) address: SocketAddr,
    pub(crate) needs_token: bool,
    pub(crate) max_connections: usize,
    /// Whether a client's next request may go to another gateway, so that no session can be kept for it.
    pub(crate) is_replica: bool,
    /// Cancelling this stops the endpoint once the requests in flight have been answered.
    pub(crate) draining: CancellationToken,
    pub(crate) extra_routes: Option<Arc<dyn ExtraRoutes>>,
}

struct Endpoint {
    gateway: Arc<GatewayState>,
    options: HttpOptions,
    authenticator: Authenticator,
    sessions: HttpSessions,
    request_permits: Arc<Semaphore>,
}

/// Binds the address, and returns it with the future that serves it.
pub(crate) async fn serve(
    gateway: Arc<GatewayState>,
    options: HttpOptions,
) -> Result<(SocketAddr, impl Future<Output = ()>)> {
    let HttpOptions { address, needs_token, .. } = options;
    if !needs_token && !address.ip().is_loopback() {
        bail_usage!(
            "--http-no-auth would give your tools and logins to anyone who can reach {address}; use 127.0.0.1, or `clotho token`"
        );
    }
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}, so choose another address or port"))?;
    let address = listener.local_addr()?;

    let endpoint = Arc::new(Endpoint {
        authenticator: Authenticator::new(gateway.clone(), needs_token),
        sessions: HttpSessions::new(gateway.clone(), options.is_replica),
        gateway,
        options,
        request_permits: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
    });
    Ok((address, endpoint.run(listener)))
}

impl Endpoint {
    async fn run(self: Arc<Self>, listener: TcpListener) {
        // A connection that is in the middle of a request outlives this future.
        let _close_sessions = self.sessions.closed.clone().drop_guard();
        let endpoint = self.clone();
        let handler = move |request| endpoint.clone().handle(request);
        tokio::select! {
            () = connections::serve(listener, self.options.max_connections, &self.options.draining, handler) => {}
            () = self.sessions.expire_periodically() => {}
            () = self.authenticator.follow_issuer() => {}
        }
    }

    async fn handle(self: Arc<Self>, request: http::Request<Incoming>) -> Response {
        let (mut head, body) = request.into_parts();
        let mut response = match catch_panic(pin!(self.route(&mut head, body))).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => error.into_response(),
            Err(panic) => {
                let error = RpcError::new(RpcError::INTERNAL, panic.to_string());
                HttpError { status: StatusCode::INTERNAL_SERVER_ERROR, error }.into_response()
            }
        };

        if self.options.is_replica && self.options.draining.is_cancelled() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn route(&self, head: &mut Parts, body: Incoming) -> Result<Response, HttpError> {
        if self.sessions.closed.is_cancelled() {
            return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the endpoint has been turned off"));
        }
        let path = head.uri.path();
        let extra_routes = self.options.extra_routes.as_deref();
        // Cloud Run keeps some paths that end in `z` for itself, so each probe has two spellings.
        match path {
            "/health" if let Some(health) = extra_routes.and_then(ExtraRoutes::health) => return Ok(health),
            "/ready" | "/readyz" if !self.is_ready() => {
                return Ok((StatusCode::SERVICE_UNAVAILABLE, "not ready\n").into_response());
            }
            "/health" | "/healthz" | "/ready" | "/readyz" => return Ok("ok\n".into_response()),
            _ => {}
        }

        if header_text(&head.headers, &VIA) == Some(&self.gateway.upstream().instance) {
            let message = "this entry leads back to the same clotho; remove it";
            return Err(HttpError::new(StatusCode::LOOP_DETECTED, message));
        }
        let own = self.gateway.own.load_full();
        let public_url = self.authenticator.oauth(&own).map(|oauth| &oauth.resource);
        access::check_host_and_origin(&head.headers, &own.config.settings.http, public_url)
            .map_err(|message| HttpError::new(StatusCode::FORBIDDEN, message))?;
        if let Some(metadata) = self.authenticator.metadata(path, &own) {
            return Ok(metadata);
        }
        let identity = &match self.authenticator.identify(&head.headers, &own).await {
            Ok(identity) => identity,
            Err(refusal) => return Ok(self.authenticator.refuse(&refusal)),
        };

        match path {
            "/metrics" => return self.metrics(identity),
            "/mcp" | "/mcp/" => {}
            _ if let Some(routes) = extra_routes => {
                let caller = Box::pin(self.caller(head, identity)).await?;
                return Ok(routes.answer(head, body, caller).await);
            }
            _ => return Err(HttpError::new(StatusCode::NOT_FOUND, "the endpoint is /mcp")),
        }
        if head.method == Method::POST {
            let body = read_body(body, MAX_BODY).await?;
            yield_once().await;
            return self.post(head, body, identity).await;
        }
        match (&head.method, self.session_of(head, identity)?) {
            (&Method::GET, Some(session)) => Ok(session.stream_notifications(identity.clone())),
            (&Method::DELETE, Some(session)) => {
                self.sessions.end(&session);
                Ok(StatusCode::OK.into_response())
            }
            _ => Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "send MCP messages with POST")),
        }
    }

    /// A `toolset` in the query narrows it as it does at `/mcp`. The rest of the query is the route's own.
    async fn caller(&self, head: &Parts, identity: &Identity) -> Result<HttpCaller, HttpError> {
        let toolset = head.uri.query().unwrap_or_default().split('&').rfind(|pair| pair.starts_with("toolset="));
        let shared = self.sessions.get_or_open(None, identity, toolset.unwrap_or_default()).await?;
        Ok(HttpCaller { holder: identity.label(), session: shared.mcp.session.clone(), grant: shared.mcp.grant() })
    }

    fn session_of(&self, head: &Parts, identity: &Identity) -> Result<Option<Arc<HttpSession>>, HttpError> {
        let id = header_text(&head.headers, &SESSION).filter(|id| !id.is_empty() && !self.options.is_replica);
        id.map(|id| self.sessions.find(id, identity)).transpose()
    }

    /// One broken server does not affect the others, but a gateway is of no use if none works.
    fn is_ready(&self) -> bool {
        let servers = self.gateway.pool.servers();
        let states: Vec<_> = servers.iter().filter(|server| server.spec.is_home).map(|server| server.state()).collect();
        let is_useful = states.is_empty() || states.iter().any(|state| state.works());
        is_useful
            && !states.contains(&ServerState::Starting)
            && !self.options.draining.is_cancelled()
            && !self.authenticator.lacks_its_only_keys()
    }

    fn metrics(&self, identity: &Identity) -> Result<Response, HttpError> {
        if !identity.may_read_metrics() {
            let message = "metrics name every server, so they need a token without a toolset, and not an OAuth login";
            return Err(HttpError::new(StatusCode::FORBIDDEN, message));
        }
        Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics::render(&self.gateway)).into_response())
    }

    async fn post(&self, head: &mut Parts, body: Bytes, identity: &Identity) -> Result<Response, HttpError> {
        let (id, method, params) = match Message::parse(&body) {
            Some(Message::Request { id, method, params }) => (id, method, params),
            Some(message) => {
                if let Some(session) = self.session_of(head, identity)? {
                    session.mcp.handle(message);
                }
                return Ok(StatusCode::ACCEPTED.into_response());
            }
            None => return Box::pin(self.post_batch(head, &body, identity)).await,
        };
        // A client that begins again may still send the id of the session that it lost.
        let session = if method == "initialize" { None } else { self.session_of(head, identity)? };
        let mut request = match access::parse_request(&head.headers, id.clone(), method, &params, session.is_some()) {
            Ok(request) => request,
            Err(error) => {
                return Ok(responses::json(StatusCode::BAD_REQUEST, &Message::Response { id, outcome: Err(error) }));
            }
        };
        let permit = self.request_permits.clone().try_acquire_owned().map_err(|_| too_many_requests())?;

        let is_stateless = request.is_stateless;
        let opens_session = request.method == "initialize" && !is_stateless && !self.options.is_replica;
        let new_session_id = opens_session.then(random_id);
        let session = match session.or_else(|| self.sessions.find_by_task(&task_id_in(&request)?, identity)) {
            Some(session) => session,
            None => {
                self.sessions
                    .get_or_open(new_session_id.clone(), identity, head.uri.query().unwrap_or_default())
                    .await?
            }
        };

        request.span = session.mcp.begin_span(&request, Some(&head.headers));
        let stream_end = (request.method == "subscriptions/listen").then(|| self.subscription_end(identity));
        let accepts = if stream_end.is_some() { Accepts::Both } else { Accepts::of(&head.headers) };
        let outbox = new_outbox();
        let answer = session.answer(request, outbox.clone());
        let work = Box::pin(async move {
            let _permit = permit;
            tokio::select! {
                biased;
                reply = answer => reply,
                Some(()) = OptionFuture::from(stream_end) => None,
            }
        });

        // hyper reuses a response's header map for the next request, so it gets back the one that is large enough.
        let mut headers = std::mem::take(&mut head.headers);
        headers.clear();
        let mut response = Responder { side_messages: outbox, work, is_stateless, headers }.respond(accepts).await;
        if let Some(session_id) = new_session_id
            && let Ok(value) = HeaderValue::try_from(session_id)
        {
            response.headers_mut().insert(SESSION, value);
        }
        Ok(response)
    }

    /// A subscription never ends by itself, so a drain does not wait for it, and it does not outlast its token.
    fn subscription_end(&self, identity: &Identity) -> BoxFuture<'static, ()> {
        self.options.draining.clone().run_until_cancelled_owned(identity.clone().login_expired()).map(drop).boxed()
    }

    async fn post_batch(&self, head: &Parts, body: &Bytes, identity: &Identity) -> Result<Response, HttpError> {
        let batch = Batch::parse(body).unwrap_or_else(|| Err(RpcError::not_a_message()));
        let batch = batch.map_err(|error| HttpError { status: StatusCode::BAD_REQUEST, error })?;

        let count = u32::try_from(batch.messages.len()).unwrap_or(u32::MAX);
        let permits = self.request_permits.clone().try_acquire_many_owned(count).map_err(|_| too_many_requests())?;
        let session = match self.session_of(head, identity)? {
            Some(session) => session,
            None => self.sessions.get_or_open(None, identity, head.uri.query().unwrap_or_default()).await?,
        };
        Ok(batches::run(batch, &head.headers, &session, permits))
    }
}

/// Reading a body makes hyper wake its own task. Yielding here spends that wake-up, which would otherwise poll the whole
/// of a call that has only just been sent. tokio's `yield_now` would add a second one.
async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

pub(crate) async fn read_body(body: Incoming, limit: usize) -> Result<Bytes, HttpError> {
    if body.size_hint().lower() > limit as u64 {
        return Err(body_too_large(limit));
    }

    match timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(body_too_large(limit)),
        Ok(Err(_)) => Err(HttpError::new(StatusCode::BAD_REQUEST, "the request's body is incomplete or malformed")),
        Err(_) => {
            let message = format!("the request's body did not arrive within the limit of {} s", BODY_TIMEOUT.as_secs());
            Err(HttpError::new(StatusCode::REQUEST_TIMEOUT, message))
        }
    }
}

fn too_many_requests() -> HttpError {
    let message = format!("the endpoint has reached its limit of {MAX_IN_FLIGHT} requests in flight; try again later");
    HttpError::new(StatusCode::SERVICE_UNAVAILABLE, message)
}

fn body_too_large(limit: usize) -> HttpError {
    let size = if limit < 1 << 20 { format!("{limit} bytes") } else { format!("{} MiB", limit >> 20) };
    HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a request may be at most {size}"))
}
