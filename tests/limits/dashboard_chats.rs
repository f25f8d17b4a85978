//! How much the dashboard is told of a chat, and of usage.

use std::time::{Duration, SystemTime};

use crate::chat_browsing::{column, items, message, write_chat, write_lines};
use crate::support::dashboard::Page;
use crate::support::*;

/// Limit: A chat in the dashboard
#[test]
fn a_part_of_a_chat_ends_after_200_messages_or_1_mib_and_links_to_the_rest() {
    let world = World::new().capped();
    let page = Page::open(&world);
    let of_bytes = |bytes: usize| message(&"x".repeat(bytes - format!("{}\n", message("")).len()));

    for (entries, in_latest, in_earlier) in [
        (vec![message("a"); 200], 200, None),
        (vec![message("a"); 201], 200, Some(1)),
        (vec![message("a"), of_bytes((1 << 20) - 1)], 2, None),
        (vec![message("a"), of_bytes(1 << 20)], 1, Some(1)),
    ] {
        write_chat(&world, "chat", entries);
        let read = |part: Value| page.ok("chats/transcript", json!({"chat": "chat", "part": part}));
        let latest = read(json!("latest"));
        let earlier = latest["earlier"].as_u64().map(|end| items(&read(json!({"before": end}))["messages"]).len());
        assert_eq!((items(&latest["messages"]).len(), earlier), (in_latest, in_earlier));
    }
}

/// Stores one request, which was made this many days ago.
fn write_usage(world: &World, file: &str, model: &str, tokens: usize, days_ago: u64, job: Option<String>) {
    let time = humantime::format_rfc3339(SystemTime::now() - Duration::from_hours(24 * days_ago)).to_string();
    let usage = json!({"input": tokens, "output": 0, "cached": 0});
    let line = json!({"version": 1, "time": time, "turn": time, "job": job, "model": model, "usage": usage, "totals": {model: usage}});
    write_lines(world, &format!("home/usage/{file}.jsonl"), [line]);
}

/// Limit: Usage in the dashboard
#[test]
fn a_table_has_the_20_largest_rows_and_a_chart_5_colours() {
    let world = World::new().capped();
    let page = Page::open(&world);

    for (count, last_series) in [(5, "p/m1"), (6, "Other models"), (20, "Other models"), (21, "Other models")] {
        for tokens in 1..=count {
            let model = format!("p/m{tokens}");
            write_usage(&world, &format!("chat-c{tokens}"), &model, tokens, 0, None);
            write_usage(&world, &format!("run-r{tokens}"), &model, tokens, 0, None);
            write_usage(&world, &format!("run-j{tokens}"), &model, tokens, 0, Some(format!("j{tokens}")));
        }
        let overview = page.ok("usage/overview", json!({"since": "all"}));
        let whole = world.json("usage --json");

        for (table, requests) in [("models", 3), ("chats", 1), ("runs", 1), ("jobs", 1)] {
            let largest: Vec<_> = (1..=count).rev().take(20).map(|tokens| requests * tokens).collect();
            assert_eq!(column(&overview["report"][table], "/usage/input"), largest, "{table}");
            assert_eq!((&overview["counts"][table], items(&whole[table]).len()), (&json!(count), count), "{table}");
        }
        assert_eq!(overview["report"]["total"]["input"], 3 * (1..=count).sum::<usize>());
        assert_eq!(items(&overview["series"])[4..], [last_series]);
    }
}

/// Limit: Usage in the dashboard
#[test]
fn a_chart_has_366_days_and_the_total_has_the_earlier_ones() {
    let world = World::new().capped();
    let page = Page::open(&world);
    // It is about noon there, so the day does not change during the test.
    let hour = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 % 24;
    let time_zone = format!("NOON{}", hour as i64 - 12);

    for (days_ago, total, has_earlier_days) in [(365, 1, false), (366, 2, true)] {
        write_usage(&world, &format!("chat-c{days_ago}"), "p/m", 1, days_ago, None);
        let overview = page.ok("usage/overview", json!({"since": "all", "time_zone": time_zone}));
        let report = &overview["report"];
        assert_eq!(items(&report["days"]).len(), 366);
        assert_eq!([&report["days"][0]["usage"]["input"], &report["total"]["input"]], [1, total]);
        assert_eq!(overview["has_earlier_days"], has_earlier_days);
    }
}
