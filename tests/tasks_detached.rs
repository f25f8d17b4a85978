//! `detach_after` and `wait_for_result`.

use regex::Regex;

use crate::endpoint_http::Http;
use crate::support::mcp::{ERAS, Era, McpClient, initialize_params};
use crate::support::*;
use crate::tasks_of_servers::{outcomes, servers};

/// The arguments for `wait_for_result` that a reply names.
#[track_caller]
pub(crate) fn handle_in(reply: impl ToString) -> Value {
    let text = reply.to_string();
    has(&text, &["Do not call", "wait_for_result"]);
    json!({"id": Regex::new("[0-9a-f]{32}").unwrap().find(&text).unwrap().as_str()})
}

pub(crate) fn await_result(client: &mut McpClient, handle: &Value) -> String {
    eventually(|| client.call("wait_for_result", handle.clone()), |text| !text.contains("still running"))
}

#[test]
fn a_slow_call_runs_once_and_its_result_can_be_fetched_twice_whatever_is_exposed() {
    for era in ERAS {
        let world = World::with_config(json!({"mcp": {"detach_after": 0.1}, "mcpServers": servers(json!({}))}));
        let held = |file| json!({"after_file": world.path(file)});
        let flow = format!("s__echo after_file={}", world.path("pipeline").display());
        for (mode, tool, arguments) in [
            ("all", "s__echo", held("all")),
            ("search", "call_tool", json!({"name": "s__echo", "arguments": held("search")})),
            ("pipeline", "toolflow", json!({"flow": flow})),
            ("code", "run_code", json!({"code": format!("return await tools.s.echo({})", held("code"))})),
        ] {
            let mut client = McpClient::start(&world, &format!("--expose {mode}"), era);
            assert_eq!(client.tool_names().last().unwrap(), "wait_for_result");
            let handle = handle_in(client.call(tool, arguments));
            has(client.call("wait_for_result", handle.clone()), &["still running", "Do not repeat"]);

            has(client.call("wait_for_result", json!({"task_id": handle["id"]})), &["expected {id}"]);

            let mut other = McpClient::start(&world, "", era);
            has(other.call("wait_for_result", handle.clone()), &["no call with this id"]);

            world.write(mode, "");
            let result = await_result(&mut client, &handle);
            has(&result, &["after_file"]);
            assert_eq!(client.call("wait_for_result", handle), result);
        }
        assert_eq!(world.journal("tools/call").len(), 4);
        let logged = "s__echo s__echo call_tool s__echo toolflow s__echo run_code".split(' ');
        assert_eq!(outcomes(&world), Vec::from_iter(logged.map(|tool| format!("{tool} ok"))));
    }
}

#[test]
fn a_handle_is_an_error_only_where_a_schema_needs_that_and_it_can_cancel() {
    let world = World::with_servers(json!({"s": fixture(json!({"TOOLS": "@/tools.json"}))}));
    world.write("tools.json", json!([{"name": "echo"}, {"name": "typed", "outputSchema": {"type": "object"}}]));
    let mut client = McpClient::start(&world, "--detach-after 0.1", Era::Initialize);
    client.tool_names();

    for (count, tool, is_error) in [(1, "s__echo", false), (2, "s__typed", true)] {
        let reply =
            client.request("tools/call", json!({"name": tool, "arguments": {"after_file": world.path("never")}}));
        assert_eq!(reply["isError"], is_error);
        world.await_journal("tools/call", count);
        has(client.call("wait_for_result", merged(handle_in(reply), json!({"cancel": true}))), &["was cancelled"]);
        world.await_journal("notifications/cancelled", count);
    }
}

#[test]
fn wait_for_result_comes_with_any_toolset() {
    let world = World::with_config(json!({
        "mcpServers": {"s": fixture(json!({"TOOLS": "@/tools.json"}))},
        "toolsets": {"one": {"tools": ["s__sleep"]}},
    }));
    world.write("tools.json", json!([{"name": "sleep", "annotations": {"readOnlyHint": true}}]));
    let mut client = McpClient::start(&world, "--detach-after 0.05 --toolset one --read-only", Era::Initialize);
    assert_eq!(client.tool_names(), ["s__sleep", "wait_for_result"]);

    let handle = handle_in(client.call("s__sleep", json!({"after_file": world.path("go")})));
    world.write("go", "");
    assert_eq!(await_result(&mut client, &handle), "slept");
}

#[test]
fn an_optional_task_is_asked_for_only_in_the_background_and_of_a_server_that_has_tasks() {
    let server = |habits| fixture(json!({"HABITS": habits, "TOOLS": "@/tools.json"}));
    let world = World::with_servers(json!({"old": server("tasks"), "proxy": server("")}));
    world.write("tools.json", json!([{"name": "report", "execution": {"taskSupport": "optional"}}]));
    for (flags, tool, arguments, is_task) in [
        ("", "old__report", json!({}), false),
        ("--detach-after 50", "old__report", json!({}), true),
        ("--detach-after 50", "proxy__report", json!({}), false),
        ("--detach-after 50 --expose pipeline", "toolflow", json!({"flow": "old__report"}), true),
        ("--detach-after 50 --expose code", "run_code", json!({"code": "await tools.old.report({})"}), true),
    ] {
        McpClient::start(&world, flags, Era::Initialize)
            .request("tools/call", json!({"name": tool, "arguments": arguments}));
        let sent = world.journal("tools/call").pop().unwrap();
        assert_eq!(sent.to_string().contains(r#""task":"#), is_task, "{flags} {tool}: {sent}");
    }
    assert_eq!(world.journal("tools/call").len(), 5);
}

#[test]
fn a_servers_own_tool_of_that_name_is_listed_once_and_gets_the_ids_that_are_not_ours() {
    let server = merged(fixture(json!({"TOOLS": "@/tools.json"})), json!({"tool_prefix": ""}));
    let world = World::with_servers(json!({"s": server}));
    world.write("tools.json", json!([{"name": "sleep"}, {"name": "wait_for_result"}]));
    let mut client = McpClient::start(&world, "--detach-after 1", Era::Initialize);
    assert_eq!(client.tool_names(), ["sleep", "wait_for_result"]);

    let handle = handle_in(client.call("sleep", json!({"after_file": world.path("go")})));
    world.write("go", "");
    assert_eq!(await_result(&mut client, &handle), "slept");
    has(await_result(&mut client, &json!({"id": "theirs"})), &["wait_for_result of fixture got"]);
}

#[test]
fn a_question_of_a_detached_call_comes_with_the_next_wait() {
    for (era, habits) in ERAS.into_iter().flat_map(|era| [(era, ""), (era, "stateless")]) {
        let world = World::with_servers(json!({"s": fixture(json!({"HABITS": habits}))}));
        let mut client = McpClient::start(&world, "--detach-after 0.1", era);
        let handle = handle_in(client.call("s__ask", json!({"after_file": world.path("go")})));
        world.write("go", "");

        let wait = json!({"name": "wait_for_result", "arguments": handle});
        let answer = json!({"action": "accept", "content": {"age": 77}});
        if era == Era::Initialize {
            let is_asked = || {
                client.request("tools/call", wait.clone());
                client.rpc.unread.iter().any(|message| message["method"] == "elicitation/create")
            };
            eventually(is_asked, |is_asked| *is_asked);
            client.rpc.answer("elicitation/create", answer);
        } else {
            let asked =
                eventually(|| client.request("tools/call", wait.clone()), |reply| reply["inputRequests"].is_object());
            let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
            client.request("tools/call", merged(wait, json!({"inputResponses": {key: answer}})));
        }
        has(await_result(&mut client, &handle), &[r#""age":77"#]);
    }
}

#[test]
fn over_http_the_query_sets_it_and_a_call_outlives_its_request_but_not_its_session() {
    let world = World::with_config(json!({"http": {"listen": 0}, "mcpServers": servers(json!({}))}));
    let mut http = Http::of(&world);
    http.url += "?detach_after=0.1";
    let session = http.post("initialize", initialize_params(), &[]).1["mcp-session-id"].to_str().unwrap().to_owned();
    let call = |tool: &str, arguments: &Value| {
        http.post("tools/call", json!({"name": tool, "arguments": arguments}), &[("mcp-session-id", &session)]).2
    };

    let handle = handle_in(call("s__sleep", &json!({"after_file": world.path("go")})));
    world.write("go", "");
    eventually(|| call("wait_for_result", &handle), |body| body.contains("slept"));

    handle_in(call("s__sleep", &json!({"after_file": world.path("never")})));
    world.await_journal("tools/call", 2);
    web::send(web::client().delete(&http.url).bearer_auth(&http.token).header("mcp-session-id", &session));
    world.await_journal("notifications/cancelled", 1);
}

#[test]
fn connect_sets_it_for_the_clients_that_give_up_and_bad_values_are_refused() {
    let world = World::new();
    let entry = |line: &str| world.ok(&format!("mcp connect {line} --print"));
    has(entry("claude-desktop"), &["--detach-after", r#""50""#]);
    has(entry("codex"), &["tool_timeout_sec = 600", r#""540""#]);
    has(entry("claude-code --detach-after 2m"), &[r#""120""#]);
    lacks(entry("claude-code") + &entry("mcporter"), &["--detach-after"]);

    world.configure(json!({"mcp": {"detach_after": "20s"}}));
    lacks(entry("cursor"), &["--detach-after"]);

    for bad in [json!(0), json!(50_000), json!("soon")] {
        world.run(&format!("mcp serve --detach-after {bad}")).ends(2, &["at most 3600"]);
        world.configure(json!({"mcp": {"detach_after": bad}}));
        world.run("mcp add a -- srv").ends(2, &["config.json:", "`mcp.detach_after` must be"]);
    }
}
