//! HTTP connections: accepting them, limiting them, timing them out, and draining them.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::pin::pin;
use std::time::Duration;

use axum::response::Response;
use futures::FutureExt;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::outbox::with_write_timeout;
use super::responses::HttpError;

/// This also closes a connection that is idle between requests. It is not 30 s, because a client that pings at that
/// common interval would send each ping just as its connection closes.
const HEADER_TIMEOUT: Duration = Duration::from_secs(25);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// How long a client that has connected before a drain has to send its request.
const DRAIN_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// Connections over the limit are kept until they have been told so. A new one replaces the oldest.
const MAX_OVER_LIMIT: usize = 8;

/// Serves connections until `draining` is cancelled and the requests in flight have been answered.
pub(crate) async fn serve<H, F>(listener: TcpListener, limit: usize, draining: &CancellationToken, handler: H)
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    // Each connection holds one receiver, so this also counts them. If it is dropped, they shut down too.
    let shutdown = watch::Sender::new(());
    let mut over_limit = VecDeque::new();
    let mut admit = |stream: TcpStream| {
        if shutdown.receiver_count() < limit {
            tokio::spawn(serve_connection(stream, handler.clone(), shutdown.subscribe()));
        } else {
            tracing::warn!("refused an HTTP connection: there are {limit} already");
            over_limit.push_front(AbortOnDropHandle::new(tokio::spawn(refuse_connection(stream, limit))));
            over_limit.truncate(MAX_OVER_LIMIT);
        }
    };

    while let Some(stream) = draining.run_until_cancelled(accept(&listener)).await {
        admit(stream);
    }
    for stream in close(listener) {
        admit(stream);
    }

    sleep(DRAIN_GRACE_PERIOD).await;
    shutdown.send_replace(());
    shutdown.closed().await;
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            // Only that one client has gone, so the next need not wait.
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!("cannot accept an HTTP connection: {error}");
                sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

/// Closes the listener, and returns the connections that were waiting to be accepted. Closing would reset them, and
/// a proxy does not repeat a POST that it has sent.
fn close(listener: TcpListener) -> Vec<TcpStream> {
    let mut waiting = Vec::new();
    let Ok(listener) = listener.into_std() else { return waiting };
    while let Ok((stream, _)) = listener.accept() {
        if let Ok(stream) = stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)) {
            waiting.push(stream);
        }
    }
    waiting
}

async fn serve_connection<H, F>(stream: TcpStream, handler: H, mut shutdown: watch::Receiver<()>)
where
    H: Fn(Request<Incoming>) -> F,
    F: Future<Output = Response>,
{
    _ = stream.set_nodelay(true);
    let service = service_fn(move |request| handler(request).map(Ok::<_, Infallible>));
    let mut connection = pin!(builder().serve_connection(TokioIo::new(with_write_timeout(stream)), service));

    let outcome = tokio::select! {
        biased;
        outcome = connection.as_mut() => outcome,
        _ = shutdown.changed() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if outcome.is_err_and(|error| is_write_timeout(&error)) {
        tracing::info!("an HTTP client was cut off: it stopped reading");
    }
}

async fn refuse_connection(stream: TcpStream, limit: usize) {
    let service = service_fn(move |_| {
        let message = format!("the endpoint has reached its limit of {limit} connections; try again later");
        let response = HttpError::new(StatusCode::SERVICE_UNAVAILABLE, message).into_response();
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let connection = builder().keep_alive(false).serve_connection(TokioIo::new(stream), service);
    _ = connection.await;
}

/// hyper keeps one timer for each connection and only moves its deadline, so a request registers none.
fn builder() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    builder
}

fn is_write_timeout(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::TimedOut)
}
