//! The endpoint over Streamable HTTP. A reply is plain JSON unless there is something to stream.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use axum::handler::HandlerWithoutStateExt;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use clotho_shared::access::AccessToken;
use clotho_shared::bail_usage;
use clotho_shared::wire::ServerState;
use clotho_shared::wire::{Expose, SessionOptions};
use futures::future::BoxFuture;
use futures::future::OptionFuture;
use futures::{FutureExt, StreamExt};
use http::header::CONNECTION;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::listener::Doorway;
use super::session::Sharing;
use super::session::{Request, Session};
use super::{gate, metrics};
use crate::json::Json;
use crate::rpc::{Message, RpcError};
use crate::tools::{Client, Hub};
use crate::upstream::headers::{SESSION, VIA};

const MAX_BODY: usize = 16 << 20;
const MAX_SESSIONS: usize = 2048;
const MAX_IN_FLIGHT: usize = 4096;
const BODY_PATIENCE: Duration = Duration::from_secs(30);
/// Proxies and clients drop a connection that is silent for long.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const LAST_CALL: Duration = Duration::from_secs(1);
const BACKLOG: usize = 256;

pub(in crate::serve) struct HttpOptions {
    pub(in crate::serve) address: SocketAddr,
    pub(in crate::serve) needs_token: bool,
    /// Whether a client's next request may go to another gateway, so that no session can be kept for it.
    pub(in crate::serve) is_replica: bool,
    /// Ends the serving, once the requests in flight are answered.
    pub(in crate::serve) draining: CancellationToken,
}

struct Endpoint {
    hub: Arc<Hub>,
    options: HttpOptions,
    /// By session id, or for clients without one, by their token and exposure.
    seats: Mutex<HashMap<String, Arc<Seat>>>,
    slots: Arc<Semaphore>,
    closed: CancellationToken,
}

struct Seat {
    session: Arc<Session>,
    token_id: Option<String>,
    last_used: Mutex<Instant>,
    ended: CancellationToken,
    /// Ends the stream of news, when the client opens another.
    news: Mutex<Option<DropGuard>>,
}

type Refusal = (StatusCode, RpcError);

/// Binds the address, and returns it with the future that serves it.
pub(in crate::serve) async fn serve(
    hub: Arc<Hub>,
    options: HttpOptions,
) -> Result<(SocketAddr, impl Future<Output = ()>)> {
    let HttpOptions { address, needs_token, .. } = options;
    if !needs_token && !address.ip().is_loopback() {
        bail_usage!(
            "--http-no-auth would give your tools and logins to anyone who can reach {address}; use 127.0.0.1, or `clotho token`"
        );
    }
    let listener = Doorway::bind(address, options.draining.clone())
        .await
        .with_context(|| format!("cannot listen on {address}"))?;
    let (address, slots) = (listener.local_addr()?, Arc::new(Semaphore::new(MAX_IN_FLIGHT)));
    let endpoint =
        Arc::new(Endpoint { hub, options, seats: Mutex::default(), slots, closed: CancellationToken::new() });
    let serving = async move {
        // Connections that are kept alive outlast the listener.
        let _close = endpoint.closed.clone().drop_guard();
        let handler = endpoint.clone();
        let route = move |request: axum::extract::Request| handler.clone().route(request);
        let serving =
            axum::serve(listener, route.into_make_service()).with_graceful_shutdown(endpoint.clone().drained());
        tokio::select! {
            _ = serving.into_future() => {}
            () = endpoint.expire_seats() => {}
        }
    };
    Ok((address, serving))
}

impl Endpoint {
    async fn route(self: Arc<Self>, request: axum::extract::Request) -> Response {
        let (head, body) = request.into_parts();
        let mut response = self.try_route(&head, body).await.unwrap_or_else(|(status, error)| {
            let mut response = json(status, &Message::Response { id: Json::NULL, outcome: Err(error) });
            response.headers_mut().extend(match status {
                StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
                StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, HeaderValue::from_static("POST"))),
                StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
                _ => None,
            });
            response
        });
        if self.options.is_replica && self.options.draining.is_cancelled() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    /// A client that has connected gets a moment to send its request.
    async fn drained(self: Arc<Self>) {
        self.options.draining.cancelled().await;
        sleep(LAST_CALL).await;
    }

    /// One broken server hurts only itself, but a gateway with none that works is of no use.
    fn is_ready(&self) -> bool {
        let states: Vec<_> = self.hub.pool.servers().iter().map(|server| server.state()).collect();
        let is_useful = states.is_empty() || states.iter().any(|state| state.works());
        is_useful && !states.contains(&ServerState::Starting) && !self.options.draining.is_cancelled()
    }

    async fn try_route(&self, head: &Parts, body: Body) -> Result<Response, Refusal> {
        if self.closed.is_cancelled() {
            return Err(refusal(StatusCode::SERVICE_UNAVAILABLE, "the endpoint has been switched off"));
        }
        match head.uri.path() {
            "/readyz" if !self.is_ready() => {
                return Ok((StatusCode::SERVICE_UNAVAILABLE, "not ready\n").into_response());
            }
            "/healthz" | "/readyz" => return Ok("ok\n".into_response()),
            _ => {}
        }
        if gate::text(&head.headers, &VIA) == Some(&self.hub.around().instance) {
            return Err(refusal(StatusCode::LOOP_DETECTED, "this entry leads back to the same clotho; remove it"));
        }
        let mut own = self.hub.own.load_full();
        gate::check_provenance(&head.headers, &own.config.settings.http)
            .map_err(|why| refusal(StatusCode::FORBIDDEN, why))?;
        let mut token = gate::identify(&head.headers, &own.access.tokens);
        if token.is_none() && self.options.needs_token {
            // It may have been made a moment ago.
            Box::pin(self.hub.refresh(false)).await;
            own = self.hub.own.load_full();
            let unknown = || {
                refusal(
                    StatusCode::UNAUTHORIZED,
                    "send `Authorization: Bearer TOKEN`, with a token from `clotho token`, or a bundle's CLOTHO_TOKEN",
                )
            };
            token = Some(gate::identify(&head.headers, &own.access.tokens).ok_or_else(unknown)?);
        }
        match (head.uri.path(), &head.method, self.seat_named_in(head, token)) {
            ("/metrics", _, _) if token.is_some_and(|token| token.toolset.is_some()) => {
                Err(refusal(StatusCode::FORBIDDEN, "metrics name every server, so they need a token without a toolset"))
            }
            ("/metrics", _, _) => {
                Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics::render(&self.hub)).into_response())
            }
            ("/mcp" | "/mcp/", method, seat) => match (method, seat?) {
                (&Method::POST, seat) => self.post(head, read_body(head, body).await?, seat, token).await,
                (&Method::GET, Some(seat)) => Ok(stream_news(seat)),
                (&Method::DELETE, Some(seat)) => {
                    seat.ended.cancel();
                    self.sweep(|_| false);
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
        seat: Option<Arc<Seat>>,
        token: Option<&AccessToken>,
    ) -> Result<Response, Refusal> {
        let mut request =
            match Message::parse(&body).ok_or_else(|| (StatusCode::BAD_REQUEST, RpcError::not_a_message()))? {
                Message::Request { id, method, params } => Request::new(id, method, &params),
                other => {
                    seat.iter().for_each(|seat| seat.session.hear(other.clone()));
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
        let seat = match seat.filter(|_| new_id.is_none()) {
            Some(seat) => seat,
            None => self.take_seat(head, token, new_id.clone()).await?,
        };

        let until_drain = (request.method == "subscriptions/listen").then(|| self.options.draining.clone());
        let (outlet, mut asides) = mpsc::channel(BACKLOG);
        let mut work: BoxFuture<Option<Message>> = Box::pin(async move {
            let (_slot, flight) = (slot, seat.session.take_off(&id));
            tokio::select! {
                biased;
                outcome = seat.session.answer(request, outlet) => Some(Message::Response { id, outcome }),
                () = flight.cancelled.cancelled() => None,
                () = seat.ended.cancelled() => None,
                Some(()) = OptionFuture::from(until_drain.as_ref().map(CancellationToken::cancelled)) => None,
            }
        });
        let mut response = tokio::select! {
            biased;
            reply = &mut work => match reply {
                Some(reply) if asides.is_empty() => json(status_of(&reply, is_stateless), &reply),
                reply => stream(None, asides, std::future::ready(reply).boxed()),
            },
            Some(first) = asides.recv() => stream(Some(first), asides, work),
            () = sleep(KEEP_ALIVE) => stream(None, asides, work),
        };
        response.headers_mut().extend(new_id.and_then(|id| Some((SESSION, id.try_into().ok()?))));
        Ok(response)
    }

    fn seat_named_in(&self, head: &Parts, token: Option<&AccessToken>) -> Result<Option<Arc<Seat>>, Refusal> {
        let Some(id) = gate::text(&head.headers, &SESSION).filter(|_| !self.options.is_replica) else {
            return Ok(None);
        };
        let seat = self
            .seats
            .lock()
            .get(id)
            .filter(|seat| !seat.session.is_shared() && seat.token_id.as_ref() == token.map(|token| &token.id))
            .cloned();
        let seat =
            seat.ok_or_else(|| refusal(StatusCode::NOT_FOUND, "that session has ended; send initialize again"))?;
        *seat.last_used.lock() = Instant::now();
        Ok(Some(seat))
    }

    /// A new session under `new_id`, or else the one that clients without a session share.
    async fn take_seat(
        &self,
        head: &Parts,
        token: Option<&AccessToken>,
        new_id: Option<String>,
    ) -> Result<Arc<Seat>, Refusal> {
        let (token_id, is_shared, query) =
            (token.map(|token| token.id.clone()), new_id.is_none(), head.uri.query().unwrap_or_default());
        let key = new_id.unwrap_or_else(|| format!("{}?{query}", token_id.as_deref().unwrap_or_default()));
        if let Some(seat) = self.seats.lock().get(&key) {
            *seat.last_used.lock() = Instant::now();
            return Ok(seat.clone());
        }
        let mut options = options_in(query)?;
        // A token's own toolset cannot be swapped for another.
        options.toolset = token.and_then(|token| token.toolset.clone()).or(options.toolset);
        let sharing = match (self.options.is_replica, is_shared) {
            (true, _) => Sharing::AcrossReplicas,
            (false, true) => Sharing::ByToken,
            (false, false) => Sharing::None,
        };
        let label = token_id.as_ref().map_or("http".into(), |id| format!("http {id}"));
        let session = Box::pin(Session::open(&self.hub, Client::remote(&self.hub, options), label, sharing)).await;
        let session = session.map_err(|error| refusal(StatusCode::FORBIDDEN, format!("{error:#}")))?;
        let mut seats = self.seats.lock();
        if seats.len() >= MAX_SESSIONS {
            return Err(refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("there are {MAX_SESSIONS} sessions, which is the limit; end one with DELETE"),
            ));
        }
        let seat = Seat {
            session,
            token_id,
            last_used: Mutex::new(Instant::now()),
            ended: self.closed.child_token(),
            news: Mutex::default(),
        };
        Ok(seats.entry(key).or_insert_with(|| Arc::new(seat)).clone())
    }

    /// Ends the sessions of clients that have vanished, and of tokens that have been revoked.
    async fn expire_seats(&self) {
        loop {
            sleep(Duration::from_millis(500)).await;
            let own = self.hub.own.load();
            self.sweep(|seat| {
                // A request or a stream that is open holds its seat.
                if Arc::strong_count(seat) > 1 {
                    *seat.last_used.lock() = Instant::now();
                }
                let is_revoked =
                    seat.token_id.as_ref().is_some_and(|id| own.access.tokens.iter().all(|token| token.id != *id));
                is_revoked || seat.last_used.lock().elapsed().as_secs_f64() > own.config.settings.http.session_timeout
            });
        }
    }

    fn sweep(&self, is_over: impl Fn(&Arc<Seat>) -> bool) {
        let over: Vec<_> = self.seats.lock().extract_if(|_, seat| seat.ended.is_cancelled() || is_over(seat)).collect();
        for (_, seat) in over {
            seat.ended.cancel();
            seat.session.parking.clear();
        }
    }
}

fn options_in(query: &str) -> Result<SessionOptions, Refusal> {
    let mut options = SessionOptions::default();
    for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
        match (&*key, &*value) {
            ("expose", "all") => options.expose = Expose::All,
            ("expose", "search") => options.expose = Expose::Search,
            ("expose", "pipeline") => options.expose = Expose::Pipeline,
            ("toolset", name) => options.toolset = Some(name.into()),
            _ => {
                return Err(refusal(
                    StatusCode::BAD_REQUEST,
                    "the query may have expose=all|search|pipeline and toolset=NAME",
                ));
            }
        }
    }
    Ok(options)
}

async fn read_body(head: &Parts, body: Body) -> Result<Bytes, Refusal> {
    let too_large = || refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("a request may be {} MiB", MAX_BODY >> 20));
    if gate::text(&head.headers, &CONTENT_LENGTH)
        .and_then(|length| length.parse().ok())
        .is_some_and(|length: usize| length > MAX_BODY)
    {
        return Err(too_large());
    }
    let read = timeout(BODY_PATIENCE, axum::body::to_bytes(body, MAX_BODY)).await;
    read.map_err(|_| refusal(StatusCode::REQUEST_TIMEOUT, "the body took too long"))?.map_err(|_| too_large())
}

fn stream_news(seat: Arc<Seat>) -> Response {
    let ((outlet, news), ended) = (mpsc::channel(BACKLOG), seat.ended.child_token());
    *seat.news.lock() = Some(ended.clone().drop_guard());
    stream(
        None,
        news,
        async move { ended.run_until_cancelled(seat.session.tell_all_news(&outlet)).await.and(None) }.boxed(),
    )
}

/// Streams what `work` says on the side, and then its reply. A client that hangs up cancels it.
fn stream(
    first: Option<Message>,
    asides: mpsc::Receiver<Message>,
    work: BoxFuture<'static, Option<Message>>,
) -> Response {
    let event = |message: &Message| [b"event: message\ndata: ", &message.to_line()[..], b"\n"].concat();
    let comment = || b":\n\n".to_vec();
    let rest = futures::stream::unfold(Some((asides, work)), move |state| async move {
        let (mut asides, mut work) = state?;
        let chunk = tokio::select! {
            biased;
            Some(aside) = asides.recv() => event(&aside),
            reply = &mut work => {
                let last = std::iter::from_fn(|| asides.try_recv().ok()).chain(reply);
                return Some((last.map(|message| event(&message)).collect::<Vec<_>>().concat(), None));
            }
            () = sleep(KEEP_ALIVE) => comment(),
        };
        Some((chunk, Some((asides, work))))
    });
    let chunks =
        futures::stream::iter([first.as_ref().map_or_else(comment, event)]).chain(rest).map(Ok::<_, Infallible>);
    (
        [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")],
        [("x-accel-buffering", "no")],
        Body::from_stream(chunks),
    )
        .into_response()
}

fn json(status: StatusCode, message: &Message) -> Response {
    let mut response = Response::new(Body::from(message.to_line()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// In the old era, 404 would mean that the session is gone.
fn status_of(reply: &Message, is_stateless: bool) -> StatusCode {
    match reply {
        Message::Response { outcome: Err(error), .. } if is_stateless => match error.code {
            RpcError::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            RpcError::INVALID_PARAMS | RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::OK,
        },
        _ => StatusCode::OK,
    }
}

fn refusal(status: StatusCode, why: impl Into<String>) -> Refusal {
    (status, RpcError::new(RpcError::INVALID_REQUEST, why))
}
