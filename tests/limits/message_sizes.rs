//! The largest message from a server, a client, an editor and a pipe.

use crate::support::mcp::{Era, McpClient};
use crate::support::web::respond;
use crate::support::*;

const LIMIT: usize = 64 << 20;

/// The text at this size, with letters in place of `PADDING`.
pub(super) fn padded(text: impl ToString, bytes: usize) -> String {
    let text = text.to_string();
    text.replace("PADDING", &"x".repeat(bytes + "PADDING".len() - text.len()))
}

/// Like `World::pipe`, with the time that an unoptimised build needs for so much.
fn pipe(world: &World, input: &str, line: &str) -> Outcome {
    let mut running = world.spawn(line);
    running.send(input);
    running.finish_within(120)
}

fn world() -> World {
    World::with_servers(json!({"s": {"command": "srv"}})).capped()
}

/// Limit: A message from a server, or from a stdio client
#[test]
fn a_message_from_a_child_may_have_64_mib() {
    let world = world();
    let call = |bytes: usize| {
        let params = json!({"name": "s__big", "arguments": {"message_bytes": bytes}});
        let request = json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params});
        pipe(&world, &format!("{request}\n"), "mcp serve").ok()
    };
    let pid = world.await_state("s", "ready")["pid"].clone();

    assert!(call(LIMIT).len() > LIMIT - 100);
    assert_eq!(world.server("s")["pid"], pid);
    has(call(LIMIT + 1), &["limit of 64 MiB"]);
    await_gone(pid);
}

/// Limit: A message from a server, or from a stdio client
#[test]
fn a_message_from_a_remote_server_may_have_64_mib() {
    let server = sloppy::server(|_, request| {
        let bytes = request.json["params"]["arguments"]["bytes"].as_u64()?;
        let result = json!({"content": [{"type": "text", "text": "done"}]});
        let reply = json!({"jsonrpc": "2.0", "id": request.json["id"], "result": result, "more": "PADDING"});
        Some(respond(200, &[("content-type", "application/json")], padded(reply, bytes as usize)))
    });
    let world = sloppy::world(&server).capped();
    let mut client = McpClient::start(&world, "", Era::Initialize);

    assert_eq!(client.call("s__raw", json!({"bytes": LIMIT})), "done");
    has(client.call("s__raw", json!({"bytes": LIMIT + 1})), &["limit of 64 MiB"]);
}

/// Limit: A message from a server, or from a stdio client
#[test]
fn a_message_from_a_stdio_client_may_have_64_mib() {
    let world = world();
    let ping = json!({"jsonrpc": "2.0", "id": 7, "method": "ping", "params": {"_meta": {"more": "PADDING"}}});

    pipe(&world, &(padded(&ping, LIMIT) + "\n"), "mcp serve").ends(0, &[r#""id":7,"result":{}"#]);
    pipe(&world, &(padded(&ping, LIMIT + 1) + "\n"), "mcp serve").ends(2, &["limit of 64 MiB"]);
}

/// Limit: A message from an editor; piped input
#[test]
fn a_message_from_an_editor_may_have_128_mib_and_its_envelope() {
    let world = world();
    let limit = (128 << 20) + 4096;
    let request = json!({"jsonrpc": "2.0", "id": 7, "method": "session/list", "params": {}, "more": "PADDING"});

    let mut editor = world.spawn("acp");
    editor.send(&(padded(&request, limit) + "\n"));
    editor.await_output(r#""id":7,"result":{"sessions":[]"#);

    editor.send(&(padded(&request, limit + 1) + "\n"));
    eventually(|| world.read("home/gateway.log"), |log| log.contains("larger than the limit of 128 MiB"));
    editor.await_output("past the limit of 128 MiB");
    assert_eq!(editor.finish().code, Some(1));
}

/// Limit: A message from an editor; piped input
#[test]
fn piped_input_may_have_64_mib() {
    let world = world();
    let call = |bytes| pipe(&world, &padded(json!({"more": "PADDING"}), bytes), "call s.get -");

    assert_eq!(call(LIMIT).ok(), "null");
    call(LIMIT + 1).ends(1, &["limit of 64 MiB"]);
}
