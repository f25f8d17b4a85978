//! Pipelines: the language, its ways in and its guards. Plugins need Node, so they are in `interop/`.

use crate::support::mcp::{ERAS, Era, McpClient};
use crate::support::model::{Model, call};
use crate::support::remote::{Remote, Script};
use crate::support::web::{Web, json_response, respond};
use crate::support::*;

/// The whole result of a script.
pub(crate) fn pipe(world: &World, script: &str) -> Value {
    world.script_result("pipe", script)
}

#[track_caller]
pub(crate) fn value(world: &World, script: &str) -> Value {
    let result = pipe(world, script);
    assert_eq!(result["status"], "success", "{result:#}");
    result["value"].clone()
}

#[track_caller]
pub(crate) fn fails(world: &World, script: &str, needles: &[&str]) {
    has(pipe(world, script)["error"].as_str().unwrap_or_else(|| panic!("{script} succeeded")), needles);
}

pub(crate) fn with_fixture(more: Value) -> World {
    World::with_config(merged(json!({"mcpServers": {"s": fixture(json!({}))}}), more)).capped()
}

#[test]
fn each_verb_gives_its_value() {
    let world = with_fixture(json!({}));
    world.write("work/package.json", "\u{feff}{\"name\": \"app\"}\r\n");
    let raw = |result: Value| format!("s.raw {}", json!({"result": result.to_string()}));
    for (script, expected) in [
        ("echo", json!(null)),
        ("echo 'a |> b' |> echo", json!("a |> b")),
        ("read 'package.json' |> json |> jq '.name'", json!("app")),
        (
            r#"echo {"items": [{"n": 1}, {"n": 2}]} |> jq '.items.1' |> echo [$n, {"all": $}]"#,
            json!([2, {"all": {"n": 2}}]),
        ),
        (r#"echo {"items": [{"n": 1.5}]} |> jq '.items.0.n + 1.5 | tostring + ".a.0"'"#, json!("3.0.a.0")),
        (r#"echo {"content-type": {"length": [1, 2]}} |> jq '.content-type' |> jq length"#, json!(1)),
        ("echo [1, 2, 3] |> jq '.[] | select(. > 1)'", json!([2, 3])),
        ("echo {} |> jq '.missing' |> jq '[., env]'", json!([null, {}])),
        (r#"echo {"a": 1} |> s.echo"#, json!({"a": 1})),
        (r#"echo {"a": 1} |> s__echo '{"b": $a}'"#, json!({"b": 1})),
        ("echo 5 |> s.echo", json!({})),
        ("echo 5 |> tee echo 6 |> tee write 'deep/er/5.txt' |> read 'deep/er/5.txt'", json!("5")),
        (
            r#"echo [{"ms": 90}, {"ms": 1}] |> each tee s.sleep |> each s.echo {"took": $ms}"#,
            json!([{"took": 90}, {"took": 1}]),
        ),
        (&raw(json!({"content": [{"type": "text", "text": "words"}], "structuredContent": {"n": 1}})), json!({"n": 1})),
        (&raw(json!({"content": [{"type": "text", "text": "words"}]})), json!("words")),
    ] {
        assert_eq!(value(&world, script), expected, "{script}");
    }
    assert_eq!(
        world.ok(r#"pipe 'echo {"n": 123456789012345678901234567890} |> s.echo |> jq .n'"#),
        "123456789012345678901234567890"
    );
    assert_eq!(world.pipe("/pipe echo 'two  words' |> jq 'ascii_upcase'\n", "--no-mcp").ok(), "TWO  WORDS");
}

#[test]
fn the_first_failure_ends_it_and_the_trace_says_where() {
    let world = with_fixture(json!({}));
    let result = pipe(&world, r#"echo {"a": 1} |> echo $b.c 'x' |> s.echo"#);
    assert_eq!(
        [&result["error"], &result["lastValue"], &result["meta"]["pluginCount"]],
        [&json!("Path not found: b.c"), &json!({"a": 1}), &json!(1)]
    );
    let trace = result["meta"]["trace"].as_array().unwrap();
    let seen: Vec<_> =
        trace.iter().map(|entry| json!([entry["step"], entry["station"], entry["args"], entry["ok"]])).collect();
    assert_eq!(
        seen,
        [json!([1, r#"echo {"a": 1}"#, [{"a": 1}], true]), json!([2, "echo $b.c 'x'", ["$b.c", "x"], false])]
    );
    assert!(trace[0]["startedAt"].as_str() <= trace[0]["finishedAt"].as_str() && trace[0]["durationMs"].is_u64());
    assert_eq!(world.journal("tools/call").len(), 0);
    world.run("pipe 'echo [1] |> each json'").ends(1, &["step 2 (each json): item 0: json needs"]);
    fails(
        &world,
        r#"s.raw {"result": "{\"isError\":true,\"content\":[{\"text\":\"no luck\"}]}"}"#,
        &["s.raw failed: no luck"],
    );
    fails(&world, "echo 'some words' |> jq '.items[]'", &["its input was text, not JSON"]);
}

#[test]
fn a_typo_anywhere_is_found_before_any_step_runs() {
    let world = World::with_servers(json!({"s": fixture(json!({})), "down": {"command": "false"}}));
    for (rest, expected) in [
        ("tee s.ecoh", "column 36: Unknown verb: s.ecoh (did you mean s.echo"),
        ("ehco", "did you mean echo"),
        ("down.anything", "down is unavailable"),
        ("s.echo '{\"a\" 1}'", "column 45: this is not JSON"),
        ("echo 'open", "column 37: this string is not closed"),
        ("jq", "jq takes one program"),
    ] {
        fails(&world, &format!("echo 1 |> write 'made.json' |> {rest}"), &[expected]);
    }
    assert!(!world.path("work/made.json").exists());
}

/// Limit: `each`
#[test]
fn each_runs_eight_at_once() {
    let world = with_fixture(json!({}));
    let running =
        world.spawn(r#"pipe 'echo 3 |> jq "[range(5) | [range(5)]]" |> each each s.sleep {"ms": 60000}' --timeout 3"#);
    running.finish().ends(1, &["time limit of 3s"]);
    assert_eq!((world.journal("tools/call").len(), world.await_journal("notifications/cancelled", 8).len()), (8, 8));
}

#[test]
fn a_jq_program_that_runs_away_fails_alone() {
    let world = with_fixture(json!({}));
    world.ok("mcp --wait");
    let daemon = world.daemon_pid();
    std::thread::scope(|threads| {
        for (program, expected) in [
            ("def f: f; f", "time limit"),
            ("def f: 1 + f; f", "recursed too deeply"),
            ("\"x\" * 2000000000", "memory"),
            ("repeat(\"x\" * 99999)", "limit of 16 MiB"),
            ("halt", "halted"),
            ("import \"a\" as a; 1", "cannot import"),
            ("map(", "expected"),
        ] {
            let world = &world;
            threads.spawn(move || fails(world, &format!("jq '{program}'"), &[expected]));
        }
    });
    assert_eq!((world.daemon_pid(), value(&world, "s.echo")), (daemon, json!({})));
    fails(&world, &"echo |> ".repeat(1001), &["limit of 1000 steps"]);
    fails(&world, &format!("echo 'x'{}", " |> echo [$, $, $, $]".repeat(13)), &["limit of 16 MiB"]);
}

#[test]
fn private_addresses_are_for_servers_only_unless_the_config_says_otherwise() {
    let other = Web::start(|request| json_response(200, json!({"items": [request.header("x-key")]})));
    let onwards = other.url("/");
    let web = Web::start(move |request| match request.path.as_str() {
        "/away" => respond(302, &[("location", &onwards)], ""),
        "/round" => respond(302, &[("location", "/round")], ""),
        "/key" => respond(200, &[], request.header("x-key").to_owned()),
        _ => respond(404, &[], ""),
    });
    let remote = Remote::start(Script::default());
    let world = World::with_servers(json!({"r": {"url": remote.url()}}));
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        fails(
            &world,
            &format!("get {}", web.url("/key").replace("127.0.0.1", host)),
            &["private, loopback", "\"allow\""],
        );
    }
    world.write("work/.mcp.json", json!({"network": {"private": "allow"}}));
    fails(&world, &format!("get {}", web.url("/key")), &["private"]);
    assert_eq!((web.requests(|_| true).len(), world.await_state("r", "ready")["error"].clone()), (0, Value::Null));

    world.configure(json!({"network": {"private": "allow"}}));
    assert_eq!(value(&world, &format!(r#"get {} {{"x-key": "k"}}"#, web.url("/key"))), "k");
    let script = format!(r#"get '{}' {{"x-key": "k"}} |> tee write 'tmp/raw.json' |> jq '.items.0'"#, web.url("/away"));
    assert_eq!((value(&world, &script), world.read_json("work/tmp/raw.json")), (json!(""), json!({"items": [""]})));
    fails(&world, &format!("get {}", web.url("/round")), &["redirects more"]);
    fails(&world, &format!("get {}", web.url("/gone")), &["failed with 404"]);
    fails(&world, "get file:///etc/hosts", &["only http"]);

    world.configure(json!({"network": {"private": "deny"}, "mcpServers": {"r": {"url": remote.url()}}}));
    has(world.await_state("r", "failed")["error"].clone(), &["private, loopback"]);
    world.run("mcp auth r").ends(1, &["private, loopback"]);
}

#[test]
fn an_mcp_client_has_only_what_its_toolset_grants_and_only_in_its_folder() {
    let toolsets =
        json!({"files": {"tools": ["read", "write", "bash", "s__echo", "s__ask"]}, "wide": {"tools": ["*"]}});
    let world = with_fixture(json!({"toolsets": toolsets, "permissions": {"tool_overrides": {"s__set": "deny"}}}));
    world.write("outside.txt", "private");
    std::os::unix::fs::symlink(world.path(""), world.path("work/link")).unwrap();
    let flow = |client: &mut McpClient, script: &str| {
        client.request("tools/call", json!({"name": "toolflow", "arguments": {"flow": script}}))
    };
    for era in ERAS {
        let mut wide = McpClient::start(&world, "--expose pipeline --toolset wide", era);
        assert_eq!(wide.tool_names(), ["toolflow", "toolflow_registry"]);
        assert_eq!(wide.request("tools/call", json!({"name": "s__echo"}))["code"], -32602);
        has(flow(&mut wide, "read 'a'"), &["not granted", "\"isError\":true"]);
        has(flow(&mut wide, "s.set"), &["refuses it"]);
        has(wide.call("toolflow_registry", json!({"query": "sleep"})), &["s.sleep", "inputSchema"]);
        lacks(wide.call("toolflow_registry", json!({})), &["s.set", "\"read\"", "bash"]);

        let mut files = McpClient::start(&world, "--expose pipeline --toolset files", era);
        assert_eq!(flow(&mut files, "s.echo |> write 'new/a' |> read 'new/a'")["structuredContent"]["value"], "{}");
        for script in [
            "read '../outside.txt'",
            "read 'link/outside.txt'",
            "echo 1 |> write 'link/made'",
            "echo 1 |> write 'no/../../made'",
        ] {
            has(flow(&mut files, script), &["outside this client's folder"]);
        }
        for script in ["s.get", "bash {}"] {
            has(flow(&mut files, script), &["Unknown verb"]);
        }
    }
    let mut client = McpClient::start(&world, "--expose pipeline", Era::Initialize);
    let id = client.begin_call("toolflow", json!({"flow": "s.ask |> jq '.action'"}), json!({}));
    client.rpc.answer("elicitation/create", json!({"action": "decline"}));
    assert_eq!(client.rpc.reply_to(id)["structuredContent"]["value"], "decline");
}

#[test]
fn a_models_pipeline_needs_permission_for_each_step_and_shows_it_only_the_end() {
    let world = with_fixture(json!({}));
    let script = json!({"flow": "s.big {\"bytes\": 90000} |> jq length"});
    let model = Model::start(
        &world,
        "openai",
        [call("toolflow", script.clone()), call("toolflow", json!({"flow": "echo 1 |> write 'a'"}))],
    );
    world.ok("-p go --allow s");
    has(model.last_message(1), &[r#""value":90000"#]);
    assert!(model.last_message(1).len() < 600);
    has(model.last_message(2), &["write needs permission", "--allow write"]);
    let calls = world.json("calls --json");
    let outcomes: Vec<_> = calls.as_array().unwrap().iter().map(|call| &call["outcome"]).collect();
    // Each `toolflow` call is logged after the call that it makes.
    assert_eq!(outcomes, ["ok", "ok", "denied", "error"]);
    world.ok("-p go --deny toolflow");
    lacks(model.body(3), &["toolflow"]);
}

#[test]
fn a_plugin_without_a_runtime_or_a_module_says_so_in_the_doctor() {
    let plugins = json!([{"name": "a", "module": "a.js"}, {"name": "b", "module": "gone.js"}, {"name": "c"}, {"name": "d", "module": "a.js", "enabled": false}]);
    let world = World::with_config(json!({"plugins": plugins}));
    let empty_path = world.path("bin").display().to_string();
    let world = world.setting("PATH", &empty_path);
    world.write("home/a.js", "");
    world
        .run("doctor")
        .ends(1, &["needs `bun` or `node`", "gone.js does not exist", "missing field `module`", "d: disabled"]);
    fails(&world, "shout", &["Unknown verb: shout", "a is unavailable"]);
}

#[test]
fn a_write_with_nothing_before_it_leaves_the_file_alone() {
    let world = World::new();
    world.write("work/a.txt", "kept");
    fails(&world, "write 'a.txt'", &["put a step before it"]);
    assert_eq!(world.read("work/a.txt"), "kept");
}
