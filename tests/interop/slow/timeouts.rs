//! Waits of more than 30 s, and those that need a clock or a resolver of their own. `limits/timeouts.rs` has the rest.

use std::fs::File;
use std::net::TcpListener;
use std::time::Instant;

use crate::limits::timeouts::{Peer, check_lock, check_outcome, pipe, wait_together};
use crate::support::registry::notes;
use crate::support::remote::{Remote, Script, log_in};
use crate::support::web::{Web, open_stream};
use crate::support::*;

/// Limit: Reading the home's files when the daemon starts
/// Limit: Waiting for another process's lock on a file
/// Limit: A reply from the registry; a search
/// Limit: A request's headers to that proxy; a look-up; connecting
#[test]
#[ignore = "interop"]
fn a_slow_peer_is_waited_for_and_a_stuck_one_is_given_up_on() {
    wait_together(&[home_files, locked_login, registry, look_up]);
}

/// A pipe stands in for a slow disk. Its own limit is 30 s too, but libfaketime does not shorten that one.
fn home_files(peer: Peer) {
    let world = World::with_servers(json!({"s": {"command": "srv", "args": ["${FROM_PIPE}"]}})).capped();
    let _writer = pipe(&world, peer, "home/.env", "FROM_PIPE=read");
    if peer == Peer::Slow {
        has(world.spawn("call s.info").finish_within(30).ok(), &[r#"["read"]"#]);
        return;
    }

    let library = world.shell("ls /usr/lib/*/faketime/libfaketimeMT.so.1");
    let began = Instant::now();
    let daemon = Running::of(world.command("daemon").env("LD_PRELOAD", library).env("FAKETIME", "+0 x2"));
    check_outcome(peer, daemon, began, 30 / 2, "took longer than the limit of 30 s");
}

fn locked_login(peer: Peer) {
    let remote = Remote::guarded(Script::default());
    let world = remote.world(json!({})).capped();
    log_in(&world, "r").ok();
    world.ok("call r.whoami");

    let lock = world.shell("find @/home -path '*/locks/*' -type f");
    check_lock(&world, peer, File::open(lock).unwrap(), "mcp logout r", 90);
}

/// The reply begins at once, so the limit is on all of it.
fn registry(peer: Peer) {
    let web = Web::start(move |_| {
        let (body, response) = open_stream();
        std::thread::spawn(move || {
            for _ in 0..if peer == Peer::Slow { 45 } else { 120 } {
                _ = body.unbounded_send(" ".into());
                sleep_seconds(1.0);
            }
            _ = body.unbounded_send(json!({"servers": [{"server": notes("1.0.0", json!({}))}]}).to_string());
        });
        response
    });
    let world = World::new().setting("CLOTHO_REGISTRY", &web.url("")).capped();

    let began = Instant::now();
    check_outcome(peer, world.spawn("mcp search notes"), began, 60, "longer than the limit of 60 s");
}

/// glibc's resolver opens its settings before the first look-up, and waits while they are a pipe that has no writer.
fn look_up(peer: Peer) {
    let (_web, address) = crate::sandbox_network::site();
    let world = World::new().capped();
    let settings = world.expand("@/host.conf");
    let world = world.setting("RESOLV_HOST_CONF", &settings);
    world.configure_pair(json!({"network": ["localhost"]}));
    let _writer = pipe(&world, peer, "host.conf", "");
    world.await_state("confined", "ready");

    let began = Instant::now();
    let request =
        format!("GET http://{}/ HTTP/1.1\r\nConnection: close\r\n\r\n", address.replace("127.0.0.1", "localhost"));
    let mut call = world.spawn("call confined.try -");
    call.send(&json!({"action": "proxy", "target": request}).to_string());

    let answer = call.finish_within(30).ok();
    if peer == Peer::Slow {
        has(answer, &["welcome"]);
    } else {
        has(answer, &["502 Bad Gateway", "not found within 30 s"]);
        assert!(began.elapsed().as_secs() >= 30);
    }
}

/// The resolver chooses the order, so this counts at how many of nine addresses a listener is found.
///
/// Limit: A request's headers to that proxy; a look-up; connecting
#[test]
#[ignore = "interop"]
fn the_proxy_tries_8_addresses_of_a_host() {
    let addresses = Vec::from_iter((1..=9).map(|last| format!("127.0.1.{last}")));
    let world = World::new().capped();
    world.write("hosts", String::from_iter(addresses.iter().map(|address| format!("{address} localhost\n"))));
    let world = world.setting("RESOLV_MULTI", "on");
    world.configure_pair(json!({"network": ["localhost"]}));
    let script = world.expand(r#"mount --bind @/hosts /etc/hosts && exec "$0" daemon"#);
    let _daemon = Running::of(world.program("unshare").args(["--mount", "sh", "-c", &script, &executable()]));
    eventually(|| world.run("status").code, |code| *code == Some(0));

    let is_reached = |address: &&String| {
        let listener = TcpListener::bind((address.as_str(), 0)).unwrap();
        let request = format!("CONNECT localhost:{} HTTP/1.1\r\n\r\n", listener.local_addr().unwrap().port());
        std::thread::spawn(move || drop(listener.accept()));
        world.attempt("confined", "proxy", &request).contains("200 OK")
    };
    assert_eq!(addresses.iter().filter(is_reached).count(), 8);
}
