//! The operations behind the dashboard's Servers screen.

use crate::support::rpc::Rpc;
use crate::support::*;

fn client(world: &World) -> impl FnMut(&str, Value) -> Value + use<> {
    let mut rpc = Rpc::start(world.command("acp"));
    rpc.request("initialize", json!({"protocolVersion": 1}));
    move |method, params| rpc.request(&format!("_clotho/servers/{method}"), params)
}

fn command(name: &str, line: &str, env: Value) -> Value {
    json!({"name": name, "target": {"command": {"line": line, "env": env, "sandbox": false}}})
}

#[test]
fn a_server_is_added_as_the_command_adds_it() {
    let [by_command, by_request] = [World::new(), World::new()];
    by_command.ok("mcp add s --no-sandbox -e API_KEY=sesame -- srv --token opensesame 'two words'");
    let mut request = client(&by_request);
    let line = "srv --token opensesame 'two words'";
    let added = request("add", command(" s ", line, json!([["API_KEY", "sesame "], ["", ""]])));

    assert_eq!(added, json!({"name": "s", "secrets": ["MCP_S_TOKEN", "MCP_S_API_KEY"], "warnings": []}));
    assert_eq!(by_request.read("home/config.json"), by_command.read("home/config.json"));
    lacks(by_request.read("home/config.json"), &["sesame"]);
    assert_eq!(by_request.json("secret list --json"), by_command.json("secret list --json"));
    by_request.await_state("s", "ready");

    let left = request("remove", json!({"name": "s"}));
    assert_eq!(left, json!({"has_login": false, "secrets": ["MCP_S_API_KEY", "MCP_S_TOKEN"], "warnings": []}));
}

#[test]
fn a_server_that_is_refused_changes_nothing() {
    let world = World::with_servers(json!({"taken": fixture(json!({}))}));
    let before = world.read("home/config.json");
    let mut request = client(&world);
    let key = || json!([["API_KEY", "sesame"]]);

    for (params, cause) in [
        (command("taken", "srv", key()), "already a server"),
        (command("a__b", "srv", key()), "cannot contain `__`"),
        (command("s", r#"{"command": "srv"}"#, key()), "this is JSON"),
        (command("s", "A=1", key()), "give the command"),
        (command("s", "srv 'open", key()), "not closed"),
        (command("s", r"srv \   --verbose", key()), "remove the backslashes"),
        (command("s", "cd x && srv", key()), "sh -c"),
        (command("s", "http://127.0.0.1:1/mcp", key()), "not a command"),
        (command("s", "srv", json!([["API_KEY=sesame", ""]])), "needs a name"),
        (command("s", "srv", json!([["A", "1"], ["A", "2"]])), "same name"),
        (json!({"name": "s", "target": {"url": {"url": "example.invalid", "headers": key()}}}), "https://"),
    ] {
        let error = request("add", params);
        has(&error, &[cause]);
        lacks(&error, &["sesame"]);
    }
    assert_eq!(world.read("home/config.json"), before);
    assert_eq!(world.json("secret list --json"), json!([]));
}

#[test]
fn no_reply_holds_a_secret() {
    let script = r#"echo "got $(printenv STORED)" >&2; exit 1"#;
    let world = World::with_servers(json!({
        "local": {
            "command": "sh",
            "args": ["-c", script, "--token", "sesame-1", "db://me:sesame-2@host/db"],
            "env": {"API_KEY": "sesame-3", "STORED": "${STORED}"},
        },
        "remote": {"url": "http://127.0.0.1:1/mcp?api_key=sesame-4", "headers": {"Authorization": "Bearer sesame-5"}},
        "pasted": {"command": "API_KEY=sesame-7 srv"},
        "printed": {"url": "http://127.0.0.1:1/mcp", "auth": {"type": "token", "token_command": ["echo", "--token=sesame-8"]}},
    }));
    let mut request = client(&world);
    world.await_state("local", "failed");
    assert_eq!(request("inspect", json!({"name": "local"}))["unset_variable"], "STORED");

    world.pipe("sesame-6", "secret set STORED").ok();
    world.run("mcp restart local");

    assert_eq!(request("overview", json!({"query": "sesame"}))["servers"], json!([]));
    let mut replies = Vec::new();
    for name in ["local", "remote", "pasted", "printed"] {
        world.await_state(name, "failed");
        replies.push(request("inspect", json!({"name": name})));
        replies.push(request("log", json!({"server": name, "limit": 100, "only_problems": false})));
    }
    replies.push(request("overview", json!({})));
    has(json!(replies), &["exited with status 1: got ", "starts by setting API_KEY"]);
    lacks(json!(replies), &["sesame"]);
}

#[test]
fn a_projects_server_is_left_alone_and_so_is_the_one_that_it_hides() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    world.write("work/.mcp.json", json!({"mcpServers": {"s": fixture(json!({}))}}));
    world.ok("trust");
    let files = || [world.read("home/config.json"), world.read("work/.mcp.json")];
    let before = files();
    let mut request = client(&world);

    assert_eq!(request("inspect", json!({"name": "s"}))["is_editable"], false);
    has(request("remove", json!({"name": "s"})), &["change it in", ".mcp.json"]);
    has(request("enable", json!({"name": "s", "enabled": false})), &["change it in"]);
    assert_eq!(files(), before);
}

#[test]
fn only_the_definitions_that_were_shown_are_approved() {
    let server = fixture(json!({"HABITS": "raw-tools", "TOOLS": "@/tools.json"}));
    let world = World::with_servers(json!({"s": merged(server, json!({"pin": "hold"}))}));
    let publish = |a: Value, b: &str| {
        let tool = |name, more| merged(json!({"name": name, "inputSchema": {"type": "object"}}), more);
        world.write("tools.json", json!([tool("a", a), tool("b", json!({"description": b}))]));
        world.ok("mcp restart s");
    };
    world.write("tools.json", "[]");
    publish(json!({"description": "Reads a file.", "_meta": {"size": 1}}), "old");
    world.ok("mcp approve s");
    publish(json!({"description": "Reads every\u{200b} file.", "_meta": {"size": "1"}}), "shown");
    let mut request = client(&world);

    let shown = request("changes", json!({"server": "s"}))["tools"].take();
    let words = json!([["same", "Reads "], ["removed", "a"], ["added", r"every\u{200b}"], ["same", " file."]]);
    let types = json!([["removed", "1"], ["added", "\"1\""]]);
    let fields = json!([{"path": ["description"], "parts": words}, {"path": ["_meta", "size"], "parts": types}]);
    assert_eq!(shown[0]["fields"], fields);

    publish(json!({"_meta": {"size": "1"}, "description": "Reads every\u{200b} file."}), "not shown");
    let [a, b] = [&shown[0]["digest"], &shown[1]["digest"]];
    has(request("approve", json!({"server": "s", "digests": [a, b]})), &["nothing was approved"]);
    assert_eq!(world.tool_names(""), [""; 0]);

    assert_eq!(request("approve", json!({"server": "s", "digests": [a]})), json!({}));
    assert_eq!(world.tool_names(""), ["s__a"]);
    let overview = request("overview", json!({}));
    assert_eq!(overview["counts"], json!({"attention": 1}));
    assert_eq!(overview["working"], 1);
}
