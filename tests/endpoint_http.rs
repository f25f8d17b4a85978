//! The endpoint over HTTP, and what guards it.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::mcp::{Era, McpClient, initialize_params, stateless_meta};
use crate::support::*;

pub(crate) struct Http {
    pub(crate) url: String,
    pub(crate) token: String,
}

impl Http {
    pub(crate) fn of(world: &World) -> Self {
        world.ok("mcp --wait");
        let url = eventually(|| world.json("status --json")["http"].clone(), Value::is_string);
        Self { url: url.as_str().unwrap().into(), token: world.ok("token") }
    }

    /// The same endpoint, with another token.
    pub(crate) fn with(&self, token: String) -> Self {
        Self { url: self.url.clone(), token }
    }

    pub(crate) fn post(
        &self,
        method: &str,
        params: Value,
        headers: &[(&str, &str)],
    ) -> (u16, axum::http::HeaderMap, String) {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let mut request = web::client().post(&self.url).bearer_auth(&self.token).json(&body);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        web::send(request)
    }

    pub(crate) fn open_session(&self) -> String {
        self.post("initialize", initialize_params(), &[]).1["mcp-session-id"].to_str().unwrap().into()
    }

    /// A bare connection, for what an HTTP client library would not do.
    pub(crate) fn connect(&self) -> TcpStream {
        let address = self.url.split('/').nth(2).unwrap();
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        stream
    }

    /// The head of a request to `/mcp`, with the token and one more header.
    pub(crate) fn head(&self, method: &str, header: &str) -> String {
        format!("{method} /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n{header}\r\n\r\n", self.token)
    }

    pub(crate) fn status(&self, headers: &[(&str, &str)]) -> u16 {
        self.post("ping", json!({}), headers).0
    }
}

fn world(server: Value, more: Value) -> World {
    let server = merged(fixture(json!({})), server);
    World::with_config(merged(json!({"http": {"listen": 0}, "mcpServers": {"s": server}}), more))
}

#[test]
fn it_is_off_unless_asked_for_and_open_only_on_loopback() {
    let world = World::new();
    world.run("daemon --http 0.0.0.0:0 --http-no-auth").ends(2, &["--http-no-auth would give"]);
    world.ok("mcp");
    assert_eq!(world.json("status --json")["http"], Value::Null);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.configure(json!({"http": {"listen": taken.local_addr().unwrap()}}));
    eventually(|| world.run("mcp").stderr, |stderr| stderr.contains("the HTTP endpoint is off"));
    world.run("status").ends(0, &["the HTTP endpoint is off", "change `http.listen`"]);
    drop(taken);
    eventually(|| world.json("status --json")["http"].is_string(), |is_on| *is_on);

    world.ok("stop");
    let _daemon = world.spawn("daemon --http 0 --http-no-auth");
    eventually(|| world.run("status").code, |code| *code == Some(0));
    assert_eq!(Http { token: "none".into(), ..Http::of(&world) }.status(&[]), 200);
    world.configure(json!({}));
    world.run("restart").ends(0, &["no longer serves", "`http.listen`"]);
}

#[test]
fn a_token_is_needed_stored_hashed_bound_to_its_toolset_and_revocable() {
    let world = world(json!({}), json!({"toolsets": {"one": {"tools": ["s__echo"]}, "all": {}}}));
    let full = Http::of(&world);
    assert_eq!(Http { token: "wrong".into(), url: full.url.clone() }.status(&[]), 401);
    assert_eq!(web::get(&full.url.replace("mcp", "healthz")).0, 200);
    assert_eq!(web::get(&full.url.replace("mcp", "metrics")).0, 401);
    lacks(world.read("home/access-tokens.json") + &world.ok("token list --json"), &[&full.token[20..]]);

    let bound = Http { token: world.ok("token --toolset one"), url: format!("{}?toolset=all", full.url) };
    let listed: Value = serde_json::from_str(&bound.post("tools/list", json!({}), &[]).2).unwrap();
    assert_eq!(listed["result"]["tools"].as_array().unwrap().len(), 1);
    has(bound.post("tools/call", json!({"name": "s__info"}), &[]).2, &["there is no tool"]);
    assert_eq!(bound.status(&[("mcp-session-id", &full.open_session())]), 404);

    world.ok(&format!("token revoke {}", world.json("token list --json")[1]["id"]));
    assert_eq!(bound.status(&[]), 401);
    assert_eq!(full.status(&[]), 200);
    world.run("token --toolset nope").ends(2, &["no toolset"]);
}

#[test]
fn a_foreign_origin_or_host_and_an_oversized_body_are_refused() {
    let world = world(json!({}), json!({}));
    let http = Http::of(&world);
    assert_eq!(http.status(&[("origin", "http://page.invalid")]), 403);
    assert_eq!(http.status(&[("host", "page.invalid")]), 403);
    assert_eq!(http.status(&[("mcp-protocol-version", "1999-01-01")]), 400);
    assert_eq!(web::send(web::client().post(&http.url).bearer_auth(&http.token).body("[".repeat(100_000))).0, 400);

    // The refusal comes before any of the body does.
    let mut stream = http.connect();
    write!(stream, "{}", http.head("POST", "content-length: 99999999")).unwrap();
    let mut status_line = [0; 12];
    stream.read_exact(&mut status_line).unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 413");
}

#[test]
fn a_reply_is_plain_json_unless_there_is_something_to_stream() {
    let world = world(json!({}), json!({}));
    let http = Http::of(&world);
    let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "s__sleep")];
    let call =
        |meta: Value| json!({"name": "s__sleep", "arguments": {"steps": 2}, "_meta": merged(stateless_meta(), meta)});
    let (_, plain, body) = http.post("tools/call", call(json!({})), &headers);
    assert_eq!(plain["content-type"], "application/json");
    assert_eq!(plain.get("mcp-session-id"), None);
    has(body, &["slept"]);

    let (_, streamed, body) = http.post("tools/call", call(json!({"progressToken": "p"})), &headers);
    assert_eq!(streamed["content-type"], "text/event-stream");
    assert_eq!(body.matches(r#""progressToken":"p""#).count(), 2);
    assert!(body.trim_end().ends_with("}]}}"), "{body}");

    let (status, _, body) =
        http.post("tools/call", call(json!({})), &[headers[0], headers[1], ("mcp-name", "s__echo")]);
    assert_eq!(status, 400);
    has(body, &["-32020"]);

    let metrics = web::send(web::client().get(http.url.replace("mcp", "metrics")).bearer_auth(&http.token)).2;
    has(
        metrics,
        &["clotho_calls_total{server=\"s\",outcome=\"ok\"} 2\n", "clotho_servers{server=\"s\",state=\"ready\"} 1\n"],
    );
}

#[test]
fn a_session_that_is_deleted_or_abandoned_ends_with_its_own_children() {
    let world = world(json!({"scope": "session"}), json!({"http": {"listen": 0, "session_timeout": 1.5}}));
    let http = Http::of(&world);
    for is_deleted in [true, false] {
        let session = http.open_session();
        let (_, _, body) = http.post("tools/call", json!({"name": "s__info"}), &[("mcp-session-id", &session)]);
        let reply: Value = serde_json::from_str(&body).unwrap();
        let info: Value = serde_json::from_str(reply["result"]["content"][0]["text"].as_str().unwrap()).unwrap();

        if is_deleted {
            let delete = web::client().delete(&http.url).bearer_auth(&http.token).header("mcp-session-id", &session);
            assert_eq!(web::send(delete).0, 200);
        } else {
            await_gone(&info["pid"]);
        }
        assert_eq!(http.status(&[("mcp-session-id", &session)]), 404);
        await_gone(&info["pid"]);
    }
}

#[test]
fn a_config_that_names_its_own_endpoint_is_refused_by_name() {
    let world = world(json!({}), json!({}));
    world.ok(&format!("mcp add mirror {}", Http::of(&world).url));
    has(&world.await_state("mirror", "failed")["error"], &["leads back to the same clotho"]);
}

#[test]
fn a_panic_fails_only_its_own_request_on_the_socket_and_over_http() {
    // Only a debug build has the method that panics.
    if !cfg!(debug_assertions) || std::env::var_os("CLOTHO_UNDER_TEST").is_some() {
        return;
    }
    let world = world(json!({}), json!({}));
    let http = Http::of(&world);
    let mut client = McpClient::start(&world, "", Era::Initialize);

    has(client.request("_clotho/panic", json!({})), &["-32603", "internal error"]);
    assert_eq!(client.call("s__echo", json!({})), "{}");

    has(http.post("_clotho/panic", json!({}), &[]).2, &[r#""id":1"#, "-32603", "internal error"]);
    assert_eq!(http.status(&[]), 200);
}

#[test]
fn a_malformed_body_is_not_called_too_large() {
    let world = world(json!({}), json!({}));
    let http = Http::of(&world);
    let mut stream = http.connect();
    let head = http.head("POST", "transfer-encoding: chunked");
    write!(stream, "{head}not a chunk\r\n").unwrap();

    let mut status_line = [0; 12];
    stream.read_exact(&mut status_line).unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 400");
    assert_eq!(http.post("ping", json!("text"), &[]).0, 400);
}
