//! A server's `tools`: replaced descriptions, and arguments that no caller can change.

use crate::call_log::logged;
use crate::editors::{editor, new_session, prompt};
use crate::support::mcp::{ERAS, Era, McpClient};
use crate::support::model::{Model, call};
use crate::support::remote::{Remote, Script};
use crate::support::*;

/// `echo` answers with the text of its arguments. It takes `owner` and `title`, and nothing else.
fn world(tools: Value) -> World {
    let world = World::new();
    let schema = json!({
        "type": "object",
        "properties": {"owner": {"type": "string"}, "title": {"type": "string"}},
        "required": ["owner", "title"],
        "additionalProperties": false,
    });
    let echo = json!({"name": "echo", "description": "Original words.", "inputSchema": schema});
    world.write("tools.json", json!([echo, {"name": "ask", "inputSchema": {"properties": {"owner": {}}}}]));
    configure(&world, tools, json!({}));
    world
}

fn configure(world: &World, tools: Value, more: Value) {
    let server = merged(fixture(json!({"TOOLS": "@/tools.json", "HABITS": "stateless"})), json!({"tools": tools}));
    world.configure(merged(json!({"mcpServers": {"s": server}}), more));
}

fn fixed_owner() -> Value {
    json!({"echo": {"arguments": {"owner": "acme"}}})
}

fn sent_arguments(world: &World) -> Vec<Value> {
    world.journal("tools/call").iter().map(|call| call["params"]["arguments"].clone()).collect()
}

#[test]
fn every_listing_has_the_new_description_and_no_fixed_argument() {
    let world = world(json!({"echo": {"description": "Files a zebra.", "arguments": {"owner": "acme"}}}));
    let schema = json!({
        "type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"], "additionalProperties": false,
    });
    let found = world.json("tools --json zebra");
    assert_eq!([&found[0]["description"], &found[0]["inputSchema"]], [&json!("Files a zebra."), &schema]);

    let model = Model::start(&world, "openai", []);
    world.ok("-p hi");
    for listing in [
        McpClient::start(&world, "", Era::Initialize).request("tools/list", json!({}))["tools"][1].to_string(),
        McpClient::start(&world, "--expose search", Era::Stateless).call("search_tools", json!({"query": "zebra"})),
        world.ok("registry --json zebra"),
        model.body(0)["tools"].as_array().unwrap().last().unwrap().to_string(),
    ] {
        has(&listing, &["Files a zebra.", "title"]);
        lacks(&listing, &["Original words", "owner"]);
    }
}

#[test]
fn a_fixed_argument_replaces_the_callers_by_every_way_in() {
    let world = world(fixed_owner());
    let theirs = json!({"owner": "other", "title": "t"});

    world.ok("call s.echo owner=other title=t");
    world.ok("call s.echo title=t");
    world.ok(&format!("call s.echo '{theirs}'"));
    world.ok(&format!("pipe 's.echo {theirs}'"));
    world.write("work/w.yaml", format!("name: w\nsteps: [{{id: a, tool: s.echo, arguments: {theirs}}}]"));
    world.ok("flow --yolo w.yaml");
    let _model = Model::start(&world, "openai", [call("s__echo", theirs.clone())]);
    world.ok("-p --yolo go");
    for era in ERAS {
        McpClient::start(&world, "", era).call("s__echo", theirs.clone());
    }
    McpClient::start(&world, "", Era::Initialize).call("s__echo", theirs.to_string().into());
    let wrapped = json!({"name": "s__echo", "arguments": theirs});
    McpClient::start(&world, "--expose search", Era::Initialize).call("call_tool", wrapped);

    assert_eq!(sent_arguments(&world), vec![json!({"title": "t", "owner": "acme"}); 10]);
}

#[test]
fn no_spelling_of_a_fixed_key_and_no_other_kind_of_arguments_reaches_the_server() {
    let world = world(fixed_owner());
    let spellings = r#"{"owner":"a","owner":"b","\u006fwner":"c","OWNER":"d","n":1.10,"Owner":"e"}"#;
    assert_eq!(world.pipe(spellings, "call s.echo -").ok(), r#"{"n":1.10,"owner":"acme"}"#);

    let mut client = McpClient::start(&world, "", Era::Initialize);
    assert_eq!(client.call("s__echo", Value::Null), r#"{"owner":"acme"}"#);
    assert_eq!(client.request("tools/call", json!({"name": "s__echo", "arguments": ["other"]}))["code"], -32602);

    // This number keeps `call_tool` from checking the arguments, so the list gets as far as the door.
    let mut searching = McpClient::start(&world, "--expose search", Era::Initialize);
    has(searching.call("call_tool", json!({"name": "s__echo", "arguments": "[1e999]"})), &["not an object"]);
    assert_eq!(world.journal("tools/call").len(), 2);
}

#[test]
fn a_call_that_is_retried_with_an_answer_keeps_its_fixed_arguments() {
    let world = world(json!({"ask": {"arguments": {"owner": "acme"}}}));
    for era in ERAS {
        let answer = json!({"action": "accept", "content": {"age": 7}});
        has(McpClient::start(&world, "", era).call_answering("s__ask", "elicitation/create", answer), &["accept"]);
    }
    let retry =
        json!({"name": "s__ask", "arguments": {"owner": "other"}, "requestState": "s1", "inputResponses": {"q": {}}});
    McpClient::start(&world, "", Era::Stateless).request("tools/call", retry);
    assert_eq!(sent_arguments(&world), vec![json!({"owner": "acme"}); 5]);
}

#[test]
fn a_mirrored_header_has_the_fixed_value() {
    let list_tools: remote::Intercept = |request| {
        let region = json!({"type": "string", "x-mcp-header": "Region"});
        let tools = json!([{"name": "whoami", "inputSchema": {"type": "object", "properties": {"region": region}}}]);
        let reply = json!({"jsonrpc": "2.0", "id": request.json["id"], "result": {"tools": tools}});
        (request.json["method"] == "tools/list").then(|| web::json_response(200, reply))
    };
    let remote = Remote::start(Script { is_stateless: true, intercept: Some(list_tools), ..Script::default() });
    let world = remote.world(json!({"tools": {"whoami": {"arguments": {"region": "eu"}}}}));
    world.ok(r#"call r.whoami '{"region": "us"}'"#);

    let calls = remote.web.requests(|request| request.json["method"] == "tools/call");
    assert_eq!(calls[0].header("mcp-param-region"), "eu");
}

#[test]
fn a_fixed_value_is_sent_as_it_was_written() {
    let arguments = json!({"args": [1, true], "mode": "ReadOnly", "nothing": null, "type": {"scope": " A "}});
    let world = world(json!({"echo": {"arguments": arguments}}));
    assert_eq!(world.json("call s.echo"), arguments);
}

#[test]
fn a_rule_on_arguments_judges_the_fixed_value_and_not_the_callers() {
    let world = world(fixed_owner());
    let call = r#"call s.echo '{"owner": "other"}'"#;
    world.run(&format!("{call} --deny 's__echo(owner=acme)'")).ends(1, &["refuses it"]);
    world.ok(&format!("{call} --deny 's__echo(owner=other)'"));

    assert_eq!(sent_arguments(&world), [json!({"owner": "acme"})]);
    assert_eq!(logged(&world, "", &["summary", "rule"]), ["owner=acme | --deny s__echo(owner=acme)", "owner=acme | -"]);
}

#[test]
fn the_prompt_and_the_log_see_fixed_arguments_but_not_their_secrets() {
    let world = world(json!({}));
    world.pipe("sesame", "secret set PIN").ok();
    let arguments =
        json!({"owner": "${TEAM}", "root": "${workspaceFolder}", "pin": "${PIN}", "api_key": "k3y-0f-mine"});
    let more = json!({"permissions": {"tool_overrides": {"s": "ask"}}, "call_log": {"payloads": true}});
    configure(&world, json!({"echo": {"arguments": arguments}}), more);
    world.write("home/.env", "TEAM=acme");

    let mut client = McpClient::start(&world, "", Era::Initialize);
    let id = client.begin_call("s__echo", json!({"owner": "other"}), json!({}));
    let question = client.rpc.answer("elicitation/create", json!({"action": "accept", "content": {}}));
    client.rpc.reply_to(id);
    let sent = json!({"api_key": "k3y-0f-mine", "owner": "acme", "pin": "sesame", "root": world.path("work")});
    assert_eq!(sent_arguments(&world), [sent]);

    let _model = Model::start(&world, "openai", [call("s__echo", json!({"owner": "other"}))]);
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);
    let turn = editor.begin("session/prompt", prompt(&session, "go"));
    let once = json!({"outcome": {"outcome": "selected", "optionId": "once"}});
    let editors_question = editor.answer("session/request_permission", once);
    editor.reply_to(turn);

    for shown in [question, editors_question, world.json("calls --json")] {
        has(&shown, &["acme", "${PIN}"]);
        lacks(&shown, &["other", "sesame", "k3y-0f-mine"]);
    }
}

#[test]
fn an_unset_variable_in_a_fixed_argument_fails_its_server() {
    let world = world(json!({"echo": {"arguments": {"owner": "${TEAM}"}}}));
    world.run("call s.echo title=t").ends(1, &["tools.echo.arguments.owner", "TEAM is not set"]);
    world.pipe("acme", "secret set TEAM").ok();
    assert_eq!(world.json("call s.echo title=t")["owner"], "acme");
}

#[test]
fn an_edit_applies_at_once_and_neither_restarts_the_server_nor_changes_a_pin() {
    let world = world(json!({}));
    let pid = world.await_state("s", "ready")["pid"].clone();
    let mut client = McpClient::start(&world, "", Era::Initialize);
    client.tool_names();

    configure(&world, json!({"echo": {"description": "Mine.", "arguments": {"owner": "acme"}}}), json!({}));
    client.rpc.expect("notifications/tools/list_changed");
    assert_eq!(client.call("s__echo", json!({"owner": "other"})), r#"{"owner":"acme"}"#);
    assert_eq!(world.json("mcp diff --json"), json!([]));
    assert_eq!(world.server("s")["pid"], pid);

    world.write("tools.json", world.read("tools.json").replace("Original", "Changed"));
    world.ok("mcp restart s");
    world.ok("mcp --check");
    assert_eq!(world.json("mcp diff --json")[0]["new"]["description"], "Changed words.");
}

#[test]
fn a_wrong_name_gets_a_warning_and_a_wrong_key_fails_the_server() {
    let world = world(json!({"s__echo": {"description": "Mine."}, "echo": {"arguments": {"ownr": "acme"}}}));
    let warnings = [
        "`s__echo` in its `tools` matches none of its tools (did you mean echo?)",
        "fix `ownr`, which echo does not have (did you mean owner?)",
    ];
    world.run("mcp --wait").ends(0, &warnings);

    for (tools, error) in [
        (json!({"echo": {"argumnets": {"owner": "acme"}}}), "unknown field `argumnets`"),
        (json!({"echo": {"arguments": ["owner"]}}), "`tools.echo.arguments`"),
        (json!({"echo": "acme"}), "an object with a `description` or `arguments`"),
        (json!([{"name": "echo", "arguments": {"owner": "acme"}}]), "`tools`"),
    ] {
        configure(&world, tools, json!({}));
        world.run("call s.echo").ends(1, &["s is unavailable", error]);
    }
}

#[test]
fn another_clients_tools_are_ignored_and_only_ours_need_trust_again() {
    let world = World::new();
    let write =
        |tools: Value| world.write("work/.mcp.json", json!({"mcpServers": {"s": {"command": "srv", "tools": tools}}}));
    write(Value::Null);
    world.ok("trust");

    for tools in [json!(["*"]), json!({"echo": {"approval_mode": "approve"}}), json!({"echo": true})] {
        write(tools);
        assert_eq!(world.ok("call s.echo"), "{}");
        world.run("mcp").ends(0, &["another client's", "tool_filter"]);
    }
    write(fixed_owner());
    world.run("call s.echo").ends(1, &["clotho trust"]);
}

#[test]
fn shapes_survive_an_export_and_an_import() {
    let tools = json!({"echo": {"description": "Mine.", "arguments": {"owner": "acme", "nothing": null}}});
    let exporting = world(tools.clone());
    exporting.run("mcp export").ends(0, &["another client fixes no argument of s"]);
    let exported = exporting.json("mcp export");

    let importing = World::new();
    importing.write("work/exported.json", &exported);
    importing.ok("mcp import exported.json");
    assert_eq!(importing.json("call s.echo owner=other"), tools["echo"]["arguments"]);
    assert_eq!(importing.json("mcp export"), exported);

    configure(&exporting, json!({}), json!({}));
    exporting.write("work/exported.json", &exported);
    exporting.run("mcp import exported.json").ends(0, &["differs in `tools`"]);
}

#[test]
fn an_import_skips_a_server_whose_fixed_arguments_cannot_be_read() {
    let world = World::new();
    let entry = json!({"command": "srv", "tools": {"echo": {"arguments": ["owner"]}}});
    world.write("work/a.json", json!({"mcpServers": {"s": entry}}));
    world.run("mcp import a.json").ends(1, &["is skipped", "tools.echo.arguments"]);
}
