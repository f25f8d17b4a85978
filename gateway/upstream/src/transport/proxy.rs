//! The HTTP proxy that is a confined server's only way out. It connects to the hosts on the server's list.

use std::convert::Infallible;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clotho_gateway_base::net::is_private;
use clotho_gateway_base::redact::Redactor;
use clotho_shared::config::HostPattern;
use http::header::{CONNECTION, HOST, PROXY_AUTHORIZATION};
use http::uri::Scheme;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::launch::Advice;

const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD: usize = 64 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
/// For each address of a host.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ADDRESSES: usize = 8;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// One of the server's connections, for as long as anything works on it.
type Permit = Arc<OwnedSemaphorePermit>;
type Reply = Response<Either<Incoming, Full<Bytes>>>;
/// The status and the text that the server gets in place of a connection.
type Refusal = (StatusCode, String);

pub(super) struct Proxy {
    pub(super) server: String,
    pub(super) hosts: Arc<[HostPattern]>,
    pub(super) advice: Arc<Advice>,
    pub(super) redactor: Redactor,
    /// Ends the listener and every connection.
    pub(super) stop: CancellationToken,
}

impl Proxy {
    pub(super) fn start(self, listener: std::net::TcpListener) -> std::io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let proxy = Arc::new(self);
        proxy.spawn(proxy.clone().accept(listener));
        Ok(())
    }

    fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = permits.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => self.spawn(self.clone().serve(stream, Arc::new(permit))),
                Err(_) => sleep(ACCEPT_RETRY_DELAY).await,
            }
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, permit: Permit) {
        _ = stream.set_nodelay(true);
        let service = service_fn(|request| {
            let answer = self.clone().answer(request, permit.clone());
            async { Ok::<_, Infallible>(answer.await.unwrap_or_else(|(status, text)| own_reply(status, text))) }
        });

        let mut builder = hyper::server::conn::http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD)
            .max_header_size(MAX_HEAD);
        _ = builder.preserve_header_case(true).serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>, permit: Permit) -> Result<Reply, Refusal> {
        let Some((host, port)) = target_of(&request) else {
            let remedy = "clotho's sandbox takes CONNECT host:port, which https needs, or a full http:// URL";
            return Err((StatusCode::BAD_REQUEST, remedy.into()));
        };
        let mut remote = self.connect(host, port, permit.clone()).await?;
        if request.method() != Method::CONNECT {
            return self.forward(request, remote).await.map_err(bad_gateway);
        }

        self.spawn(async move {
            let _permit = permit;
            if let Ok(tunnel) = hyper::upgrade::on(request).await {
                _ = tokio::io::copy_bidirectional(&mut TokioIo::new(tunnel), &mut remote).await;
            }
        });
        Ok(Response::new(Either::Right(Full::default())))
    }

    async fn forward(&self, mut request: Request<Incoming>, remote: TcpStream) -> anyhow::Result<Reply> {
        // The URL is what was checked. Another `Host` could reach another site at the same address.
        let authority = request.uri().authority().and_then(|authority| authority.as_str().rsplit('@').next());
        let host = HeaderValue::try_from(authority.unwrap_or_default())?;
        *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();

        let headers = request.headers_mut();
        headers.insert(HOST, host);
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        headers.remove(PROXY_AUTHORIZATION);
        headers.remove("proxy-connection");

        let mut builder = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) = builder.preserve_header_case(true).handshake(TokioIo::new(remote)).await?;
        self.spawn(connection);
        let mut reply = sender.send_request(request).await?;

        // These are about the connection to the host. The server's connection to the proxy can stay open.
        *reply.version_mut() = Version::HTTP_11;
        reply.headers_mut().remove(CONNECTION);
        reply.headers_mut().remove("keep-alive");
        Ok(reply.map(Either::Left))
    }

    /// The addresses that were checked are the ones that it connects to, so a name cannot change its answer in between.
    async fn connect(&self, host: &str, port: u16, permit: Permit) -> Result<TcpStream, Refusal> {
        // A name is checked before it is looked up, since a look-up can carry data out.
        if !is_listed(&self.hosts, host, port) {
            return Err(self.refuse(host, port, None));
        }

        let addresses = look_up(host, port, permit).await.map_err(bad_gateway)?;
        let (allowed, private): (Vec<_>, Vec<_>) =
            addresses.into_iter().partition(|address| may_reach(&self.hosts, host, address));
        if let ([], [address, ..]) = (allowed.as_slice(), private.as_slice()) {
            return Err(self.refuse(host, port, Some(*address)));
        }

        let mut failure = bad_gateway("it has no address");
        for address in allowed.into_iter().take(MAX_ADDRESSES) {
            match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => {
                    _ = stream.set_nodelay(true);
                    return Ok(stream);
                }
                Ok(Err(error)) => failure = bad_gateway(error),
                Err(_) => failure = bad_gateway(format!("it did not answer within {} s", CONNECT_TIMEOUT.as_secs())),
            }
        }
        Err(failure)
    }

    /// `private` is the address of a host that is listed by its name alone.
    fn refuse(&self, host: &str, port: u16, private: Option<SocketAddr>) -> Refusal {
        // The server chose this text. Only a plain host, which is safe in a log and in a command, is repeated.
        let has_secret = self.redactor.apply(host) != host;
        let as_pattern = |text: String| text.parse().ok().filter(|pattern: &HostPattern| !pattern.is_wildcard());
        let Some(target) = as_pattern(format!("{host}:{port}")).filter(|_| !has_secret) else {
            return (StatusCode::FORBIDDEN, "clotho's sandbox refused a host that is not valid".into());
        };

        let (what, missing) = match private {
            Some(address) => (format!("{target}, whose address {} is private", address.ip()), address.to_string()),
            // Without the port, one item would allow every service on this machine or that one.
            None if !matches!(port, 80 | 443) => (target.to_string(), target.to_string()),
            None => (target.to_string(), host.into()),
        };
        if let Some(advice) = as_pattern(missing).and_then(|missing| self.advice.for_refusal(&what, missing)) {
            tracing::warn!(server = self.server, "{advice}");
        }
        (StatusCode::FORBIDDEN, format!("clotho's sandbox refused {what}"))
    }
}

fn target_of(request: &Request<Incoming>) -> Option<(&str, u16)> {
    let uri = request.uri();
    if request.method() == Method::CONNECT {
        return uri.host().zip(uri.port_u16());
    }
    uri.host().zip(uri.port_u16().or(Some(80))).filter(|_| uri.scheme() == Some(&Scheme::HTTP))
}

/// A look-up cannot be cancelled, so it keeps its permit. Otherwise a server could occupy every thread of the daemon's.
async fn look_up(host: &str, port: u16, permit: Permit) -> anyhow::Result<Vec<SocketAddr>> {
    let target = (host.trim_matches(['[', ']']).to_owned(), port);
    let lookup = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        target.to_socket_addrs()
    });
    let too_slow = |_| anyhow::anyhow!("its name was not found within {} s", LOOKUP_TIMEOUT.as_secs());
    Ok(timeout(LOOKUP_TIMEOUT, lookup).await.map_err(too_slow)???.collect())
}

fn is_listed(hosts: &[HostPattern], host: &str, port: u16) -> bool {
    hosts.iter().any(|pattern| pattern.matches(host, port))
}

/// Whoever owns a listed name can point it anywhere, so a private address has to be listed itself.
fn may_reach(hosts: &[HostPattern], host: &str, address: &SocketAddr) -> bool {
    let ip = address.ip();
    let is_localhost = host.eq_ignore_ascii_case("localhost") && ip.is_loopback();
    !is_private(ip) || is_localhost || is_listed(hosts, &ip.to_string(), address.port())
}

fn bad_gateway(cause: impl std::fmt::Display) -> Refusal {
    (StatusCode::BAD_GATEWAY, format!("clotho's proxy cannot reach the host: {cause}"))
}

fn own_reply(status: StatusCode, text: String) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(text + "\n")));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    reply
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_name_leads_to_a_private_address_only_if_that_is_listed_too() {
        let hosts = ["*.example.test", "localhost", "10.0.0.5:443"].map(|host| host.parse().unwrap());
        for (host, address, expected) in [
            ("a.example.test", "203.0.113.9:443", true),
            ("a.example.test", "127.0.0.1:443", false),
            ("a.example.test", "[::ffff:192.168.0.1]:443", false),
            ("a.example.test", "10.0.0.5:443", true),
            ("a.example.test", "10.0.0.5:22", false),
            ("localhost", "[::1]:80", true),
            ("localhost", "10.0.0.6:80", false),
        ] {
            assert_eq!(may_reach(&hosts, host, &address.parse().unwrap()), expected, "{host} at {address}");
        }
    }
}
