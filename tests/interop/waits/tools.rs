//! Built-in tools, pipelines, scripts and a project's servers.

use std::sync::Arc;

use super::*;
use crate::code_limits::children_running;
use crate::editors::{editor, new_session, prompt};
use crate::pipelines::with_fixture;
use crate::support::model::{Model, call};
use crate::support::web::Web;
use crate::tasks::{begin_task, legacy_client};

fn await_file(world: &World, path: &str) {
    eventually(|| world.path(path).exists(), |exists| *exists);
}

/// A world whose server sets no limit of its own on the calls here.
fn patient_world() -> World {
    with_fixture(json!({"mcpServers": {"s": merged(fixture(json!({})), json!({"call_timeout": 7200}))}}))
}

/// Limit: `bash`
#[test]
#[ignore = "interop"]
fn a_command_is_stopped_after_3600_s_whatever_it_asks_for() {
    let world = World::new().capped();
    let clock = Clock::start(&world);
    let command = world.spawn("call bash 'command=touch started; sleep 300' timeout=9999");
    await_file(&world, "work/started");

    clock.expect_end(3600.0, command).ends(1, &["stopped after 3600 s"]);
}

/// Limit: `bash_output`'s `wait`
#[test]
#[ignore = "interop"]
fn a_wait_for_a_background_command_ends_after_3600_s() {
    let world = World::with_config(json!({"permissions": {"tool_overrides": {"bash": "allow"}}})).capped();
    let start = call("bash", json!({"command": "sleep 300", "run_in_background": true}));
    let model = Model::start(&world, "openai", [start, call("bash_output", json!({"id": 1, "wait": 9999}))]);
    let clock = Clock::start(&world);
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);
    editor.begin("session/prompt", prompt(&session, "go"));
    while editor.expect("session/update")["params"]["update"]["title"] != "bash_output" {}

    clock.expect_after(3600.0, || model.requests().len() == 3);
    assert_eq!(model.last_message(2), "[still running]");
}

/// Limit: `get`
#[test]
#[ignore = "interop"]
fn get_has_60_s() {
    let replies = Arc::new(OpenReplies::default());
    let open = replies.clone();
    let web = Web::start(move |_| open.begin());
    let world = World::with_config(json!({"network": {"private": "allow"}})).capped();
    let clock = Clock::start(&world);
    let get = world.spawn(&format!("call get url={}", web.url("/")));
    eventually(|| replies.count(), |count| *count == 1);

    clock.expect_end(60.0, get).ends(1, &["limit of 60 s"]);
}

/// Limit: A pipeline
#[test]
#[ignore = "interop"]
fn a_pipeline_has_600_s_or_its_timeout_or_an_hour_in_the_background() {
    let world = patient_world();
    let clock = Clock::start(&world);
    let script = r#"s.echo {"verbatim": ""}"#;

    for (count, flag, seconds, limit) in [(1, "", 600.0, "limit of 10m"), (2, "--timeout 20m", 1200.0, "limit of 20m")]
    {
        let pipeline = world.spawn(&format!("pipe '{script}' {flag}"));
        world.await_journal("tools/call", count);
        clock.expect_end(seconds, pipeline).ends(1, &[limit]);
    }

    let mut client = legacy_client(&world, "--expose pipeline");
    let task = begin_task(&mut client, "toolflow", json!({"flow": script}));
    world.await_journal("tools/call", 3);
    clock.expect_after(3600.0, || client.request("tasks/get", task.clone())["status"] != "working");
    has(client.request("tasks/result", task), &["limit of 1h"]);
}

/// Limit: A jq program
#[test]
#[ignore = "interop"]
fn a_jq_program_has_10_s() {
    let world = World::new().capped();
    let clock = Clock::start(&world);
    let daemon = world.daemon_pid();
    let pipeline = world.spawn(r#"pipe 'echo 1 |> jq "def f: f; f"'"#);
    let process = eventually(|| children_running(&daemon, "run-jq"), |running| !running.is_empty()).remove(0);
    // Paused, it cannot reach the system's limit on computing first.
    signal(&process.parse::<u32>().unwrap().into(), rustix::process::Signal::STOP);

    clock.expect_end(10.0, pipeline).ends(1, &["time limit of 10 s"]);
    await_gone(process);
}

/// Limit: A [script](code-mode.md#permissions-and-limits)
#[test]
#[ignore = "interop"]
fn a_script_has_120_s_in_which_its_calls_do_not_count() {
    let world = patient_world();
    let clock = Clock::start(&world);
    let script = "await tools.s.echo({after_file: \"@/go\"}); await new Promise(done => setTimeout(done, 119e3))";
    let running = world.spawn(&format!("code '{script}'"));
    world.await_journal("tools/call", 1);

    clock.advance(500.0);
    world.write("go", "");
    eventually(|| world.ok("calls"), |calls| calls.contains("echo"));

    clock.expect_end(120.0, running).ends(1, &["time limit of 120 s"]);
}

/// Limit: Projects' servers that no session uses
#[test]
#[ignore = "interop"]
fn a_projects_server_is_kept_for_5_minutes() {
    let world = World::with_servers(json!({"s": {"command": "srv", "scope": "project"}})).capped();
    let clock = Clock::start(&world);
    let pid = world.json("call s.info")["pid"].clone();
    eventually(|| world.json("status --json")["sessions"].clone(), |sessions| *sessions == 0);

    clock.expect_after(300.0, || !is_running(&pid));
}
