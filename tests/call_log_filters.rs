//! `calls`: its filters, its table, and following the log.

use std::fs;

use crate::call_log::logged;
use crate::support::*;

/// A world whose log has the records of both versions' samples.
fn world_with_samples() -> World {
    let world = World::new();
    world.write("home/calls.jsonl.1", include_str!("samples/version-1/calls.jsonl"));
    world.write("home/calls.jsonl", include_str!("samples/version-2/calls.jsonl"));
    world
}

fn line(tool: &str) -> String {
    let time = "2026-12-25T12:00:00.000Z";
    json!({"time": time, "caller": "c", "tool": tool, "duration_ms": 1, "outcome": "ok"}).to_string() + "\n"
}

#[test]
fn a_log_of_either_version_opens_whole() {
    let world = world_with_samples();
    world.write("home/calls.jsonl.2", include_str!("samples/version-2/calls-of-a-long-command.jsonl"));
    let stored = world.read("home/calls.jsonl.2") + &world.read("home/calls.jsonl.1") + &world.read("home/calls.jsonl");
    let without_version = |line: &str| {
        let mut record: Value = serde_json::from_str(line).unwrap();
        record.as_object_mut().unwrap().remove("version");
        record
    };
    assert_eq!(world.json("calls --json"), stored.lines().map(without_version).collect::<Value>());
}

#[test]
fn filters_combine_and_apply_before_the_limit() {
    let world = world_with_samples();
    for (flags, expected) in [
        ("--server local --limit 1", &["local__echo"][..]),
        ("--tool bash", &["bash"]),
        ("--tool github", &["gh__merge"]),
        ("--tool 'github__m*'", &["gh__merge"]),
        ("--tool local.echo", &["local__echo"]),
        ("--outcome denied", &["bash", "gh__merge"]),
        ("--outcome denied --chat 2222", &["bash"]),
        ("--chat abcdef", &["gh__merge"]),
        ("--since 2026-12-26", &["bash", "gh__merge", "raed"]),
        ("--since 2026-12-26T12:00:01Z --limit 1", &["raed"]),
        ("--since 2026-12-26 --until 2026-12-26T12:00:10Z", &["bash"]),
        ("--client 'clotho call'", &["local__echo", "raed"]),
        ("--client 'clotho run'", &["gh__merge"]),
        ("--failed", &["raed"]),
        ("--outcome timed_out", &[]),
    ] {
        assert_eq!(logged(&world, flags, &["tool"]), expected, "{flags}");
    }

    let world = World::new();
    world.write("home/calls.jsonl", line("old").replace("2026", "2006"));
    world.ok("call glob pattern=x");
    assert_eq!(logged(&world, "--since 2h", &["tool"]), ["glob"]);
    assert_eq!(logged(&world, "--since 9000y", &["tool"]), ["old", "glob"]);
    world.run("calls --since yesterday").ends(2, &["such as 30m"]);
    world.run("calls --outcome refused").ends(2, &["denied"]);
}

#[test]
fn the_table_shows_the_rule_and_the_summary_and_says_when_it_is_cut() {
    let world = world_with_samples();
    let table = world.ok("calls");
    has(&table, &["denied: user refused", "rm -rf build", "4.2 s", "unavailable: no such tool"]);
    world.run("calls --limit 2").ends(0, &["the latest 2; --limit shows more"]);
    world.run("calls --server nobody").ends(0, &["No call matches"]);
}

#[test]
fn a_file_that_is_seen_under_two_names_during_a_rotation_is_read_once() {
    let world = World::new();
    world.write("home/calls.jsonl", line("once"));
    fs::hard_link(world.path("home/calls.jsonl"), world.path("home/calls.jsonl.1")).unwrap();
    assert_eq!(logged(&world, "", &["tool"]), ["once"]);
}

#[test]
fn text_from_a_model_or_a_server_cannot_drive_the_terminal() {
    let world = World::new();
    world.write("home/calls.jsonl", line("a\x1b[2J\nforged\u{202E}"));
    world.pipe(&json!({"command": ": \x1b[2J\r"}).to_string(), "call bash -").ok();

    let following = world.spawn("calls -f");
    for output in [world.ok("calls"), following.await_output("bash")] {
        has(&output, &[r": \u{1b}[2J", "a forged"]);
        lacks(&output, &["\x1b", "\r", "\u{202E}"]);
    }
}

#[test]
fn following_prints_each_matching_call_once_across_restarts() {
    let world = World::new();
    world.ok("call bash 'command=: before'");
    let following = world.spawn("calls -f --json --tool bash");
    following.await_output("before");

    world.ok("call glob pattern=skipped");
    world.ok("call bash 'command=: during'");
    world.ok("restart");
    world.ok("call bash 'command=: after'");

    let output = following.await_output("after");
    let summaries: Vec<_> =
        output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["summary"].take()).collect();
    assert_eq!(summaries, [": before", ": during", ": after"]);
}

#[test]
fn following_loses_nothing_when_the_log_is_rotated_deleted_or_emptied() {
    let world = World::new();
    let [torn_start, torn_end] = [&line("t2")[..20], &line("t2")[20..]].map(String::from);
    world.write("home/calls.jsonl", line("t1") + &torn_start);
    let following = world.spawn("calls -f");
    following.await_output("t1");

    // Two rotations happen while it is not looking.
    let pid = following.child.id().into();
    signal(&pid, rustix::process::Signal::STOP);
    fs::write(world.path("home/calls.jsonl"), line("t1") + &torn_start + &torn_end).unwrap();
    fs::rename(world.path("home/calls.jsonl"), world.path("home/calls.jsonl.2")).unwrap();
    world.write("home/calls.jsonl.1", line("t3"));
    world.write("home/calls.jsonl", line("t4"));
    signal(&pid, rustix::process::Signal::CONT);
    following.await_output("t4");

    fs::remove_file(world.path("home/calls.jsonl")).unwrap();
    world.write("home/calls.jsonl", line("t5") + &line("t6"));
    following.await_output("t6");
    fs::write(world.path("home/calls.jsonl"), line("t7")).unwrap();

    let output = following.await_output("t7");
    let tools: Vec<_> = output.lines().skip(1).map(|row| row.split_whitespace().nth(2).unwrap()).collect();
    assert_eq!(tools, ["t1", "t2", "t3", "t4", "t5", "t6", "t7"]);
}

#[test]
fn a_log_that_cannot_be_read_is_not_shown_as_empty() {
    let world = World::new();
    for (command, file) in [("calls", "calls.jsonl.1"), ("logs", "gateway.log.1")] {
        fs::create_dir_all(world.path(&format!("home/{file}"))).unwrap();
        world.run(command).ends(1, &["cannot read", file]);
    }
}

#[test]
fn a_call_is_logged_under_the_command_that_made_it() {
    let world = World::new();
    world.ok("call glob pattern=x");
    world.ok("pipe 'glob pattern=x'");
    world.ok(r#"code 'await tools.glob({pattern: "x"})'"#);
    assert_eq!(logged(&world, "--tool glob", &["caller"]), ["clotho call", "clotho pipe", "clotho code"]);
}
