//! `clotho mcp files`: a read-only MCP server over one folder, so that clotho works out of the box.

use std::io::{BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clotho_gateway_core::is_secret_file;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{Message, RpcError, STATELESS_VERSION, meta};
use clotho_shared::wire::MAX_MESSAGE;
use clotho_shared::{VERSION, bail_usage, files};
use parking_lot::Mutex;
use serde_json::json;

use super::request::{Request, negotiate_version};
use super::session::{Outcome, no_such_method, uncacheable};

const MAX_ENTRIES: usize = 10_000;
/// Calls have threads of their own, so that a slow disk does not hold up pings.
const CALL_THREADS: usize = 4;
const QUEUED_CALLS: usize = 1024;

struct FilesServer {
    root: PathBuf,
}

/// `clotho mcp files`. It returns once stdin has ended and every call is answered.
pub fn serve_files(folder: &Path) -> Result<()> {
    let Some(root) = folder.canonicalize().ok().filter(|root| root.is_dir()) else {
        bail_usage!("{} is not a folder", folder.display());
    };
    let server = FilesServer { root };

    let (calls, queue) = mpsc::sync_channel(QUEUED_CALLS);
    let queue = Mutex::new(queue);
    let next_call = || queue.lock().recv().ok();
    std::thread::scope(|threads| {
        for _ in 0..CALL_THREADS {
            threads.spawn(|| {
                while let Some(call) = next_call() {
                    server.reply_to(&call);
                }
            });
        }
        server.read_requests(calls)
    })
}

impl FilesServer {
    fn read_requests(&self, calls: mpsc::SyncSender<Request>) -> Result<()> {
        while let Some(line) = read_line()? {
            match Message::parse(&line) {
                Some(Message::Request { id, method, params }) => match Request::parse(id.clone(), method, &params) {
                    Ok(request) if request.method == "tools/call" => _ = calls.send(request),
                    Ok(request) => self.reply_to(&request),
                    Err(error) => send(&Message::Response { id, outcome: Err(error) }),
                },
                None if !line.trim_ascii().is_empty() => send(&Message::parse_error(&line)),
                _ => {}
            }
        }
        Ok(())
    }

    fn reply_to(&self, request: &Request) {
        send(&Message::Response { id: request.id.clone(), outcome: self.answer(request) });
    }

    fn answer(&self, request: &Request) -> Outcome {
        if request.is_stateless {
            request.check_stateless_meta()?;
        }

        let server_info = json!({"name": "clotho-files", "version": VERSION});
        let greeting = || Object::default().with("capabilities", Json::literal(r#"{"tools":{}}"#));
        let result = match (request.method.as_str(), request.is_stateless) {
            ("initialize", false) => greeting()
                .with("protocolVersion", Json::of(&negotiate_version(request)))
                .with("serverInfo", Json::of(&server_info)),
            ("server/discover", true) => uncacheable(greeting())
                .with("supportedVersions", Json::of(&[STATELESS_VERSION]))
                .with("_meta", Json::of(&json!({meta::SERVER_INFO: server_info}))),
            ("ping", _) => Object::default(),
            ("tools/list", false) => tools(),
            ("tools/list", true) => uncacheable(tools()),
            ("tools/call", _) => self.call(request)?,
            (method, _) => return Err(no_such_method(method)),
        };
        Ok(if request.is_stateless { result.with("resultType", Json::of("complete")) } else { result }.to_json())
    }

    fn call(&self, request: &Request) -> Result<Object, RpcError> {
        let tool = match request.required_text("name")?.as_str() {
            "list_directory" => list,
            "read_file" => read,
            other => return Err(RpcError::invalid_params(format!("there is no tool `{other}`"))),
        };
        let path = match request.params.get("arguments").filter(|arguments| **arguments != Json::NULL) {
            Some(arguments) if !arguments.is_object() => {
                return Err(RpcError::invalid_params("`arguments` must be an object"));
            }
            arguments => arguments.and_then(|arguments| arguments.get("path")).filter(|path| *path != Json::NULL),
        };

        let outcome = match path.as_ref().map_or(Some(".".into()), Json::as_str) {
            Some(path) => {
                self.resolve(&path).and_then(|real| tool(&real)).map_err(|error| format!("{path}: {error:#}"))
            }
            None => Err("`path` must be a string".into()),
        };
        let (Ok(text) | Err(text)) = &outcome;
        let content = Json::of(&json!([{"type": "text", "text": text}]));
        Ok(Object::default().with("content", content).with("isError", Json::of(&outcome.is_err())))
    }

    /// Links are followed first, so none can lead out of the folder.
    fn resolve(&self, path: &str) -> Result<PathBuf> {
        let real = self.root.join(path).canonicalize()?;
        ensure!(real.starts_with(&self.root), "it is outside {}", self.root.display());
        Ok(real)
    }
}

fn read_line() -> Result<Option<Bytes>> {
    let mut line = Vec::new();
    std::io::stdin().lock().take(MAX_MESSAGE as u64 + 1).read_until(b'\n', &mut line)?;
    let is_whole = line.len() <= MAX_MESSAGE || line.ends_with(b"\n");
    ensure!(is_whole, "the client sent a message larger than the limit of {} MiB", MAX_MESSAGE >> 20);
    Ok((!line.is_empty()).then(|| line.into()))
}

/// A client that has gone has closed stdin too, which ends the server.
fn send(message: &Message) {
    _ = std::io::stdout().lock().write_all(&message.to_line());
}

fn tools() -> Object {
    let tool = |name: &str, description: &str, required: &[&str]| {
        let path = json!({"type": "string", "description": "A path inside the served folder."});
        json!({
            "name": name,
            "description": description,
            "inputSchema": {"type": "object", "properties": {"path": path}, "required": required},
            "annotations": {"readOnlyHint": true},
        })
    };
    let tools = json!([
        tool("list_directory", "Lists a folder. The names of folders end in a slash.", &[]),
        tool("read_file", "Reads a text file.", &["path"]),
    ]);
    Object::default().with("tools", Json::of(&tools))
}

fn list(folder: &Path) -> Result<String> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder)?.take(MAX_ENTRIES + 1) {
        let entry = entry?;
        let suffix = if entry.path().is_dir() { "/" } else { "" };
        names.push(format!("{}{suffix}\n", entry.file_name().display()));
    }
    ensure!(names.len() <= MAX_ENTRIES, "it has more than the limit of {MAX_ENTRIES} entries");
    names.sort();
    Ok(names.concat())
}

fn read(file: &Path) -> Result<String> {
    ensure!(file.is_file(), "it is not a file");
    ensure!(!is_secret_file(file), "it may hold secrets, so it is not served; use the `read` tool, which can ask");
    files::read_text(file)?.context("it does not exist")
}
