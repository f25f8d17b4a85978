//! Connections, requests, sessions and tasks over HTTP.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::bundles::project;
use crate::endpoint_http::Http;
use crate::replicas::await_ready;
use crate::support::mcp::initialize_params;
use crate::support::*;

pub(crate) fn world() -> World {
    World::with_config(json!({"http": {"listen": 0}, "mcpServers": {"s": fixture(json!({}))}})).capped()
}

pub(crate) fn request(id: usize, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

/// Opens a connection, and sends this body on it.
pub(crate) fn begin_post(http: &Http, body: &str) -> TcpStream {
    let mut stream = http.connect();
    write!(stream, "{}{body}", http.head("POST", &format!("content-length: {}", body.len()))).unwrap();
    stream
}

/// Reads a reply whose body is one JSON object.
pub(crate) fn read_reply(mut stream: &TcpStream) -> String {
    let mut reply = Vec::new();
    while !reply.trim_ascii_end().ends_with(b"}") {
        let mut chunk = [0; 1024];
        let length = stream.read(&mut chunk).unwrap();
        assert_ne!(length, 0, "it was closed after {}", String::from_utf8_lossy(&reply));
        reply.extend(&chunk[..length]);
    }
    String::from_utf8(reply).unwrap()
}

/// Runs clotho with this limit on open files.
pub(crate) fn with_open_files(world: &World, limit: usize, line: &str) -> Running {
    Running::of(world.program("sh").args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" {line}"#), &executable()]))
}

pub(crate) fn bundle() -> World {
    project("").setting("PORT", "0").setting("LEDGER_KEY", "k").setting("CLOTHO_TOKEN", "planted-token").capped()
}

/// Returns the connections that it holds once one more has been refused.
pub(crate) fn fill_connections(http: &Http, limit: usize) -> Vec<TcpStream> {
    let ping = || {
        let stream = begin_post(http, &request(1, "ping", json!({})).to_string());
        (read_reply(&stream), stream)
    };
    // A connection that has just been closed may still be counted.
    let served = || eventually(ping, |(reply, _)| reply.starts_with("HTTP/1.1 200")).1;
    // To wait for a reply on each of thousands would take until the first ones are closed as idle.
    let open = |left: usize| if left < 25 || left.is_multiple_of(100) { served() } else { http.connect() };
    let connections = (0..limit).rev().map(open).collect();

    has(ping().0, &["HTTP/1.1 503", &format!("limit of {limit} connections")]);
    connections
}

/// A call that the fixture notes in its journal, and never answers.
pub(crate) fn unanswered_call() -> Value {
    json!({"name": "s__echo", "arguments": {"verbatim": ""}})
}

fn await_calls(world: &World, count: usize) {
    eventually_within(120, || world.read("journal").matches("tools/call").count(), |seen| *seen == count);
}

/// Limit: HTTP connections
#[test]
fn the_daemon_takes_connections_for_half_of_the_files_that_its_socket_leaves() {
    let world = world();
    let _daemon = with_open_files(&world, 200, "daemon");
    eventually(|| world.run("status").code, |code| *code == Some(0));
    let http = Http::of(&world);

    let connections = fill_connections(&http, 25);
    let flood: Vec<_> = (0..200).map(|_| http.connect()).collect();
    assert_eq!(web::get(&http.url).0, 503);
    assert_eq!(world.ok("call s.echo"), "{}");

    drop((connections, flood));
    eventually(|| http.status(&[]), |status| *status == 200);
}

/// Limit: HTTP connections
#[test]
fn a_replica_takes_connections_for_three_quarters_of_its_files() {
    let world = bundle();
    let replica = with_open_files(&world, 200, "bundle serve");
    fill_connections(&await_ready(&replica), 150);
}

/// Limit: An HTTP request's body
#[test]
fn a_body_has_at_most_16_mib() {
    let world = world();
    let http = Http::of(&world);
    let ping = request(1, "ping", json!({})).to_string();
    let longest = " ".repeat((16 << 20) - ping.len()) + &ping;

    has(read_reply(&begin_post(&http, &longest)), &["HTTP/1.1 200"]);

    let declared = http.head("POST", &format!("content-length: {}", longest.len() + 1));
    let chunked = format!("{}{:x}\r\n {longest}", http.head("POST", "transfer-encoding: chunked"), longest.len() + 1);
    for sent in [declared, chunked] {
        let mut stream = http.connect();
        stream.write_all(sent.as_bytes()).unwrap();
        has(read_reply(&stream), &["HTTP/1.1 413", "at most 16 MiB"]);
    }
}

/// Limit: HTTP sessions; HTTP requests in flight
#[test]
fn there_are_at_most_2048_sessions() {
    let world = world();
    let http = Http::of(&world);
    let client = web::client();
    let initialize = request(1, "initialize", initialize_params());
    let open = || web::send(client.post(&http.url).bearer_auth(&http.token).json(&initialize));

    let ids: Vec<_> = (0..2048).map(|_| open().1["mcp-session-id"].clone()).collect();
    let (status, _, body) = open();
    assert_eq!(status, 503);
    has(body, &["limit of 2048 sessions"]);

    web::send(client.delete(&http.url).bearer_auth(&http.token).header("mcp-session-id", &ids[0]));
    assert_eq!(open().0, 200);
}

/// Limit: HTTP sessions; HTTP requests in flight
#[test]
fn at_most_4096_requests_are_in_flight() {
    let world = world();
    let http = Http::of(&world);
    let calls: Vec<_> = (0..4096).map(|id| request(id, "tools/call", unanswered_call())).collect();

    let _batches: Vec<_> = calls[1..].chunks(100).map(|batch| begin_post(&http, &json!(batch).to_string())).collect();
    await_calls(&world, 4095);
    assert_eq!(http.status(&[]), 200);

    let _last = begin_post(&http, &calls[0].to_string());
    await_calls(&world, 4096);
    let (status, _, body) = http.post("ping", json!({}), &[]);
    assert_eq!(status, 503);
    has(body, &["limit of 4096 requests in flight"]);
}

/// Limit: Tasks and detached calls that run
#[test]
fn all_sessions_together_run_at_most_4096_tasks() {
    let world = world();
    let http = Http::of(&world);
    let client = web::client();
    let begin_tasks = |count: usize| {
        let headers = http.post("initialize", json!({"protocolVersion": "2025-11-25"}), &[]).1;
        let call = |id| request(id, "tools/call", merged(unanswered_call(), json!({"task": {}})));
        let post = client.post(&http.url).bearer_auth(&http.token).header("mcp-session-id", &headers["mcp-session-id"]);
        web::send(post.json(&(0..count).map(call).collect::<Value>())).2
    };

    for _ in 0..64 {
        assert_eq!(begin_tasks(64).matches("working").count(), 64);
    }

    has(begin_tasks(1), &["4096 tasks running", "was not made"]);
}

/// Limit: `detach_after`
#[test]
fn a_call_is_detached_after_at_most_3600_s() {
    let world = world();
    let http = Http::of(&world);
    let in_query = |seconds: &str| {
        let http = Http { url: format!("{}?detach_after={seconds}", http.url), token: http.token.clone() };
        http.post("tools/list", json!({}), &[]).2
    };
    has(in_query("3600"), &["wait_for_result"]);
    has(in_query("3601"), &["at most 3600"]);

    world.ok("mcp serve --detach-after 3600");
    world.run("mcp serve --detach-after 3601").ends(2, &["at most 3600"]);

    world.configure(json!({"mcp": {"detach_after": 3600}}));
    world.ok("mcp add a -- srv");
    world.configure(json!({"mcp": {"detach_after": 3601}}));
    world.run("mcp add a -- srv").ends(2, &["`mcp.detach_after` must be", "3600"]);
}
