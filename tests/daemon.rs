//! The daemon's process and its socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn the_daemon_starts_on_demand_but_not_for_status_or_stop() {
    let world = World::new();

    world.run("status").ends(1, &["not running"]);
    world.run("stop").ends(0, &["not running"]);
    assert!(!world.path("home").exists());

    world.ok("mcp");
    let status = world.json("status --json");
    assert_eq!(status["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(mode_of(world.path("home")), 0o700);
    assert_eq!(mode_of(world.path("home/gateway.sock")), 0o600);

    world.run("daemon").ends(1, &["already running"]);

    world.ok("stop");
    world.run("status --json").ends(1, &["\"running\": false"]);
    await_gone(&status["pid"]);
}

#[test]
fn clients_that_start_at_once_share_one_daemon() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));

    let clients: Vec<_> = (0..8).map(|_| world.spawn("call s.info")).collect();
    let pids: Vec<_> = clients
        .into_iter()
        .map(|client| serde_json::from_str::<Value>(&client.finish().ok()).unwrap()["pid"].clone())
        .collect();
    assert!(pids.iter().all(|pid| *pid == pids[0]), "{pids:?}");
    assert_eq!(world.journal("started").len(), 1);
}

#[test]
fn a_killed_daemon_does_not_block_the_next_one() {
    let world = World::new();

    world.ok("mcp");
    let killed = world.daemon_pid();
    signal(&killed, Signal::KILL);
    await_gone(&killed);

    world.run("status").ends(1, &[]);
    assert_eq!(world.ok("call bash 'command=echo back'"), "back");
}

#[test]
fn sigterm_closes_a_childs_input_before_any_signal() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));

    let daemon = world.spawn("daemon");
    world.await_journal("tools/list", 1);

    let child = world.await_state("s", "ready")["pid"].clone();
    signal(&daemon.child.id().into(), Signal::TERM);
    daemon.finish().ok();

    assert_eq!(world.journal("input closed").len(), 1);
    assert!(!is_running(child) && !world.path("home/gateway.sock").exists());
}

#[test]
fn a_home_too_long_for_a_socket_path_works() {
    let world = World::new();
    let home = world.path(&"long-".repeat(30));
    let world = world.setting("CLOTHO_HOME", home.to_str().unwrap());

    assert_eq!(world.ok("call bash 'command=echo far'"), "far");
    world.run("stop").ends(0, &["Stopped"]);
}

#[test]
fn the_daemon_exits_when_its_home_is_deleted() {
    let world = World::new();

    world.ok("mcp");
    let pid = world.daemon_pid();
    std::fs::remove_dir_all(world.path("home")).unwrap();
    await_gone(pid);
}

#[test]
fn a_client_that_sends_garbage_does_not_affect_others() {
    let world = World::new();

    world.ok("mcp");
    let connect = || UnixStream::connect(world.path("home/gateway.sock")).unwrap();
    let _silent = connect();
    let mut garbled = connect();
    garbled.write_all(b"GET / HTTP/1.1\r\n").unwrap();

    assert_eq!(garbled.read(&mut [0]).unwrap(), 0);
    assert_eq!(world.ok("call bash 'command=echo fine'"), "fine");
}

/// These bytes are a promise: any version must be able to replace any other.
#[test]
fn the_first_releases_hello_and_stop_still_work() {
    let world = World::new();

    world.ok("mcp");
    let pid = world.daemon_pid();
    let mut socket = UnixStream::connect(world.path("home/gateway.sock")).unwrap();
    writeln!(
        socket,
        r#"{{"version":"0.1.0","protocol":"acp","cwd":"/","env":{{}},"options":{{"from_the_future":1}}}}"#
    )
    .unwrap();
    writeln!(socket, r#"{{"jsonrpc":"2.0","id":1,"method":"initialize","params":{{"protocolVersion":1}}}}"#).unwrap();
    has(BufReader::new(&socket).lines().next().unwrap().unwrap(), &[r#""agentInfo":{"name":"clotho""#]);

    writeln!(socket, r#"{{"jsonrpc":"2.0","id":2,"method":"_clotho/stop","params":{{}}}}"#).unwrap();
    await_gone(pid);
}

#[test]
fn a_word_that_is_nearly_a_command_gets_a_suggestion() {
    let world = World::new();
    world.run("stauts").ends(2, &["did you mean `clotho status`"]);
    assert!(!world.path("home").exists());
}
