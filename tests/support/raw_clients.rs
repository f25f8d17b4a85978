//! Clients that send and read exactly when a test says.

use std::io::{BufRead, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::mcp::initialize_params;
use super::*;

pub(crate) fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

/// An MCP client on the socket that reads only when the test does.
pub(crate) struct SocketClient(socket::Client);

impl SocketClient {
    pub(crate) fn connect(world: &World) -> Self {
        let key = world.read("home/gateway.key");
        let hello =
            json!({"version": env!("CARGO_PKG_VERSION"), "protocol": "mcp", "cwd": world.path("work"), "key": key});

        let mut client = Self(socket::connect_with_hello(world, &hello));
        client.send("initialize", initialize_params());
        client.read_until("serverInfo");
        client
    }

    pub(crate) fn send(&mut self, method: &str, params: Value) {
        self.send_line(&request(method, params));
    }

    pub(crate) fn send_line(&mut self, line: &str) {
        writeln!(self.0.get_mut(), "{line}").unwrap();
    }

    /// Reads through the first line that has `needle` in it, and returns the line before that one.
    pub(crate) fn read_until(&mut self, needle: &str) -> String {
        let lines = (&mut self.0).lines().map(Result::unwrap);
        lines.take_while(|line| !line.contains(needle)).last().unwrap_or_default()
    }
}

/// Reads what has arrived, and says whether the daemon has closed the connection.
pub(crate) fn is_closed(mut stream: &TcpStream) -> bool {
    stream.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    match stream.read_to_end(&mut Vec::new()) {
        Ok(_) => true,
        Err(error) => error.kind() != ErrorKind::WouldBlock,
    }
}
