//! An MCP client that costs little itself, and checks every reply.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::gateway::Gateway;

pub(crate) const TOOL: &str = "s0__echo";
pub(crate) const INITIALIZE_PARAMS: &str =
    r#""protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}"#;
const META: &str = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}"#;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    /// MCP 2025-06-18, where a session starts with `initialize`.
    Legacy,
    /// MCP 2026-07-28, where each request stands alone.
    Stateless,
}

pub(crate) struct Client {
    stream: BufReader<TcpStream>,
    protocol: Protocol,
    /// The request line, and the headers that every request has.
    head: String,
    /// Tells its calls from another client's.
    port: u16,
    id: u64,
    reply: Vec<u8>,
}

impl Client {
    pub(crate) fn open(gateway: &Gateway, protocol: Protocol) -> Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", gateway.port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(120)))?;
        let head = format!(
            "{}host: 127.0.0.1:{}\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream\r\n",
            gateway.head, gateway.port
        );
        let port = stream.local_addr()?.port();
        let mut client =
            Self { stream: BufReader::with_capacity(1 << 16, stream), protocol, head, port, id: 0, reply: Vec::new() };
        if protocol == Protocol::Stateless {
            client.head += "mcp-protocol-version: 2026-07-28\r\n";
            return Ok(client);
        }

        client.send("initialize", INITIALIZE_PARAMS)?;
        let head = client.receive()?;
        if let Some(id) = header(&head, "mcp-session-id") {
            client.head += &format!("mcp-session-id: {id}\r\n");
        }
        client.head += "mcp-protocol-version: 2025-06-18\r\n";
        client.post("", r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)?;
        client.receive()?;
        Ok(client)
    }

    /// Returns how long the call took.
    pub(crate) fn call(&mut self, padding: usize) -> Result<Duration> {
        let started = Instant::now();
        self.begin_call(padding)?;
        self.receive()?;
        let took = started.elapsed();
        self.check_call(padding)?;
        Ok(took)
    }

    /// Whether a call with this text is denied.
    pub(crate) fn is_denied(&mut self, text: &str) -> Result<bool> {
        self.send("tools/call", &format!(r#""name":"{TOOL}","arguments":{{"text":"{text}"}}"#))?;
        self.receive()?;
        Ok(memmem::find(&self.reply, br#""isError":true"#).is_some())
    }

    /// Returns how long it took, and how many of the server's tools it had.
    pub(crate) fn list(&mut self) -> Result<(Duration, usize)> {
        let started = Instant::now();
        self.send("tools/list", "")?;
        self.receive()?;
        Ok((started.elapsed(), memmem::find_iter(&self.reply, r#""padding""#).count()))
    }

    /// Keeps one call in flight for each client, from one thread. Returns how many were answered.
    pub(crate) fn saturate(clients: &mut [Self], time: Duration) -> Result<usize> {
        let started = Instant::now();
        let mut calls = 0;
        for client in clients.iter_mut() {
            client.begin_call(0)?;
        }

        while started.elapsed() < time {
            let mut streams: Vec<_> =
                clients.iter().map(|client| PollFd::new(client.stream.get_ref(), PollFlags::IN)).collect();
            ensure!(poll(&mut streams, Some(&Timespec { tv_sec: 10, tv_nsec: 0 }))? > 0, "no reply came");
            let ready: Vec<_> = streams.iter().map(|stream| !stream.revents().is_empty()).collect();
            for (client, is_ready) in clients.iter_mut().zip(ready) {
                if is_ready {
                    client.receive()?;
                    client.check_call(0)?;
                    client.begin_call(0)?;
                    calls += 1;
                }
            }
        }

        for client in clients.iter_mut() {
            client.receive()?;
            client.check_call(0)?;
        }
        Ok(calls + clients.len())
    }

    fn begin_call(&mut self, padding: usize) -> Result<()> {
        let params =
            format!(r#""name":"{TOOL}","arguments":{{"text":"<{}-{}>","padding":{padding}}}"#, self.port, self.id + 1);
        self.send("tools/call", &params)
    }

    fn check_call(&self, padding: usize) -> Result<()> {
        let has = |text: String| memmem::find(&self.reply, text.as_bytes()).is_some();
        let is_right = has(format!("<{}-{}>", self.port, self.id))
            && has(format!(r#""id":{},"#, self.id))
            && self.reply.len() > padding;
        ensure!(is_right, "a wrong reply: {:.300}", String::from_utf8_lossy(&self.reply));
        Ok(())
    }

    fn send(&mut self, method: &str, params: &str) -> Result<()> {
        self.id += 1;
        let mut headers = String::new();
        let mut meta = "";
        if self.protocol == Protocol::Stateless {
            headers = format!("mcp-method: {method}\r\n");
            if !params.is_empty() {
                headers += &format!("mcp-name: {TOOL}\r\n");
            }
            meta = META;
        }

        let comma = if params.is_empty() || meta.is_empty() { "" } else { "," };
        let body =
            format!(r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{{{params}{comma}{meta}}}}}"#, self.id);
        self.post(&headers, &body)
    }

    fn post(&mut self, headers: &str, body: &str) -> Result<()> {
        let request = format!("{}{headers}content-length: {}\r\n\r\n{body}", self.head, body.len());
        Ok(self.stream.get_mut().write_all(request.as_bytes())?)
    }

    /// Reads a response's body into `reply`, and returns its head.
    fn receive(&mut self) -> Result<String> {
        let mut head = String::with_capacity(256);
        while !head.ends_with("\r\n\r\n") {
            ensure!(self.stream.read_line(&mut head)? > 0, "the gateway hung up");
        }

        self.reply.clear();
        if let Some(length) = header(&head, "content-length") {
            (&mut self.stream).take(length.parse()?).read_to_end(&mut self.reply)?;
            return Ok(head);
        }

        loop {
            let mut size = String::new();
            self.stream.read_line(&mut size)?;
            let size = u64::from_str_radix(size.trim(), 16).context("a chunk has no size")?;
            (&mut self.stream).take(size).read_to_end(&mut self.reply)?;
            self.stream.skip_until(b'\n')?;
            if size == 0 {
                return Ok(head);
            }
        }
    }
}

pub(crate) fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.eq_ignore_ascii_case(name))
        .map(|(_, value)| value.trim())
}
