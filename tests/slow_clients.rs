//! MCP clients that are slow to send or to read.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use crate::endpoint_http::Http;
use crate::memory::peak_memory;
use crate::support::mcp::{Era, McpClient};
use crate::support::raw_clients::{SocketClient, is_closed, request};
use crate::support::*;

const LARGE_REPLY: usize = 12 << 20;
const STALLED_CLIENTS: usize = 5;
/// Longer than any of the endpoint's timeouts.
const PAST_TIMEOUTS: Duration = Duration::from_secs(33);

fn world() -> World {
    World::with_config(json!({"http": {"listen": 0}, "mcpServers": {"s": fixture(json!({}))}})).capped()
}

fn send_post(http: &Http, method: &str, params: Value) -> TcpStream {
    let body = request(method, params);
    let head = http.head("POST", &format!("content-length: {}", body.len()));
    let mut stream = http.connect();
    write!(stream, "{head}{body}").unwrap();
    stream
}

/// Returns once the reply has begun to arrive.
fn request_large_reply(http: &Http) -> TcpStream {
    let stream = send_post(http, "tools/call", json!({"name": "s__big", "arguments": {"bytes": LARGE_REPLY}}));
    stream.peek(&mut [0]).unwrap();
    stream
}

/// In MiB.
fn resident_memory(pid: &Value) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
}

/// These cases are in one test so that they wait together.
///
/// Limit: A client that stops reading, on the socket or over HTTP
#[test]
fn stalled_connections_are_closed_while_quiet_and_slow_ones_stay_open() {
    let world = world();
    let http = Http::of(&world);
    let daemon = world.daemon_pid();
    let session = http.open_session();

    let stalled: Vec<_> = (0..STALLED_CLIENTS).map(|_| request_large_reply(&http)).collect();
    let mut stalled_on_socket = SocketClient::connect(&world);
    stalled_on_socket.send("tools/call", json!({"name": "s__big", "arguments": {"bytes": 1 << 20}}));
    let mut slow_reader = request_large_reply(&http);
    let memory_while_stalled = resident_memory(&daemon);

    let silent = http.connect();
    let idle = send_post(&http, "ping", json!({}));
    let mut endless_headers = http.connect();
    write!(endless_headers, "POST /mcp HTTP/1.1\r\nx-endless: ").unwrap();
    let mut quiet_stream = http.connect();
    write!(quiet_stream, "{}", http.head("GET", &format!("mcp-session-id: {session}"))).unwrap();

    let started = Instant::now();
    let mut unread = LARGE_REPLY;
    let mut chunk = [0; 16 << 10];
    while started.elapsed() < PAST_TIMEOUTS {
        _ = endless_headers.write_all(b"x");
        slow_reader.read_exact(&mut chunk).unwrap();
        unread -= chunk.len();
        thread::sleep(Duration::from_millis(100));
    }

    assert!(is_closed(&silent));
    assert!(is_closed(&idle));
    assert!(is_closed(&endless_headers));
    assert!(!is_closed(&quiet_stream));
    assert_eq!(http.status(&[("mcp-session-id", &session)]), 200);
    slow_reader.read_exact(&mut vec![0; unread]).unwrap();

    let cut_off = || world.read("home/gateway.log").matches("it stopped reading").count();
    eventually(cut_off, |count| *count == STALLED_CLIENTS + 1);
    eventually(|| resident_memory(&daemon), |memory| memory + 30 < memory_while_stalled);
    for stream in &stalled {
        assert!(is_closed(stream));
    }
}

#[test]
fn a_client_that_is_not_reading_gets_the_latest_progress_and_holds_little_memory() {
    let world = world();
    world.ok("call s.echo");
    let daemon = world.daemon_pid();
    let mut client = SocketClient::connect(&world);
    let before = peak_memory(&daemon);

    let arguments = json!({"steps": 300, "label": "x".repeat(150_000)});
    client.send("tools/call", json!({"name": "s__sleep", "arguments": arguments, "_meta": {"progressToken": 1}}));
    eventually(|| world.read("home/calls.jsonl"), |calls| calls.contains("s__sleep"));
    let growth = peak_memory(&daemon) - before;
    assert!(growth < 20, "45 MB of progress took {growth} MiB");

    let last_progress: Value = serde_json::from_str(&client.read_until("slept")).unwrap();
    assert_eq!(last_progress["params"]["progress"], 300);
}

#[test]
fn a_client_that_falls_behind_is_told_that_its_resources_may_have_changed() {
    let world = world();
    let mut sender = McpClient::start(&world, "", Era::Initialize);
    let mut client = SocketClient::connect(&world);
    for uri in ["memo://today", "day://busy"] {
        client.send("resources/subscribe", json!({"uri": uri}));
        client.read_until(r#""result":{}"#);
    }

    // The first reply blocks the socket, and the second fills the queue behind it.
    for count in 1..=2 {
        client.send("tools/call", json!({"name": "s__big", "arguments": {"bytes": 2 << 20}}));
        eventually(|| world.read("home/calls.jsonl"), |calls| calls.matches("s__big").count() >= count);
    }
    let update = |uri: &str| {
        json!({"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": uri}}).to_string()
    };
    let mut updates = vec![update("day://busy"); 1200];
    updates[600] = update("memo://today");
    sender.request("tools/call", json!({"name": "s__raw", "arguments": {"before": updates, "result": "{}"}}));

    client.read_until("memo://today");
}
