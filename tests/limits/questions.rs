//! The questions that a server asks during one call.

use std::sync::Mutex;

use crate::support::mcp::{Era, McpClient};
use crate::support::web::{open_stream, respond};
use crate::support::*;

/// Limit: Questions from a server during one call
#[test]
fn questions_past_sixteen_wait_and_those_past_the_room_to_wait_are_refused() {
    let (stream, response) = open_stream();
    let response = Mutex::new(Some(response));
    let server = sloppy::server(move |method, _| match method {
        "tools/call" => response.lock().unwrap().take(),
        "POST" => Some(respond(202, &[], "")),
        _ => None,
    });
    let ask = |id: usize, message: &str| {
        let params = json!({"message": message, "requestedSchema": {"type": "object", "properties": {}}});
        let question = json!({"jsonrpc": "2.0", "id": id, "method": "elicitation/create", "params": params});
        stream.unbounded_send(format!("data: {question}\n\n")).unwrap();
    };
    let world = sloppy::world(&server).capped();
    let mut client = McpClient::start(&world, "", Era::Initialize);
    client.begin_call("s__raw", json!({}), json!({}));

    for id in 1..=16 {
        ask(id, "Open?");
    }
    let open: Vec<_> = (0..16).map(|_| client.rpc.expect("elicitation/create")).collect();

    let large = "x".repeat(1 << 20);
    for id in 17..=33 {
        ask(id, &large);
    }
    let refusals = eventually(|| server.requests(|request| request.json["error"].is_object()), |all| !all.is_empty());
    assert_eq!(Vec::from_iter(refusals.iter().map(|refusal| &refusal.json["id"])), [33]);
    has(&refusals[0].json, &["limit of 16 MiB"]);

    client.request("ping", json!({}));
    assert!(!client.rpc.unread.iter().any(|message| message["method"] == "elicitation/create"));

    client.rpc.send_line(&json!({"jsonrpc": "2.0", "id": open[0]["id"], "result": {"action": "decline"}}).to_string());
    assert!(client.rpc.expect("elicitation/create")["params"]["message"].as_str().unwrap().ends_with(&large));
}
