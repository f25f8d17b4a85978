//! An MCP client that costs little itself, and checks every reply.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::gateway::Gateway;

pub(crate) const TOOL: &str = "s0__echo";
pub(crate) const GREETING: &str =
    r#""protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}"#;
const META: &str = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}"#;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Era {
    Initialize,
    Stateless,
}

pub(crate) struct Client {
    stream: BufReader<TcpStream>,
    era: Era,
    /// The request line, and the headers that every request has.
    head: String,
    /// Tells its calls from another client's.
    port: u16,
    id: u64,
    reply: Vec<u8>,
}

impl Client {
    pub(crate) fn open(gateway: &Gateway, era: Era) -> Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", gateway.port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(120)))?;
        let head = format!(
            "{}host: 127.0.0.1:{}\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream\r\n",
            gateway.head, gateway.port
        );
        let port = stream.local_addr()?.port();
        let mut client =
            Self { stream: BufReader::with_capacity(1 << 16, stream), era, head, port, id: 0, reply: Vec::new() };
        if era == Era::Stateless {
            client.head += "mcp-protocol-version: 2026-07-28\r\n";
            return Ok(client);
        }
        client.send("initialize", GREETING)?;
        let head = client.receive()?;
        client.head.extend(header(&head, "mcp-session-id").map(|id| format!("mcp-session-id: {id}\r\n")));
        client.head += "mcp-protocol-version: 2025-06-18\r\n";
        client.post("", r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)?;
        client.receive().map(|_| client)
    }

    /// Returns how long the call took.
    pub(crate) fn call(&mut self, padding: usize) -> Result<Duration> {
        let began = Instant::now();
        self.begin_call(padding)?;
        self.receive()?;
        let took = began.elapsed();
        self.check_call(padding).map(|()| took)
    }

    /// Returns how long it took, and how many of the server's tools it had.
    pub(crate) fn list(&mut self) -> Result<(Duration, usize)> {
        let began = Instant::now();
        self.send("tools/list", "")?;
        self.receive()?;
        Ok((began.elapsed(), memmem::find_iter(&self.reply, r#""padding""#).count()))
    }

    /// Keeps one call in flight for each client, from one thread. Returns how many were answered.
    pub(crate) fn saturate(clients: &mut [Self], time: Duration) -> Result<usize> {
        let (began, mut calls) = (Instant::now(), 0);
        clients.iter_mut().try_for_each(|client| client.begin_call(0))?;
        while began.elapsed() < time {
            let mut streams: Vec<_> =
                clients.iter().map(|client| PollFd::new(client.stream.get_ref(), PollFlags::IN)).collect();
            ensure!(poll(&mut streams, Some(&Timespec { tv_sec: 10, tv_nsec: 0 }))? > 0, "no reply came");
            let ready: Vec<_> = streams.iter().map(|stream| !stream.revents().is_empty()).collect();
            for (client, _) in clients.iter_mut().zip(ready).filter(|(_, is_ready)| *is_ready) {
                client.receive().and_then(|_| client.check_call(0)).and_then(|()| client.begin_call(0))?;
                calls += 1;
            }
        }
        clients.iter_mut().try_for_each(|client| client.receive().and_then(|_| client.check_call(0)))?;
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
        let (headers, comma, meta) = match (self.era, params.is_empty()) {
            (Era::Initialize, _) => (String::new(), "", ""),
            (Era::Stateless, true) => (format!("mcp-method: {method}\r\n"), "", META),
            (Era::Stateless, false) => (format!("mcp-method: {method}\r\nmcp-name: {TOOL}\r\n"), ",", META),
        };
        self.post(
            &headers,
            &format!(r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{{{params}{comma}{meta}}}}}"#, self.id),
        )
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
