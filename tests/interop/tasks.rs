//! Tasks and detached calls, with server-everything and the official TypeScript clients.

use super::*;

/// Calls a tool that asks one question, with each client.
fn check_clients(world: &World, tool: &str, arguments: Value) {
    let printed =
        run(world, &format!("node {} {} {tool} '{arguments}'", installed("task-client.mjs"), executable())).ok();
    let mut lines: Vec<_> = printed.lines().collect();
    lines.sort();
    let clients = ["2025-11-25 plain", "2026-07-28 plain", "2026-07-28 task", "v1 plain", "v1 task"];
    assert_eq!(lines, clients.map(|client| format!("{client} answered")));
}

#[test]
#[ignore = "interop"]
fn server_everythings_research_completes_from_call_and_from_clients_of_both_versions() {
    let world = world(json!({}));
    let (_http, port) = serve(&world, "mcp-server-everything streamableHttp");
    world.configure(json!({"mcpServers": {
        "child": {"command": "mcp-server-everything"},
        "http": {"url": format!("http://127.0.0.1:{port}/mcp")},
    }}));
    world.ok("mcp --wait");

    for server in ["child", "http"] {
        let call = world.spawn(&format!("call {server}.simulate-research-query topic=looms"));
        let arguments = json!({"topic": "python", "ambiguous": true});
        check_clients(&world, &format!("{server}__simulate-research-query"), arguments);
        call.finish().ends(0, &["# Research Report: looms"]);
    }
}

#[test]
#[ignore = "interop"]
fn a_task_of_the_extension_completes_from_clients_of_both_versions() {
    let world = world(json!({"mcpServers": {"s": fixture(json!({"HABITS": "tasks stateless"}))}}));
    check_clients(&world, "s__confirm_delete", json!({}));
}

#[test]
#[ignore = "interop"]
fn a_strict_client_accepts_a_handle_from_a_tool_with_a_schema_and_answers_a_late_question() {
    let world = world(json!({"mcpServers": {"s": fixture(json!({"TOOLS": "@/tools.json"}))}}));
    world.write("tools.json", json!([{"name": "ask", "outputSchema": {"type": "object", "required": ["action"]}}]));
    for mode in ["auto", "legacy"] {
        let client = format!("node {} {mode} s__ask '{}'", installed("waiting-client.mjs"), json!({"after_ms": 1500}));
        let printed = run(&world, &format!("{client} {} mcp serve --detach-after 0.3", executable())).ok();
        let printed: Value = serde_json::from_str(&printed).unwrap();
        assert_ne!(printed["waits"], 0);
        assert_eq!(printed["result"]["structuredContent"]["content"], json!({"age": 77}));
    }
}
