//! The endpoint's tasks, and those of servers.

use super::*;
use crate::support::sloppy::{received, result};
use crate::support::web::{Web, respond};
use crate::tasks::{begin_task, legacy_client};

const DAY: f64 = 24.0 * 3600.0;

/// A server whose tool `job` makes a task that never ends. It asks for the interval that is its argument `ms`, or
/// answers each poll with 502 if there is none.
fn server_with_endless_tasks() -> (Web, World) {
    let server = sloppy::server(|method, request| {
        let params = &request.json["params"];
        let answer = match method {
            "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
            "tools/list" => json!({"tools": [{"name": "job"}]}),
            "tools/call" => json!({"resultType": "task", "taskId": params["arguments"]["ms"].to_string()}),
            "tasks/get" => match params["taskId"].as_str()?.parse::<u64>() {
                Ok(ms) => json!({"status": "working", "pollIntervalMs": ms}),
                Err(_) => return Some(respond(502, &[], "")),
            },
            "tasks/cancel" => json!({}),
            _ => return None,
        };
        Some(result(request, answer))
    });
    let world = World::with_servers(json!({"s": {"url": server.url("/mcp"), "call_timeout": 2.0 * DAY}})).capped();
    (server, world)
}

/// Starts a call, and returns once its task has been polled.
fn follow(server: &Web, world: &World, arguments: &str) -> Running {
    let running = world.spawn(&format!("call s.job {arguments}"));
    eventually(|| received(server, "tasks/get").len(), |count| *count > 0);
    world.ok("status");
    running
}

/// Limit: How long one of those, or a server's task, runs
/// Limit: Their results
#[test]
#[ignore = "interop"]
fn a_task_runs_for_24_hours_and_its_result_is_kept_for_one() {
    let server = merged(fixture(json!({})), json!({"call_timeout": 2.0 * DAY}));
    let world = World::with_servers(json!({"s": server})).capped();
    let clock = Clock::start(&world);
    let mut client = legacy_client(&world, "");
    let task = begin_task(&mut client, "s__echo", json!({"verbatim": ""}));
    world.await_journal("tools/call", 1);
    let mut state = || client.request("tasks/get", task.clone());

    clock.expect_after(DAY, || state()["status"] != "working");
    has(state(), &["failed", "limit of 1day"]);
    world.await_journal("notifications/cancelled", 1);

    clock.advance(3598.0);
    assert_eq!(state()["status"], "failed");
    clock.advance(3.0);
    eventually(state, |reply| reply["code"] == -32602);
}

/// Limit: How long one of those, or a server's task, runs
#[test]
#[ignore = "interop"]
fn a_servers_task_is_cancelled_after_24_hours() {
    let (server, world) = server_with_endless_tasks();
    let clock = Clock::start(&world);
    let call = follow(&server, &world, "ms=30000");

    clock.expect_end(DAY, call).ends(1, &["limit of 1day"]);
    eventually(|| received(&server, "tasks/cancel").len(), |count| *count == 1);
}

/// Limit: Polling a server's task; an outage of its server; its questions
#[test]
#[ignore = "interop"]
fn a_task_is_polled_at_the_nearest_interval_from_100_ms_to_30_s() {
    for (ms, seconds) in [(0, 0.1), (200, 0.2), (29_000, 29.0), (31_000, 30.0)] {
        let (server, world) = server_with_endless_tasks();
        let clock = Clock::start(&world);
        let _call = follow(&server, &world, &format!("ms={ms}"));

        clock.expect_after(seconds, || received(&server, "tasks/get").len() > 1);
    }
}

/// Limit: Polling a server's task; an outage of its server; its questions
#[test]
#[ignore = "interop"]
fn a_task_is_given_up_after_an_outage_of_60_s() {
    let (server, world) = server_with_endless_tasks();
    let clock = Clock::start(&world);
    let mut call = follow(&server, &world, "");

    clock.advance(59.5);
    eventually(|| received(&server, "tasks/get").len(), |count| *count == 2);
    sleep_seconds(0.2);
    assert!(call.child.try_wait().unwrap().is_none());

    clock.advance(1.1);
    call.finish().ends(1, &["outcome unknown", "can no longer be followed"]);
}
