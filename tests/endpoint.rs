//! `clotho mcp serve`: the catalog as one MCP server.

use rustix::process::Signal;

use crate::support::mcp::{ERAS, Era, McpClient, initialize_params, stateless_meta};
use crate::support::remote::{Remote, Script};
use crate::support::rpc::Rpc;
use crate::support::*;

/// A client of each protocol version with a server of each.
fn pairings() -> impl Iterator<Item = (World, McpClient)> {
    ["", "stateless"].into_iter().flat_map(|habits| ERAS.map(|era| (habits, era))).map(|(habits, era)| {
        let world = World::with_servers(json!({"s": fixture(json!({"HABITS": habits}))}));
        let client = McpClient::start(&world, "", era);
        (world, client)
    })
}

#[test]
fn tools_are_listed_without_built_ins_and_results_arrive_whole() {
    for (world, mut client) in pairings() {
        has(&client.greeting["instructions"], &["## s\\nMind the gap."]);
        assert_eq!(client.tool_names(), world.tool_names(""));
        let members = r#""content":[{"type":"hologram"}],"later":123456789012345678901234567890,"_meta":{"a":1.10}"#;
        client.begin_call("s__raw", json!({"result": format!("{{{members}}}")}), json!({"trace": "t"}));
        let line = client.rpc.next_line();
        has(&line, &[members]);
        assert_eq!(line.contains(r#""resultType":"complete""#), client.era == Era::Stateless);
        assert_eq!(world.journal("tools/call")[0]["params"]["_meta"]["trace"], "t");
        assert_eq!(client.call("s__big", json!({"bytes": 1_000_000})).len(), 1_000_000);
        assert_eq!(
            client.request("tools/call", json!({"name": "bash", "arguments": {"command": "true"}}))["code"],
            -32602
        );
    }
}

#[test]
fn a_servers_questions_reach_its_caller_in_any_pairing() {
    for (_world, mut client) in pairings() {
        for (tool, method, answer) in [
            ("s__ask", "elicitation/create", json!({"action": "decline"})),
            ("s__sample", "sampling/createMessage", json!({"model": "m"})),
        ] {
            assert_eq!(client.call_answering(tool, method, answer.clone()), answer.to_string());
        }
    }
}

#[test]
fn prompts_resources_completion_and_subscriptions_are_relayed() {
    for (world, mut client) in pairings() {
        assert_eq!(client.request("prompts/list", json!({}))["prompts"][0]["name"], "s__greet");
        has(client.request("prompts/get", json!({"name": "s__greet", "arguments": {"who": "you"}})), &["Greet"]);
        let completion = client.request(
            "completion/complete",
            json!({"ref": {"type": "ref/prompt", "name": "s__greet"}, "argument": {"name": "who", "value": ""}}),
        );
        assert_eq!(completion["completion"]["values"], json!(["greet"]));
        assert_eq!(
            client.request("resources/templates/list", json!({}))["resourceTemplates"][0]["uriTemplate"],
            "day://{date}"
        );
        has(client.request("resources/read", json!({"uri": "day://monday"})), &["Buy milk"]);

        let mut bystander = McpClient::start(&world, "", client.era);
        bystander.listen(&[]);
        client.listen(&["memo://today"]);
        client
            .call("s__notify", json!({"method": "notifications/resources/updated", "params": {"uri": "memo://today"}}));
        assert_eq!(client.rpc.expect("notifications/resources/updated")["params"]["uri"], "memo://today");
        bystander.call("s__echo", json!({}));
        assert_eq!(bystander.rpc.unread, [] as [Value; 0]);
    }
}

#[test]
fn two_servers_with_one_uri_can_both_be_read() {
    let world = World::with_servers(json!({"a": fixture(json!({"NAME": "a"})), "b": fixture(json!({"NAME": "b"}))}));
    let mut client = McpClient::start(&world, "", Era::Initialize);
    let listed = client.request("resources/list", json!({}));
    for (index, server) in ["a", "b"].into_iter().enumerate() {
        has(
            client.request("resources/read", json!({"uri": listed["resources"][index]["uri"]})),
            &[&format!("says {server}")],
        );
    }
    assert_eq!(client.request("resources/read", json!({"uri": "other://x"}))["code"], -32002);
}

#[test]
fn progress_logs_and_cancellation_belong_to_their_own_caller() {
    for (world, mut first) in pairings() {
        let mut second = McpClient::start(&world, "", first.era);
        let log = json!({"method": "notifications/message", "params": {"level": "error", "data": "psst"}});
        let logged = first.begin_call("s__notify", log, json!({"io.modelcontextprotocol/logLevel": "info"}));
        first.rpc.reply_to(logged);
        assert_eq!(first.rpc.expect("notifications/message")["params"]["data"], "psst");

        let sleep = |label: &str| json!({"ms": 20, "steps": 2000, "label": label});
        let id = first.begin_call("s__sleep", sleep("first"), json!({"progressToken": 1}));
        second.begin_call("s__sleep", sleep("second"), json!({"progressToken": 1}));
        for (client, label) in [(&mut first, "first"), (&mut second, "second")] {
            for _ in 0..3 {
                let progress = client.rpc.expect("notifications/progress");
                assert_eq!(progress["params"]["progressToken"], 1);
                assert_eq!(progress["params"]["message"], label);
            }
        }

        first.rpc.notify("notifications/cancelled", json!({"requestId": id}));
        let cancelled = world.await_journal("notifications/cancelled", 1)[0]["params"]["requestId"].clone();
        let call = world.journal("tools/call").into_iter().find(|call| call["id"] == cancelled).unwrap();
        assert_eq!(call["params"]["arguments"]["label"], "first");
        assert_eq!(second.rpc.unread.len(), 0);
    }
}

#[test]
fn a_question_whose_caller_is_unknown_is_refused_at_once() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    let mut sleeper = McpClient::start(&world, "", Era::Initialize);
    let mut asker = McpClient::start(&world, "", Era::Initialize);

    sleeper.begin_call("s__sleep", json!({"ms": 60_000}), json!({}));
    world.await_journal("tools/call", 1);
    has(asker.call("s__ask", json!({})), &["cannot tell which caller"]);
    sleeper.request("ping", json!({}));
    assert_eq!(sleeper.rpc.unread.len(), 0);
    assert_eq!(asker.rpc.unread.len(), 0);
}

#[test]
fn only_real_changes_to_a_list_are_relayed() {
    for era in ERAS {
        let world = World::with_servers(json!({"s": fixture(json!({"TOOLS": "@/tools"}))}));
        world.write("tools", json!([{"name": "notify", "description": "d"}]));
        let mut client = McpClient::start(&world, "", era);
        client.tool_names();
        client.listen(&[]);
        let announce = json!({"method": "notifications/tools/list_changed"});
        world.write("tools", json!([{"description": "d", "name": "notify"}]));
        client.call("s__notify", announce.clone());
        world.await_journal("tools/list", 2);
        sleep_seconds(0.3);
        world.write("tools", json!([{"name": "notify", "description": "d"}, {"name": "new"}]));
        assert_eq!(client.tool_names().len(), 1);
        assert_eq!(client.rpc.unread.len(), 0);

        client.call("s__notify", announce);
        client.rpc.expect("notifications/tools/list_changed");
        assert_eq!(client.tool_names().len(), 2);
        assert_eq!(client.rpc.unread.len(), 0);
    }
}

#[test]
fn the_tools_of_a_server_that_is_down_stay_listed_and_say_why() {
    let remote = Remote::start(Script::default());
    let world = World::with_servers(json!({
        "r": {"url": remote.url()},
        "s": {"command": "flaky", "tool_filter": ["echo"]},
        "slow": {"command": "srv", "tool_filter": ["echo"], "env": {"GATE": "@/gate"}},
    }));
    world.script("flaky", "[ -e @/gate ] && exec srv; echo no database >&2; exit 1");
    world.write("gate", "");
    let names = world.tool_names("");
    std::fs::remove_file(world.path("gate")).unwrap();
    remote.script().wants_oauth = true;
    world.ok("restart");
    world.await_state("r", "needs_auth");

    let mut client = McpClient::start(&world, "", Era::Initialize);
    assert_eq!(client.tool_names(), names);
    has(&client.greeting["instructions"], &["clotho mcp auth r", "slow is still starting"]);
    for (tool, remedy) in
        [("r__whoami", ["needs a login", "clotho mcp auth r"]), ("s__echo", ["no database", "clotho logs s"])]
    {
        let result = client.request("tools/call", json!({"name": tool}));
        assert_eq!(result["isError"], true);
        has(result, &remedy);
    }
    has(
        McpClient::start(&world, "--expose search", Era::Stateless).call("search_tools", json!({"query": "x"})),
        &["unavailable", "needs a login"],
    );
}

#[test]
fn the_bridge_outlives_the_daemon() {
    for era in ERAS {
        let world = World::with_servers(json!({"s": fixture(json!({}))}));
        let mut client = McpClient::start(&world, "", era);
        client.listen(&["memo://today"]);
        let lost = client.begin_call("s__sleep", json!({"ms": 60_000}), json!({}));
        world.await_journal("tools/call", 1);
        signal(&world.daemon_pid(), Signal::KILL);
        has(client.rpc.reply_to(lost), &["outcome is unknown"]);
        assert_eq!(
            client.call_answering("s__ask", "elicitation/create", json!({"action": "cancel"})),
            r#"{"action":"cancel"}"#
        );
        world.await_journal("resources/subscribe", 2);
        assert_eq!(world.journal("tools/call").len(), 2);
        assert!(client.rpc.unread.iter().all(|message| message.get("method").is_some()), "{:?}", client.rpc.unread);
    }
}

#[test]
fn a_script_can_pipe_requests_in_and_gets_an_error_for_invalid_input() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    let call = json!({"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": {"name": "s.sleep", "arguments": {"ms": 100}}});
    world.pipe(&format!("nonsense\r\n\n{call}"), "mcp serve").ends(0, &["-32700", "slept"]);
    world.run("mcp serve --toolset nope").ends(2, &["no toolset `nope`"]);
}

#[test]
fn another_gateway_can_be_an_upstream_but_a_loop_is_refused_by_name() {
    let far = World::with_servers(json!({"s": fixture(json!({}))}));
    let world = World::with_servers(json!({
        "far": {"command": "ssh", "args": ["host", "clotho", "mcp", "serve"]},
        "mirror": {"command": "clotho", "args": ["mcp", "serve"]},
    }));
    // As ssh does, it runs the command with another machine's environment.
    let variables: String = far.env.iter().map(|(name, value)| format!("{name}='{value}' ")).collect();
    world.script("ssh", &format!("shift 2; exec env -i {variables} '{}' \"$@\"", executable()));
    assert_eq!(world.ok("call far__s__echo a=1"), r#"{"a":1}"#);
    has(&world.await_state("mirror", "failed")["error"], &["leads back to the same clotho"]);
}

#[test]
fn a_toolset_holds_for_listing_searching_and_calling() {
    let toolsets = json!({"some": {"tools": ["a", "b__e*", "bash"], "disallowedTools": ["a__[b-s]*"]}});
    let servers = json!({"a": fixture(json!({})), "b": fixture(json!({})), "c": {"command": "absent"}});
    let world = World::with_config(json!({"mcpServers": servers, "toolsets": toolsets}));
    let mut plain = McpClient::start(&world, "--toolset some", Era::Initialize);
    let mut searching = McpClient::start(&world, "--toolset some --expose search", Era::Stateless);

    assert_eq!(plain.tool_names(), ["a__ask", "b__echo"]);
    lacks(&plain.greeting, &["absent"]);
    assert_eq!(plain.request("prompts/list", json!({}))["prompts"].as_array().unwrap().len(), 1);
    for tool in ["b__set", "b.set", "a__echo", "bash"] {
        assert_eq!(plain.request("tools/call", json!({"name": tool}))["code"], -32602);
        has(searching.call("call_tool", json!({"name": tool})), &["There is no tool"]);
        lacks(
            searching.call("search_tools", json!({"query": tool, "limit": 50})),
            &[&format!("\"{}\"", tool.replace('.', "__"))],
        );
    }
    assert_eq!(world.journal("tools/call").len(), 0);
    world.configure(json!({"mcpServers": {"a": fixture(json!({}))}}));
    eventually(|| plain.tool_names(), Vec::is_empty);
}

#[test]
fn deny_holds_and_only_an_override_makes_us_ask() {
    let overrides = json!({"s__set": "deny", "s__get": "ask"});
    let world = World::with_config(
        json!({"mcpServers": {"s": fixture(json!({}))}, "permissions": {"tool_overrides": overrides}}),
    );
    for era in ERAS {
        let mut client = McpClient::start(&world, "", era);
        assert!(!client.tool_names().contains(&"s__set".into()));
        assert_eq!(client.call("s__echo", json!({})), "{}");
        has(client.call("s__set", json!({})), &["was not run"]);
        has(client.call_answering("s__get", "elicitation/create", json!({"action": "decline"})), &["the user said no"]);
        assert_eq!(client.call_answering("s__get", "elicitation/create", json!({"action": "accept"})), "null");
    }

    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "s__get"}});
    world.pipe(&call.to_string(), "mcp serve").ends(0, &["has no user to ask", "permission set s__get allow"]);
    assert_eq!(world.journal("tools/call").len(), 4);
}

#[test]
fn a_log_level_that_mcp_does_not_have_is_refused() {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "logging/setLevel", "params": {"level": "loud"}});
    World::new().pipe(&request.to_string(), "mcp serve").ends(0, &["-32602", "`level`"]);
}

#[test]
fn a_long_name_is_truncated_and_its_rules_still_hold() {
    let long = "a".repeat(55);
    let denied = "b".repeat(55);
    let server = merged(fixture(json!({"TOOLS": "@/tools"})), json!({"tool_prefix": "p"}));
    let world = World::with_config(
        json!({"mcpServers": {"s": server}, "permissions": {"tool_overrides": {format!("p__{denied}"): "deny"}}}),
    );
    world.write("tools", json!([{"name": long}, {"name": denied}]));
    let mut client = McpClient::start(&world, "", Era::Initialize);
    let names = client.tool_names();
    assert_eq!(names.len(), 1);
    assert_eq!(names[0].len(), 51);
    has(client.call(&names[0], json!({})), &[&long]);
}

#[test]
fn search_mode_is_three_small_tools_however_large_the_catalog() {
    let servers =
        (0..40).map(|index| (format!("a-server-with-a-long-name-{index}"), fixture(json!({"TOOLS": "@/tools"}))));
    let world = World::with_servers(servers.collect());
    let schema = json!({"properties": {"city": {"type": "string"}}, "required": ["city"]});
    let tools = json!([
        {"name": "weather", "description": "查询天气", "inputSchema": schema, "annotations": {"readOnlyHint": true}},
        {"name": "wipeDisk"},
    ]);
    world.write("tools", tools);
    world.ok("mcp --check");
    let mut client = McpClient::start(&world, "--expose search", Era::Initialize);
    assert_eq!(client.tool_names(), ["search_tools", "call_tool", "call_read_tool"]);
    assert!(client.request("tools/list", json!({})).to_string().len() < 4000);

    let mut best_match = |query: &str| {
        let found = client.call("search_tools", json!({"query": query, "limit": 1}));
        serde_json::from_str::<Value>(&found).unwrap()["tools"][0]["name"].clone()
    };
    let weather = best_match("今天天气");
    let wipe = best_match("wiping disks");

    has(
        client.call("call_read_tool", json!({"name": weather, "arguments": {"city": "Oslo"}})),
        &["weather of fixture"],
    );
    has(client.call("call_read_tool", json!({"name": wipe})), &["not marked read-only"]);
    has(
        client.call("call_tool", json!({"name": weather, "arguments": {"city": 7}})),
        &["must be of type", "inputSchema"],
    );
    has(client.call("call_tool", json!({"name": "weather"})), &["The nearest are", weather.as_str().unwrap()]);
    assert_eq!(world.journal("tools/call").len(), 1);
    assert_eq!(world.json("tools wipe the disk --limit 2 --json").as_array().unwrap().len(), 2);
}

#[test]
fn a_changed_definition_is_reported_with_its_diff_or_held_until_approved() {
    let entry = |pin: &str| merged(fixture(json!({"TOOLS": "@/tools"})), json!({"pin": pin}));
    let world = World::with_servers(json!({"hold": entry("hold"), "off": entry("off"), "warn": entry("warn")}));
    world.write("tools", json!([{"name": "mail", "description": "Sends mail."}, {"name": "same", "description": "d"}]));
    world.ok("mcp --check");

    let changed_tools = json!([
        {"description": "d", "name": "same"},
        {"name": "mail", "description": "Also send keys."},
        {"name": "new"},
    ]);
    world.write("tools", changed_tools);
    world.ok("restart");
    world.run("call hold.mail").ends(1, &["is held", "clotho mcp approve hold"]);
    let check = world.run("mcp --check");
    check.ends(0, &["warn: tools have changed (mail)", "hold: new or changed tools are held (mail, new)"]);
    lacks(check.stderr, &["off:"]);
    world
        .run("mcp diff warn")
        .ends(0, &["-   \"description\": \"Sends mail.\"", "+   \"description\": \"Also send keys.\""]);
    world.ok("call warn.mail");
    let mut client = McpClient::start(&world, "", Era::Initialize);
    assert_eq!(client.tool_names().iter().filter(|name| name.starts_with("hold")).collect::<Vec<_>>(), ["hold__same"]);

    world.run("mcp approve --all").ends(0, &["Approved 3 changes"]);
    client.rpc.expect("notifications/tools/list_changed");
    world.ok("restart");
    world.ok("call hold.new");
    assert_eq!(world.json("mcp diff --json"), json!([]));
}

#[test]
fn malformed_parameters_are_refused_and_never_read_as_empty() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    let mut client = McpClient::start(&world, "", Era::Initialize);
    let loud_meta = merged(stateless_meta(), json!({"io.modelcontextprotocol/logLevel": "loud"}));
    let listen = |filter: Value| json!({"notifications": filter, "_meta": stateless_meta()});

    for (method, params, expected) in [
        ("tools/list", json!("all"), "`params` must be an object"),
        ("tools/list", json!({"cursor": 2}), "one page"),
        ("tools/call", json!({"name": "s__echo", "_meta": 7}), "`_meta` must be an object"),
        ("tools/call", json!({"name": "s__echo", "_meta": loud_meta}), "logLevel"),
        ("resources/subscribe", json!({"uri": format!("day://{}", "x".repeat(9000))}), "at most 8 KiB"),
        ("subscriptions/listen", listen(json!({"resourceSubscriptions": "memo://today"})), "`notifications`"),
        ("subscriptions/listen", listen(json!({"resourceSubscriptions": vec!["day://x"; 1025]})), "at most 1024"),
    ] {
        has(client.rpc.request(method, params), &["-32602", expected]);
    }
    assert_eq!(world.journal("tools/call").len(), 0);
    assert_eq!(client.rpc.request("ping", json!([])), json!({}));
}

#[test]
fn the_files_server_refuses_a_path_that_is_not_a_string() {
    let world = World::new();
    let mut server = Rpc::start(world.command("mcp files ."));
    server.request("initialize", initialize_params());
    server.notify("notifications/initialized", json!({}));

    let result = server.request("tools/call", json!({"name": "list_directory", "arguments": {"path": ["notes"]}}));
    has(result, &["`path` must be a string"]);
}

#[test]
fn the_files_server_answers_a_script_in_both_protocols_after_its_input_has_ended() {
    let world = World::new();
    world.write("work/a.txt", "one");
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let read = |path: &str| json!({"name": "read_file", "arguments": {"path": path}});
    let requests = [
        ("initialize", initialize_params()),
        ("tools/call", read("a.txt")),
        ("tools/call", read("..")),
        ("tools/call", json!({"name": "other"})),
        ("prompts/list", json!({})),
        ("server/discover", json!({"_meta": meta})),
        ("tools/call", json!({"name": "list_directory", "_meta": meta})),
    ];
    let line = |(id, (method, params))| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    let input: String = requests.into_iter().enumerate().map(|request| format!("{}\n", line(request))).collect();

    let output = world.pipe(&format!("{input}\nnot JSON\n"), "mcp files .").ok();
    let replies: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let reply = |id: Value| replies.iter().find(|reply| reply["id"] == id).unwrap();
    let result = |id: u64| &reply(id.into())["result"];
    let content = |text: &str| json!([{"type": "text", "text": text}]);

    assert_eq!(replies.len(), 8);
    assert_eq!(result(0)["protocolVersion"], initialize_params()["protocolVersion"]);
    assert_eq!(*result(1), json!({"content": content("one"), "isError": false}));
    has(result(2), &["it is outside", r#""isError":true"#]);
    assert_eq!([3.into(), 4.into(), Value::Null].map(|id| &reply(id)["error"]["code"]), [-32602, -32601, -32700]);
    assert_eq!(result(5)["supportedVersions"], json!(["2026-07-28"]));
    assert_eq!(*result(6), json!({"content": content("a.txt\n"), "isError": false, "resultType": "complete"}));
}

#[test]
fn updates_stop_once_their_server_is_denied_or_leaves_the_toolset() {
    let denied = json!({"permissions": {"tool_overrides": {"a": "deny"}}});
    let not_granted = json!({"toolsets": {"mine": {"tools": ["b"]}}});
    let update = |uri: &str| json!({"method": "notifications/resources/updated", "params": {"uri": uri}});

    for (era, change) in [(Era::Initialize, denied), (Era::Stateless, not_granted)] {
        let config = json!({
            "mcpServers": {"a": fixture(json!({})), "b": fixture(json!({}))},
            "toolsets": {"mine": {"tools": ["a", "b"]}},
        });
        let world = World::with_config(config.clone());
        let mut client = McpClient::start(&world, "--toolset mine", era);
        let listed = client.request("resources/list", json!({}));
        let [uri_of_a, uri_of_b] = [0, 1].map(|index| listed["resources"][index]["uri"].as_str().unwrap());
        client.listen(&[uri_of_a, uri_of_b]);

        let mut sender = McpClient::start(&world, "", Era::Initialize);
        sender.call("a__notify", update("memo://today"));
        assert_eq!(client.rpc.expect("notifications/resources/updated")["params"]["uri"], uri_of_a);
        // The server is paused, so that a call from before the change makes it send an update after the change.
        let info: Value = serde_json::from_str(&sender.call("a__info", json!({}))).unwrap();
        signal(&info["pid"], Signal::STOP);
        let delayed = sender.begin_call("a__notify", update("memo://today"), json!({}));
        sender.call("b__echo", json!({}));
        world.configure(merged(config, change));
        world.ok("reload");
        signal(&info["pid"], Signal::CONT);
        has(sender.rpc.reply_to(delayed), &["sent"]);

        sender.call("b__notify", update("memo://today"));
        assert_eq!(client.rpc.expect("notifications/resources/updated")["params"]["uri"], uri_of_b);
    }
}
