//! The client's end of JSON-RPC over a command's stdio, as an editor or an MCP client has it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use serde_json::{Value, json};

use super::WAIT_TIMEOUT;

pub(crate) struct Rpc {
    child: Child,
    lines: mpsc::Receiver<String>,
    /// Messages that have arrived, and that the test has not asked for yet.
    pub(crate) unread: Vec<Value>,
    last_id: u64,
}

impl Rpc {
    pub(crate) fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            for line in stdout.lines().map_while(Result::ok) {
                if sender.send(line).is_err() {
                    break;
                }
            }
        });
        Self { child, lines, unread: Vec::new(), last_id: 0 }
    }

    pub(crate) fn send_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub(crate) fn next_line(&mut self) -> String {
        self.lines.recv_timeout(WAIT_TIMEOUT).unwrap_or_else(|_| panic!("no message came; unread: {:#?}", self.unread))
    }

    pub(crate) fn notify(&mut self, method: &str, params: Value) {
        self.send_line(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends a request, and returns its id.
    pub(crate) fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send_line(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).to_string());
        self.last_id
    }

    /// The result of a request, or else its error.
    pub(crate) fn reply_to(&mut self, id: u64) -> Value {
        let reply = self.take(|message| message["id"] == id && message.get("method").is_none());
        reply.get("result").unwrap_or(&reply["error"]).clone()
    }

    pub(crate) fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.reply_to(id)
    }

    pub(crate) fn expect(&mut self, method: &str) -> Value {
        self.take(|message| message["method"] == method)
    }

    /// Waits for a request, answers it, and returns its parameters.
    pub(crate) fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect(method);
        self.send_line(&json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string());
        request["params"].clone()
    }

    fn take(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread.iter().position(&wanted) {
                return self.unread.remove(index);
            }
            let line = self.next_line();
            self.unread.push(serde_json::from_str(&line).unwrap());
        }
    }
}

impl Drop for Rpc {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
