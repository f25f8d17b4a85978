//! One trace through three programs, decoded by Python's `opentelemetry-proto`.

use super::*;
use crate::endpoint_http::Http;
use crate::support::collector::Collector;

#[test]
#[ignore = "interop"]
fn a_trace_goes_from_the_python_client_through_clotho_to_a_python_server() {
    let collector = Collector::start();
    let script = beside("traced.py");
    let world = world(json!({})).setting("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.0.url(""));
    let (_server, port) = serve(&world, &format!("python {script} server PORT"));
    let local = json!({"command": "python", "args": [script, "server"]});
    let remote = json!({"url": format!("http://127.0.0.1:{port}/mcp")});
    let legacy = |entry: &Value| merged(entry.clone(), json!({"era": "initialize"}));
    let servers = json!({"a": legacy(&local), "b": legacy(&remote), "c": local, "d": remote});
    world.configure(json!({"http": {"listen": 0}, "mcpServers": servers}));
    let Http { url, token } = Http::of(&world);

    // Each way to reach clotho is paired with another way to reach a server.
    let [over_stdio, over_http] = [executable(), format!("{url} {token}")];
    let routes = [
        ("a", "auto", &over_http, "tcp 2026-07-28", "pipe 2025-11-25"),
        ("b", "auto", &over_stdio, "pipe 2026-07-28", "tcp 2025-11-25"),
        ("c", "legacy", &over_http, "tcp 2025-11-25", "pipe 2026-07-28"),
        ("d", "legacy", &over_stdio, "pipe 2025-11-25", "tcp 2026-07-28"),
    ];
    let mut traces = Vec::new();
    for (server, mode, target, received, sent) in routes {
        run(&world, &format!("python {script} client {server}__whoami {mode} {target}")).ends(0, &["user=tester"]);
        traces.push(format!(
            "client CLIENT MCP send tools/call {server}__whoami > clotho SERVER tools/call {server}__whoami {received} > \
             clotho CLIENT tools/call whoami {sent} > server SERVER tools/call whoami"
        ));
    }
    world.ok("stop");

    let mut files = Vec::new();
    for (number, request) in collector.requests().iter().enumerate() {
        std::fs::write(world.path(&format!("work/{number}.otlp")), &request.body).unwrap();
        files.push(format!("{number}.otlp"));
    }
    assert_eq!(run(&world, &format!("python {script} decode {}", files.join(" "))).ok(), traces.join("\n"));
}
