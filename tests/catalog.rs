//! Names, filters, permissions and `call`.

use crate::support::*;

fn tools(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect()
}

#[test]
fn prefix_and_filter_shape_the_names() {
    let world = World::with_servers(json!({
        "plain": {"command": "srv", "tool_filter": ["echo"]},
        "short": {"command": "srv", "tool_prefix": "s", "tool_filter": ["s[el]*", "typo"]},
        "bare": {"command": "srv", "tool_prefix": "", "tool_filter": ["big"]},
    }));

    assert_eq!(world.tool_names(""), ["big", "plain__echo", "s__set", "s__sleep"]);
    let all = world.json("tools --json");
    let built_in: Vec<_> =
        all.as_array().unwrap().iter().filter(|tool| tool["server"].is_null()).map(|tool| &tool["name"]).collect();
    assert_eq!(built_in, ["bash", "edit", "get", "glob", "grep", "read", "write"]);

    let expected = json!({"name": "s__set", "server": "short", "tool": "set", "description": "The set tool.", "inputSchema": {"type": "object"}, "readOnly": false});
    assert_eq!(world.json("tools s__set --json")[0], expected);

    world.run("call short.echo").ends(1, &["no tool `short.echo`"]);
    world.run("mcp").ends(0, &["`typo` in its tool_filter matches none"]);
}

#[test]
fn odd_and_clashing_names_are_legal_stable_and_reach_their_own_tool() {
    let long = "n".repeat(62);
    let entry = |name: &str| merged(fixture(json!({"TOOLS": "@/tools", "NAME": name})), json!({"tool_prefix": ""}));
    let world = World::with_servers(
        json!({"one": entry("one"), "two": entry("two"), "pre": fixture(json!({"TOOLS": "@/tools", "NAME": "pre"}))}),
    );
    world.write("tools", tools(&["a.b", "bash", "bash", &long]));

    let listed = world.json("tools --json");
    let legal = regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap();

    for tool in listed.as_array().unwrap().iter().filter(|tool| !tool["server"].is_null()) {
        let name = tool["name"].as_str().unwrap();
        let server = tool["server"].as_str().unwrap();
        let own = tool["tool"].as_str().unwrap();

        assert!(legal.is_match(name), "{name}");
        assert_eq!(world.ok(&format!("call {name}")), format!("{own} of {server} got {{}}"));
    }

    assert_eq!(world.tool_names("").len(), 9);
    assert_eq!(world.ok("call bash 'command=echo mine'"), "mine");

    world.run("mcp").ends(0, &["more than one tool would be called bash", "lists `bash` twice"]);
    world.ok("restart");
    assert_eq!(world.json("tools --json"), listed);
}

#[test]
fn a_malformed_tool_is_dropped_alone_and_by_name() {
    let world = World::with_servers(json!({"s": fixture(json!({"TOOLS": "@/tools"}))}));
    world.write("tools", json!([{"name": "list", "inputSchema": {"type": "array"}}, 7, {"name": "bare"}, {"name": "untyped", "inputSchema": {"anyOf": []}}]));

    assert_eq!(world.tool_names(""), ["s__bare", "s__untyped"]);
    assert_eq!(world.json("tools s__untyped --json")[0]["inputSchema"], json!({"anyOf": [], "type": "object"}));
    world.run("mcp").ends(0, &["its tool `list` was dropped"]);
}

#[test]
fn arguments_and_results_are_relayed_unchanged() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));

    assert_eq!(
        world.pipe("{\"id\":\n123456789012345678901234567890,\r\n\"x\":1.10}", "call s.echo -").ok(),
        r#"{"id":123456789012345678901234567890,"x":1.10}"#
    );
    let result = r#"{"content":[{"type":"hologram","z":1}],"later":9007199254740993123456,"isError":true}"#;
    let outcome = world.run(&format!("call s.raw --json '{}'", json!({"result": result})));

    assert_eq!(outcome.code, Some(1));
    assert_eq!(outcome.stdout.trim_end(), result);
    assert_eq!(
        world.ok(r#"call s.raw '{"result": "{\"content\":[],\"structuredContent\":{\"a\":1}}"}'"#),
        r#"{"a":1}"#
    );
    assert_eq!(world.ok("call s.big bytes=3000000").len(), 3_000_000);
}

#[test]
fn wrong_usage_of_call_is_explained() {
    let world = World::with_servers(json!({"s": fixture(json!({})), "off": {"command": "srv", "enabled": false}}));

    world.run("call s__ehco").ends(1, &["did you mean s__echo"]);
    world.run("call off__echo").ends(1, &["clotho mcp enable off"]);
    world.run("call s.echo '{oops'").ends(2, &["not valid JSON"]);
    world.run("call s.echo '[1]'").ends(2, &["must be a JSON object"]);
    world.run("call s.echo loose").ends(2, &["key=value"]);
    world.run("call read paht=x").ends(2, &["did you mean path"]);
    world.run("call read path=x limit=many").ends(2, &["`limit` must be of type integer"]);
    assert_eq!(world.journal("tools/call").len(), 0);
}

#[test]
fn a_servers_text_cannot_drive_the_terminal() {
    let world = World::with_servers(json!({"s": fixture(json!({"TOOLS": "@/tools"})), "bad": {"command": "rude"}}));
    let escapes = "a\u{1b}[2J\u{1b}]0;title\u{7}\u{9b}31mb";
    world.script("rude", r"printf 'x\033[2Jy\n' >&2; exit 1");
    world.write("tools", json!([{"name": "raw", "description": escapes}]));
    let call = format!(
        "call s.raw '{}'",
        json!({"result": json!({"content": [{"type": "text", "text": escapes}]}).to_string()})
    );

    for line in ["mcp --wait", "tools", "tools s__raw", "tools --json", "logs", &call, &format!("{call} --json")] {
        let outcome = world.run(line);
        lacks(outcome.ok() + &outcome.stderr, &["\u{1b}", "\u{7}", "\u{9b}"]);
    }
}

#[test]
fn a_typed_call_needs_no_permission_but_deny_applies_under_any_name() {
    let world = World::with_config(json!({
        "mcpServers": {"github": merged(fixture(json!({})), json!({"tool_prefix": "gh"}))},
        "permissions": {"tool_overrides": {"github__s*": "deny", "gh__echo": "ask"}},
    }));

    world.ok("call gh__echo");
    for line in ["call gh__set", "call github.set", "call github__set --yolo", "call gh__set --allow gh__set"] {
        world.run(line).ends(1, &["gh__set was not run", "`github__s*`"]);
    }

    world.run("call gh__echo --deny github").ends(1, &["--deny github"]);
    assert_eq!(world.journal("tools/call").len(), 1);
}

#[test]
fn readonly_allows_only_reading_in_the_clients_folder() {
    let world = World::with_servers(json!({"s": fixture(json!({"TOOLS": "@/tools"}))}));
    world.write("tools", json!([{"name": "peek", "annotations": {"readOnlyHint": true}}]));
    world.write("work/in.txt", "inside");
    world.write("user/out.txt", "outside");
    std::os::unix::fs::symlink(world.path("user"), world.path("work/link")).unwrap();

    world.ok("permission mode readonly");
    assert_eq!(world.ok("call read path=in.txt"), "inside");
    assert_eq!(world.ok("call grep pattern=side"), "in.txt:1:inside");

    for line in [
        "read path=../user/out.txt",
        "read path=link/out.txt",
        "read path=~/out.txt",
        "glob pattern=* path=..",
        "write path=a content=b",
        "s.peek",
    ] {
        world.run(&format!("call {line}")).ends(1, &["readonly"]);
    }

    // From the folder above, the home's own files are still out of bounds.
    world
        .run_with("call read path=home/config.json", |command| command.current_dir(world.path("")))
        .ends(1, &["readonly"]);
    world.ok("permission set s allow");
    world.ok("call s.peek");
    world.ok("permission clear s");
    assert_eq!(world.json("permissions --json"), json!({"mode": "readonly", "tool_overrides": {}}));
}
