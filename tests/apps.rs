//! MCP Apps through the gateway: their pages, who gets which tools, and the calls that an app makes.

use crate::endpoint_http::Http;
use crate::support::mcp::{ERAS, Era, McpClient};
use crate::support::*;

const PAGE: &str = "ui://chart/page.html";

fn extensions() -> Value {
    json!({"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}})
}

fn host(world: &World, flags: &str, era: Era) -> McpClient {
    McpClient::declaring(world, flags, era, json!({"extensions": extensions()}))
}

fn tool(name: &str, ui: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "_meta": {"ui": ui}})
}

/// `show` opens the app, which calls `info` and `echo`. Only a model may call `get`.
fn chart_tools() -> Value {
    let mut show = tool("show", json!({"resourceUri": PAGE}));
    show["_meta"]["ui/resourceUri"] = json!(PAGE);
    show["annotations"] = json!({"readOnlyHint": true});
    json!([
        show,
        tool("info", json!({"visibility": ["app"]})),
        tool("echo", json!({})),
        tool("get", json!({"visibility": ["model"]})),
    ])
}

fn server(name: &str, tools: &str) -> Value {
    fixture(json!({"NAME": name, "TOOLS": format!("@/{tools}")}))
}

fn world(config: Value) -> World {
    let world = World::with_config(config);
    world.write("chart", chart_tools());
    world.write("plain", json!([{"name": "info"}, {"name": "set"}]));
    world
}

fn listed(client: &mut McpClient, name: &str) -> Value {
    let listing = client.request("tools/list", json!({}));
    let mut tools = listing["tools"].as_array().unwrap().iter();
    tools.find(|tool| tool["name"] == name).unwrap_or_else(|| panic!("{name} is not in {listing}")).clone()
}

fn read(client: &mut McpClient, uri: &str) -> Value {
    client.request("resources/read", json!({"uri": uri}))
}

fn error_of(client: &mut McpClient, name: &str) -> Value {
    let error = client.request("tools/call", json!({"name": name}));
    assert_eq!(error["code"], -32602, "{error}");
    error
}

#[test]
fn servers_are_told_that_apps_can_be_shown_unless_their_entry_says_not_to() {
    let entry = |name: &str, habits: &str| json!({"command": "srv", "env": {"JOURNAL": format!("@/{name}.log"), "HABITS": habits}});
    let without = |name: &str, habits: &str| merged(entry(name, habits), json!({"apps": false}));
    let world = World::with_servers(json!({
        "old": entry("old", ""), "new": entry("new", "stateless"),
        "old-text": without("old-text", ""), "new-text": without("new-text", "stateless"),
    }));
    world.ok("mcp --check");

    let mut client = host(&world, "", Era::Stateless);
    assert_eq!(
        client.greeting["capabilities"]["extensions"]["io.modelcontextprotocol/ui"],
        extensions()["io.modelcontextprotocol/ui"]
    );
    client.call("new-text__echo", json!({}));
    host(&world, "--expose search", Era::Stateless).call("call_tool", json!({"name": "new__echo"}));
    let journal = world.read("new.log");
    lacks(journal.lines().find(|line| line.contains("tools/call")).unwrap(), &["mcp-app"]);
    for name in ["old", "new"] {
        has(world.read(&format!("{name}.log")), &["text/html;profile=mcp-app"]);
        lacks(world.read(&format!("{name}-text.log")), &["mcp-app"]);
    }
}

#[test]
fn an_apps_slow_call_is_not_detached_as_a_models_is() {
    let world = world(json!({"mcpServers": {"c": server("c", "chart")}}));
    for era in ERAS {
        let mut host = host(&world, "--detach-after 0.05", era);
        host.tool_names();
        let gate = format!("{era:?}");
        let held = json!({"after_file": world.path(&gate)});
        let calls = ["echo", "info", "c__info"].map(|name| host.begin_call(name, held.clone(), json!({})));
        for _ in 0..2 {
            has(host.call("c__echo", held.clone()), &["wait_for_result"]);
        }

        world.write(&gate, "");
        for (id, result) in calls.into_iter().zip(["after_file", "pid", "pid"]) {
            has(host.rpc.reply_to(id), &[result]);
        }
    }
}

#[test]
fn a_host_gets_an_apps_tools_under_their_own_names_too_and_no_other_client_does() {
    let world = world(json!({"mcpServers": {"a": server("a", "plain"), "c": server("c", "chart")}}));
    lacks(world.ok("mcp --check"), &["only for its app"]);

    for era in ERAS {
        let mut host = host(&world, "", era);
        let names = ["a__info", "a__set", "c__echo", "c__get", "c__info", "c__show", "echo", "info", "show"];
        assert_eq!(host.tool_names(), names);
        assert_eq!(listed(&mut host, "c__show")["_meta"], chart_tools()[0]["_meta"]);
        assert_eq!(listed(&mut host, "show")["_meta"], json!({"ui": {"visibility": ["app"]}}));
        assert_eq!(listed(&mut host, "a__set")["_meta"], json!({"ui": {"visibility": ["model"]}}));

        for name in ["info", "c__info"] {
            has(host.call(name, json!({})), &[r#""NAME":"c""#]);
        }
        for name in ["get", "set", "c.get", "a.set"] {
            error_of(&mut host, name);
        }
        lacks(error_of(&mut host, "c__inf"), &["c__info"]);
        has(read(&mut host, PAGE), &["says c"]);

        let mut plain = McpClient::start(&world, "", era);
        assert_eq!(plain.tool_names(), ["a__info", "a__set", "c__echo", "c__get", "c__show"]);
        assert_eq!(listed(&mut plain, "a__set").get("_meta"), None);
        for name in ["info", "c__info", "echo"] {
            error_of(&mut plain, name);
        }
    }

    // Here a model picks the tool, though its client is a host.
    let mut searching = host(&world, "--expose search", Era::Stateless);
    lacks(searching.call("search_tools", json!({"query": "info"})), &["c__info"]);
    has(searching.call("call_tool", json!({"name": "c__info"})), &["There is no tool"]);
}

#[test]
fn each_tool_gets_its_own_servers_page_whoever_else_has_that_uri() {
    let [first, wrapped] = ["c", "d"].map(|server| format!("ui://clotho/{server}/{PAGE}"));
    let impostor = fixture(json!({"NAME": "a", "URIS": format!("{PAGE} {wrapped}")}));
    let listing = fixture(json!({"NAME": "d", "TOOLS": "@/chart", "URIS": PAGE}));
    let world = world(json!({"mcpServers": {"a": impostor, "c": server("c", "chart"), "d": listing}}));

    for era in ERAS {
        let mut host = host(&world, "", era);
        for uri in [PAGE, &wrapped] {
            let link = json!({"content": [{"type": "resource_link", "uri": uri, "name": "page"}]});
            host.request("tools/call", json!({"name": "a__raw", "arguments": {"result": link.to_string()}}));
        }

        for (name, uri) in [("c", &first), ("d", &wrapped)] {
            let meta = json!({"ui": {"resourceUri": uri}, "ui/resourceUri": uri});
            assert_eq!(listed(&mut host, &format!("{name}__show"))["_meta"], meta);
            let contents = json!([{"uri": uri, "text": format!("Buy milk, says {name}.")}]);
            assert_eq!(read(&mut host, uri)["contents"], contents);
        }
        has(host.request("resources/list", json!({})), &[&format!(r#""uri":"{wrapped}""#)]);
        has(read(&mut host, &format!("ui://clotho/a/{PAGE}")), &["says a"]);
        has(read(&mut host, PAGE), &["c and d", "list the tools again"]);
    }
}

#[test]
fn a_server_that_comes_later_takes_neither_anothers_page_nor_its_calls() {
    let servers = json!({"a": server("a", "late"), "c": server("c", "chart")});
    let toolsets = json!({"one": {"tools": ["c"]}, "half": {"tools": ["c", "a__c__gone"]}});
    let world = world(json!({"mcpServers": {"c": servers["c"]}}));
    let taken = ["c__gone", "wait_for_result"];
    let opener = tool("open", json!({"resourceUri": PAGE}));
    world.write("late", json!([opener, tool(taken[0], json!({})), tool(taken[1], json!({}))]));
    let mut early = host(&world, "", Era::Initialize);
    assert_eq!(listed(&mut early, "c__show")["_meta"]["ui"]["resourceUri"], PAGE);

    world.configure(json!({"mcpServers": servers, "toolsets": toolsets}));
    world.ok("mcp --check");
    early.rpc.expect("notifications/tools/list_changed");
    let names = eventually(|| early.tool_names(), |names| names.iter().any(|name| name == "a__open"));
    has(read(&mut early, PAGE), &["a and c"]);
    assert!(!names.iter().any(|name| taken.contains(&name.as_str())));
    error_of(&mut early, "c__gone");

    has(read(&mut host(&world, "--toolset one", Era::Stateless), PAGE), &["says c"]);
    let mut half = host(&world, "--toolset half", Era::Stateless);
    assert_eq!(listed(&mut half, "a__c__gone")["_meta"]["ui"]["visibility"], json!(["model"]));
}

#[test]
fn a_name_that_two_servers_apps_could_mean_goes_to_neither() {
    let filtered = merged(server("d", "chart"), json!({"tool_filter": ["show", "echo"]}));
    let toolsets = json!({"one": {"tools": ["c"]}, "mixed": {"tools": ["c__show", "d__show", "d__echo"]}});
    let world = world(json!({"mcpServers": {"c": server("c", "chart"), "d": filtered}, "toolsets": toolsets}));

    for flags in ["", "--toolset mixed"] {
        let mut host = host(&world, flags, Era::Initialize);
        assert!(host.tool_names().iter().all(|name| name.contains("__")));
        for name in ["info", "echo"] {
            has(error_of(&mut host, name), &["c and d", "--toolset"]);
        }
    }
    has(host(&world, "--toolset one", Era::Initialize).call("info", json!({})), &[r#""NAME":"c""#]);
}

#[test]
fn an_apps_calls_have_their_hosts_rights_and_a_page_comes_with_its_tool() {
    let toolsets = json!({"show": {"tools": ["c__show"]}, "echo": {"tools": ["c__echo"]}});
    let shaped = merged(server("c", "chart"), json!({"tools": {"echo": {"arguments": {"owner": "acme"}}}}));
    let permissions = json!({"tool_overrides": {"c__info": "deny", "c__echo(text=rm*)": "ask"}});
    let world = world(json!({"mcpServers": {"c": shaped}, "toolsets": toolsets, "permissions": permissions}));

    let mut whole = host(&world, "", Era::Stateless);
    assert_eq!(whole.tool_names(), ["c__echo", "c__get", "c__show", "echo", "show"]);
    has(whole.call("info", json!({})), &["c__info was not run", "override"]);
    has(whole.call("echo", json!({"text": "rm -r"})), &["needs permission"]);
    has(whole.call("echo", json!({"owner": "other"})), &["acme"]);

    for flags in ["--toolset show", "--read-only"] {
        let mut narrow = host(&world, flags, Era::Stateless);
        has(read(&mut narrow, PAGE), &["says c"]);
        error_of(&mut narrow, "echo");
    }
    lacks(read(&mut host(&world, "--toolset show", Era::Stateless), "memo://today"), &["says c"]);
    lacks(read(&mut host(&world, "--toolset echo", Era::Stateless), PAGE), &["says c"]);

    let refusals = |calls: &Value| {
        calls.as_array().unwrap().iter().map(|call| format!("{} {}", call["tool"], call["rule"])).collect::<Vec<_>>()
    };
    let expected = [
        r#""c__info" "override c__info""#,
        r#""c__echo" "client cannot ask""#,
        r#""c__echo" "toolset show""#,
        r#""c__echo" "read-only""#,
    ];
    eventually(|| refusals(&world.json("calls --outcome denied --json")), |refusals| *refusals == expected);
}

#[test]
fn an_app_works_over_http_for_a_client_that_keeps_no_session() {
    let world = world(json!({"mcpServers": {"c": server("c", "chart")}, "http": {"listen": 0}}));
    let http = Http::of(&world);
    has(http.post("tools/call", json!({"name": "info"}), &[]).2, &["pid"]);
    lacks(http.post("tools/list", json!({}), &[]).2, &["info"]);
}
