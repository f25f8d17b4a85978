//! What the dashboard's port takes.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::dashboard::Page;
use crate::support::*;

/// Opens the dashboard, and returns its address and a code.
fn open(world: &World) -> (String, String) {
    let url = world.ok("ui --no-browser");
    let (address, code) = url.trim_start_matches("http://").split_once("/#code=").unwrap();
    (address.into(), code.into())
}

fn connect(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    stream
}

/// Sends the last request of a connection, and returns the whole reply.
fn exchange(mut stream: TcpStream, request: &str, headers: &str, body: &str) -> String {
    let address = stream.peer_addr().unwrap();
    let own = format!("host: {address}\r\norigin: http://{address}\r\nconnection: close\r\n");
    stream.write_all(format!("{request} HTTP/1.1\r\n{own}{headers}\r\n{body}").as_bytes()).unwrap();

    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

/// Limit: Connections to the dashboard; a request; a request to log in
#[test]
fn the_connection_after_the_64th_is_refused_until_one_closes() {
    let world = World::new().capped();
    let (address, _) = open(&world);
    let get = |stream| exchange(stream, "GET /", "", "");

    let mut connections: Vec<_> = (0..64).map(|_| connect(&address)).collect();
    has(get(connect(&address)), &["HTTP/1.1 503", "limit of 64 connections"]);
    has(get(connections.pop().unwrap()), &["HTTP/1.1 200"]);
    eventually(|| get(connect(&address)), |reply| reply.starts_with("HTTP/1.1 200"));
}

/// Limit: Connections to the dashboard; a request; a request to log in
#[test]
fn a_request_may_have_16_mib_and_a_login_1_kib() {
    let world = World::new().capped();
    let token = Page::open(&world).token();
    let (address, code) = open(&world);

    for (request, params, limit, named) in [
        ("POST /api/login", json!({"code": code}), 1 << 10, "at most 1024 bytes"),
        ("POST /api/revisions", json!({"topics": []}), 16 << 20, "at most 16 MiB"),
    ] {
        let post = |length: usize, body: &str| {
            let headers = format!("authorization: Bearer {token}\r\ncontent-length: {length}\r\n");
            exchange(connect(&address), request, &headers, body)
        };
        has(post(limit + 1, ""), &["HTTP/1.1 413", named]);

        let params = params.to_string();
        has(post(limit, &(" ".repeat(limit - params.len()) + &params)), &["HTTP/1.1 200"]);
    }
}
