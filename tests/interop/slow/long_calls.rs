//! A call that takes longer than both its client and the default `call_timeout` allow.

use crate::interop::{installed, outside, world};
use crate::support::*;

#[test]
#[ignore = "interop"]
fn a_silent_call_of_ten_minutes_completes_once_for_a_client_that_gives_up_after_one() {
    let world = world(json!({"mcpServers": {"s": fixture(json!({}))}}));
    let printed: Value = serde_json::from_str(&world.ok("mcp connect claude-desktop --print")).unwrap();
    let entry = &printed["mcpServers"]["clotho"];
    let words: Vec<_> = entry["args"].as_array().unwrap().iter().map(Value::to_string).collect();

    let clients = ["auto", "legacy"].map(|mode| {
        let client = format!("node {} {mode} s__sleep '{}'", installed("waiting-client.mjs"), json!({"ms": 610_000}));
        Running::of(&mut outside(&world, &format!("{client} {} {}", entry["command"], words.join(" "))))
    });
    for client in clients {
        client.finish_within(700).ends(0, &[r#""waits":12"#, "slept"]);
    }
    assert_eq!(world.journal("tools/call").len(), 2);
    assert_eq!(crate::tasks_of_servers::outcomes(&world), ["s__sleep ok"; 2]);
}
