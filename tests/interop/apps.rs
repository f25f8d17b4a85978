//! A real MCP App, shown by the Inspector in Chromium.

use super::*;

#[test]
#[ignore = "interop"]
fn the_system_monitor_opens_in_the_inspector_and_polls_its_server() {
    let monitor = installed("apps/node_modules/@modelcontextprotocol/server-system-monitor/dist/index.js");
    let monitor = json!({"command": "node", "args": [monitor, "--stdio"]});
    // Its twin has the same URI, so the app that is opened has a wrapped one.
    let world = world(json!({
        "mcpServers": {"a-twin": monitor, "monitor": monitor, "time": {"command": "mcp-server-time"}},
        "toolsets": {"one": {"disallowedTools": ["a-twin"]}},
    }));
    let (_daemon, port) = serve(&world, &format!("{} daemon --http PORT --http-no-auth", executable()));
    world.ok("mcp --check");
    let endpoint = format!("http://127.0.0.1:{port}/mcp?toolset=one");

    let port = free_port();
    let mut inspector = outside(&world, "mcp-inspector --web");
    inspector.env("MCP_INSPECTOR_API_TOKEN", "key").env("MCP_AUTO_OPEN_ENABLED", "false");
    for (name, port) in [("CLIENT_PORT", port), ("MCP_SANDBOX_PORT", free_port()), ("MCP_APP_ORIGIN_PORT", free_port())]
    {
        inspector.env(name, port.to_string());
    }
    let inspector = Running::of(&mut inspector);
    inspector.await_output(&port.to_string());

    let query = [
        ("serverUrl", &*endpoint),
        ("autoConnect", "key"),
        ("openApp", "monitor__get-system-info"),
        ("autoOpen", "key"),
    ];
    let page = url::Url::parse_with_params(&format!("http://127.0.0.1:{port}/"), query).unwrap();

    let shown = run(&world, &format!("node {} '{page}' {}", installed("app-host.mjs"), installed("app.png")));
    shown.ends(0, &["System Monitor", std::env::consts::OS.replace("macos", "darwin").as_str()]);
    let polls = world.json("calls --tool monitor__poll-system-stats --json");
    assert_eq!(polls[0]["outcome"], "ok", "{polls}");
}
