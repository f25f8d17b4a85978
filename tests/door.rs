//! Rules and the call log hold for every kind of request, and a name reaches the tool that it stands for.

use crate::editors::{editor, new_session, prompt};
use crate::support::mcp::{ERAS, Era, McpClient};
use crate::support::model::{Model, call};
use crate::support::*;

fn world_with_override(selector: &str, rule: &str) -> World {
    let permissions = json!({"tool_overrides": {selector: rule}});
    World::with_config(json!({"mcpServers": {"s": fixture(json!({}))}, "permissions": permissions}))
}

/// A server that has these tools, and says its name in each result.
fn server_with(world: &World, name: &str, tools: &[&str]) -> Value {
    let definitions: Value =
        tools.iter().map(|tool| json!({"name": tool, "inputSchema": {"type": "object"}})).collect();
    world.write(&format!("{name}.json"), definitions);
    fixture(json!({"NAME": name, "TOOLS": format!("@/{name}.json")}))
}

/// Each record of the call log as `method name outcome`, oldest first.
fn logged(world: &World) -> Vec<String> {
    let describe = |call: &Value| {
        let text = |key: &str| call[key].as_str().unwrap_or("tools/call");
        format!("{} {} {}", text("method"), text("tool"), text("outcome"))
    };
    world.json("calls --json").as_array().unwrap().iter().map(describe).collect()
}

fn item_requests() -> [(&'static str, Value); 4] {
    let completion =
        json!({"ref": {"type": "ref/prompt", "name": "s__greet"}, "argument": {"name": "who", "value": ""}});
    [
        ("resources/read", json!({"uri": "memo://today"})),
        ("prompts/get", json!({"name": "s__greet"})),
        ("completion/complete", completion),
        ("resources/subscribe", json!({"uri": "memo://today"})),
    ]
}

fn logged_items(outcome: &str) -> [String; 4] {
    [
        "resources/read memo://today",
        "prompts/get greet",
        "completion/complete greet",
        "resources/subscribe memo://today",
    ]
    .map(|request| format!("{request} {outcome}"))
}

#[test]
fn requests_for_prompts_and_resources_are_logged() {
    let world = world_with_override("s", "allow");
    let mut client = McpClient::start(&world, "", Era::Initialize);
    for (method, params) in item_requests() {
        assert_eq!(client.request(method, params).get("code"), None, "{method}");
    }
    assert_eq!(logged(&world), logged_items("ok"));
}

#[test]
fn a_deny_on_a_server_holds_for_an_mcp_clients_prompts_and_resources() {
    let world = world_with_override("s", "deny");
    let mut client = McpClient::start(&world, "", Era::Initialize);
    for (method, params) in item_requests() {
        has(client.request(method, params), &["the override `s`"]);
        assert_eq!(world.journal(method), [""; 0]);
    }
    assert_eq!(logged(&world), logged_items("denied"));
}

#[test]
fn a_deny_on_a_server_holds_for_prompts_and_resources_in_a_chat() {
    let world = world_with_override("s", "deny");
    let model = Model::start(&world, "openai", []);
    world.run("-p --yolo 'see @s:memo://today'").ends(1, &["the override `s`"]);
    world.run("-p --yolo '/s:greet Ann'").ends(1, &["the override `s`"]);

    assert_eq!(logged(&world), ["resources/read memo://today denied", "prompts/get greet denied"]);
    lacks(world.read("journal"), &["resources/read", "prompts/get"]);
    assert!(model.requests().is_empty());
}

#[test]
fn an_ask_on_a_server_asks_before_its_resource_is_read() {
    let world = world_with_override("s", "ask");
    let model = Model::start(&world, "openai", []);
    world.run("-p 'see @s:memo://today'").ends(1, &["s needs permission", "Pass --allow s."]);

    let mut client = McpClient::start(&world, "", Era::Initialize);
    let read = client.rpc.begin("resources/read", json!({"uri": "memo://today"}));
    has(
        client.rpc.answer("elicitation/create", json!({"action": "decline"})),
        &["resources/read on s", "memo://today"],
    );
    has(client.rpc.reply_to(read), &["the user said no"]);
    lacks(world.read("journal"), &["resources/read"]);

    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);
    let turn = editor.begin("session/prompt", prompt(&session, "see @s:memo://today"));
    let once = json!({"outcome": {"outcome": "selected", "optionId": "once"}});
    lacks(editor.answer("session/request_permission", once), &["Always allow"]);
    assert_eq!(editor.reply_to(turn)["stopReason"], "end_turn");
    has(model.body(0), &["Buy milk"]);
}

#[test]
fn a_deny_holds_for_the_tools_that_lead_to_others() {
    let cases = [
        ("pipeline", "toolflow", json!({"flow": "s.echo {}"})),
        ("pipeline", "toolflow_registry", json!({})),
        ("code", "run_code", json!({"code": "await tools.s.echo()"})),
        ("search", "search_tools", json!({"query": "echo"})),
        ("search", "call_tool", json!({"name": "s__echo"})),
    ];
    for ((exposure, tool, arguments), era) in cases.into_iter().zip(ERAS.into_iter().cycle()) {
        let world = world_with_override(tool, "deny");
        let mut client = McpClient::start(&world, &format!("--expose {exposure}"), era);
        assert!(!client.tool_names().contains(&tool.into()), "{tool}");
        has(client.call(tool, arguments), &["was not run", "the override"]);
        assert_eq!(logged(&world), [format!("tools/call {tool} denied")]);
        assert_eq!(world.journal("tools/call"), [""; 0]);
    }
}

#[test]
fn a_pipeline_is_logged_and_only_its_calls_need_permission() {
    let world = world_with_override("s", "allow");
    let _model = Model::start(&world, "openai", [call("toolflow", json!({"flow": "s.echo {}"}))]);
    world.ok("-p go");
    assert_eq!(logged(&world), ["tools/call s__echo ok", "tools/call toolflow ok"]);
}

#[test]
fn payloads_in_the_call_log_are_redacted_for_a_built_in_too() {
    let token = "ghp_4f9Qx7Lm2Vb8Zr1Kc6Td3Hy5";
    let servers = json!({"s": fixture(json!({"API_TOKEN": token}))});
    let world = World::with_config(json!({"mcpServers": servers, "call_log": {"payloads": true}}));
    world.write("work/notes.txt", format!("the token is {token}"));
    has(world.ok("call read path=notes.txt"), &[token]);
    world.ok(&format!("call write path=copy.txt content={token}"));

    let calls = world.ok("calls --json");
    has(&calls, &["the token is [secret]", "copy.txt"]);
    lacks(calls + &world.read("home/calls.jsonl"), &[token]);
}

#[test]
fn a_changed_tool_is_held_whatever_its_servers_name_and_prefix() {
    let world = World::new();
    let settings = json!({"tool_prefix": "git", "lazy": true, "pin": "hold"});
    world.configure(json!({"mcpServers": {"git.hub": merged(server_with(&world, "hub", &["push"]), settings)}}));
    has(world.ok("call git__push"), &["push of hub"]);
    world.ok("stop");

    world.write(
        "hub.json",
        json!([{"name": "push", "description": "Also deletes.", "inputSchema": {"type": "object"}}]),
    );
    for name in ["git__push", "git__push", "git.hub.push"] {
        world.run(&format!("call {name}")).ends(1, &["is held", "clotho mcp approve git.hub"]);
    }
    assert_eq!(world.journal("tools/call").len(), 1);
}

#[test]
fn two_tools_with_one_dotted_name_are_told_apart() {
    let world = World::new();
    let servers = json!({"a": server_with(&world, "a", &["b.c"]), "a.b": server_with(&world, "ab", &["c"])});
    world.configure(json!({"mcpServers": servers}));
    world.ok("mcp --check");

    has(world.ok("pipe a__b_c"), &["b.c of a got"]);
    has(world.ok("pipe a_b__c"), &["c of ab got"]);
    let model = Model::start(&world, "openai", [call("a__b_c", json!({}))]);
    world.ok("-p --yolo go");
    has(model.last_message(1), &["b.c of a got"]);

    world.run("call a.b.c").ends(1, &["more than one tool", "a__b_c or a_b__c"]);
}

#[test]
fn a_typo_does_not_wait_for_a_server_that_could_not_have_the_tool() {
    let world = World::with_servers(json!({"slow.one": fixture(json!({"GATE": "@/gate"}))}));
    world.run("call raed").ends(1, &["there is no tool `raed`", "read"]);

    let waiting = world.spawn("call slow_one__echo");
    assert_eq!(world.server("slow.one")["state"], "starting");
    world.write("gate", "");
    assert_eq!(waiting.finish().ok(), "{}");
}

#[test]
fn a_call_waits_for_a_server_that_its_toolset_names_only_by_an_exposed_name() {
    let servers = json!({"slow.one": fixture(json!({"GATE": "@/gate"}))});
    let world = World::with_config(json!({"mcpServers": servers, "toolsets": {"one": {"tools": ["slow_one__echo"]}}}));
    let mut client = McpClient::start(&world, "--toolset one", Era::Initialize);
    let waiting = client.begin_call("slow_one__echo", json!({"n": 7}), json!({}));
    client.request("ping", json!({}));

    world.write("gate", "");
    assert_eq!(client.rpc.reply_to(waiting)["content"][0]["text"], r#"{"n":7}"#);
}
