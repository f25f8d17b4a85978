//! The endpoint over Streamable HTTP: its routes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use clotho_gateway_base::error::catch_panic;
use clotho_gateway_core::GatewayState;
use clotho_gateway_upstream::headers::{SESSION, VIA};
use clotho_shared::access::AccessToken;
use clotho_shared::bail_usage;
use clotho_shared::rpc::{Message, RpcError};
use clotho_shared::wire::ServerState;
use futures::FutureExt;
use futures::future::OptionFuture;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::http_sessions::{HttpSession, HttpSessions};
use super::outbox::new_outbox;
use super::request::Request;
use super::responses::{self, Refusal, json, refusal, stream};
use super::{connections, gate, metrics};
const MAX_BODY: usize = 16 << 20;
const MAX_IN_FLIGHT: usize = 4096;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct HttpOptions {
    pub(crate) address: SocketAddr,
    pub(crate) needs_token: bool,
    pub(crate) max_connections: usize,
    /// Whether a client's next request may go to another gateway, so that no session can be kept for it.
    pub(crate) is_replica: bool,
    /// Ends the serving, once the requests in flight are answered.
    pub(crate) draining: CancellationToken,
}

struct Endpoint {
    gateway: Arc<GatewayState>,
    options: HttpOptions,
    http_sessions: HttpSessions,
    slots: Arc<Semaphore>,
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
    let (address, slots) = (listener.local_addr()?, Arc::new(Semaphore::new(MAX_IN_FLIGHT)));
    let endpoint = Arc::new(Endpoint {
        http_sessions: HttpSessions::new(gateway.clone(), options.is_replica),
        gateway,
        options,
        slots,
    });
    let serving = async move {
        // Connections that are kept alive outlast the listener.
        let _close = endpoint.http_sessions.closed.clone().drop_guard();
        let handler = endpoint.clone();
        let route = move |request| handler.clone().route(request);
        let HttpOptions { max_connections, draining, .. } = &endpoint.options;
        tokio::select! {
            () = connections::serve(listener, *max_connections, draining, route) => {}
            () = endpoint.http_sessions.expire() => {}
        }
    };
    Ok((address, serving))
}

impl Endpoint {
    async fn route(self: Arc<Self>, request: http::Request<Incoming>) -> Response {
        let (mut head, body) = request.into_parts();
        let mut response = match catch_panic(self.try_route(&head, body)).await {
            Ok(Ok(response)) => response,
            Ok(Err(refusal)) => responses::refused(refusal),
            Err(panic) => {
                let error = RpcError::new(RpcError::INTERNAL, panic.to_string());
                responses::refused((StatusCode::INTERNAL_SERVER_ERROR, error))
            }
        };
        // hyper keeps a response's map for the next request, so it gets back the one that is large enough.
        head.headers.clear();
        head.headers.extend(response.headers_mut().drain());
        *response.headers_mut() = head.headers;
        if self.options.is_replica && self.options.draining.is_cancelled() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    /// One broken server hurts only itself, but a gateway with none that works is of no use.
    fn is_ready(&self) -> bool {
        let states: Vec<_> = self.gateway.pool.servers().iter().map(|server| server.state()).collect();
        let is_useful = states.is_empty() || states.iter().any(|state| state.works());
        is_useful && !states.contains(&ServerState::Starting) && !self.options.draining.is_cancelled()
    }

    async fn try_route(&self, head: &Parts, body: Incoming) -> Result<Response, Refusal> {
        if self.http_sessions.closed.is_cancelled() {
            return Err(refusal(StatusCode::SERVICE_UNAVAILABLE, "the endpoint has been switched off"));
        }
        match head.uri.path() {
            "/readyz" if !self.is_ready() => {
                return Ok((StatusCode::SERVICE_UNAVAILABLE, "not ready\n").into_response());
            }
            "/healthz" | "/readyz" => return Ok("ok\n".into_response()),
            _ => {}
        }
        if gate::text(&head.headers, &VIA) == Some(&self.gateway.upstream().instance) {
            return Err(refusal(StatusCode::LOOP_DETECTED, "this entry leads back to the same clotho; remove it"));
        }
        let mut own = self.gateway.own.load_full();
        gate::check_provenance(&head.headers, &own.config.settings.http)
            .map_err(|why| refusal(StatusCode::FORBIDDEN, why))?;
        let mut token = gate::identify(&head.headers, &own.access.tokens);
        if token.is_none() && self.options.needs_token {
            // It may have been made a moment ago.
            Box::pin(self.gateway.refresh(false)).await;
            own = self.gateway.own.load_full();
            let unknown = || {
                refusal(
                    StatusCode::UNAUTHORIZED,
                    "send `Authorization: Bearer TOKEN`, with a token from `clotho token`, or a bundle's CLOTHO_TOKEN",
                )
            };
            token = Some(gate::identify(&head.headers, &own.access.tokens).ok_or_else(unknown)?);
        }
        let mcp_session = gate::text(&head.headers, &SESSION).filter(|_| !self.options.is_replica);
        match (head.uri.path(), &head.method, mcp_session.map(|id| self.http_sessions.named(id, token)).transpose()) {
            ("/metrics", _, _) if token.is_some_and(|token| token.toolset.is_some()) => {
                Err(refusal(StatusCode::FORBIDDEN, "metrics name every server, so they need a token without a toolset"))
            }
            ("/metrics", _, _) => {
                Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics::render(&self.gateway)).into_response())
            }
            ("/mcp" | "/mcp/", method, http_session) => match (method, http_session?) {
                (&Method::POST, http_session) => {
                    self.post(head, read_body(head, body).await?, http_session, token).await
                }
                (&Method::GET, Some(http_session)) => Ok(stream_news(http_session)),
                (&Method::DELETE, Some(http_session)) => {
                    self.http_sessions.end(&http_session);
                    Ok(StatusCode::OK.into_response())
                }
                _ => Err(refusal(StatusCode::METHOD_NOT_ALLOWED, "send MCP messages with POST")),
            },
            _ => Err(refusal(StatusCode::NOT_FOUND, "the endpoint is /mcp")),
        }
    }

    async fn post(
        &self,
        head: &Parts,
        body: Bytes,
        http_session: Option<Arc<HttpSession>>,
        token: Option<&AccessToken>,
    ) -> Result<Response, Refusal> {
        let mut request = match Message::parse(&body)
            .ok_or_else(|| (StatusCode::BAD_REQUEST, RpcError::not_a_message()))?
        {
            Message::Request { id, method, params } => match Request::parse(id.clone(), method, &params) {
                Ok(request) => request,
                Err(error) => return Ok(json(StatusCode::BAD_REQUEST, &Message::Response { id, outcome: Err(error) })),
            },
            other => {
                http_session.iter().for_each(|http_session| http_session.mcp_session.handle(other.clone()));
                return Ok(StatusCode::ACCEPTED.into_response());
            }
        };
        let id = request.id.clone();
        if let Err(error) = gate::check_mirrors(&head.headers, &mut request) {
            return Ok(json(StatusCode::BAD_REQUEST, &Message::Response { id, outcome: Err(error) }));
        }
        let busy = |_| {
            refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("there are {MAX_IN_FLIGHT} requests in flight, which is the limit"),
            )
        };
        let (slot, is_stateless) = (self.slots.clone().try_acquire_owned().map_err(busy)?, request.is_stateless);
        let new_id = (request.method == "initialize" && !is_stateless && !self.options.is_replica)
            .then(|| uuid::Uuid::new_v4().simple().to_string());
        let http_session = match http_session.filter(|_| new_id.is_none()) {
            Some(http_session) => http_session,
            None => self.http_sessions.take(new_id.clone(), token, head.uri.query().unwrap_or_default()).await?,
        };

        let until_drain = (request.method == "subscriptions/listen").then(|| self.options.draining.clone());
        let outbox = new_outbox();
        let side_messages = outbox.clone();
        let work = Box::pin(async move {
            let (_slot, in_flight) = (slot, http_session.mcp_session.register(&id));
            tokio::select! {
                biased;
                outcome = http_session.mcp_session.answer(request, outbox) => Some(Message::Response { id, outcome }),
                () = in_flight.cancelled.cancelled() => None,
                () = http_session.ended.cancelled() => None,
                Some(()) = OptionFuture::from(until_drain.as_ref().map(CancellationToken::cancelled)) => None,
            }
        });
        let mut response = responses::reply(side_messages, work, is_stateless).await;
        response.headers_mut().extend(new_id.and_then(|id| Some((SESSION, id.try_into().ok()?))));
        Ok(response)
    }
}

async fn read_body(head: &Parts, body: Incoming) -> Result<Bytes, Refusal> {
    let too_large = || refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("a request may be {} MiB", MAX_BODY >> 20));
    if gate::text(&head.headers, &CONTENT_LENGTH)
        .and_then(|length| length.parse().ok())
        .is_some_and(|length: usize| length > MAX_BODY)
    {
        return Err(too_large());
    }
    match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(refusal(StatusCode::BAD_REQUEST, "the request's body is incomplete or malformed")),
        Err(_) => Err(refusal(StatusCode::REQUEST_TIMEOUT, "the body took too long")),
    }
}

fn stream_news(http_session: Arc<HttpSession>) -> Response {
    let ended = http_session.ended.child_token();
    *http_session.notifications.lock() = Some(ended.clone().drop_guard());

    let outbox = new_outbox();
    let notifications = outbox.clone();
    let work = async move {
        ended.run_until_cancelled(http_session.mcp_session.send_all_notifications(&outbox)).await;
        None
    };
    stream(None, notifications, work.boxed())
}
