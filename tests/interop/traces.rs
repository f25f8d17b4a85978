//! One trace through three programs, decoded by Python's `opentelemetry-proto`.

use super::*;
use crate::endpoint_http::Http;
use crate::support::collector::Collector;

#[test]
#[ignore = "interop"]
fn a_trace_goes_from_the_python_client_through_clotho_to_a_python_server() {
    let collector = Collector::start();
    let script = beside("traced.py");
    let server = json!({"command": "python", "args": [script, "server"]});
    let world = world(json!({"http": {"listen": 0}, "mcpServers": {"py": server}}))
        .setting("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.0.url(""));
    let Http { url, token } = Http::of(&world);

    for (mode, target) in [("auto", format!("{url} {token}")), ("legacy", executable())] {
        run(&world, &format!("python {script} client {mode} {target}")).ends(0, &["user=tester"]);
    }
    world.ok("stop");

    let mut files = Vec::new();
    for (number, request) in collector.requests().iter().enumerate() {
        std::fs::write(world.path(&format!("work/{number}.otlp")), &request.body).unwrap();
        files.push(format!("{number}.otlp"));
    }
    let trace = [
        "client CLIENT MCP send tools/call py__whoami",
        "clotho SERVER tools/call py__whoami",
        "clotho CLIENT tools/call whoami",
        "server SERVER tools/call whoami",
    ]
    .join(" > ");
    assert_eq!(run(&world, &format!("python {script} decode {}", files.join(" "))).ok(), format!("{trace}\n{trace}"));
}
