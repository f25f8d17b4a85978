//! The page on loopback that the browser comes back to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use clotho_shared::Secret;
use html_escape::encode_text;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use url::{Host, Url};

pub(super) struct Listener {
    sockets: Vec<TcpListener>,
    redirect_uri: String,
}

impl Listener {
    pub(super) async fn on_any_port() -> Result<Self> {
        let socket =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback for the browser")?;
        Ok(Self { redirect_uri: format!("http://{}/callback", socket.local_addr()?), sockets: vec![socket] })
    }

    /// Listens where a registered client must be called back. Returns `None` if that is not on this machine.
    pub(super) async fn at(redirect_uri: &str) -> Result<Option<Self>> {
        let url = Url::parse(redirect_uri).context("its `redirect_uri` must be like http://127.0.0.1:8976/callback")?;
        let address: IpAddr = match url.host().filter(|_| url.scheme() == "http") {
            Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
            Some(Host::Ipv4(address)) if address.is_loopback() => address.into(),
            Some(Host::Ipv6(address)) if address.is_loopback() => address.into(),
            _ => return Ok(None),
        };

        let port = url.port().unwrap_or(80);
        let busy = || {
            format!(
                "cannot listen on port {port}, which its `redirect_uri` names; stop what is using that port, or register another"
            )
        };
        let mut sockets = vec![TcpListener::bind((address, port)).await.with_context(busy)?];
        // A browser may resolve `localhost` to either address.
        if url.domain().is_some()
            && let Ok(socket) = TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await
        {
            sockets.push(socket);
        }
        Ok(Some(Self { sockets, redirect_uri: redirect_uri.into() }))
    }

    pub(super) fn redirect_uri(&self) -> &str {
        &self.redirect_uri
    }
}

pub(super) struct Callback {
    requests: mpsc::Receiver<(Secret, oneshot::Sender<Response>)>,
    /// Sends the page that says how the login went to the browser, which is waiting for it.
    responder: Option<oneshot::Sender<Response>>,
    servers: JoinSet<std::io::Result<()>>,
    shutdown: CancellationToken,
}

impl Callback {
    pub(super) fn serve(listener: Listener, state: String) -> Self {
        let (request_sender, requests) = mpsc::channel(1);
        let redirect_uri = Url::parse(&listener.redirect_uri).expect("a listener's address has been parsed");
        let handler = async move |method: Method, uri: Uri| {
            let mut url = redirect_uri.clone();
            url.set_query(uri.query());
            if method != Method::GET || uri.path() != url.path() {
                return page(
                    StatusCode::NOT_FOUND,
                    "Nothing here",
                    "clotho is waiting for a login to come back to another address.",
                );
            }
            if !has_state(&url, &state) {
                return page(
                    StatusCode::BAD_REQUEST,
                    "Not this login",
                    "This link is from another or an older login. Use the address that clotho printed.",
                );
            }
            let (responder, answer) = oneshot::channel();
            _ = request_sender.try_send((Secret::new(url), responder));
            answer.await.unwrap_or_else(|_| {
                page(StatusCode::GONE, "This login has finished", "See the terminal for the result.")
            })
        };

        let router = Router::new().fallback(handler);
        let shutdown = CancellationToken::new();
        let mut servers = JoinSet::new();
        for socket in listener.sockets {
            let server = axum::serve(socket, router.clone()).with_graceful_shutdown(shutdown.clone().cancelled_owned());
            servers.spawn(server.into_future());
        }
        Self { requests, responder: None, servers, shutdown }
    }

    /// Waits for a request with the right `state`, and returns its URL.
    pub(super) async fn wait_for_redirect(&mut self) -> Secret {
        let Some((address, responder)) = self.requests.recv().await else { return std::future::pending().await };
        self.responder = Some(responder);
        address
    }

    /// Tells the browser what happened, and stops listening.
    pub(super) async fn answer(mut self, server: &str, failure: Option<&anyhow::Error>) {
        let response = match failure {
            None => page(
                StatusCode::OK,
                &format!("Logged in to {server}"),
                "You can close this tab and go back to the terminal.",
            ),
            Some(error) => page(
                StatusCode::OK,
                &format!("Not logged in to {server}"),
                &format!("Nothing has changed, because {}.", error.root_cause()),
            ),
        };

        if let Some(responder) = self.responder.take() {
            _ = responder.send(response);
        }
        self.shutdown.cancel();
        _ = tokio::time::timeout(Duration::from_millis(500), self.servers.join_all()).await;
    }
}

pub(super) fn has_state(url: &Url, state: &str) -> bool {
    url.query_pairs().any(|(key, value)| key == "state" && value == state)
}

fn page(status: StatusCode, title: &str, text: &str) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    let html = format!(include_str!("page.html"), title = encode_text(title), text = encode_text(text));
    (status, headers, Html(html)).into_response()
}
