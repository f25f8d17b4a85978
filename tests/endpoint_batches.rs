//! JSON-RPC batches from clients, which the protocol version 2025-03-26 allows.

use crate::endpoint_http::Http;
use crate::support::mcp::{Era, McpClient};
use crate::support::*;

fn world() -> World {
    World::with_config(json!({"http": {"listen": 0}, "mcpServers": {"s": fixture(json!({}))}})).capped()
}

fn request(id: &str, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn sleep(id: &str, ms: u64) -> Value {
    request(id, "tools/call", json!({"name": "s__sleep", "arguments": {"ms": ms}}))
}

fn ping(id: &str) -> Value {
    request(id, "ping", json!({}))
}

fn cancel(id: &str) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

fn mixed_batch() -> Value {
    json!([sleep("a", 0), ping("b"), 7, request("c", "initialize", json!({})), sleep("d", 60_000), cancel("d")])
}

const MIXED_OUTCOMES: [&str; 4] = [r#""a" null"#, r#""b" null"#, r#""c" -32600"#, "null -32600"];

/// The id and the error code of each reply in an array.
fn outcomes(array: &str) -> Vec<String> {
    let replies: Vec<Value> = serde_json::from_str(array).unwrap();
    let mut outcomes: Vec<_> =
        replies.iter().map(|reply| format!("{} {}", reply["id"], reply["error"]["code"])).collect();
    outcomes.sort();
    outcomes
}

fn post(http: &Http, batch: &Value, headers: &[(&str, &str)]) -> (u16, String) {
    let mut request = web::client().post(&http.url).bearer_auth(&http.token).json(batch);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let (status, _, body) = web::send(request);
    (status, body)
}

#[test]
fn a_batch_on_stdio_gets_one_array_and_notifications_get_none() {
    let input = format!("{}\n{}\n", json!([cancel("x")]), mixed_batch());
    assert_eq!(outcomes(&world().pipe(&input, "mcp serve").ok()), MIXED_OUTCOMES);
}

#[test]
fn a_batch_holds_up_no_other_request_and_is_answered_when_the_daemon_stops() {
    let world = world();
    let mut client = McpClient::start(&world, "", Era::Initialize);
    client.rpc.send_line(&json!([ping("a"), sleep("b", 60_000)]).to_string());
    world.await_journal("tools/call", 1);
    assert_eq!(client.call("s__echo", json!({})), "{}");

    world.ok("stop");
    let array = std::iter::repeat_with(|| client.rpc.next_line()).find(|line| line.starts_with('[')).unwrap();
    let outcomes = outcomes(&array);
    assert_eq!((outcomes.len(), outcomes[0].as_str()), (2, r#""a" null"#));
}

/// Limit: Replies that `mcp serve` holds until their batches are complete
#[test]
fn a_reply_that_is_too_large_to_hold_comes_outside_its_batch() {
    let world = world();
    let lines = |bytes: usize| {
        let large = request("a", "tools/call", json!({"name": "s__big", "arguments": {"bytes": bytes}}));
        // The item that is no message is refused at once, so its reply is held first.
        world.pipe(&json!([7, large]).to_string(), "mcp serve").ok().lines().map(String::from).collect::<Vec<_>>()
    };
    // The closing bracket and a comma are not held, and the reply's line break is.
    let most = (16 << 20) + 1 - lines(0)[0].len();

    assert_eq!(lines(most).len(), 1);

    let [alone, array] = lines(most + 1).try_into().unwrap();
    assert!(alone.starts_with('{') && alone.len() > most);
    assert_eq!(outcomes(&array), ["null -32600"]);
}

#[test]
fn a_batch_over_http_gets_an_array_or_a_stream() {
    let world = world();
    let http = Http::of(&world);
    let without_capabilities = http.post("initialize", json!({"protocolVersion": "2025-03-26"}), &[]).1;
    let session = ("mcp-session-id", without_capabilities["mcp-session-id"].to_str().unwrap());

    assert_eq!(outcomes(&post(&http, &mixed_batch(), &[session]).1), MIXED_OUTCOMES);
    let stream = post(&http, &mixed_batch(), &[session, ("accept", "application/json, text/event-stream")]).1;
    let events: Vec<_> = stream.lines().filter_map(|line| line.strip_prefix("data: ")).collect();
    assert_eq!(outcomes(&format!("[{}]", events.join(","))), MIXED_OUTCOMES);

    let takes_questions = http.open_session();
    has(post(&http, &json!([ping("a")]), &[("mcp-session-id", &takes_questions)]).1, &["event: message"]);

    assert_eq!(post(&http, &json!([cancel("x")]), &[session]), (202, String::new()));
    assert_eq!(post(&http, &json!([ping("a")]), &[("mcp-session-id", "ended")]).0, 404);
    assert_eq!(outcomes(&post(&http, &json!([ping("a")]), &[]).1), [r#""a" null"#]);
    let stateless = post(&http, &json!([sleep("a", 0)]), &[("mcp-protocol-version", "2026-07-28")]).1;
    assert_eq!(outcomes(&stateless), [r#""a" -32600"#]);
}

/// Limit: Messages in a client's batch
#[test]
fn nothing_of_a_batch_that_is_too_long_is_run() {
    let world = world();
    let batch: Value = (0..101).map(|number| sleep(&number.to_string(), 0)).collect();

    world.pipe(&batch.to_string(), "mcp serve").ends(0, &["at most 100 messages"]);
    let (status, body) = post(&Http::of(&world), &batch, &[]);
    assert_eq!(status, 400);
    has(body, &["at most 100 messages"]);
    assert_eq!(world.journal("tools/call").len(), 0);

    let longest: Value = (0..100).map(|number| ping(&number.to_string())).collect();
    assert_eq!(outcomes(&world.pipe(&longest.to_string(), "mcp serve").ok()).len(), 100);
    assert_eq!(outcomes(&post(&Http::of(&world), &longest, &[]).1).len(), 100);
}
