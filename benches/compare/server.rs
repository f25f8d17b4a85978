//! An MCP server that answers at once, on stdio or over HTTP.

use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(crate) const TOKEN: &str = "upstream-token";

#[derive(Deserialize)]
struct Request<'a> {
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default, borrow)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    #[serde(default, borrow)]
    arguments: Arguments<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments<'a> {
    text: &'a str,
    padding: usize,
}

pub(crate) fn serve_stdio(tools: usize, delay_ms: u64) -> Result<()> {
    std::thread::sleep(Duration::from_millis(delay_ms));
    let file = |stream: std::os::fd::BorrowedFd| stream.try_clone_to_owned().map(std::fs::File::from);
    let (stdin, stdout) = (std::io::stdin(), std::io::stdout());
    let mut input = BufReader::with_capacity(1 << 16, file(std::os::fd::AsFd::as_fd(&stdin))?);
    let mut output = BufWriter::with_capacity(1 << 16, file(std::os::fd::AsFd::as_fd(&stdout))?);
    let (listing, mut line) = (listing(tools), String::new());
    while input.read_line(&mut line)? > 0 {
        answer(&line, &listing, &mut output)?;
        line.clear();
        if input.buffer().is_empty() {
            output.flush()?;
        }
    }
    Ok(())
}

/// Serves on threads of this process, and returns the URL.
pub(crate) fn serve_http() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(std::thread::spawn(|| converse(stream))))
    });
    Ok(url)
}

fn converse(mut stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let (mut input, listing) = (BufReader::new(stream.try_clone()?), listing(1));
    loop {
        let (mut head, mut body, mut reply) = (String::new(), String::new(), Vec::new());
        while !head.ends_with("\r\n\r\n") {
            anyhow::ensure!(input.read_line(&mut head)? > 0, "it has hung up");
        }
        let length = crate::client::header(&head, "content-length").map_or(Ok(0), str::parse)?;
        (&mut input).take(length).read_to_string(&mut body)?;
        let status = match (head.contains(TOKEN), head.starts_with("POST")) {
            (false, _) => 401,
            (_, false) => 405,
            _ => answer(&body, &listing, &mut reply).map(|()| if reply.is_empty() { 202 } else { 200 })?,
        };
        let head =
            format!("HTTP/1.1 {status} \r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n", reply.len());
        stream.write_all(&[head.as_bytes(), &reply].concat())?;
    }
}

fn answer(line: &str, listing: &str, output: &mut impl Write) -> Result<()> {
    static PADDING: [u8; 1 << 16] = [b'x'; 1 << 16];
    let Request { id: Some(id), method, params } = serde_json::from_str(line)? else { return Ok(()) };
    write!(output, r#"{{"jsonrpc":"2.0","id":{id},"#)?;
    match method {
        "tools/call" => {
            let Arguments { text, padding } = params.arguments;
            output.write_all(br#""result":{"content":[{"type":"text","text":""#)?;
            (0..padding)
                .step_by(PADDING.len())
                .try_for_each(|done| output.write_all(&PADDING[..PADDING.len().min(padding - done)]))?;
            write!(output, r#"{text}"}}]}}"#)?;
        }
        "tools/list" => write!(output, r#""result":{{"tools":{listing}}}"#)?,
        "initialize" => {
            let greeting = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "instant", "version": "1"}});
            write!(output, r#""result":{greeting}"#)?;
        }
        "ping" => write!(output, r#""result":{{}}"#)?,
        _ => write!(output, r#""error":{{"code":-32601,"message":"no such method"}}"#)?,
    }
    Ok(output.write_all(b"}\n")?)
}

/// `echo`, and then tools of about 700 bytes each, as real ones are.
fn listing(tools: usize) -> String {
    let property =
        |kind| json!({"type": kind, "description": "What this parameter means, and which values it may take."});
    let tool = |number| {
        let name = if number == 0 { "echo".into() } else { format!("tool_{number}") };
        let properties = json!({"text": property("string"), "padding": property("integer"), "owner": property("string"), "all": property("boolean")});
        json!({"name": name, "description": format!("Does the thing {number} to a record. ").repeat(7), "inputSchema": {"type": "object", "properties": properties}})
    };
    (0..tools).map(tool).collect::<Value>().to_string()
}
