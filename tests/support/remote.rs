//! A scripted remote MCP server, and the issuer that guards it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures::channel::mpsc::UnboundedSender;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::web::{self, Request, Response, Web, json_response, open_stream, respond};
use super::{Outcome, Running, World};

/// Answers a request in the script's place, or leaves it to the script.
pub(crate) type Intercept = fn(&Request) -> Option<Response>;

/// How the two behave. A test may change any of it at any time.
#[derive(Default)]
pub(crate) struct Script {
    /// The address that it calls its own, when it is behind a relay.
    pub(crate) base: Option<String>,
    pub(crate) is_stateless: bool,
    /// What the optional GET stream gets; 405 by default.
    pub(crate) get_status: Option<u16>,
    /// A bearer token that is simply accepted. With one set, nothing is open.
    pub(crate) fixed_token: Option<String>,
    /// What a proxy in front of it answers to each `tools/call`.
    pub(crate) call_status: Option<(u16, &'static str)>,
    pub(crate) wants_oauth: bool,
    /// It takes tokens only under the scheme `DPoP`, and the issuer binds those that are asked for with a proof.
    pub(crate) wants_dpop: bool,
    /// Added to each answer.
    pub(crate) header: Option<(&'static str, &'static str)>,
    pub(crate) listing_is_open: bool,
    /// Everything that GitHub is known to do differently.
    pub(crate) is_github: bool,
    /// Laid over the issuer's metadata, the resource's, and each token reply; `null` removes.
    pub(crate) metadata: Value,
    pub(crate) resource_metadata: Value,
    pub(crate) token_reply: Value,
    pub(crate) intercept: Option<Intercept>,
    /// Changes each successful token reply.
    pub(crate) reshape_grant: Option<fn(Value) -> Value>,
    pub(crate) challenge_scope: Option<&'static str>,
    pub(crate) lifetime: Option<u64>,
    pub(crate) keeps_refresh_token: bool,
    pub(crate) token_delay: Duration,
    /// Answers that the token and device endpoints give before they work again.
    pub(crate) token_errors: Vec<(u16, Value)>,
    pub(crate) denies: bool,
    pub(crate) access_tokens: HashMap<String, (Option<Instant>, String)>,
    pub(crate) refresh_tokens: HashMap<String, String>,
    pub(crate) sessions: Vec<String>,
    pub(crate) codes: HashMap<String, Request>,
    pub(crate) streams: Vec<UnboundedSender<String>>,
    pub(crate) serial: usize,
}

pub(crate) struct Remote {
    pub(crate) web: Web,
    script: Arc<Mutex<Script>>,
}

impl Remote {
    pub(crate) fn start(script: Script) -> Self {
        let script = Arc::new(Mutex::new(script));
        let shared = script.clone();
        let web = Web::start(move |request| {
            let mut script = shared.lock().unwrap();
            let mut response = script.handle(request);
            if let Some((name, value)) = script.header {
                response.headers_mut().insert(name, value.parse().unwrap());
            }
            let delay = script.token_delay;
            drop(script);

            if request.path == "/token" {
                std::thread::sleep(delay);
            }
            response
        });
        Self { web, script }
    }

    pub(crate) fn guarded(script: Script) -> Self {
        Self::start(Script { wants_oauth: true, ..script })
    }

    pub(crate) fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub(crate) fn url(&self) -> String {
        self.web.url("/mcp")
    }

    /// A world whose server `r` is this one, with these keys added to its entry.
    pub(crate) fn world(&self, more: Value) -> World {
        World::with_servers(json!({"r": super::merged(json!({"url": self.url()}), more)}))
    }

    pub(crate) fn to(&self, path: &str) -> Vec<Request> {
        self.web.requests(|request| request.path == path)
    }

    pub(crate) fn refreshes(&self) -> Vec<Request> {
        self.web.requests(|request| request.field("grant_type") == "refresh_token")
    }

    pub(crate) fn restart(&mut self) {
        self.web.go_down();
        self.script().sessions.clear();
        self.web.come_back();
    }
}

/// The `auth` key of an entry with these OAuth settings.
pub(crate) fn oauth(settings: Value) -> Value {
    json!({"auth": super::merged(json!({"type": "oauth"}), settings)})
}

/// A guarded server, and a world that has logged in to it as `r`.
pub(crate) fn logged_in(script: Script) -> (Remote, World) {
    let remote = Remote::guarded(script);
    let world = remote.world(json!({}));
    log_in(&world, "r").ends(0, &["Logged in to r"]);
    (remote, world)
}

/// The address that a login has printed.
pub(crate) fn login_url(login: &Running) -> String {
    let output = login.await_output("paste here");
    output.split_whitespace().rfind(|word| word.contains("/authorize?")).unwrap().into()
}

/// Where the issuer sends a browser that opens this address.
pub(crate) fn redirect_of(url: &str) -> String {
    web::get(url).1["location"].to_str().unwrap().into()
}

/// Runs `mcp auth`, and plays the browser.
pub(crate) fn log_in(world: &World, server: &str) -> Outcome {
    let login = world.spawn(&format!("mcp auth {server}"));
    web::get(&redirect_of(&login_url(&login)));
    login.finish()
}

impl Script {
    fn handle(&mut self, request: &Request) -> Response {
        if let Some(response) = self.intercept.and_then(|intercept| intercept(request)) {
            return response;
        }
        let base = self.base.clone().unwrap_or_else(|| format!("http://{}", request.header("host")));
        let suffix = if self.is_github { "/login/oauth" } else { "" };
        let issuer = format!("{base}{suffix}");

        match request.path.as_str() {
            "/mcp" | "/sse" | "/messages" => self.guard(request, &base).unwrap_or_else(|| self.serve_mcp(request)),
            "/.well-known/oauth-protected-resource/mcp" | "/.well-known/oauth-protected-resource/mcp/"
                if self.wants_oauth =>
            {
                let standard = json!({"resource": format!("{base}/mcp"), "authorization_servers": [issuer], "scopes_supported": ["read"]});
                json_response(200, overlaid(standard, &self.resource_metadata))
            }
            path if path == format!("/.well-known/oauth-authorization-server{suffix}") => {
                let standard = json!({
                    "issuer": issuer,
                    "authorization_endpoint": format!("{base}/authorize"),
                    "token_endpoint": format!("{base}/token"),
                    "device_authorization_endpoint": format!("{base}/device"),
                    "registration_endpoint": (!self.is_github).then(|| format!("{base}/register")),
                    "revocation_endpoint": (!self.is_github).then(|| format!("{base}/revoke")),
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                });
                json_response(200, overlaid(standard, &self.metadata))
            }
            "/register" => json_response(201, overlaid(request.json.clone(), &json!({"client_id": "registered"}))),
            "/authorize" => self.authorize(request),
            "/device" | "/token" => {
                let (status, body) = self.grant(request, &base);
                if !self.is_github {
                    return json_response(status, body);
                }
                // GitHub sends forms only when JSON is not asked for; this is harsher.
                let fields = body
                    .as_object()
                    .unwrap()
                    .iter()
                    .map(|(key, value)| (key, value.as_str().map_or(value.to_string(), Into::into)));
                respond(200, &[], url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
            }
            "/revoke" => {
                self.access_tokens.remove(request.field("token"));
                self.refresh_tokens.remove(request.field("token"));
                respond(200, &[], "")
            }
            _ => respond(404, &[], ""),
        }
    }

    /// Returns the refusal if the request's token is missing or not valid.
    fn guard(&self, request: &Request, base: &str) -> Option<Response> {
        let scheme = if self.wants_dpop { "DPoP" } else { "Bearer" };
        let token = request.header("authorization").strip_prefix(&format!("{scheme} "));
        let is_open = self.listing_is_open && request.json["method"] != "tools/call";
        if is_open
            || (token.is_some() && token == self.fixed_token.as_deref())
            || (!self.wants_oauth && self.fixed_token.is_none())
        {
            return None;
        }
        if self.is_github && token.is_some_and(|token| !token.starts_with("gh") && !token.starts_with("access")) {
            return Some(respond(400, &[], "bad request: Authorization header is badly formatted"));
        }
        let grant = token
            .and_then(|token| self.access_tokens.get(token))
            .filter(|(end, _)| end.is_none_or(|end| end > Instant::now()));
        match grant {
            Some((_, scope)) if request.json["params"]["name"] == "admin" && !scope.contains("admin") => {
                let challenge = format!(r#"{scheme} error="insufficient_scope", scope="admin""#);
                Some(respond(403, &[("www-authenticate", &challenge)], ""))
            }
            Some(_) => None,
            None => {
                let scope = self.challenge_scope.map(|scope| format!(r#", scope="{scope}""#)).unwrap_or_default();
                let slash = if self.is_github { "/" } else { "" };
                let challenge = format!(
                    r#"{scheme} resource_metadata="{base}/.well-known/oauth-protected-resource/mcp{slash}"{scope}"#
                );
                Some(respond(401, &[("www-authenticate", &challenge)], format!("{token:?} is no good")))
            }
        }
    }

    fn authorize(&mut self, request: &Request) -> Response {
        let mut target = url::Url::parse(request.field("redirect_uri")).unwrap();
        let code = self.next("code");
        let answer = if self.denies {
            [("error", "access_denied"), ("error_description", "<script>alert(1)</script>")]
        } else {
            [("code", &*code), ("extra", "1")]
        };
        target.query_pairs_mut().extend_pairs(answer).append_pair("state", request.field("state"));
        self.codes.insert(code, request.clone());
        respond(302, &[("location", target.as_str())], "")
    }

    fn grant(&mut self, request: &Request, base: &str) -> (u16, Value) {
        let refusal =
            |error: &str| (400, json!({"error": error, "error_description": format!("got {:?}", request.form)}));
        if request.path == "/device" && request.field("client_id") == "no-device-flow" {
            return refusal("device_flow_disabled");
        } else if request.path == "/device" {
            let code = self.next("code");
            self.codes.insert(code.clone(), request.clone());
            return (
                200,
                json!({"device_code": code, "user_code": "WXYZ-1234", "verification_uri": format!("{base}/enter"), "expires_in": 900, "interval": 1}),
            );
        } else if !self.token_errors.is_empty() {
            return self.token_errors.remove(0);
        }
        let scope = match request.field("grant_type") {
            "authorization_code" if self.is_github && request.field("client_secret") != "planted-client-secret" => {
                return refusal("incorrect_client_credentials");
            }
            "authorization_code" => {
                let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(request.field("code_verifier")));
                let asked = self.codes.remove(request.field("code")).filter(|asked| {
                    asked.field("code_challenge") == challenge
                        && ["redirect_uri", "resource"].iter().all(|key| asked.field(key) == request.field(key))
                });
                asked.map(|asked| asked.field("scope").to_owned())
            }
            "refresh_token" if self.keeps_refresh_token => {
                self.refresh_tokens.get(request.field("refresh_token")).cloned()
            }
            "refresh_token" => self.refresh_tokens.remove(request.field("refresh_token")),
            "client_credentials" => {
                let is_known = request.field("client_secret") == "planted-client-secret"
                    || !request.field("client_assertion").is_empty();
                is_known.then(|| request.field("scope").into())
            }
            _ => self.codes.remove(request.field("device_code")).map(|asked| asked.field("scope").into()),
        };
        let Some(scope) = scope else {
            return refusal(if self.is_github { "bad_refresh_token" } else { "invalid_grant" });
        };
        if self.is_github {
            self.access_tokens.clear();
        }
        let access = self.next("access");
        let expiry = self.lifetime.map(|seconds| Instant::now() + Duration::from_secs(seconds));
        self.access_tokens.insert(access.clone(), (expiry, scope.clone()));

        let gives_refresh = request.field("grant_type") != "client_credentials"
            && !(self.keeps_refresh_token && request.field("grant_type") == "refresh_token");
        let refresh = gives_refresh.then(|| self.next("refresh"));
        if let Some(token) = &refresh {
            self.refresh_tokens.insert(token.clone(), scope.clone());
        }

        let scope = if self.is_github { scope.replace(' ', ",") } else { scope };
        let kind = if self.wants_dpop && !request.header("dpop").is_empty() { "DPoP" } else { "bearer" };
        let standard = json!({"access_token": access, "token_type": kind, "refresh_token": refresh, "expires_in": self.lifetime, "scope": scope});
        let reshape = self.reshape_grant.unwrap_or(std::convert::identity);
        (200, reshape(overlaid(standard, &self.token_reply)))
    }

    fn serve_mcp(&mut self, request: &Request) -> Response {
        let method = request.json["method"].as_str().unwrap_or_default();
        let id = &request.json["id"];
        match (request.method.as_str(), request.path.as_str()) {
            ("GET", "/sse") => {
                let (stream, response) = open_stream();
                stream.unbounded_send("event: endpoint\ndata: /messages\n\n".into()).unwrap();
                self.streams = vec![stream];
                response
            }
            (_, "/messages") => {
                let reply =
                    self.reply(request).map(|reply| self.streams[0].unbounded_send(format!("data: {reply}\n\n")));
                respond(if matches!(reply, Some(Err(_))) { 404 } else { 202 }, &[], "")
            }
            ("GET", _) => respond(self.get_status.unwrap_or(405), &[("content-type", "text/plain")], "no stream"),
            ("POST", "/mcp") if let Some((status, body)) = self.call_status.filter(|_| method == "tools/call") => {
                respond(status, &[], body)
            }
            ("POST", "/mcp") => {
                if method == "initialize" {
                    let session = self.next("session");
                    self.sessions.push(session);
                } else if !self.is_stateless
                    && !self.sessions.iter().any(|session| session == request.header("mcp-session-id"))
                {
                    let error = json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32000, "message": "who?"}});
                    return json_response(if request.header("mcp-session-id").is_empty() { 400 } else { 404 }, error);
                }
                let session = self
                    .sessions
                    .last()
                    .filter(|_| method == "initialize")
                    .map(|session| ("mcp-session-id", session.as_str()));
                let headers: Vec<_> = session.into_iter().chain([("content-type", "text/event-stream")]).collect();
                match self.reply(request) {
                    Some(reply) => respond(200, &headers, format!(": hi\n\ndata: {reply}\n\n")),
                    None => respond(202, &[], ""),
                }
            }
            _ => respond(405, &[], ""),
        }
    }

    fn reply(&self, request: &Request) -> Option<String> {
        let id = request.json.get("id")?;
        let params = &request.json["params"];
        let tools = ["admin", "raw", "whoami"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
        let result = match request.json["method"].as_str()? {
            "server/discover" if self.is_stateless => {
                json!({"resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"})
            }
            "initialize" => {
                json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "remote", "version": "1"}})
            }
            "tools/list" => json!({"tools": tools}),
            "tools/call" if params["name"] == "raw" => {
                return Some(format!(
                    r#"{{"jsonrpc":"2.0","id":{id},"result":{}}}"#,
                    params["arguments"]["result"].as_str()?
                ));
            }
            "tools/call" => json!({"content": [{"type": "text", "text": "you"}]}),
            _ => {
                return Some(
                    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "no such method"}})
                        .to_string(),
                );
            }
        };
        Some(json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string())
    }

    /// Every secret that the issuer makes has `planted` in it, so that a test can search for leaks.
    fn next(&mut self, kind: &str) -> String {
        self.serial += 1;
        format!("{kind}-{}-{}", if kind == "session" { "id" } else { "planted" }, self.serial)
    }
}

fn overlaid(base: Value, changes: &Value) -> Value {
    let mut result = if changes.is_object() { super::merged(base, changes.clone()) } else { base };
    result.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    result
}
