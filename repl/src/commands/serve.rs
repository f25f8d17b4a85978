//! `mcp serve`: an MCP client's stdio, joined to the daemon's socket.
//!
//! It reads no more of a message than it needs in order to outlive the daemon: which requests are
//! open, and which ones set up the session.

use std::io::{BufRead, Read, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use clotho_shared::bail_usage;
use clotho_shared::wire::{MAX_MESSAGE, Protocol, UPSTREAM_OF};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::mpsc;

use crate::app::App;
use crate::cli::Serving;

/// The id of a request that is repeated for a new daemon. Its reply is not the client's.
const REPLAYED: &str = "clotho-replayed";

#[derive(Default, Deserialize)]
struct Envelope<'a> {
    method: Option<String>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
}

#[derive(Default)]
struct Bridge {
    to_daemon: Option<OwnedWriteHalf>,
    /// Requests without a reply yet, by id.
    open: Vec<String>,
    /// What a new daemon must be told, in order, each under the thing that it sets.
    set_up: Vec<(String, Value)>,
}

pub(super) async fn run(
    app: &mut App,
    serving: Serving,
    project: Option<PathBuf>,
    skipped_files: Vec<String>,
) -> Result<()> {
    (app.options.toolset, app.options.expose, app.options.skipped_files) =
        (serving.toolset, serving.expose, skipped_files);
    if let Some(folder) = project.filter(|folder| std::env::set_current_dir(folder).is_err()) {
        bail_usage!("--project {} is not a folder", folder.display());
    }
    if std::env::split_paths(&std::env::var_os(UPSTREAM_OF).unwrap_or_default()).any(|home| home == app.home.path()) {
        bail!("this entry runs `clotho mcp serve`, which leads back to the same clotho; remove it");
    }
    if let Some(name) = &app.options.toolset {
        super::tokens::check_toolset(app, name)?;
    }
    let (mut bridge, mut from_client) = (Bridge::default(), read_stdin());
    let (mut from_daemon, mut line, mut is_client_done) = (Some(bridge.connect(app).await?), Vec::new(), false);
    // A script closes its end and then waits for the replies.
    while !(is_client_done && bridge.open.is_empty()) {
        let heard = async {
            match &mut from_daemon {
                Some(reader) => reader.read_until(b'\n', &mut line).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            _ = heard => match std::mem::take(&mut line) {
                line if line.ends_with(b"\n") => bridge.pass_down(&line)?,
                _ => from_daemon = bridge.fail_open("the clotho daemon stopped during this request, so its outcome is unknown").map(|()| None)?,
            },
            message = from_client.recv(), if !is_client_done => {
                let Some(message) = message else {
                    is_client_done = true;
                    continue;
                };
                if message.len() > MAX_MESSAGE {
                    bail_usage!("the client sent a message larger than the limit of {} MiB", MAX_MESSAGE >> 20);
                }
                let reconnected = if from_daemon.is_none() { bridge.connect(app).await.map(|reader| from_daemon = Some(reader)) } else { Ok(()) };
                bridge.pass_up(&message).await;
                reconnected.or_else(|error| bridge.fail_open(&format!("{error:#}")))?;
            }
        }
    }
    Ok(())
}

impl Bridge {
    async fn connect(&mut self, app: &mut App) -> Result<BufReader<tokio::net::unix::OwnedReadHalf>> {
        let (reader, mut writer) = app.raw_stream(Protocol::Mcp).await?.into_split();
        for (_, request) in &self.set_up {
            writer.write_all(format!("{request}\n").as_bytes()).await?;
        }
        self.to_daemon = Some(writer);
        Ok(BufReader::with_capacity(64 << 10, reader))
    }

    async fn pass_up(&mut self, line: &[u8]) {
        let Envelope { method, id } = serde_json::from_slice(line).unwrap_or_default();
        if let Some(method) = method {
            self.open.extend(id.filter(|_| method != "subscriptions/listen").map(ToString::to_string));
            if method != "tools/call" {
                self.remember(&method, serde_json::from_slice(line).unwrap_or_default());
            }
        }
        // If this fails, the reader is about to find the daemon gone.
        if let Some(writer) = &mut self.to_daemon {
            _ = writer.write_all(line).await;
        }
    }

    fn remember(&mut self, method: &str, mut message: Value) {
        let params = &message["params"];
        let (subject, is_kept) = match method {
            "initialize" | "logging/setLevel" => (method.to_owned(), true),
            "resources/subscribe" | "resources/unsubscribe" => {
                (format!("watch {}", params["uri"]), method == "resources/subscribe")
            }
            "subscriptions/listen" => (format!("listen {}", message["id"]), true),
            "notifications/cancelled" => {
                self.open.retain(|id| serde_json::from_str::<Value>(id).ok().as_ref() != Some(&params["requestId"]));
                (format!("listen {}", params["requestId"]), false)
            }
            _ => return,
        };
        self.set_up.retain(|(other, _)| *other != subject);
        if method != "subscriptions/listen" {
            message["id"] = REPLAYED.into();
        }
        self.set_up.extend(is_kept.then_some((subject, message)));
    }

    fn pass_down(&mut self, line: &[u8]) -> Result<()> {
        if let Ok(Envelope { method: None, id: Some(id) }) = serde_json::from_slice(line) {
            if id.get().trim_matches('"') == REPLAYED {
                return Ok(());
            }
            self.open.iter().position(|open| open == id.get()).map(|index| self.open.swap_remove(index));
        }
        write(line)
    }

    fn fail_open(&mut self, why: &str) -> Result<()> {
        self.to_daemon = None;
        let error = json!({"code": -32603, "message": why});
        self.open
            .drain(..)
            .try_for_each(|id| write(format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{error}}}\n").as_bytes()))
    }
}

/// Whole lines, from a thread: stdin may be any kind of file, and only some can be polled.
fn read_stdin() -> mpsc::Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::channel(2);
    std::thread::spawn(move || {
        let (mut stdin, mut line) = (std::io::stdin().lock(), Vec::new());
        while let Ok(1..) = (&mut stdin).take(MAX_MESSAGE as u64).read_until(b'\n', &mut line) {
            line.extend((!line.ends_with(b"\n")).then_some(b'\n'));
            let is_too_large = line.len() > MAX_MESSAGE;
            if sender.blocking_send(std::mem::take(&mut line)).is_err() || is_too_large {
                return;
            }
        }
    });
    lines
}

fn write(line: &[u8]) -> Result<()> {
    Ok(std::io::stdout().lock().write_all(line)?)
}
