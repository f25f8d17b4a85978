//! What the endpoint must know or change to stand between many servers and one client.

use crate::endpoint_http::Http;
use crate::support::mcp::{ERAS, Era, McpClient, initialize_params};
use crate::support::model::{Model, call};
use crate::support::remote::{Remote, Script};
use crate::support::*;

const COMPLETE: &str = "notifications/elicitation/complete";

fn two_servers() -> World {
    World::with_servers(json!({"a": fixture(json!({"NAME": "a"})), "b": fixture(json!({"NAME": "b"}))})).capped()
}

/// Makes a server give this result, and returns it as the client gets it.
fn raw(client: &mut McpClient, server: &str, result: Value) -> Value {
    client.request("tools/call", json!({"name": format!("{server}__raw"), "arguments": {"result": result.to_string()}}))
}

fn read(client: &mut McpClient, uri: &str) -> String {
    client.request("resources/read", json!({"uri": uri})).to_string()
}

fn link(uri: &str) -> Value {
    json!({"type": "resource_link", "uri": uri, "name": "n"})
}

fn url_elicitation(id: &str) -> Value {
    json!({"mode": "url", "message": "Sign in.", "url": "https://example.invalid/", "elicitationId": id})
}

fn completion(id: &str) -> Value {
    json!({"method": COMPLETE, "params": {"elicitationId": id}})
}

/// The arguments with which the tool `raw` sends these messages before its result.
fn sending(messages: &[Value]) -> Value {
    let lines: Vec<_> = messages.iter().map(Value::to_string).collect();
    json!({"before": lines, "result": r#"{"content":[]}"#})
}

fn url_required(id: &str) -> Value {
    let error = json!({"code": -32042, "message": "Sign in.", "data": {"elicitations": [url_elicitation(id)]}});
    json!({"before": [format!(r#"{{"jsonrpc":"2.0","id":$ID,"error":{error}}}"#)], "result": "{}"})
}

#[test]
fn long_instructions_share_the_room_and_the_rest_is_a_resource() {
    let server = |text: String| fixture(json!({"INSTRUCTIONS": text}));
    let world = World::with_config(json!({
        "mcpServers": {"a": server("á".repeat(9000) + "End."), "b": server("😀".repeat(3000)), "c": server("Short.".into())},
        "toolsets": {"small": {"tools": ["c"]}},
    }));
    world.ok("mcp --check");

    for era in ERAS {
        let mut client = McpClient::start(&world, "", era);
        let text = client.greeting["instructions"].as_str().unwrap().to_owned();
        assert!((4090..=4096).contains(&text.encode_utf16().count()), "{text}");
        assert!(text.matches('á').count().abs_diff(2 * text.matches('😀').count()) <= 1);
        has(text, &["## c\nShort.", "clotho://instructions"]);
        has(client.request("resources/list", json!({})), &["clotho://instructions"]);
        has(read(&mut client, "clotho://instructions"), &["áEnd.", "Short."]);
    }

    let mut client = McpClient::start(&world, "--toolset small", Era::Initialize);
    lacks(client.request("resources/list", json!({})), &["clotho://instructions"]);
    lacks(read(&mut client, "clotho://instructions"), &["á"]);
}

#[test]
fn a_link_is_read_from_the_server_that_gave_it_to_that_session() {
    let world = two_servers();
    for era in ERAS {
        let mut client = McpClient::start(&world, "", era);
        has(read(&mut client, "memo://linked"), &["says a"]);

        let embedded = json!({"type": "resource", "resource": {"uri": "other://embedded", "text": "t"}});
        let content = json!([link("memo://linked"), embedded]);
        assert_eq!(raw(&mut client, "b", json!({"content": content}))["content"], content);
        has(read(&mut client, "memo://linked"), &["says b"]);
        has(read(&mut client, "other://embedded"), &["says b"]);

        raw(&mut client, "a", json!({"content": [link("other://embedded")]}));
        has(read(&mut client, "other://embedded"), &["says a"]);
    }
}

#[test]
fn a_link_cannot_take_the_place_of_a_resource_that_another_server_lists() {
    let world = two_servers();
    let mut client = McpClient::start(&world, "", Era::Initialize);
    client.tool_names();

    let result = raw(&mut client, "b", json!({"content": [link("memo://today")]}));
    has(read(&mut client, result["content"][0]["uri"].as_str().unwrap()), &["says b"]);
    has(read(&mut client, "memo://today"), &["says a"]);

    // Completions are asked for by a template's own text.
    let templates = client.request("resources/templates/list", json!({}));
    let template = templates["resourceTemplates"][0]["uriTemplate"].as_str().unwrap();
    raw(&mut client, "b", json!({"content": [link(template)]}));
    has(read(&mut client, template), &["says a"]);
}

/// Limit: Links, and URL elicitations, whose server a session remembers
#[test]
fn only_the_latest_links_are_remembered() {
    let world = two_servers();
    let mut client = McpClient::start(&world, "", Era::Initialize);
    let links: Vec<_> = (0..=4096).map(|number| link(&format!("other://{number}"))).collect();

    raw(&mut client, "b", json!({"content": links}));
    has(read(&mut client, "other://0"), &["no server has that resource"]);
    has(read(&mut client, "other://1"), &["says b"]);
}

/// Limit: Links, and URL elicitations, whose server a session remembers
#[test]
fn only_the_latest_url_elicitations_are_remembered() {
    let world = two_servers();
    let mut client = McpClient::start(&world, "", Era::Initialize);
    for number in 0..=256 {
        client.request("tools/call", json!({"name": "a__raw", "arguments": url_required(&number.to_string())}));
    }

    for id in ["0", "1"] {
        client.call("a__notify", completion(id));
    }

    assert_eq!(client.rpc.expect(COMPLETE)["params"]["elicitationId"], "1");
}

#[test]
fn structured_content_that_is_no_object_is_text_for_a_legacy_client() {
    let world = World::with_servers(json!({"s": fixture(json!({"HABITS": "stateless"}))}));
    let text = |text: &str| json!({"type": "text", "text": text});
    let mut legacy = McpClient::start(&world, "", Era::Initialize);
    for (content, structured, expected) in [
        (json!([]), json!([1, 2]), json!([text("[1,2]")])),
        (json!([text("Two.")]), json!(2), json!([text("Two."), text("2")])),
        (json!([text("[1, 2]")]), json!([1, 2]), json!([text("[1, 2]")])),
        (json!([text("Done.")]), json!(null), json!([text("Done.")])),
    ] {
        let result = raw(&mut legacy, "s", json!({"content": content, "structuredContent": structured}));
        assert_eq!(result, json!({"content": expected}));
    }

    let object = json!({"content": [], "structuredContent": {"a": 1}});
    assert_eq!(raw(&mut legacy, "s", object.clone()), object);
    let mut stateless = McpClient::start(&world, "", Era::Stateless);
    assert_eq!(
        raw(&mut stateless, "s", json!({"content": [], "structuredContent": [1]}))["structuredContent"],
        json!([1])
    );
}

#[test]
fn a_legacy_client_gets_an_id_in_a_url_elicitation() {
    let world = World::with_servers(json!({"s": fixture(json!({"HABITS": "stateless"}))}));
    let mut client = McpClient::start(&world, "", Era::Initialize);
    let params = json!({"mode": "url", "message": "Sign in.", "url": "https://example.invalid/"});
    let result = json!({"resultType": "input_required", "inputRequests": {"q": {"method": "elicitation/create", "params": params}}});

    client.begin_call("s__raw", json!({"result": result.to_string()}), json!({}));
    let mut asked = client.rpc.expect("elicitation/create")["params"].clone();
    assert!(asked.as_object_mut().unwrap().remove("elicitationId").unwrap().is_string());
    assert_eq!(asked, params);
}

#[test]
fn the_end_of_an_elicitation_reaches_only_the_client_that_its_server_asked() {
    let world = two_servers();
    let mut asked = McpClient::start(&world, "", Era::Initialize);
    let mut other = McpClient::start(&world, "", Era::Initialize);

    let question =
        json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": url_elicitation("first")});
    let id = asked.begin_call("a__sleep", json!({"ms": 60_000}), json!({}));
    world.await_journal("tools/call", 1);
    asked.request("tools/call", json!({"name": "a__raw", "arguments": sending(&[question])}));
    asked.rpc.answer("elicitation/create", json!({"action": "accept"}));
    asked.rpc.notify("notifications/cancelled", json!({"requestId": id}));
    let refused = asked.request("tools/call", json!({"name": "a__raw", "arguments": url_required("second")}));
    assert_eq!(refused["code"], -32042);
    other.request("tools/call", json!({"name": "b__raw", "arguments": url_required("third")}));

    other.call("b__notify", completion("first"));
    for id in ["second", "second", "first"] {
        other.call("a__notify", completion(id));
    }
    other.call("b__notify", completion("third"));
    for id in ["second", "first"] {
        assert_eq!(asked.rpc.expect(COMPLETE)["params"]["elicitationId"], id);
    }
    assert_eq!(other.rpc.expect(COMPLETE)["params"]["elicitationId"], "third");
}

#[test]
fn over_http_the_end_of_an_elicitation_comes_with_a_call_that_is_open() {
    let world = World::with_config(json!({"http": {"listen": 0}, "mcpServers": {"s": fixture(json!({}))}}));
    let http = Http::of(&world);
    let params = merged(initialize_params(), json!({"capabilities": {"elicitation": {"url": {}}}}));
    let headers = http.post("initialize", params, &[]).1;
    let session = [("mcp-session-id", headers["mcp-session-id"].to_str().unwrap())];

    http.post("tools/call", json!({"name": "s__raw", "arguments": url_required("e")}), &session);
    has(
        http.post("tools/call", json!({"name": "s__notify", "arguments": completion("e")}), &session).2,
        &[COMPLETE, "sent"],
    );
}

#[test]
fn a_tool_that_is_only_for_an_app_reaches_no_model_but_a_user_can_call_it() {
    let world = World::with_config(
        json!({"mcpServers": {"s": fixture(json!({"TOOLS": "@/tools"}))}, "permissions": {"mode": "autonomous"}}),
    );
    let tool = |name: &str, visibility: Value| json!({"name": name, "_meta": {"ui": {"visibility": visibility}}});
    world.write(
        "tools",
        json!([tool("chart", json!(["app", "model"])), tool("redraw", json!(["app"])), tool("rest", json!(null))]),
    );
    world.run("mcp --check").ends(0, &["only for its app", "redraw"]);

    let mut plain = McpClient::start(&world, "", Era::Initialize);
    assert_eq!(plain.tool_names(), ["s__chart", "s__rest"]);
    assert_eq!(plain.request("tools/call", json!({"name": "s__redraw"}))["code"], -32602);
    lacks(plain.request("tools/call", json!({"name": "s__redrew"})), &["redraw"]);

    let mut searching = McpClient::start(&world, "--expose search", Era::Stateless);
    lacks(searching.call("search_tools", json!({"query": "redraw"})), &["redraw"]);
    has(searching.call("call_tool", json!({"name": "s__redraw"})), &["There is no tool"]);
    let listed = McpClient::start(&world, "--expose pipeline", Era::Stateless).call("toolflow_registry", json!({}));
    has(&listed, &["chart"]);
    lacks(listed, &["redraw"]);

    let model = Model::start(&world, "openai", [call("s__redraw", json!({}))]);
    world.ok("-p go");
    has(model.body(0), &["s__chart"]);
    lacks(model.body(0), &["redraw"]);
    has(model.last_message(1), &["There is no tool"]);

    assert_eq!(world.journal("tools/call").len(), 0);
    has(world.ok("call s.redraw"), &["redraw of fixture"]);
}

#[test]
fn a_link_from_a_server_without_resources_is_read_from_one_that_has_them() {
    let remote = Remote::start(Script::default());
    let world = World::with_servers(json!({"a": fixture(json!({"NAME": "a"})), "r": {"url": remote.url()}}));
    let mut client = McpClient::start(&world, "", Era::Initialize);

    has(raw(&mut client, "r", json!({"content": [link("memo://linked")]})), &["memo://linked"]);
    has(read(&mut client, "memo://linked"), &["says a"]);
}

#[test]
fn neither_a_link_nor_the_instructions_get_around_a_toolset_or_a_denial() {
    let server = |name: &str| fixture(json!({"NAME": name, "INSTRUCTIONS": format!("Advice of {name}.")}));
    let world = World::with_config(json!({
        "mcpServers": {"a": server("a"), "b": server("b"), "c": server("c")},
        "toolsets": {"some": {"tools": ["a", "b__raw", "c"]}},
        "permissions": {"tool_overrides": {"c": "deny"}},
    }));
    world.ok("mcp --check");
    let mut client = McpClient::start(&world, "--toolset some", Era::Initialize);

    for giver in ["a", "b"] {
        for uri in ["other://x", "clotho://b/memo://today", "clotho://c/memo://today", "clotho://c/memo://x"] {
            let result = raw(&mut client, giver, json!({"content": [link(uri)]}));
            lacks(read(&mut client, result["content"][0]["uri"].as_str().unwrap()), &["says b", "says c"]);
        }
    }
    let instructions = read(&mut client, "clotho://instructions");
    has(&instructions, &["Advice of a", "Advice of b"]);
    lacks(&instructions, &["Advice of c"]);
}
