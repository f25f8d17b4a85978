//! Logs and logins on a disk that is full, or whose files others rotate and delete.

use std::fs;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::support::mcp::{Era, McpClient};
use crate::support::remote::{Remote, Script, log_in};
use crate::support::*;

const LOGS: [&str; 2] = ["home/gateway.log", "home/calls.jsonl"];

/// Starts the daemon so that a write past its limit on file size fails, as on a full disk, and does not kill it.
fn start_daemon(world: &World) {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"trap '' XFSZ; "$0" mcp --wait"#, &executable()]).env_clear().envs(&world.env);
    Running::of(&mut shell).finish().ok();
}

/// `None` lifts the limit.
fn limit(daemon: &Value, resource: Resource, current: Option<u64>) {
    let maximum = getrlimit(resource).maximum;
    let pid = Pid::from_raw(daemon.as_i64().unwrap() as i32);
    prlimit(pid, resource, Rlimit { current: current.or(maximum), maximum }).unwrap();
}

/// Makes the daemon write the marker to both logs.
fn await_logged(world: &World, marker: &str) {
    let arguments = json!({"before": [marker], "result": r#"{"content":[]}"#});
    world.pipe(&arguments.to_string(), "call s.raw -").ok();
    world.run(&format!("call s.{marker}"));
    for log in LOGS {
        eventually(|| world.read(log).contains(marker), |is_logged| *is_logged);
    }
}

fn fill(world: &World, log: &str) {
    let mut file = fs::File::options().append(true).open(world.path(log)).unwrap();
    file.write_all("filler\n".repeat(1_300_000).as_bytes()).unwrap();
}

#[test]
fn a_log_that_is_deleted_is_created_again() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));

    await_logged(&world, "before");
    for log in LOGS {
        fs::remove_file(world.path(log)).unwrap();
    }

    await_logged(&world, "after");
}

#[test]
fn logging_continues_after_logs_are_rotated_or_deleted_externally() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));

    await_logged(&world, "first");
    for log in LOGS {
        fill(&world, log);
    }

    world.ok("--no-daemon call s.echo");
    await_logged(&world, "second");

    for log in LOGS {
        fs::remove_file(world.path(&format!("{log}.1"))).unwrap();
        fill(&world, log);
    }

    await_logged(&world, "third");
    for log in LOGS {
        has(world.read(&format!("{log}.1")).replace("filler\n", ""), &["second"]);
    }
}

#[test]
fn a_record_truncated_by_a_full_disk_does_not_corrupt_others() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));

    start_daemon(&world);
    let daemon = world.daemon_pid();
    world.ok("call s.echo");
    let length = eventually(|| world.read(LOGS[1]).len(), |length| *length > 0);

    limit(&daemon, Resource::Fsize, Some(length as u64 + 20));
    world.ok("call s.info");
    eventually(|| world.read(LOGS[1]).len(), |now| *now > length);

    world.ok("call s.get");
    limit(&daemon, Resource::Fsize, None);
    world.ok("call s.big");

    let calls = world.json("calls --json");
    let tools: Vec<_> = calls.as_array().unwrap().iter().map(|call| call["tool"].as_str().unwrap()).collect();
    assert_eq!(tools, ["s__echo", "s__get", "s__big"]);
}

#[test]
fn a_write_that_fails_leaves_the_folder_as_it_was() {
    let world = World::new();
    world.write("work/old", "mine");
    start_daemon(&world);
    limit(&world.daemon_pid(), Resource::Fsize, Some(100_000));

    for path in ["old", "new/deep/a", "folder/"] {
        let arguments = json!({"path": path, "content": "x".repeat(200_000)});
        world.pipe(&arguments.to_string(), "call write -").ends(1, &["cannot write"]);
    }
    assert_eq!(world.read("work/old"), "mine");
    assert_eq!(fs::read_dir(world.path("work")).unwrap().count(), 1);
}

#[test]
fn a_call_is_recorded_once_there_is_a_free_descriptor_again() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));

    world.ok("mcp --check");
    let daemon = world.daemon_pid();
    let mut client = McpClient::start(&world, "", Era::Initialize);

    limit(&daemon, Resource::Nofile, Some(0));
    assert_eq!(client.call("s__echo", json!({})), "{}");

    sleep_seconds(0.5);
    limit(&daemon, Resource::Nofile, None);

    assert_eq!(world.json("calls --json")[0]["tool"], "s__echo");
    lacks(world.read("home/gateway.stderr"), &["panicked"]);
}

fn logged_in_with_a_dead_token(token_delay: Duration) -> (Remote, World) {
    let remote = Remote::guarded(Script::default());
    let world = remote.world(json!({}));
    start_daemon(&world);
    log_in(&world, "r").ok();
    remote.script().access_tokens.clear();
    remote.script().token_delay = token_delay;
    (remote, world)
}

#[test]
fn a_refresh_token_is_not_spent_without_room_to_save_the_next() {
    let (remote, world) = logged_in_with_a_dead_token(Duration::ZERO);
    let daemon = world.daemon_pid();

    limit(&daemon, Resource::Fsize, Some(0));
    world.run("call r.whoami").ends(1, &["the login is kept", "File too large"]);
    assert_eq!(remote.refreshes().len(), 0);

    world.ok("stop");
    assert_eq!(world.ok("call r.whoami"), "you");
}

#[test]
fn a_token_that_could_not_be_saved_is_saved_at_exit() {
    let (remote, world) = logged_in_with_a_dead_token(Duration::from_secs(1));
    let daemon = world.daemon_pid();

    let call = world.spawn("call r.whoami");
    eventually(|| remote.refreshes().len(), |count| *count == 1);

    limit(&daemon, Resource::Fsize, Some(0));
    call.finish().ends(1, &["File too large"]);

    limit(&daemon, Resource::Fsize, None);
    world.ok("stop");
    assert_eq!(world.ok("call r.whoami"), "you");
    assert_eq!(remote.refreshes().len(), 1);
}
