//! A call that takes longer than its client allows, and than the default limits of a call and of a pipeline.

use crate::interop::{installed, outside, world};
use crate::support::*;

#[test]
#[ignore = "interop"]
fn a_silent_call_of_ten_minutes_completes_once_for_a_client_that_gives_up_after_one() {
    let world = world(json!({"mcpServers": {"s": fixture(json!({}))}}));
    let printed: Value = serde_json::from_str(&world.ok("mcp connect claude-desktop --print")).unwrap();
    let entry = &printed["mcpServers"]["clotho"];
    let words: Vec<_> = entry["args"].as_array().unwrap().iter().map(Value::to_string).collect();

    let calls = [
        ("auto", "all", "s__sleep", json!({"ms": 610_000})),
        ("legacy", "all", "s__sleep", json!({"ms": 610_000})),
        ("auto", "pipeline", "toolflow", json!({"flow": r#"s__sleep {"ms": 610000}"#})),
        ("legacy", "code", "run_code", json!({"code": "return await tools.s.sleep({ms: 610000})"})),
    ];
    let clients = calls.map(|(mode, expose, tool, arguments)| {
        let client = format!("node {} {mode} {tool} '{arguments}'", installed("waiting-client.mjs"));
        let server = format!("{} {} --expose {expose}", entry["command"], words.join(" "));
        Running::of(&mut outside(&world, &format!("{client} {server}")))
    });
    for client in clients {
        client.finish_within(700).ends(0, &[r#""waits":12"#, "slept"]);
    }

    assert_eq!(world.journal("tools/call").len(), 4);
    let mut outcomes = crate::tasks_of_servers::outcomes(&world);
    outcomes.sort();
    assert_eq!(outcomes, [&["run_code ok"][..], &["s__sleep ok"; 4], &["toolflow ok"]].concat());
}
