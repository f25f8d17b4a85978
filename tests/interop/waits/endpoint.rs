//! The endpoint's waits for its clients, and for an issuer.

use std::io::Write;
use std::sync::Arc;

use super::*;
use crate::endpoint_http::Http;
use crate::endpoint_oauth::config;
use crate::limits::http_endpoint::{begin_post, read_reply, request, world};
use crate::support::jwt::{Issuer, Key, RESOURCE, now};
use crate::support::mcp::{Era, McpClient};
use crate::support::raw_clients::is_closed;
use crate::support::web::Web;

fn has_reply(stream: &std::net::TcpStream) -> bool {
    stream.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
    stream.peek(&mut [0]).is_ok()
}

/// Limit: An HTTP request's headers, or an idle connection
/// Limit: An HTTP request's body
#[test]
#[ignore = "interop"]
fn headers_have_25_s_and_a_body_30_s() {
    let world = world();
    let clock = Clock::start(&world);
    let http = Http::of(&world);
    let [silent, mut in_headers] = [(); 2].map(|()| http.connect());
    write!(in_headers, "POST /mcp HTTP/1.1\r\nx-endless: ").unwrap();
    let idle = begin_post(&http, &request(1, "ping", json!({})).to_string());
    read_reply(&idle);

    let closed = || [&silent, &in_headers, &idle].into_iter().filter(|stream| is_closed(stream)).count();
    clock.expect_after(25.0, || closed() > 0);
    eventually(closed, |count| *count == 3);

    let mut in_body = http.connect();
    write!(in_body, "{}{{", http.head("POST", "content-length: 2")).unwrap();
    http.status(&[]);
    clock.expect_after(30.0, || has_reply(&in_body));
    has(read_reply(&in_body), &["HTTP/1.1 408", "limit of 30 s"]);
}

/// Limit: Fetching the keys of `http.oauth`'s issuer
#[test]
#[ignore = "interop"]
fn keys_are_fetched_once_in_3_s() {
    let issuer = Issuer::start();
    let world = World::with_config(config(issuer.settings(json!({})))).capped();
    let clock = Clock::start(&world);
    let http = Http::of(&world);
    assert_eq!(http.with(issuer.token(json!({}))).status(&[]), 200);
    clock.advance(0.01);

    let key = Key::new("ES256");
    issuer.publish(json!([key.jwk(json!({}))]));
    let login = http.with(key.sign(json!({"alg": "ES256"}), &issuer.claims(json!({}))));
    let ping = begin_post(&login, &request(1, "ping", json!({})).to_string());

    clock.expect_after(3.0, || issuer.key_fetches() > 1);
    has(read_reply(&ping), &["HTTP/1.1 200"]);
}

/// Limit: Fetching the keys of `http.oauth`'s issuer
#[test]
#[ignore = "interop"]
fn a_fetch_has_5_s_and_a_token_waits_for_13_s() {
    let replies = Arc::new(OpenReplies::default());
    let open = replies.clone();
    let issuer = Web::start(move |_| open.begin());
    let world = World::with_config(config(json!({"issuer": issuer.url(""), "resource": RESOURCE}))).capped();
    let clock = Clock::start(&world);
    let http = Http::of(&world);
    eventually(|| replies.count(), |count| *count == 1);
    clock.advance(0.01);
    let claims = json!({"iss": issuer.url(""), "aud": RESOURCE, "sub": "ada", "exp": now() + 600});
    let login = http.with(Key::new("ES256").sign(json!({"alg": "ES256"}), &claims));
    let ping = begin_post(&login, &request(1, "ping", json!({})).to_string());
    http.status(&[]);
    let asked = clock.now.get();

    clock.expect_after(5.0, || world.ok("status --json").contains("has not answered within 5 s"));
    clock.advance(3.0);
    eventually(|| replies.count(), |count| *count == 2);
    let waited = clock.now.get().duration_since(asked).unwrap().as_secs_f64();
    clock.expect_after(13.0 - waited, || has_reply(&ping));

    has(read_reply(&ping), &["HTTP/1.1 503", "keys cannot be fetched"]);
}

/// Limit: Calls that wait for a stateless client's answer
#[test]
#[ignore = "interop"]
fn a_call_waits_for_an_answer_for_30_minutes() {
    let permissions = json!({"tool_overrides": {"s__echo": "ask"}});
    let world =
        World::with_config(json!({"mcpServers": {"s": fixture(json!({}))}, "permissions": permissions})).capped();
    let clock = Clock::start(&world);
    let mut client = McpClient::start(&world, "", Era::Stateless);
    let [first, second] = [(); 2].map(|()| client.request("tools/call", json!({"name": "s__echo"})));
    let mut answer = |asked: &Value| {
        let responses = json!({"answer": {"action": "accept"}});
        client.request(
            "tools/call",
            json!({"name": "s__echo", "requestState": asked["requestState"], "inputResponses": responses}),
        )
    };

    clock.advance(1799.0);
    assert_eq!(answer(&first)["content"][0]["text"], "{}");
    clock.advance(2.0);
    has(answer(&second), &["ended or expired"]);
}
