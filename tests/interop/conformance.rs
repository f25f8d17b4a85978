//! The official conformance suite.

use super::*;

/// The fixture announces a change to a list that has not changed, and clotho passes on only real ones.
const EXCUSED: [&str; 2] = [
    "sep-2575-server-sends-tools-list-changed-on-subscription",
    "sep-2575-server-sends-prompts-list-changed-on-subscription",
];

/// Runs one leg, and returns how many scored scenarios and distinct checks passed. Any failure among them panics.
fn score(world: &World, leg: &str, revision: &str, target: &str) -> (usize, usize) {
    let requirements = std::fs::read_to_string(installed(&format!(
        "node_modules/@modelcontextprotocol/conformance/requirements/{revision}.yaml"
    )))
    .unwrap();
    let lines = requirements
        .lines()
        .skip_while(|line| *line != format!("{leg}:"))
        .skip(1)
        .take_while(|line| !line.starts_with(char::is_alphabetic));
    let scenarios: Vec<_> = lines.filter_map(|line| line.trim().strip_prefix("- ")).collect();
    (scenarios.len(), passed_checks(world, leg, revision, target, &scenarios))
}

fn passed_checks(world: &World, leg: &str, revision: &str, target: &str, scenarios: &[&str]) -> usize {
    let mut checks = 0;
    // One at a time: the suite would start them all at once, and some of them measure time.
    for scenario in scenarios {
        let folder = format!("out/{revision}/{scenario}");
        let mut command = outside(
            world,
            &format!(
                "conformance {leg} {target} --scenario {scenario} --spec-version {revision} --force -o @/{folder}"
            ),
        );
        let outcome = Running::of(command.env("CLOTHO", executable())).finish_within(120);
        let report = run(world, &format!("find @/{folder} -name checks.json -exec cat {{}} +")).ok();
        let report: Vec<Value> = serde_json::from_str(&report).unwrap_or_else(|_| panic!("{outcome:#?}"));
        let is_excused = |check: &Value| check["status"] == "WARNING" && EXCUSED.iter().any(|id| check["id"] == *id);
        let failures: Vec<_> = report
            .iter()
            .filter(|check| (check["status"] == "FAILURE" || check["status"] == "WARNING") && !is_excused(check))
            .collect();
        assert!(failures.is_empty() && outcome.code == Some(0), "{scenario}: {failures:#?}\n{outcome:#?}");
        let mut passed: Vec<_> =
            report.iter().filter(|check| check["status"] == "SUCCESS").map(|check| check["id"].to_string()).collect();
        passed.sort();
        passed.dedup();
        checks += passed.len();
    }
    checks
}

fn client_command() -> String {
    format!("--command 'node {}'", installed("conformance-client.mjs"))
}

fn as_client(revision: &str) -> (usize, usize) {
    score(&world(json!({})), "client", revision, &client_command())
}

#[test]
#[ignore = "interop"]
fn client_scenarios_of_the_login_extensions_pass() {
    let scenarios = ["auth/client-credentials-basic", "auth/client-credentials-jwt", "auth/dpop", "auth/dpop-nonce"];
    // The suite skips an extension's scenario unless it is forced.
    let target = format!("--force {}", client_command());
    let passed = |scenario| passed_checks(&world(json!({})), "client", "2026-07-28", &target, &[scenario]);
    assert_eq!(scenarios.map(passed), [5, 5, 13, 15]);
}

#[test]
#[ignore = "interop"]
fn client_scenarios_of_2025_11_25_pass() {
    assert_eq!(as_client("2025-11-25"), (18, 194));
}

#[test]
#[ignore = "interop"]
fn client_scenarios_of_2026_07_28_pass() {
    assert_eq!(as_client("2026-07-28"), (32, 320));
}

/// With clotho in front of the server that the Python SDK keeps for this suite, which passes every scenario.
fn as_server(revision: &str) -> (usize, usize) {
    let world = world(json!({}));
    let fixture = installed("mcp-2.4.1/examples/servers/everything-server/mcp_everything_server/server.py");
    let (_upstream, port) = serve(&world, &format!("python {fixture} --port PORT --log-level ERROR"));
    world.configure(json!({"mcpServers": {"s": {"url": format!("http://127.0.0.1:{port}/mcp"), "tool_prefix": ""}}}));
    let (_daemon, port) = serve(&world, &format!("{} daemon --http PORT --http-no-auth", executable()));
    world.ok("mcp --check");
    score(&world, "server", revision, &format!("--url http://127.0.0.1:{port}/mcp"))
}

#[test]
#[ignore = "interop"]
fn server_scenarios_of_2025_11_25_pass() {
    assert_eq!(as_server("2025-11-25"), (30, 69));
}

#[test]
#[ignore = "interop"]
fn server_scenarios_of_2026_07_28_pass() {
    assert_eq!(as_server("2026-07-28"), (37, 116));
}

/// The suite has no server for these, so the fixture has their tools, on rmcp's tasks.
#[test]
#[ignore = "interop"]
fn task_scenarios_pass_but_for_the_one_that_wants_a_refusal() {
    let server = merged(fixture(json!({"HABITS": "tasks stateless"})), json!({"tool_prefix": ""}));
    let world = world(json!({"mcpServers": {"s": server}}));
    let (_daemon, port) = serve(&world, &format!("{} daemon --http PORT --http-no-auth", executable()));
    world.ok("mcp --check");
    let target = format!("--url http://127.0.0.1:{port}/mcp");

    let scenarios = [
        "tasks-lifecycle",
        "tasks-capability-negotiation",
        "tasks-wire-fields",
        "tasks-request-state-removal",
        "tasks-mrtr-input",
        "tasks-request-headers",
        "tasks-dispatch-and-envelope",
        "tasks-status-notifications",
        "tasks-mrtr-composition",
    ];
    assert_eq!(passed_checks(&world, "server", "2026-07-28", &target, &scenarios), 41);

    // clotho follows the task for a client that lacks the extension, where this scenario expects an error.
    let refusal = run(
        &world,
        &format!("conformance server {target} --scenario tasks-required-task-error --spec-version 2026-07-28 --force"),
    );
    refusal.ends(1, &["returned a successful response"]);
}
