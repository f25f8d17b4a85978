//! What the daemon holds in memory under loads that could make it grow without bound.

use std::io::BufRead;

use crate::support::mcp::{Era, McpClient};
use crate::support::model::{Model, Step};
use crate::support::socket::{connect, send};
use crate::support::*;

/// The most that the daemon has had in memory so far, in MiB.
pub(crate) fn peak_memory(pid: &Value) -> u64 {
    status_kib(pid, "VmHWM:") as u64 >> 10
}

/// One size from a process's `/proc` status.
fn status_kib(pid: &Value, label: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(label)).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

/// Limit: Progress and log messages waiting for one caller
#[test]
fn a_flood_of_progress_does_not_pile_up_for_a_client_that_is_not_reading() {
    let world = World::with_servers(json!({"s": fixture(json!({}))})).capped();
    world.ok("call s.echo");
    let daemon = world.daemon_pid();
    let before = peak_memory(&daemon);

    let mut client = connect(&world);
    send(&mut client, 1, "initialize", json!({"protocolVersion": 1, "clientInfo": {"name": "clotho", "version": "1"}}));
    let arguments = json!({"steps": 3000, "label": "x".repeat(20_000)}).to_string();
    send(&mut client, 2, "_clotho/call", json!({"tool": "s.sleep", "arguments": {"json": arguments}}));
    eventually(|| world.read("home/calls.jsonl"), |calls| calls.contains("s__sleep"));
    let growth = peak_memory(&daemon) - before;
    assert!(growth < 20, "60 MB of progress took {growth} MiB");

    let lines = client.lines().map(Result::unwrap);
    let last_progress = lines.take_while(|line| !line.contains("slept")).last().unwrap();
    has(&last_progress[..200], &["3000 xxx"]);
}

#[test]
fn sessions_with_a_server_of_their_own_share_the_rest_of_the_catalog() {
    let world = World::new();
    let definition = |number| {
        let description = "Does one thing. ".repeat(30);
        json!({"name": format!("tool_{number}"), "description": description, "inputSchema": {"type": "object"}})
    };
    world.write("many.json", (0..2000).map(definition).collect::<Value>());
    let own = merged(fixture(json!({})), json!({"scope": "session"}));
    let servers = json!({"many": fixture(json!({"TOOLS": "@/many.json"})), "own": own});
    world.configure(json!({"mcpServers": servers}));
    let open = |_| {
        let mut client = McpClient::start(&world, "", Era::Initialize);
        client.call("own__echo", json!({}));
        assert_eq!(client.tool_names().len(), 2012);
        client
    };
    let _first: Vec<_> = (0..2).map(open).collect();
    let daemon = world.daemon_pid();
    let before = peak_memory(&daemon);

    let mut clients: Vec<_> = (0..20).map(open).collect();
    world.configure(json!({"mcpServers": servers, "permissions": {"mode": "autonomous"}}));
    world.ok("reload");
    for client in &mut clients {
        client.call("own__echo", json!({}));
    }
    let growth = peak_memory(&daemon) - before;
    assert!(growth < 15, "20 more sessions took {growth} MiB");
}

#[test]
fn resuming_a_summarised_chat_costs_what_the_model_is_sent() {
    let world = World::new();
    let model = Model::start(&world, "openai", [Step::Say("One."), Step::Say("Two.")]);
    world.ok("-p first");
    let id = world.json("chats --json")[0]["id"].as_str().unwrap().to_owned();

    let path = format!("home/chats/{id}.jsonl");
    let stored = world.read(&path);
    let long_message = stored.lines().nth(1).unwrap().replace("first", &"old ".repeat(25_000)) + "\n";
    let summary = json!({"role": "summary", "text": "Much was said.", "kept": 0});
    world.write(&path, format!("{stored}{}{summary}\n", long_message.repeat(400)));

    let daemon = world.daemon_pid();
    let before = peak_memory(&daemon);
    assert_eq!(world.ok(&format!("-p --chat {id} second")), "Two.");
    has(model.body(1), &["Much was said."]);
    lacks(model.body(1), &["old old"]);
    let growth = peak_memory(&daemon) - before;
    assert!(growth < 10, "resuming a chat of 40 MB took {growth} MiB");
}
