//! A sandbox's lists, and its proxy.

use super::message_sizes::padded;
use crate::sandbox_network::{site, world_reaching};
use crate::support::sandbox::{Mode, prober};
use crate::support::*;

/// Runs bash in the confined server. In the script, `connect` opens a connection to the proxy as the descriptor `$fd`.
pub(super) fn with_proxy(world: &World, script: &str) -> String {
    let script = format!(r#"connect() {{ exec {{fd}}<>"/dev/tcp/127.0.0.1/${{HTTPS_PROXY##*:}}"; }}; {script}"#);
    let line = format!("bash -ec {}", shlex::try_quote(&script).unwrap());
    let mut call = world.spawn("call confined.try -");
    call.send(&json!({"action": "run", "target": line}).to_string());
    call.finish_within(60).ok()
}

/// Limit: A sandbox's lists
#[test]
fn a_sandbox_may_list_256_paths_and_256_hosts() {
    let (_web, address) = site();
    let paths = |count| Vec::from_iter((1..=count).map(|number| format!("@/data/{number}")));
    let hosts = |count| Vec::from_iter((1..count).map(|number| format!("h{number}.invalid")).chain([address.clone()]));
    let world = World::of_plain_user().capped();
    for number in 1..=256 {
        world.write(&format!("data/{number}/file"), "inside");
    }
    world.configure(json!({"mcpServers": {
        "confined": prober("confined", json!({"read": paths(256), "network": hosts(256)})),
        "paths": prober("paths", json!({"read": paths(256), "write": ["@/work"]})),
        "hosts": prober("hosts", json!({"network": hosts(257)})),
    }}));

    for server in ["paths", "hosts"] {
        has(&world.await_state(server, "failed")["error"], &["at most 256 paths, and as many hosts"]);
    }
    if Mode::available().contains(&Mode::Namespace) {
        assert_eq!(world.assert_allowed("read", "@/data/256/file"), "done: inside");
        let request = format!("GET http://{address}/ HTTP/1.1\r\nConnection: close\r\n\r\n");
        has(world.assert_allowed("proxy", &request), &["welcome"]);
    }
}

/// Limit: Connections of a sandboxed server to its proxy
#[test]
fn the_proxy_serves_128_connections_and_the_next_waits() {
    let (_web, address) = site();
    let Some(world) = world_reaching(json!([address])) else { return };
    let script = format!(
        r#"ask() {{ connect; printf 'CONNECT {address} HTTP/1.1\r\n\r\n' >&$fd; }}
        for _ in $(seq 128); do ask; read -u $fd -t 20 status; echo "$status"; done
        last=$fd; ask
        read -u $fd -t 1 status || echo waits
        exec {{last}}>&-
        read -u $fd -t 20 status; echo "then $status""#
    );

    let output = with_proxy(&world, &script);
    has(&output, &["waits\nthen HTTP/1.1 200 OK"]);
    assert_eq!(output.matches("200 OK").count(), 129);
}

/// Limit: A request's headers to that proxy; a look-up; connecting
#[test]
fn a_request_to_the_proxy_may_have_64_kib_of_headers() {
    let (web, address) = site();
    let Some(world) = world_reaching(json!([address])) else { return };
    let head = format!("GET http://{address}/ HTTP/1.1\r\nConnection: close\r\nMore: PADDING\r\n\r\n");

    has(world.attempt("confined", "proxy", &padded(&head, 64 << 10)), &["welcome"]);
    // A connection that is closed with bytes unread is reset.
    let refusal = world.attempt("confined", "proxy", &padded(&head, (64 << 10) + 1));
    assert!(refusal.contains("HTTP/1.1 431") || refusal.contains("reset"), "{refusal}");
    assert_eq!(web.requests(|_| true).len(), 1);
}
