//! Each transport in each protocol version, and fixed tokens.

use crate::support::remote::{Remote, Script};
use crate::support::web::{Web, respond};
use crate::support::*;

#[test]
fn every_transport_works_in_its_protocol_versions_and_relays_results_unchanged() {
    let old = Remote::start(Script::default());
    let new = Remote::start(Script { is_stateless: true, ..Script::default() });
    let sse = Remote::start(Script::default());
    let world = World::with_servers(json!({
        "a": fixture(json!({})),
        "b": fixture(json!({"HABITS": "stateless"})),
        "c": {"url": old.url()},
        "d": {"type": "http", "url": new.url()},
        "e": {"url": sse.web.url("/sse")},
    }));

    let servers = world.json("mcp --check --json");
    let seen: Vec<_> = servers
        .as_array()
        .unwrap()
        .iter()
        .map(|server| format!("{} {}", server["transport"], server["protocol"]).replace('"', ""))
        .collect();
    assert_eq!(
        seen,
        [
            "stdio 2025-06-18",
            "stdio 2026-07-28",
            "streamable_http 2025-11-25",
            "streamable_http 2026-07-28",
            "sse 2025-11-25"
        ]
    );

    let result = r#"{"content":[{"type":"hologram"}],"later":123456789012345678901234567890}"#;
    for server in ["a", "b", "c", "d", "e"] {
        assert_eq!(world.ok(&format!("call {server}.raw --json '{}'", json!({"result": result}))), result);
    }

    let call = &new.web.requests(|request| request.json["method"] == "tools/call")[0];
    assert_eq!(
        ["mcp-protocol-version", "mcp-method", "mcp-name"].map(|name| call.header(name)),
        ["2026-07-28", "tools/call", "raw"]
    );
    assert_eq!(call.json["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"], "2026-07-28");

    world.ok("stop");
    assert_eq!(old.web.requests(|request| request.method == "DELETE").len(), 1);
}

#[test]
fn a_token_comes_from_a_variable_a_file_or_a_command() {
    let remote = Remote::start(Script { fixed_token: Some("planted".into()), ..Script::default() });
    let entry = |source: Value| json!({"url": remote.url(), "auth": merged(json!({"type": "token"}), source)});
    let world = World::with_servers(json!({
        "env": entry(json!({"token_env": "TOKEN"})),
        "file": entry(json!({"token_file": "~/token"})),
        "command": entry(json!({"token_command": ["cat", "@/user/token"]})),
        "header": {"url": remote.url(), "headers": {"Authorization": "Bearer ${TOKEN}"}},
    }))
    .setting("TOKEN", "planted");
    world.write("user/token", "planted\r\n");

    world.ok("mcp --check");

    // A file or a command is read again when its token is refused.
    remote.script().fixed_token = Some("planted-again".into());
    world.write("user/token", "planted-again");
    assert_eq!([world.ok("call file.whoami"), world.ok("call command.whoami")], ["you", "you"]);
    world.run("call env.whoami").ends(1, &["refused the token from the variable TOKEN"]);
}

#[test]
fn a_missing_or_empty_token_fails_that_server_and_names_the_variable() {
    let remote = Remote::start(Script::default());
    let entry = |name: &str| json!({"url": remote.url(), "auth": {"type": "token", "token_env": name}});
    let header = json!({"url": remote.url(), "headers": {"authorization": "Bearer ${EMPTY}"}});
    let world =
        World::with_servers(json!({"a": entry("UNSET"), "b": entry("EMPTY"), "c": header})).setting("EMPTY", "");

    for (server, variable) in [("a", "UNSET"), ("b", "EMPTY"), ("c", "EMPTY")] {
        has(&world.await_state(server, "failed")["error"], &[variable]);
    }

    assert_eq!(remote.to("/mcp").len(), 0);
}

#[test]
fn a_credential_over_cleartext_gets_a_warning() {
    // The proxy on loopback stands in for a host that is not.
    let proxy = Remote::start(Script::default());
    let world = World::with_servers(json!({
        "far": {"url": "http://mcp.example.invalid/mcp", "headers": {"X-Api-Key": "k"}},
        "open": {"url": "http://mcp.example.invalid/mcp"},
        "near": {"url": proxy.url(), "headers": {"X-Api-Key": "k"}},
    }))
    .setting("HTTP_PROXY", &proxy.web.url(""));

    let outcome = world.run("mcp --check");
    outcome.ends(0, &["far: its credential travels in cleartext"]);
    lacks(outcome.stderr, &["open:", "near:"]);
    has(world.read("home/gateway.log"), &["cleartext"]);
}

#[test]
fn a_credential_does_not_follow_a_redirect_to_another_origin() {
    let elsewhere = Remote::start(Script::default());
    let target = elsewhere.url();
    let redirecting = Web::start(move |_| respond(307, &[("location", &target)], ""));
    let world = World::with_servers(json!({"r": {"url": redirecting.url("/mcp"), "headers": {"X-Api-Key": "k"}}}));

    has(&world.await_state("r", "failed")["error"], &["307", &elsewhere.web.url("")]);
    assert_eq!(elsewhere.to("/mcp").len(), 0);
}

#[test]
fn a_url_that_is_not_an_mcp_server_is_reported() {
    let site = Web::start(|_| respond(200, &[("content-type", "text/html")], "<html>Welcome</html>"));
    let world = World::with_servers(json!({"r": {"url": site.url("/")}, "typo": {"url": "example.invalid/mcp"}}));

    has(&world.await_state("r", "failed")["error"], &["not MCP; check its `url`"]);
    has(&world.await_state("typo", "failed")["error"], &["must be like https://"]);
}

#[test]
fn a_proxy_carries_mcp_oauth_and_model_traffic_alike() {
    let proxy = Remote::guarded(Script::default());
    let auth = json!({"type": "oauth", "flow": "client_credentials", "client_id": "robot", "client_secret": "planted-client-secret"});
    let world = World::with_servers(json!({"r": {"url": "http://mcp.example.invalid/mcp", "auth": auth}}))
        .setting("http_proxy", &proxy.web.url(""));
    world.write(
        "home/profiles.json",
        json!({"profiles": {"p": {"provider": "openai", "model": "m", "base_url": "model.example.invalid"}}}),
    );

    assert_eq!(world.ok("call r.whoami"), "you");
    world.run("-p go").ends(1, &["404"]);
    assert_eq!(
        ["/token", "/v1/chat/completions"].map(|path| proxy.to(path)[0].header("host").to_owned()),
        ["mcp.example.invalid", "model.example.invalid"]
    );
}

#[test]
fn a_result_that_wants_input_but_asks_nothing_is_not_called_again() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    world.ok(&format!("call s.raw '{}'", json!({"result": r#"{"resultType":"input_required"}"#})));
    assert_eq!(world.journal("tools/call").len(), 1);
}

/// A server on the legacy protocol, whose calls are answered by `call`, which gets each one's number.
fn scripted(call: impl Fn(usize) -> (u16, Value) + Send + Sync + 'static) -> Web {
    let calls = std::sync::atomic::AtomicUsize::new(0);
    Web::start(move |request| {
        let (status, body) = match request.json["method"].as_str().unwrap_or_default() {
            "initialize" => (
                200,
                json!({"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}, "prompts": {}}, "serverInfo": {"name": "s", "version": "1"}}}),
            ),
            "tools/list" => (200, json!({"result": {"tools": [{"name": "t"}]}})),
            "prompts/list" => (200, json!({"error": {"code": 1, "message": request.header("authorization")}})),
            "tools/call" => call(calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed)),
            "notifications/initialized" => return respond(202, &[], ""),
            _ => return respond(405, &[], ""),
        };
        let headers = [("content-type", "application/json"), ("mcp-session-id", "1")];
        respond(status, &headers, merged(json!({"jsonrpc": "2.0", "id": request.json["id"]}), body).to_string())
    })
}

#[test]
fn a_refusal_is_not_replayed_leaks_no_token_and_does_not_outlast_a_success() {
    let server = scripted(|number| match number {
        0 => (400, json!({"error": {"code": 1, "message": "that session is fully booked", "data": ["planted-token"]}})),
        1 => (401, json!({})),
        _ => (200, json!({"result": {"content": []}})),
    });
    let entry =
        json!({"url": server.url("/mcp"), "era": "initialize", "auth": {"type": "token", "token_env": "TOKEN"}});
    let world = World::with_servers(json!({"s": entry})).setting("TOKEN", "planted-token");
    let mut client = mcp::McpClient::start(&world, "", mcp::Era::Initialize);

    assert_eq!(client.request("tools/call", json!({"name": "s__t"}))["data"], json!(["[secret]"]));
    has(world.server("s")["warnings"].clone(), &["Bearer [secret]"]);

    world.run("call s.t").ends(1, &["refused the token"]);
    world.ok("call s.t");
    assert_eq!(world.server("s")["state"], "ready");
}

#[test]
fn a_question_outlives_the_callers_other_call() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    let mut client = mcp::McpClient::start(&world, "", mcp::Era::Initialize);
    let asking = client.begin_call("s__ask", json!({"after_ms": 300}), json!({}));

    world.await_journal("tools/call", 1);
    client.call("s__sleep", json!({"ms": 900}));
    client.rpc.expect("elicitation/create");
    client.rpc.answer("elicitation/create", json!({"action": "decline"}));
    has(client.rpc.reply_to(asking), &["decline"]);
}
