//! What the gateway holds for one MCP client.

use crate::support::mcp::{Era, McpClient};
use crate::support::raw_clients::SocketClient;
use crate::support::*;

fn world() -> World {
    World::with_servers(json!({"s": fixture(json!({}))})).capped()
}

/// Limit: Messages waiting for an MCP client
#[test]
fn a_reply_waits_once_1_mib_of_others_do_and_none_is_lost() {
    // Each message counts for a little more than its bytes.
    for (waiting, has_room) in [(1023 << 10, true), (1 << 20, false)] {
        let world = world();
        world.ok("mcp --wait");
        let mut client = SocketClient::connect(&world);
        // The first reply blocks the socket, and the second waits behind it.
        for (count, bytes) in [(1, 2 << 20), (2, waiting)] {
            client.send("tools/call", json!({"name": "s__big", "arguments": {"bytes": bytes}}));
            eventually(|| world.read("home/calls.jsonl"), |calls| calls.matches("s__big").count() >= count);
        }

        // The next request is read only once this line's error has found room.
        client.send_line("not JSON");
        client.send("tools/call", json!({"name": "s__sleep"}));
        if has_room {
            world.await_journal("tools/call", 3);
        } else {
            sleep_seconds(0.5);
            assert_eq!(world.journal("tools/call").len(), 2);
        }

        assert!(client.read_until("-32700").len() > waiting);
        client.read_until("slept");
    }
}

/// Limit: Resources that one client watches
#[test]
fn a_client_watches_at_most_1024_resources_with_uris_of_8_kib() {
    let world = world();
    let mut client = McpClient::start(&world, "", Era::Initialize);
    let mut subscribe = |uri: &str| client.request("resources/subscribe", json!({"uri": uri}));
    let of_length = |bytes: usize| format!("{:a<bytes$}", "day://");
    let uris: Vec<_> = (0..=1024).map(|number| format!("day://{number}")).collect();

    has(subscribe(&of_length((8 << 10) + 1)), &["at most 8 KiB"]);
    assert_eq!(subscribe(&of_length(8 << 10)), json!({}));
    for uri in &uris[..1023] {
        assert_eq!(subscribe(uri), json!({}));
    }
    has(subscribe(&uris[1023]), &["at most 1024 resources"]);
    assert_eq!(subscribe(&uris[0]), json!({}));

    let mut stateless = McpClient::start(&world, "", Era::Stateless);
    let too_many = json!({"notifications": {"resourceSubscriptions": uris}});
    has(stateless.request("subscriptions/listen", too_many), &["at most 1024 resources"]);
    stateless.listen(&uris[..1024].iter().map(String::as_str).collect::<Vec<_>>());
}

/// Limit: Calls that wait for a stateless client's answer
#[test]
fn at_most_256_calls_wait_for_an_answer() {
    let world = world();
    let permissions = json!({"tool_overrides": {"s__echo": "ask"}});
    world.configure(json!({"mcpServers": {"s": fixture(json!({}))}, "permissions": permissions}));
    let mut client = McpClient::start(&world, "", Era::Stateless);
    let mut call = |more: Value| client.request("tools/call", merged(json!({"name": "s__echo"}), more));

    let asked: Vec<_> = (0..256).map(|_| call(json!({}))).collect();
    assert!(asked.iter().all(|reply| reply["resultType"] == "input_required"));
    has(call(json!({})), &["256 calls are already waiting"]);

    let answer = json!({"requestState": asked[0]["requestState"], "inputResponses": {"answer": {"action": "accept"}}});
    assert_eq!(call(answer)["content"][0]["text"], "{}");
    assert_eq!(call(json!({}))["resultType"], "input_required");
}
