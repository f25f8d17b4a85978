//! An MCP server that answers at once, on stdio or over HTTP.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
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
    let stdin = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let stdout = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    let mut input = BufReader::with_capacity(1 << 16, stdin);
    let mut output = BufWriter::with_capacity(1 << 16, stdout);

    let listing = listing(tools);
    let mut line = String::new();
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
        for stream in listener.incoming().flatten() {
            std::thread::spawn(|| serve_connection(stream));
        }
    });
    Ok(url)
}

fn serve_connection(mut stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut input = BufReader::new(stream.try_clone()?);
    let listing = listing(1);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            anyhow::ensure!(input.read_line(&mut head)? > 0, "it has hung up");
        }
        let length = crate::client::header(&head, "content-length").map_or(Ok(0), str::parse)?;
        let mut body = String::new();
        (&mut input).take(length).read_to_string(&mut body)?;

        let mut reply = Vec::new();
        let status = if !head.contains(TOKEN) {
            401
        } else if !head.starts_with("POST") {
            405
        } else {
            answer(&body, &listing, &mut reply)?;
            if reply.is_empty() { 202 } else { 200 }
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
            for done in (0..padding).step_by(PADDING.len()) {
                output.write_all(&PADDING[..PADDING.len().min(padding - done)])?;
            }
            write!(output, r#"{text}"}}]}}"#)?;
        }
        "tools/list" => write!(output, r#""result":{{"tools":{listing}}}"#)?,
        "initialize" => {
            let server_info = json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "instant", "version": "1"},
            });
            write!(output, r#""result":{server_info}"#)?;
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
        let properties = json!({
            "text": property("string"),
            "padding": property("integer"),
            "owner": property("string"),
            "all": property("boolean"),
        });
        let description = format!("Does the thing {number} to a record. ").repeat(7);
        json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}})
    };
    (0..tools).map(tool).collect::<Value>().to_string()
}
