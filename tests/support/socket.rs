//! An ACP client on the daemon's socket that reads only when the test does.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use super::{Value, WAIT_TIMEOUT, World, json};

pub(crate) type Client = BufReader<UnixStream>;

pub(crate) fn connect(world: &World) -> Client {
    connect_with_key(world, Some(world.read("home/gateway.key")))
}

pub(crate) fn connect_with_key(world: &World, key: Option<String>) -> Client {
    let hello = json!({"version": "0.1.0", "protocol": "acp", "cwd": world.path("work"), "env": {}, "key": key});
    connect_with_hello(world, &hello)
}

/// The first line also chooses the protocol.
pub(crate) fn connect_with_hello(world: &World, hello: &Value) -> Client {
    let mut stream = UnixStream::connect(world.path("home/gateway.sock")).unwrap();
    stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    stream.write_all(format!("{hello}\n").as_bytes()).unwrap();
    BufReader::new(stream)
}

pub(crate) fn send(client: &mut Client, id: u64, method: &str, params: Value) {
    let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    client.get_mut().write_all(format!("{request}\n").as_bytes()).unwrap();
}

/// Reads up to the reply with this id, and returns all of that reply.
pub(crate) fn reply_to(client: &mut Client, id: u64) -> Value {
    let mut messages = client.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    messages.find(|message| message["id"] == id && message["method"].is_null()).unwrap()
}

pub(crate) fn request(client: &mut Client, method: &str, params: Value) -> Value {
    send(client, 0, method, params);
    reply_to(client, 0)
}

/// The parameters of `_clotho/call`.
pub(crate) fn call_params(tool: &str, arguments: Value) -> Value {
    json!({"tool": tool, "arguments": {"json": arguments.to_string()}})
}
