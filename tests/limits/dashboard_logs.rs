//! How much of the log and of the call log the dashboard reads.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::chat_browsing::{column, items, write_lines};
use crate::support::dashboard::Page;
use crate::support::*;

const MIB: u64 = 1 << 20;

fn call(name: &str) -> Value {
    let time = "2026-12-25T00:00:00.000Z";
    json!({"time": time, "caller": name, "server": name, "tool": name, "duration_ms": 1, "outcome": "ok"})
}

/// Limit: The dashboard's index of calls
#[test]
fn the_last_32_mib_of_each_file_are_indexed_and_may_grow_to_64() {
    let world = World::new().capped();
    let page = Page::open(&world);
    let listed = || column(&page.ok("calls/page", json!({}))["calls"], "/record/tool");
    let end_with = |file: &File, tool: &str, length: u64| {
        let line = format!("\n{}\n", call(tool));
        file.write_all_at(line.as_bytes(), length - line.len() as u64).unwrap();
    };

    let [at, _past] = [(1, "at", 32 * MIB), (2, "past", 32 * MIB + 1)].map(|(generation, name, length)| {
        let path = format!("home/calls.jsonl.{generation}");
        write_lines(&world, &path, [call(&format!("{name} start"))]);
        let file = File::options().write(true).open(world.path(&path)).unwrap();
        end_with(&file, &format!("{name} end"), length);
        file
    });
    assert_eq!(listed(), ["at end", "at start", "past end"]);

    end_with(&at, "grown", 64 * MIB);
    assert_eq!(listed(), ["grown", "at end", "at start", "past end"]);
    at.write_all_at(b"\n", 64 * MIB).unwrap();
    assert_eq!(listed(), ["grown", "past end"]);
}

/// Limit: Groups of calls in the dashboard; servers or clients to filter by
#[test]
fn the_first_50_groups_and_500_names_are_shown_and_a_filter_takes_any() {
    let world = World::new().capped();
    let page = Page::open(&world);

    for count in [50, 51, 500, 501] {
        let names: Vec<_> = (0..count).map(|number| format!("n{number:03}")).collect();
        write_lines(&world, "home/calls.jsonl.1", names.iter().map(|name| call(name)));
        for (by, choices) in [("server", "servers"), ("client", "clients")] {
            let sums = page.ok("calls/sums", json!({"by": by}));
            assert_eq!(column(&sums["groups"], "/name"), names[..50]);
            assert_eq!(sums["group_count"], count);
            assert_eq!(items(&sums[choices]), &names[..count.min(500)]);
            assert_eq!(page.ok("calls/page", json!({"filter": {by: names.last()}}))["total"], 1);
        }
    }
}

/// Limit: A server's log in the dashboard
#[test]
fn a_servers_log_has_500_lines_from_the_last_4_mib() {
    let world = World::new().capped();
    let page = Page::open(&world);
    let about_server = |number: usize| format!("2026-12-25T00:00:00Z  INFO line {number}. server=\"s\"\n");
    let other_lines =
        |bytes: u64| "\n".repeat(bytes as usize % 1024) + &("x".repeat(1023) + "\n").repeat(bytes as usize / 1024);

    // After this line, the daemon adds none of its own.
    eventually(|| world.read("home/gateway.log"), |log| log.contains("serving the dashboard"));
    for (text, first_shown, count, is_partial) in [
        (String::from_iter((0..500).map(about_server)), Some("line 0."), 500, false),
        (String::from_iter((0..501).map(about_server)), Some("line 1."), 500, true),
        (about_server(0) + &other_lines(4 * MIB - 1), Some("line 0."), 1, false),
        (about_server(0) + &other_lines(4 * MIB), None, 0, true),
    ] {
        world.write("home/gateway.log", text);
        let log = page.ok("servers/log", json!({"server": "s", "limit": 500}));
        let lines = &log["lines"];
        assert_eq!((lines[0]["text"].as_str(), items(lines).len()), (first_shown, count));
        assert_eq!(log["is_partial"], is_partial);
    }
    has(world.ok("logs s"), &["line 0."]);
}
