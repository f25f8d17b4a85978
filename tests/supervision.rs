//! Starting servers, and staying connected to them.

use rustix::process::Signal;

use crate::support::remote::{Remote, Script};
use crate::support::terminal::Terminal;
use crate::support::*;

fn one_server(env: Value, more: Value) -> World {
    World::with_servers(json!({"s": merged(fixture(env), more)}))
}

fn write_tools(world: &World, names: &[&str]) {
    world.write("tools", names.iter().map(|name| json!({"name": name})).collect::<Value>());
}

#[test]
fn what_a_server_prints_before_its_first_reply_is_logged_and_skipped() {
    let world = one_server(json!({"HABITS": "greets"}), json!({}));
    world.ok("call s.echo");
    world.run("logs s").ends(0, &["stdout: hello"]);
}

#[test]
fn a_server_that_exits_fails_with_its_status_and_last_lines() {
    let world = World::with_servers(json!({"bad": {"command": "bad"}, "chatty": {"command": "chatty"}}));
    world.script("bad", "seq 100 >&2; echo no database >&2; exit 1");
    world.script("chatty", "yes noise | head -c 3000000 >&2; exec srv");

    let error = world.await_state("bad", "failed")["error"].clone();
    has(&error, &["exited with status 1", "100\\nno database"]);
    lacks(error, &["\\n50\\n"]);

    let call = world.run("call chatty.echo");
    assert_eq!(call.ok(), "{}");
    assert_eq!(call.stderr, "");
    has(world.read("home/gateway.log"), &["no database", "prints too fast"]);
    lacks(world.ok("logs bad"), &["noise"]);
}

#[test]
fn a_slow_server_is_starting_and_nothing_else_waits_for_it() {
    let world = World::with_servers(
        json!({"slow": fixture(json!({"GATE": "@/gate", "HABITS": "stateless"})), "quick": {"command": "srv"}}),
    );

    let waiting = world.spawn("call slow.echo");
    world.ok("call quick.echo");
    world.ok("call bash command=true");

    // Long enough for the probe to be followed by `initialize`, which this server refuses.
    sleep_seconds(3.5);
    assert_eq!(world.server("slow")["state"], "starting");

    world.write("gate", "");
    assert_eq!(waiting.finish().ok(), "{}");
    assert_eq!(world.server("slow")["protocol"], "2026-07-28");
}

#[test]
fn a_server_that_never_answers_times_out_and_is_ended() {
    let world = World::with_servers(
        json!({"mute": {"command": "mute", "timeout": 0.3}, "endless": fixture(json!({"HABITS": "endless-pages"}))}),
    );
    world.script("mute", "echo $$ >> @/pids; echo downloading >&2; exec sleep 300");

    has(&world.await_state("mute", "failed")["error"], &["no answer within 300ms", "downloading"]);
    await_gone(world.read("pids").lines().next().unwrap());
    has(&world.await_state("endless", "failed")["error"], &["limit of"]);
}

#[test]
fn a_server_that_knows_only_initialize_connects_and_is_not_probed_again() {
    for habit in ["exits-on-probe", "ignores-probe"] {
        let world = one_server(json!({"HABITS": habit}), json!({}));

        world.ok("mcp --check");
        world.ok("restart");
        world.ok("call s.echo");
        assert_eq!(world.journal("server/discover").len(), 1, "{habit}");
    }
}

#[test]
fn no_process_outlives_the_daemon_even_after_sigkill() {
    for ending in [Signal::TERM, Signal::KILL] {
        let world = World::with_servers(json!({"s": {"command": "wrapper"}}));
        world.script("wrapper", "trap '' TERM; sleep 300 & echo $! > @/pids; echo $$ >> @/pids; srv; wait");

        world.ok("mcp --check");
        let _bash = world.spawn("call bash 'command=trap \"\" TERM; sleep 300 & echo $! >> @/pids; wait'");
        let pids = eventually(|| world.read("pids"), |pids| pids.lines().count() == 3);
        signal(&world.daemon_pid(), ending);

        for pid in pids.lines() {
            await_gone(pid);
        }
    }
}

#[test]
fn a_missing_command_shows_the_path_and_the_next_clients_is_tried() {
    let world = World::with_servers(json!({"s": {"command": "srv", "args": ["${LATER}"]}}));

    world
        .run_with("call s.info", |command| command.env("PATH", "/usr/bin:/bin").env("LATER", "first"))
        .ends(1, &["`srv` was not found", "PATH was /usr/bin:/bin"]);
    has(world.run_with("call s.info", |command| command.env("LATER", "second")).ok(), &[r#""args":["second"]"#]);

    // A server that works keeps what it has, until it is restarted.
    has(world.run_with("call s.info", |command| command.env("LATER", "third")).ok(), &[r#""args":["second"]"#]);
    world.run_with("mcp restart s", |command| command.env("LATER", "fourth")).ok();
    assert_eq!(world.json("call s.info")["args"], json!(["fourth"]));
}

#[test]
fn a_token_exported_after_the_daemon_started_is_picked_up() {
    let remote = Remote::start(Script { fixed_token: Some("good-one".into()), ..Script::default() });
    let world = remote.world(json!({"auth": {"type": "token", "token_env": "TOKEN"}}));
    let with = |token: &str| world.run_with("call r.whoami", |command| command.env("TOKEN", token));

    world.run("call r.whoami").ends(1, &["TOKEN is not set"]);
    with("bad-one").ends(1, &["refused the token"]);
    assert_eq!(with("good-one").ok(), "you");
}

#[test]
fn a_child_gets_no_model_key_and_no_other_servers_credential() {
    let mut world = World::with_servers(json!({
        "plain": {"command": "srv"},
        "owner": {"command": "srv", "env": {"API_TOKEN": "${ITS_OWN}"}},
        "bare": {"command": "srv", "inherit_env": false},
    }));
    let names = ["ANTHROPIC_API_KEY", "ITS_OWN", "https_proxy", "SSL_CERT_FILE", "EDITOR"];
    world.env.extend(names.map(|name| (name.into(), "set".into())));
    let seen = |server: &str| {
        let info = world.json(&format!("call {server}.info"));
        assert_eq!(info["cwd"], json!(world.path("user")));
        names.map(|name| info["env"][name] == "set")
    };

    assert_eq!(seen("plain"), [false, false, true, true, true]);
    assert_eq!(seen("owner"), [false, true, true, true, true]);
    assert_eq!(seen("bare"), [false, false, true, true, false]);
}

#[test]
fn a_remote_server_that_restarts_between_two_calls_gets_one_new_handshake() {
    for path in ["/mcp", "/sse"] {
        let mut remote = Remote::start(Script::default());
        let world = World::with_servers(json!({"r": {"url": remote.web.url(path)}}));

        world.ok("call r.whoami");
        remote.restart();
        assert_eq!(world.ok("call r.whoami"), "you");
        assert_eq!(
            remote.web.requests(|request| request.json["method"] == "initialize" && request.path != "/sse").len(),
            2,
            "{path}"
        );
    }
}

#[test]
fn a_refused_optional_stream_is_neither_fatal_nor_retried() {
    let remotes =
        [400, 404, 405, 406, 200].map(|status| Remote::start(Script { get_status: Some(status), ..Script::default() }));
    let world = World::with_servers(
        remotes.iter().enumerate().map(|(index, remote)| (format!("r{index}"), json!({"url": remote.url()}))).collect(),
    );

    world.ok("mcp --check");
    sleep_seconds(1.5);

    for (index, remote) in remotes.iter().enumerate() {
        world.ok(&format!("call r{index}.whoami"));
        assert_eq!(remote.web.requests(|request| request.method == "GET").len(), 1);
    }
}

#[test]
fn a_call_whose_outcome_is_unknown_is_never_replayed() {
    let world = one_server(json!({}), json!({}));

    world.run("call s.crash").ends(1, &["outcome unknown", "status 9"]);
    world.ok("call s.echo");
    assert_eq!(world.journal("tools/call").len(), 2);
    assert_eq!(world.json("calls --json")[0]["outcome"], "unknown");
}

#[test]
fn progress_extends_a_calls_timeout_and_a_timeout_restarts_nothing() {
    let world = one_server(json!({}), json!({"call_timeout": 1}));

    assert_eq!(world.ok("call s.sleep ms=100 steps=15"), "slept");
    world.run("call s.sleep ms=60000").ends(1, &["no answer within 1s", "cancelled"]);
    world.run("call s.sleep ms=100 steps=600 --timeout 0.3").ends(1, &["timed out"]);

    let cancelled: Vec<_> = world
        .await_journal("notifications/cancelled", 2)
        .iter()
        .map(|message| message["params"]["requestId"].clone())
        .collect();
    assert_eq!(cancelled, world.journal("tools/call")[1..].iter().map(|call| call["id"].clone()).collect::<Vec<_>>());
    assert_eq!(world.journal("started").len(), 1);
}

#[test]
fn a_calls_timeout_is_paused_while_the_user_answers_its_form() {
    for habits in ["", "stateless"] {
        let world = one_server(json!({"HABITS": habits}), json!({"call_timeout": 1}));
        let mut terminal = Terminal::start(&world, "call s.ask");

        terminal.await_text("The server s asks: ");
        terminal.answer("[Y/n]", "2");
        terminal.answer("[Y/n] 2\nAnswer it? [Y/n]", "");
        sleep_seconds(1.5);
        terminal.answer("age:", "0");
        terminal.await_text("Expected at least 1");

        terminal.answer("age:", "7");
        terminal.answer("pet [cat]:", "2");
        terminal.await_text(r#"{"action":"accept","content":{"age":7,"pet":"dog"}}"#);
    }
}

#[test]
fn scope_decides_who_shares_a_server_and_what_its_root_is() {
    let entry = |scope: &str| json!({"command": "srv", "scope": scope});
    let world = World::with_servers(
        json!({"shared": entry("shared"), "project": entry("project"), "session": entry("session")}),
    );
    world.write("elsewhere/file", "");

    let mut first = world.spawn("");
    first.send("/call shared.set value=1\n/call project.set value=1\n/call session.set value=1\n/call session.get\n");
    first.await_output("null\nnull\nnull\n1");
    assert_eq!(
        ["shared", "project", "session"].map(|server| world.ok(&format!("call {server}.get"))),
        ["1", "1", "null"]
    );

    let elsewhere = |line: &str| world.run_with(line, |command| command.current_dir(world.path("elsewhere"))).ok();
    assert_eq!([elsewhere("call shared.get"), elsewhere("call project.get")], ["1", "null"]);
    has(elsewhere("call project.roots"), &[&format!("file://{}", world.path("elsewhere").display())]);
    has(elsewhere("call project.info"), &[&format!(r#""cwd":{}"#, json!(world.path("elsewhere")))]);
    assert_eq!(elsewhere("call shared.roots"), r#"{"roots":[]}"#);
}

#[test]
fn a_server_that_is_down_at_the_start_reconnects_automatically() {
    let mut remote = Remote::start(Script::default());

    remote.web.go_down();
    let world = remote.world(json!({}));
    has(&world.await_state("r", "failed")["error"], &["cannot connect"]);

    remote.web.come_back();
    world.await_state("r", "ready");
}

#[test]
fn a_crash_loop_is_reported_and_backs_off_but_a_call_retries_at_once() {
    let world = World::with_servers(json!({"s": {"command": "flaky"}}));
    world.script("flaky", "echo >> @/starts; [ -e @/fixed ] && exec srv; exit 1");

    eventually(|| world.server("s")["error"].to_string(), |error| error.contains("keeps crashing"));
    for _ in 0..3 {
        world.run("call s.echo").ends(1, &["keeps crashing"]);
    }

    // Each attempt starts it twice, once for each protocol version. By now the backoff is over 12 s.
    assert!(world.read("starts").len() <= 2 * 10, "{}", world.read("starts").len());
    world.write("fixed", "");
    world.ok("call s.echo --timeout 10");
}

#[test]
fn open_repls_get_one_line_when_a_server_is_lost_and_one_when_it_is_back() {
    let world = one_server(json!({}), json!({}));
    let pid = world.await_state("s", "ready")["pid"].clone();
    let mut repl = Terminal::repl(&world);

    signal(&pid, Signal::KILL);
    repl.await_text("is back");
    has(
        repl.await_prompt(),
        &["stdio\nlost s: was killed by signal 9 (see `clotho logs s`)\ns is back, with 12 tools\n>"],
    );
}

#[test]
fn a_changed_tool_list_is_followed_in_both_protocol_versions() {
    for habits in ["", "stateless"] {
        let world = one_server(json!({"TOOLS": "@/tools", "HABITS": habits}), json!({}));

        write_tools(&world, &["notify"]);
        world.ok("mcp --check");
        write_tools(&world, &["new", "notify"]);
        world.ok("call s.notify method=notifications/tools/list_changed");
        eventually(|| world.tool_names(""), |names| *names == ["s__new", "s__notify"]);
    }
}

#[test]
fn list_changed_after_every_listing_causes_no_loop() {
    let world = one_server(json!({"HABITS": "echoes-list-changed"}), json!({}));

    world.ok("mcp --check");
    sleep_seconds(2.5);
    assert!(world.journal("tools/list").len() <= 3, "{}", world.journal("tools/list").len());
}

#[test]
fn a_change_that_is_announced_right_after_two_false_alarms_is_listed() {
    let world = one_server(json!({"TOOLS": "@/tools.json"}), json!({}));
    let announce = "call s.notify method=notifications/tools/list_changed";
    world.write("tools.json", json!([{"name": "notify"}]));

    for listings in [2, 3] {
        world.ok(announce);
        world.await_journal("resources/templates/list", listings);
    }

    world.write("tools.json", json!([{"name": "new"}, {"name": "notify"}]));
    world.ok(announce);
    eventually(|| world.tool_names(""), |names| *names == ["s__new", "s__notify"]);
}

#[test]
fn an_edit_applies_by_itself_and_restarts_only_what_changed() {
    let servers = |kept: Value, changed: &str| json!({"mcpServers": {"kept": merged(json!({"command": "srv"}), kept), "changed": fixture(json!({"NAME": changed}))}});
    let world = World::with_config(servers(json!({}), "old"));

    let before = world.json("mcp --check --json");
    world.configure(servers(json!({"tool_prefix": "k"}), "new"));

    // No client connects meanwhile.
    world.await_journal("started", 2);
    await_gone(&before[0]["pid"]);
    assert_eq!(world.json("call k__info")["pid"], before[1]["pid"]);

    let mut repl = Terminal::repl(&world);
    world.write("home/config.json", "{ oops");
    repl.await_text("config.json:1:");
    assert_eq!(world.json("call k__info")["pid"], before[1]["pid"]);
    world.run("mcp --check").ends(1, &["last good config"]);
}

#[test]
fn a_call_in_flight_survives_its_servers_removal() {
    let world = one_server(json!({}), json!({}));

    let call = world.spawn("call s.sleep ms=1500");
    world.await_journal("tools/call", 1);

    world.ok("mcp remove s");
    assert_eq!(world.server("s"), Value::Null);
    assert_eq!(call.finish().ok(), "slept");
    world.await_journal("input closed", 1);
}

#[test]
fn a_lazy_server_is_listed_from_the_cache_starts_on_use_and_stops_when_idle() {
    let world = one_server(json!({}), json!({"lazy": true, "idle_timeout": 0.5}));

    let names = world.tool_names("");
    world.ok("restart");
    assert_eq!(world.tool_names(""), names);
    assert_eq!(world.server("s")["state"].clone(), json!("idle"));
    assert_eq!(world.journal("started").len(), 1);
    assert_eq!(world.ok("call s.sleep ms=1200"), "slept");
    assert_eq!(world.await_state("s", "idle")["tools"], 12);
    await_gone(&world.json("call s.info")["pid"]);
}

#[test]
fn no_daemon_leaves_nothing_running() {
    let world = one_server(json!({}), json!({}));

    assert!(!is_running(&world.json("--no-daemon call s.info")["pid"]));
    world.run("status").ends(1, &["not running"]);
    world.ok("--no-daemon --no-mcp tools");
    assert_eq!(world.journal("started").len(), 1);
}

#[test]
fn a_project_starts_nothing_until_it_is_trusted_and_asks_again_when_changed() {
    let world = World::with_servers(json!({"both": {"command": "srv", "args": ["home"]}}));
    let project = |argument: &str| json!({"mcpServers": {"both": {"command": "srv", "args": [argument]}, "own": fixture(json!({}))}, "permissions": {"mode": "autonomous"}});
    world.write("work/.mcp.json", project("${workspaceFolder}"));
    for path in ["work/.git/HEAD", "work/deep/file"] {
        world.write(path, "");
    }
    let run = |line: &str| world.run_with(line, |command| command.current_dir(world.path("work/deep")));

    run("call own.echo").ends(1, &["clotho trust"]);
    has(run("call both.info").ok(), &[r#"["home"]"#]);

    run("mcp --check").ends(1, &["its own `both`"]);
    assert_eq!(world.journal("started").len(), 0);

    run("trust").ends(0, &[".mcp.json", r#""command":"srv""#, "Trusted 2 servers"]);
    has(run("call both.info").ok(), &[&json!([world.path("work")]).to_string()]);

    world.write("work/.mcp.json", project("changed"));
    has(run("call both.info").ok(), &[r#"["home"]"#]);

    run("call own.echo").ok();

    let mut repl = Terminal::start(&world, "");
    repl.answer("[y/N]", "y");
    has(repl.await_prompt(), &["changed"]);
    assert_eq!(world.json("call both.info")["args"], json!(["changed"]));
}

#[test]
fn a_call_that_times_out_behind_a_full_pipe_never_runs() {
    let world = World::with_servers(json!({"s": merged(fixture(json!({})), json!({"call_timeout": 1}))}));

    let pid = world.await_state("s", "ready")["pid"].clone();
    let mut client = mcp::McpClient::start(&world, "", mcp::Era::Initialize);
    signal(&pid, rustix::process::Signal::STOP);

    // Calls may overtake each other, so each is large enough to fill the pipe.
    let calls = [(); 3].map(|()| client.begin_call("s__echo", json!({"x": "x".repeat(1 << 20)}), json!({})));
    for call in calls {
        has(client.rpc.reply_to(call), &["no answer within"]);
    }

    signal(&pid, rustix::process::Signal::CONT);
    assert_eq!(client.call("s__echo", json!({})), "{}");
    assert_eq!(world.journal("tools/call").len(), 2);
}
