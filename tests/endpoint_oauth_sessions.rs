//! The sessions and streams of clients that have logged in to the HTTP endpoint.

use crate::endpoint_http::Http;
use crate::endpoint_oauth::{config, endpoint, tool_names};
use crate::endpoint_tokens::{await_end, open_stream};
use crate::support::jwt::{Issuer, now};
use crate::support::mcp::{initialize_params, stateless_meta};
use crate::support::*;

fn scopes() -> Value {
    json!({"toolsets": {"a": "echo", "b": "most"}})
}

fn post_stateless(http: &Http, method: &str, params: Value) -> String {
    let name = params["name"].as_str().unwrap_or_default().to_owned();
    let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", method), ("mcp-name", &name)];
    let count = if name.is_empty() { 2 } else { 3 };
    http.post(method, merged(params, json!({"_meta": stateless_meta()})), &headers[..count]).2
}

#[test]
fn streams_end_with_their_token_while_a_call_finishes_and_the_session_awaits_a_refresh() {
    let issuer = Issuer::start();
    let (_world, http) = endpoint(issuer.settings(json!({})));
    let brief = http.with(issuer.token(json!({"exp": now() + 5})));
    let session = brief.open_session();
    let in_session = [("mcp-session-id", &*session)];
    let stream = open_stream(&brief, &session);

    std::thread::scope(|scope| {
        let slow = json!({"name": "s__sleep", "arguments": {"ms": 6000}});
        scope.spawn(|| has(brief.post("tools/call", slow, &in_session).2, &["slept"]));
        let listen = json!({"notifications": {"toolsListChanged": true}});
        has(post_stateless(&brief, "subscriptions/listen", listen), &["acknowledged"]);
    });
    await_end(stream);

    assert_eq!(brief.status(&in_session), 401);
    assert_eq!(http.with(issuer.token(json!({}))).status(&in_session), 200);
}

#[test]
fn a_session_ends_when_its_token_or_the_config_grants_other_toolsets() {
    let issuer = Issuer::start();
    let (world, http) = endpoint(issuer.settings(scopes()));
    let [wide, reordered, narrow] =
        ["a b", "b openid a", "b"].map(|scope| http.with(issuer.token(json!({"scope": scope}))));

    let session = wide.open_session();
    let in_session = [("mcp-session-id", &*session)];
    let stream = open_stream(&wide, &session);
    assert_eq!(tool_names(&reordered, &in_session), ["s__ask", "s__echo", "s__info"]);
    assert_eq!(narrow.post("tools/call", json!({"name": "s__echo"}), &in_session).0, 404);
    await_end(stream);

    let stream = open_stream(&narrow, &narrow.open_session());
    world.configure(config(issuer.settings(json!({"toolsets": {"b": "echo"}}))));
    await_end(stream);
    assert_eq!(tool_names(&narrow, &[]), ["s__ask", "s__echo"]);

    let stream = open_stream(&narrow, &narrow.open_session());
    world.configure(config(Value::Null));
    await_end(stream);
    assert_eq!(narrow.status(&[]), 401);
}

#[test]
fn a_subject_cannot_use_or_end_anothers_session() {
    let issuer = Issuer::start();
    let (world, http) = endpoint(issuer.settings(scopes()));
    let login = |subject: &Value, scope| http.with(issuer.token(json!({"sub": subject, "scope": scope})));
    let ada = login(&json!("ada"), "a");
    let session = ada.open_session();
    let in_session = [("mcp-session-id", &*session)];

    for other in [login(&json!("bob"), "a"), login(&json!("ada "), "b"), http.with(http.token.clone())] {
        assert_eq!(other.status(&in_session), 404);
        let delete = web::client().delete(&http.url).bearer_auth(&other.token).header("mcp-session-id", &session);
        assert_eq!(web::send(delete).0, 404);
    }
    assert_eq!(ada.status(&in_session), 200);

    let named_like_the_token = login(&world.json("token list --json")[0]["id"], "a");
    assert_eq!(named_like_the_token.status(&[("mcp-session-id", &http.open_session())]), 404);
}

#[test]
fn a_suspended_call_is_resumed_only_by_its_subject_with_the_same_rights() {
    let issuer = Issuer::start();
    let (_world, http) = endpoint(issuer.settings(scopes()));
    let ask = |claims, more| {
        post_stateless(&http.with(issuer.token(claims)), "tools/call", merged(json!({"name": "s__ask"}), more))
    };
    let asked: Value = serde_json::from_str(&ask(json!({"scope": "a"}), json!({}))).unwrap();
    let answer = json!({
        "requestState": asked["result"]["requestState"],
        "inputResponses": {"answer": {"action": "accept", "content": {"age": 77}}},
    });

    for claims in [json!({"scope": "a", "sub": "bob"}), json!({"scope": "b"})] {
        has(ask(claims, answer.clone()), &["that call has ended"]);
    }
    has(ask(json!({"scope": "a", "jti": "refreshed"}), answer), &[r#"age\":77"#]);
}

/// Limit: HTTP sessions of one OAuth subject
#[test]
fn one_subject_cannot_take_every_session() {
    let issuer = Issuer::start();
    let (_world, http) = endpoint(issuer.settings(json!({})));
    let [ada, bob] = ["ada", "bob"].map(|subject| http.with(issuer.token(json!({"sub": subject}))));
    for _ in 0..256 {
        ada.open_session();
    }
    assert_eq!([ada, bob].map(|user| user.post("initialize", initialize_params(), &[]).0), [429, 200]);
}
