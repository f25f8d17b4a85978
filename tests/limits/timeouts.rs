//! Waits of up to 30 s. `interop/slow/timeouts.rs` has the longer ones.
//!
//! A peer that takes half of the limit is served. One that never finishes is given up on, and not before the limit.

use std::fs::File;
use std::io::{Read, Write};
use std::time::Instant;

use crate::support::jwt::private_key_pem;
use crate::support::remote::{Remote, Script, oauth};
use crate::support::socket::{self, call_params};
use crate::support::*;

/// Whether a case's peer finishes in time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Peer {
    Slow,
    Stuck,
}

/// Runs each case with both kinds of peer, all at once, so that they wait together.
pub(crate) fn wait_together(cases: &[fn(Peer)]) {
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| case(Peer::Slow));
            scope.spawn(|| case(Peer::Stuck));
        }
    });
}

/// Checks how a command that began at `began` ends, for a limit of this many seconds.
#[track_caller]
pub(crate) fn check_outcome(peer: Peer, running: Running, began: Instant, limit: u64, message: &str) {
    let outcome = running.finish_within(limit);
    if peer == Peer::Slow {
        outcome.ok();
        return;
    }
    assert_ne!(outcome.code, Some(0));
    has(outcome.stdout + &outcome.stderr, &[message]);
    assert!(began.elapsed().as_secs() >= limit, "it gave up after {:?}", began.elapsed());
}

/// Limit: A `token_file` or `private_key_file` that is a pipe; a `token_command`
/// Limit: Waiting for another process's lock on a file
/// Limit: Ending a server's container
/// Limit: A client on the socket without the daemon's key
/// Limit: A client that stops reading, on the socket or over HTTP
/// Limit: A request's headers to that proxy; a look-up; connecting
#[test]
fn a_slow_peer_is_waited_for_and_a_stuck_one_is_given_up_on() {
    wait_together(&[
        token_file,
        private_key_file,
        token_command,
        locked_config,
        container,
        client_without_the_key,
        editor_that_stops_reading,
        #[cfg(target_os = "linux")]
        headers_to_the_proxy,
        #[cfg(target_os = "linux")]
        connecting_through_the_proxy,
    ]);
}

/// Makes a pipe, to which a slow peer writes the text 15 s after it was opened.
pub(crate) fn pipe(world: &World, peer: Peer, path: &str, text: &str) -> Running {
    let path = world.path(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    Running::of(world.program("mkfifo").arg(&path)).finish().ok();
    // Any later reader finds a regular file.
    let script = r#"exec 3>"$0"; sleep 15; printf %s "$1" >"$0.new"; mv "$0.new" "$0"; printf %s "$1" >&3"#;
    Running::of(world.program("sh").args(["-c", if peer == Peer::Slow { script } else { "" }]).arg(path).arg(text))
}

/// Checks the first start of the server `r`.
#[track_caller]
fn check_start(world: &World, peer: Peer, message: &str) {
    let began = Instant::now();
    let server = eventually_within(60, || slowly(|| world.server("r")), |server| server["state"] != "starting");
    if peer == Peer::Slow {
        assert_eq!(server["state"], "ready", "{server}");
    } else {
        has(&server["error"], &[message]);
        assert!(began.elapsed().as_secs() >= 30);
    }
}

/// Polling that starts a process is costly over so long a wait.
fn slowly<T>(poll: impl FnOnce() -> T) -> T {
    sleep_seconds(1.0);
    poll()
}

fn token_file(peer: Peer) {
    let remote = Remote::start(Script::default());
    let world = remote.world(json!({"timeout": 90, "auth": {"type": "token", "token_file": "@/token"}})).capped();
    let _writer = pipe(&world, peer, "token", "planted");
    check_start(&world, peer, "the pipe was not closed within 30 s");
}

fn private_key_file(peer: Peer) {
    let remote = Remote::guarded(Script::default());
    let auth = oauth(json!({"flow": "client_credentials", "client_id": "c", "private_key_file": "@/key"}));
    let world = remote.world(merged(auth, json!({"timeout": 90}))).capped();
    let _writer = pipe(&world, peer, "key", &private_key_pem().0);
    check_start(&world, peer, "the pipe was not closed within 30 s");
}

fn token_command(peer: Peer) {
    let remote = Remote::start(Script::default());
    let command = if peer == Peer::Slow { "sleep 15; echo planted" } else { "sleep 120" };
    let auth = json!({"type": "token", "token_command": ["sh", "-c", command]});
    let world = remote.world(json!({"timeout": 90, "auth": auth})).capped();
    check_start(&world, peer, "its token_command did not finish within 30 s");
}

/// Runs a command that needs the lock on this file, which a slow peer holds for half of the limit.
#[track_caller]
pub(crate) fn check_lock(world: &World, peer: Peer, locked: File, command: &str, limit: u64) {
    locked.lock().unwrap();
    let began = Instant::now();
    let mut running = world.spawn(command);
    if peer == Peer::Slow {
        sleep_seconds(limit as f64 / 2.0);
        assert!(running.child.try_wait().unwrap().is_none(), "it did not wait for the lock");
        locked.unlock().unwrap();
    }
    check_outcome(peer, running, began, limit, &format!("another process has held its lock for {limit} s"));
}

fn locked_config(peer: Peer) {
    let world = World::with_servers(json!({"s": {"command": "srv"}})).capped();
    world.ok("call s.echo");
    check_lock(&world, peer, File::open(world.path("home")).unwrap(), "mcp remove s", 20);
}

fn container(peer: Peer) {
    let world = World::with_servers(json!({"s": {"command": "docker", "args": ["run", "image"]}})).capped();
    let listing = if peer == Peer::Slow { "sleep 10; touch @/ended" } else { "exec sleep 120" };
    world.script("docker", &format!("if [ $1 = run ]; then exec srv; fi; {listing}"));
    world.ok("call s.echo");

    let began = Instant::now();
    world.spawn("stop").finish_within(20).ok();
    let log = world.read("home/gateway.log");
    if peer == Peer::Slow {
        assert!(world.path("ended").exists());
        lacks(log, &["may still be running"]);
    } else {
        has(log, &["its container may still be running", "did not end it in 20s"]);
        assert!(began.elapsed().as_secs() >= 20);
    }
}

fn client_without_the_key(peer: Peer) {
    let world = World::new().capped();
    world.ok("mcp");
    let daemon = world.daemon_pid();
    let began = Instant::now();
    let mut client = socket::connect_with_key(&world, None);
    has(socket::request(&mut client, "_clotho/status", json!({})), &["did not send the daemon's key"]);

    if peer == Peer::Slow {
        sleep_seconds(5.0);
        socket::send(&mut client, 1, "_clotho/stop", json!({}));
        await_gone(daemon);
    } else {
        client.read_to_end(&mut Vec::new()).unwrap();
        assert!(began.elapsed().as_secs() >= 10);
        assert_eq!(world.daemon_pid(), daemon);
    }
}

/// The limit is on a pause, so the slow one may take longer than that over one message.
fn editor_that_stops_reading(peer: Peer) {
    let world = World::with_servers(json!({"s": fixture(json!({}))})).capped();
    world.ok("call s.echo");
    let mut client = socket::connect(&world);
    let began = Instant::now();
    socket::send(&mut client, 1, "_clotho/call", call_params("s.big", json!({"bytes": 4 << 20})));

    if peer == Peer::Slow {
        for _ in 0..2 {
            client.read_exact(&mut vec![0; 1 << 20]).unwrap();
            sleep_seconds(16.0);
        }
        client.read_exact(&mut vec![0; 2 << 20]).unwrap();
    } else {
        eventually_within(60, || world.read("home/gateway.log"), |log| log.contains("it stopped reading"));
        assert!(began.elapsed().as_secs() >= 30);
        assert!(client.read_to_end(&mut Vec::new()).unwrap() < 4 << 20);
        assert!(client.get_mut().write_all(b"\n").is_err());
    }
}

#[cfg(target_os = "linux")]
fn headers_to_the_proxy(peer: Peer) {
    let (_web, address) = crate::sandbox_network::site();
    let Some(world) = crate::sandbox_network::world_reaching(json!([address])) else { return };
    let begin = format!(r"connect; printf 'GET http://{address}/ HTTP/1.1\r\nConnection: close\r\n' >&$fd");

    if peer == Peer::Slow {
        let script = format!(r"{begin}; sleep 15; printf '\r\n' >&$fd; cat <&$fd");
        has(super::sandboxes::with_proxy(&world, &script), &["welcome"]);
    } else {
        let began = Instant::now();
        assert_eq!(super::sandboxes::with_proxy(&world, &format!("{begin}; cat <&$fd")), "done: ");
        assert!(began.elapsed().as_secs() >= 30);
    }
}

/// Linux answers no new connection while a listener's queue is full.
#[cfg(target_os = "linux")]
fn connecting_through_the_proxy(peer: Peer) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&listener, 0).unwrap();
    let address = listener.local_addr().unwrap();
    let _queued = std::net::TcpStream::connect(address).unwrap();
    let Some(world) = crate::sandbox_network::world_reaching(json!([address])) else { return };

    let began = Instant::now();
    let script = format!(r"connect; printf 'CONNECT {address} HTTP/1.1\r\n\r\n' >&$fd");
    if peer == Peer::Slow {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                sleep_seconds(5.0);
                listener.accept().unwrap();
            });
            has(super::sandboxes::with_proxy(&world, &format!("{script}; head -1 <&$fd")), &["200 OK"]);
        });
    } else {
        let answer = super::sandboxes::with_proxy(&world, &format!("{script}; cat <&$fd"));
        has(answer, &["502 Bad Gateway", "did not answer within 10 s"]);
        assert!(began.elapsed().as_secs() >= 10);
    }
}
