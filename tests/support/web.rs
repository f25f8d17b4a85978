//! An HTTP server on loopback that a closure scripts, and a client to stand in for a browser.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, Method, Uri};
pub(crate) use axum::response::Response;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub(crate) peer: SocketAddr,
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) json: Value,
    /// The query, and a body that is a form.
    pub(crate) form: HashMap<String, String>,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub(crate) fn field(&self, name: &str) -> &str {
        self.form.get(name).map_or("", String::as_str)
    }
}

type Handler = Arc<dyn Fn(&Request) -> Response + Send + Sync>;

pub(crate) struct Web {
    address: SocketAddr,
    handler: Handler,
    requests: Arc<Mutex<Vec<Request>>>,
    /// Dropping it breaks every connection at once, as a killed server would.
    runtime: Option<Runtime>,
    /// Keeps the port ours while the server is down.
    _reservation: tokio::net::TcpSocket,
}

impl Web {
    pub(crate) fn start(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let reservation = bound(([127, 0, 0, 1], 0).into());
        let address = reservation.local_addr().unwrap();
        let mut web = Self {
            address,
            handler: Arc::new(handler),
            requests: Arc::default(),
            runtime: None,
            _reservation: reservation,
        };
        web.come_back();
        web
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub(crate) fn requests(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| wanted(request)).cloned().collect()
    }

    pub(crate) fn go_down(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(std::time::Duration::from_secs(1));
        }
    }

    pub(crate) fn come_back(&mut self) {
        let handler = self.handler.clone();
        let requests = self.requests.clone();
        let route = async move |ConnectInfo(peer), method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let json = serde_json::from_slice(&body).unwrap_or_default();
            let form = [uri.query().unwrap_or_default().as_bytes(), if json == Value::Null { &body } else { b"" }];
            let form = form
                .into_iter()
                .flat_map(url::form_urlencoded::parse)
                .map(|(key, value)| (key.into(), value.into()))
                .collect();
            let request = Request { peer, method, path: uri.path().into(), headers, body, json, form };
            requests.lock().unwrap().push(request.clone());
            tokio::task::spawn_blocking(move || handler(&request)).await.unwrap()
        };
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(async { bound(self.address).listen(256).unwrap() });
        let router = axum::Router::new().fallback(route).layer(axum::extract::DefaultBodyLimit::disable());
        runtime.spawn(axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>()).into_future());
        self.runtime = Some(runtime);
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        self.go_down();
    }
}

fn bound(address: SocketAddr) -> tokio::net::TcpSocket {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

pub(crate) fn respond(status: u16, headers: &[(&str, &str)], body: impl Into<Body>) -> Response {
    let mut response = Response::builder().status(status);
    for (name, value) in headers {
        response = response.header(*name, *value);
    }
    response.body(body.into()).unwrap()
}

pub(crate) fn json_response(status: u16, body: Value) -> Response {
    respond(status, &[("content-type", "application/json")], body.to_string())
}

/// An event stream that stays open for as long as its sender is kept.
pub(crate) fn open_stream() -> (futures::channel::mpsc::UnboundedSender<String>, Response) {
    let (sender, events) = futures::channel::mpsc::unbounded();
    let body = Body::from_stream(futures::StreamExt::map(events, Ok::<String, Infallible>));
    (sender, respond(200, &[("content-type", "text/event-stream")], body))
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub(crate) fn client() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .timeout(super::WAIT_TIMEOUT)
        .build()
        .unwrap()
}

pub(crate) fn send(request: reqwest::RequestBuilder) -> (u16, HeaderMap, String) {
    RUNTIME.block_on(async {
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.headers().clone(), response.text().await.unwrap())
    })
}

pub(crate) fn get(url: &str) -> (u16, HeaderMap, String) {
    send(client().get(url))
}
