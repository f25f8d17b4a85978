//! Looking after the daemon: doctor, logs, the call log, upgrades and the service.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use crate::support::rpc::Rpc;
use crate::support::terminal::Terminal;
use crate::support::*;

#[test]
fn doctor_suggests_a_fix_for_each_problem() {
    let world = World::with_servers(
        json!({"good": {"command": "srv", "args": ["${FROM_FILE}"], "lazzy": true}, "gone": {"command": "absent"}}),
    );
    world.write("home/.env", "FROM_FILE=1");

    let outcome = world.run("doctor --json");
    let findings: Vec<Value> = serde_json::from_str(&outcome.stdout).unwrap();
    assert!(findings.iter().all(|finding| (finding["level"] == "ok") == finding["remedy"].is_null()), "{findings:#?}");

    world.run("doctor").ends(
        1,
        &[
            "✓ good: ready, 12 tools",
            "FROM_FILE comes from .env",
            "✗ gone: the command `absent`",
            "PATH was",
            "did you mean lazy",
            "chmod go-rwx",
            "service: not installed",
        ],
    );
    world.ok("mcp remove gone");
    world.ok("doctor");
    world.write("home/config.json", "{]");
    world.run("doctor").ends(2, &["config.json:1:2: "]);
}

#[test]
fn logs_are_rotated_filtered_and_followed_across_a_rotation() {
    let world = World::with_servers(json!({"a": {"command": "srv"}, "b": {"command": "srv"}}));
    world.write("home/gateway.log", format!("{}\n", "x".repeat(99)).repeat(83_880) + "old server=\"a\"\n");

    let follower = world.spawn("logs a -f");
    follower.await_output("old");

    let rotated = || {
        world.ok("mcp restart --all");
        world.path("home/gateway.log.1").exists()
    };
    eventually(rotated, |is_rotated| *is_rotated);

    world.configure(json!({"mcpServers": {"a": {"command": "absent"}, "b": {"command": "missing"}}}));
    lacks(follower.await_output("`absent`"), &["missing", "xxx"]);
    assert_eq!(mode_of(world.path("home/gateway.log")), 0o600);
    has(world.ok("logs a"), &["old\n", "`absent`"]);
    world.run("logs A").ends(0, &["Nothing has been logged about A (did you mean a?)"]);
}

#[test]
fn calls_are_recorded_and_payloads_are_opt_in() {
    let config = |payloads: bool| json!({"mcpServers": {"s": {"command": "srv"}}, "call_log": {"payloads": payloads}});
    let world = World::with_config(config(false));

    for line in
        ["s.echo word=private", "bash command=false", "s.echo --deny s", "nothing", "s.sleep ms=9000 --timeout 0.1"]
    {
        world.run(&format!("call {line}"));
    }

    world.ok("restart");
    let calls = world.json("calls --json");
    let row = |call: &Value| {
        format!("{} {} {} {}", call["caller"], call["tool"], call["server"], call["outcome"]).replace('"', "")
    };

    assert_eq!(
        calls.as_array().unwrap().iter().map(row).collect::<Vec<_>>(),
        [
            "clotho call s__echo s ok",
            "clotho call bash null error",
            "clotho call s__echo s denied",
            "clotho call nothing null unavailable",
            "clotho call s__sleep s cancelled",
        ]
    );
    lacks(world.read("home/calls.jsonl"), &["private"]);

    world.configure(config(true));
    world.ok("call s.echo word=public");
    let last = world.json("calls --json --limit 1");

    assert_eq!(last.as_array().unwrap().len(), 1);
    assert_eq!(last[0]["arguments"], json!({"word": "public"}));
    has(&last[0]["result"], &["public"]);
}

#[test]
fn a_long_wait_shows_a_spinner_with_the_servers_name() {
    let world = World::with_servers(json!({"sluggish": fixture(json!({"GATE": "@/gate"}))}));
    let mut terminal = Terminal::start(&world, "call sluggish.echo");

    terminal.await_text("waiting for sluggish");
    world.write("gate", "");
    eventually(|| terminal.text(), |screen| screen == "{}");
}

/// Plays a daemon of the first release, up to its answer to the request to stop.
fn answer_as_older_daemon(listener: &UnixListener, is_idle: bool) -> UnixStream {
    let (mut stream, _) = listener.accept().unwrap();
    for line in BufReader::new(stream.try_clone().unwrap()).lines().skip(1).take(2) {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let result = match request["method"].as_str().unwrap() {
            "initialize" => json!({"protocolVersion": 1, "agentInfo": {"name": "clotho", "version": "0.1.0"}}),
            method => {
                assert_eq!(method, "_clotho/stop");
                assert_eq!(request["params"], json!({"only_if_idle": true}));
                json!({"stopping": is_idle})
            }
        };
        writeln!(stream, "{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).unwrap();
    }
    stream
}

#[test]
fn a_client_replaces_an_older_daemon() {
    let world = World::new();
    world.write("home/config.json", "");
    let socket = world.path("home/gateway.sock");
    let old_daemon = UnixListener::bind(&socket).unwrap();

    let client = world.spawn("call bash 'command=echo new'");
    let stream = answer_as_older_daemon(&old_daemon, true);
    std::fs::remove_file(socket).unwrap();
    drop(stream);
    assert_eq!(client.finish().ok(), "new");
}

#[test]
fn nothing_is_served_read_only_through_a_busy_older_daemon() {
    for flags in ["--read-only", "--toolset t"] {
        let world = World::new();
        world.write("home/config.json", json!({"toolsets": {"t": {"read_only": true}}}));
        let old_daemon = UnixListener::bind(world.path("home/gateway.sock")).unwrap();

        let client = world.spawn(&format!("mcp serve {flags}"));
        let _stream = answer_as_older_daemon(&old_daemon, false);
        client.finish().ends(1, &["may ignore read-only; run `clotho restart`"]);
    }
}

#[test]
fn a_reload_leaves_an_older_daemon_running() {
    let world = World::new();
    world.write("home/config.json", "");
    let old_daemon = UnixListener::bind(world.path("home/gateway.sock")).unwrap();

    let _client = world.spawn("reload");
    let (mut stream, _) = old_daemon.accept().unwrap();
    let lines = BufReader::new(stream.try_clone().unwrap()).lines().skip(1);
    let mut requests = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());

    let result = json!({"protocolVersion": 1, "agentInfo": {"name": "clotho", "version": "0.0.9"}});
    writeln!(stream, "{}", json!({"jsonrpc": "2.0", "id": requests.next().unwrap()["id"], "result": result})).unwrap();
    assert_eq!(requests.next().unwrap()["method"], "_clotho/reload");
}

#[test]
fn a_daemon_is_not_replaced_while_a_call_is_in_flight() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));

    let call = world.spawn("call s.sleep ms=60000");
    world.await_journal("tools/call", 1);

    let mut newer = Rpc::start(world.command("acp"));
    newer.request("initialize", json!({"protocolVersion": 1}));
    assert_eq!(newer.request("_clotho/stop", json!({"only_if_idle": true})), json!({"stopping": false}));

    drop(call);
    world.await_journal("notifications/cancelled", 1);

    newer.begin("_clotho/stop", json!({"only_if_idle": true}));
    world.await_journal("input closed", 1);
}

#[test]
fn the_published_schema_is_current_and_completions_name_the_commands() {
    let world = World::new();
    let published: Value = serde_json::from_str(include_str!("../docs/config.schema.json")).unwrap();

    assert_eq!(world.json("schema"), published, "run `clotho schema > docs/config.schema.json`");
    for shell in ["bash", "zsh", "fish"] {
        has(world.ok(&format!("completions {shell}")), &["doctor", "logout"]);
    }
}

#[cfg(target_os = "linux")]
mod systemd {
    use super::*;

    #[test]
    fn the_daemon_says_when_its_socket_answers_and_when_it_stops() {
        let world = World::new();
        let manager = std::os::unix::net::UnixDatagram::bind(world.path("notify")).unwrap();

        manager.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        let _daemon = Running::of(world.command("daemon").env("NOTIFY_SOCKET", world.path("notify")));
        let mut message = [0; 64];
        let length = manager.recv(&mut message).unwrap();
        assert_eq!(message[..length].trim_ascii(), b"READY=1");
        world.ok("status");

        world.ok("stop");
        let length = manager.recv(&mut message).unwrap();
        assert_eq!(message[..length].trim_ascii(), b"STOPPING=1");
    }

    #[test]
    fn a_service_is_installed_starts_the_daemon_for_clients_and_is_removed() {
        let world = World::new();
        let world = world.setting("CLOTHO_HOME", "");
        std::os::unix::fs::symlink(executable(), world.path("bin/clotho")).unwrap();
        world.script("systemctl", r#"echo "$*" >> @/systemctl; case $2 in start) clotho daemon >/dev/null 2>&1 & ;; is-active) clotho status ;; esac"#);

        world.run("service status").ends(1, &["not installed"]);
        world.ok("mcp");
        world.run("service install").ends(0, &["enable-linger"]);

        let unit = "user/.config/systemd/user/clotho.service";
        let program = format!("ExecStart=\"{}\" daemon", world.path("bin/clotho").display());
        let path = format!("\"PATH={}\"", world.env["PATH"]);
        let reload = format!("ExecReload=\"{}\" reload", world.path("bin/clotho").display());
        has(world.read(unit), &[&program, &reload, &path, "Type=notify", "Restart=on-failure"]);

        world.run("status").ends(1, &[]);

        world.ok("mcp");
        has(
            world.read("systemctl"),
            &["--user daemon-reload\n", "--user enable --now clotho.service\n", "--user start clotho.service\n"],
        );

        world.run("service status").ends(0, &["is running"]);
        world.run("doctor").ends(0, &["✓ service: running"]);

        world.script("systemctl", "echo no bus >&2; exit 1");
        world.run("restart").ends(0, &["runs outside the service"]);
        for (command, code) in [("doctor", 0), ("service status", 1)] {
            world.run(command).ends(code, &["the daemon runs outside it", "clotho restart"]);
        }
        world.run("service status --json").ends(1, &[r#""daemon_outside": true"#]);

        world.ok("stop");
        world.run("service status").ends(1, &["any command that needs the daemon starts it"]);
        world.run("service install").ends(1, &["cannot be reached", "no bus"]);
        world.ok("service uninstall");
        assert!(!world.path(unit).exists() && !world.path("user/.clotho/service.json").exists());
    }
}
