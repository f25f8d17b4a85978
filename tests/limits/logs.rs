//! What the log and the call log keep.

use std::io::Write;

use crate::call_log::logged;
use crate::support::*;

/// Limit: An argument or a result in the call log
#[test]
fn only_the_size_of_a_large_payload_is_kept() {
    let config = json!({"mcpServers": {"s": fixture(json!({}))}, "call_log": {"payloads": true}});
    let world = World::with_config(config).capped();
    let around_argument = r#"{"a":""}"#.len();
    let around_result = r#"{"content":[{"type":"text","text":""}]}"#.len();

    for size in [64 << 10, (64 << 10) + 1] {
        world.pipe(&json!({"a": "x".repeat(size - around_argument)}).to_string(), "call s.get -").ok();
        world.ok(&format!("call s.big bytes={}", size - around_result));
    }

    let calls = world.json("calls --json");
    assert_eq!([&calls[0]["arguments"], &calls[1]["result"]].map(|kept| kept.to_string().len()), [64 << 10; 2]);
    assert_eq!([&calls[2]["arguments"], &calls[3]["result"]], ["[65537 bytes, not kept]"; 2]);
}

/// Limit: A summary or an unknown name in the call log
#[test]
fn a_summary_and_an_unknown_name_are_cut() {
    let world = World::with_servers(json!({"s": fixture(json!({}))})).capped();
    let spread_over = |bytes: usize| format!("a{}b", " ".repeat(bytes - 2));
    for query in ["é".repeat(200), "é".repeat(201), spread_over(4096), spread_over(4097)] {
        world.pipe(&json!({"query": query}).to_string(), "call s.get -").ok();
    }
    assert_eq!(logged(&world, "", &["summary"]), ["é".repeat(200), "é".repeat(199) + "…", "a b".into(), "a…".into()]);

    for length in [200, 201] {
        world.run(&format!("call {}", "n".repeat(length)));
    }
    assert_eq!(logged(&world, "--limit 2", &["tool"]), ["n".repeat(200), "n".repeat(199) + "…"]);
}

/// Limit: A whole command in the call log
#[test]
fn a_command_is_cut_past_its_limit() {
    let world = World::new().capped();
    let most = "x".repeat(128 << 10);
    for command in [most.clone(), format!("{most}x")] {
        world.pipe(&json!({"command": command}).to_string(), "call bash - --deny bash");
    }
    assert!(logged(&world, "", &["command"]) == [most.clone(), format!("{most}…")]);
}

/// Limit: A line that `logs -f` or `calls -f` holds
#[test]
fn a_followed_line_past_the_limit_comes_in_pieces() {
    let world = World::new().capped();
    world.write("home/gateway.log", "first\n");
    let follower = world.spawn("logs -f");
    follower.await_output("first");

    let most = "x".repeat(4 << 20);
    let mut log = std::fs::File::options().append(true).open(world.path("home/gateway.log")).unwrap();
    log.write_all(format!("{most}\n{most}y\nlast\n").as_bytes()).unwrap();

    let lengths: Vec<_> = follower.await_output("last").lines().map(str::len).collect();
    assert_eq!(lengths, [5, 4 << 20, 4 << 20, 1, 4]);
}

/// Limit: The log, and the call log
#[test]
fn a_log_that_has_passed_its_size_is_rotated_and_the_oldest_file_is_deleted() {
    let world = World::new().capped();
    let fill = |log: &str, size: usize| {
        world.write(log, "0".repeat(size - 1) + "\n");
        for age in 1..=3 {
            world.write(&format!("{log}.{age}"), age);
        }
    };
    let first_of_older = |log: &str| -> String {
        (1..=4).filter_map(|age| world.read(&format!("{log}.{age}")).chars().next()).collect()
    };
    let call_and_stop = || {
        world.ok("call glob pattern=a");
        world.ok("stop");
    };
    fill("home/gateway.log", (8 << 20) + 1);
    fill("home/calls.jsonl", 8 << 20);

    call_and_stop();
    assert_eq!(["home/gateway.log", "home/calls.jsonl"].map(first_of_older), ["012", "123"]);

    call_and_stop();
    assert_eq!(first_of_older("home/calls.jsonl"), "012");
    assert_eq!(world.read("home/calls.jsonl").lines().count(), 1);
}
