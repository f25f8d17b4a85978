//! The official clients log in to the HTTP endpoint through oidc-provider.

use super::*;
use crate::bundles::project;
use crate::endpoint_http::Http;
use crate::replicas::await_ready;

/// oidc-provider, whose tokens last 3 s, and the settings of an endpoint on that port that trusts it.
fn issuer_for(world: &World, port: u16) -> (Running, Value) {
    let resource = format!("http://127.0.0.1:{port}/mcp");
    let script = installed("oauth-server.mjs");
    let (issuer, own_port) = serve(world, &format!("node {script} --port PORT --auto --ttl 3 --jwt-for {resource}"));
    let name = format!("http://127.0.0.1:{}", own_port + 1);
    (issuer, json!({"issuer": name, "resource": resource, "toolsets": {"tools": "look"}}))
}

/// Each client makes its second call after its first token has expired.
fn each_client_logs_in_and_refreshes(world: &World, issuer: &Running, url: &str) {
    let mut clients = Vec::new();
    for client in [format!("python {}", beside("login-client.py")), format!("node {}", installed("login-client.mjs"))] {
        for (mode, version) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
            let running = Running::of(&mut outside(world, &format!("{client} {mode} ledger__info {url} 3.5")));
            clients.push((running, version));
        }
    }
    for (running, version) in clients {
        let output = running.finish_within(600).ok();
        has(&output, &[&format!("{version} ledger__info\n")]);
        has(output.split_once("again").unwrap().1, &["pid"]);
    }

    let log = issuer.await_output("refresh_token ok");
    assert_eq!(log.matches("authorization_code ok").count(), 4, "{log}");
}

#[test]
#[ignore = "interop"]
fn both_sdks_and_another_clotho_log_in_to_the_daemon() {
    let world = world(json!({}));
    let port = free_port();
    let (issuer, oauth) = issuer_for(&world, port);
    world.configure(json!({
        "http": {"listen": port, "oauth": oauth},
        "toolsets": {"look": {"tools": ["ledger__info"]}},
        "mcpServers": {"ledger": fixture(json!({}))},
    }));

    let url = Http::of(&world).url;
    each_client_logs_in_and_refreshes(&world, &issuer, &url);

    let member = super::world(json!({"mcpServers": {"team": {"url": url}}}));
    log_in(&member, "team");
    has(member.ok("call team.ledger__info"), &["pid"]);

    let calls = eventually(|| world.json("calls --json"), |calls| calls[8].is_object());
    assert!(calls.as_array().unwrap().iter().all(|call| call["subject"] == "tester"), "{calls}");
}

#[test]
#[ignore = "interop"]
fn both_sdks_log_in_to_a_served_bundle() {
    let world = world(json!({}));
    let port = free_port();
    let (issuer, oauth) = issuer_for(&world, port);
    let replica = project("")
        .setting("LEDGER_KEY", "k")
        .setting("CLOTHO_OAUTH", &oauth.to_string())
        .setting("CLOTHO_TOOLSETS", r#"{"look": {"tools": ["ledger__info"]}}"#);
    let serving = replica.spawn(&format!("serve --port {port}"));

    each_client_logs_in_and_refreshes(&world, &issuer, &await_ready(&serving).url);
}
