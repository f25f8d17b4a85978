//! Tokens that expire.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::endpoint_http::Http;
use crate::support::*;

/// A session's stream of notifications, once it has begun.
pub(crate) fn open_stream(http: &Http, session: &str) -> TcpStream {
    let mut stream = http.connect();
    write!(stream, "{}", http.head("GET", &format!("mcp-session-id: {session}\r\nconnection: close"))).unwrap();
    let mut status_line = [0; 12];
    stream.read_exact(&mut status_line).unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 200");
    stream
}

/// A stream that goes on has its second keep-alive comment after 15 s.
#[track_caller]
pub(crate) fn await_end(stream: TcpStream) {
    let mut text = String::new();
    for byte in std::io::BufReader::new(stream).bytes() {
        text.push(byte.unwrap().into());
        assert!(text.matches(":\n\n").count() < 2, "the stream is still open");
    }
}

#[test]
fn a_token_is_refused_once_it_expires_and_its_stream_and_children_end() {
    let server = merged(fixture(json!({})), json!({"scope": "session"}));
    let world = World::with_config(json!({"http": {"listen": 0}, "mcpServers": {"s": server}}));
    let lasting = Http::of(&world);
    assert_eq!(world.read_json("home/access-tokens.json")["version"], 1);

    let month = lasting.with(world.ok("token --expires 30d"));
    let brief = lasting.with(world.ok("token --expires 5s"));
    assert_eq!(world.read_json("home/access-tokens.json")["version"], 2);
    let session = brief.open_session();
    let stream = open_stream(&brief, &session);
    let (_, _, body) = brief.post("tools/call", json!({"name": "s__info"}), &[("mcp-session-id", &session)]);
    let reply: Value = serde_json::from_str(&body).unwrap();
    let info: Value = serde_json::from_str(reply["result"]["content"][0]["text"].as_str().unwrap()).unwrap();

    await_end(stream);
    await_gone(&info["pid"]);
    let listed = world.json("token list --json");
    let expiry = listed[2]["expires"].as_str().unwrap();
    let (status, headers, body) = brief.post("ping", json!({}), &[]);
    assert_eq!(status, 401);
    has(body, &[&format!("the token expired at {expiry}")]);
    has(headers["www-authenticate"].to_str().unwrap(), &[r#"Bearer error="invalid_token""#, "expired"]);

    assert_eq!([lasting.status(&[]), month.status(&[])], [200, 200]);
    let table = world.ok("token list");
    has(&table, &["never", &format!("{expiry} (expired)"), listed[1]["expires"].as_str().unwrap()]);
    assert_eq!(table.matches("expired").count(), 1);
}

#[test]
fn revoking_a_token_ends_its_stream() {
    let world = World::with_config(json!({"http": {"listen": 0}}));
    let http = Http::of(&world);
    let stream = open_stream(&http, &http.open_session());
    world.ok(&format!("token revoke {}", http.token));
    await_end(stream);
}

#[test]
fn a_request_whose_body_comes_after_the_revocation_is_refused() {
    let world = World::with_config(json!({"http": {"listen": 0}}));
    let http = Http::of(&world);
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string();
    let mut stream = http.connect();
    write!(stream, "{}", http.head("POST", &format!("expect: 100-continue\r\ncontent-length: {}", body.len())))
        .unwrap();
    let mut go_on = [0; 25];
    stream.read_exact(&mut go_on).unwrap();
    assert_eq!(&go_on, b"HTTP/1.1 100 Continue\r\n\r\n");

    world.ok(&format!("token revoke {}", http.token));
    write!(stream, "{body}").unwrap();
    let mut status_line = [0; 12];
    stream.read_exact(&mut status_line).unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 401");
}

#[test]
fn a_lifetime_needs_a_unit_and_may_be_very_long() {
    let world = World::new();
    for lifetime in ["30", "0s", "soon", "''"] {
        world.run(&format!("token --expires {lifetime}")).ends(2, &["such as 12h or 30d"]);
    }
    world.run("token --expires 99999years").ends(0, &["expires at 9999-12-31"]);
    assert_eq!(world.json("token list --json").as_array().unwrap().len(), 1);
}

#[test]
fn stored_tokens_of_both_versions_work_and_an_unreadable_expiry_opens_nothing() {
    let world = World::with_config(json!({"http": {"listen": 0}}));
    let http = Http::of(&world);
    let status = |id: &str| http.with(format!("clotho_{id}_sample")).status(&[]);

    world.write("home/access-tokens.json", include_str!("samples/version-1/access-tokens.json"));
    assert_eq!(status("0123abcd"), 200);

    let sample = include_str!("samples/version-2/expiring-tokens.json");
    world.write("home/access-tokens.json", sample);
    assert_eq!(["4567abcd", "89abcdef", "0123abcd"].map(status), [200, 401, 200]);
    assert_eq!(world.json("token list --json")[1]["expires"], "2126-12-25T12:00:00Z");

    world.write("home/access-tokens.json", sample.replace("2126-12-25T12:00:00Z", "never"));
    world.run("token list").ends(1, &["damaged"]);
    eventually(|| status("4567abcd"), |status| *status == 401);
}
