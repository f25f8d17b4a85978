//! Servers that send a great deal, and clients that read none of it.

use crate::support::*;

fn world() -> World {
    World::with_servers(json!({"s": fixture(json!({}))}))
}

/// Has the server send these lines during a call, and returns how many answers it got for its requests.
fn answers_to(world: &World, lines: Vec<Value>, expected: usize) -> usize {
    let before: Vec<_> = lines.iter().map(|line| line.to_string().replace("\"$ID\"", "$ID")).collect();
    world.pipe(&json!({"before": before, "result": "{}"}).to_string(), "call s.raw -").ok();
    eventually(|| world.read("journal").matches(r#""id":"asked-"#).count(), |count| *count >= expected)
}

fn request(number: usize, method: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": format!("asked-{number}"), "method": method, "params": {}})
}

#[test]
fn every_ping_of_a_burst_is_answered() {
    let pings = (0..3000).map(|number| request(number, "ping")).collect();
    assert_eq!(answers_to(&world(), pings, 3000), 3000);
}

#[test]
fn every_request_in_a_flood_of_progress_is_answered() {
    let params = json!({"progressToken": "$ID", "progress": 1});
    let progress = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
    let round = |number| vec![progress.clone(); 500].into_iter().chain([request(number, "sampling/createMessage")]);

    assert_eq!(answers_to(&world(), (0..20).flat_map(round).collect(), 20), 20);
}
