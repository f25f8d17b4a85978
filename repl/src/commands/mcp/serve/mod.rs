//! `mcp serve`: an MCP client's stdio, joined to the daemon's socket.
//!
//! It reads no more of a message than it needs in order to outlive the daemon: which requests are
//! open, and which ones set up the session.

mod batches;

use std::io::{BufRead, Read, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use bytes::Bytes;
use clotho_shared::bail_usage;
use clotho_shared::json::Json;
use clotho_shared::rpc::batch::Batch;
use clotho_shared::rpc::{Message, RpcError};
use clotho_shared::wire::{MAX_MESSAGE, Protocol, UPSTREAM_OF};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;

use self::batches::OpenBatches;
use crate::app::App;
use crate::cli::ServeOptions;
use crate::commands::toolsets::check_toolset;

/// The id of a request that is repeated for a new daemon. Its reply is not passed to the client.
const REPLAYED: Json = Json::literal(r#""clotho-replayed""#);
/// More than the daemon runs at once. It refuses the others, so there is soon room again.
const MAX_OPEN: usize = 4096;
/// The daemon refuses more subscriptions than this.
const MAX_SETUP: usize = 4096;
const MAX_LINE: usize = MAX_MESSAGE + "\n".len();

#[derive(Default)]
struct Bridge {
    to_daemon: Option<OwnedWriteHalf>,
    /// The ids of the requests that have no reply yet.
    open: Vec<Json>,
    batches: OpenBatches,
    /// What a new daemon must be sent, in order.
    setup: Vec<(Setting, Bytes)>,
}

/// What a request sets for the rest of the session.
#[derive(PartialEq)]
enum Setting {
    Initialize,
    LogLevel,
    Subscription { uri: Option<Json> },
    Listen { id: Json },
}

pub(super) async fn run(
    app: &mut App,
    serve_options: ServeOptions,
    project: Option<PathBuf>,
    skipped_files: Vec<String>,
) -> Result<()> {
    serve_options.check()?;
    app.options.toolset = serve_options.toolset;
    app.options.read_only = serve_options.read_only;
    app.options.expose = serve_options.expose;
    app.options.toolflow = serve_options.toolflow;
    app.options.detach_after = serve_options.detach_after;
    app.options.skipped_files = skipped_files;
    if let Some(folder) = project
        && std::env::set_current_dir(&folder).is_err()
    {
        bail_usage!("--project {} is not a folder", folder.display());
    }

    let parent_homes = std::env::var_os(UPSTREAM_OF).unwrap_or_default();
    if std::env::split_paths(&parent_homes).any(|home| home == app.home.path()) {
        bail!("this entry runs `clotho mcp serve`, which leads back to the same clotho; remove it");
    }
    if let Some(name) = &app.options.toolset {
        check_toolset(app, name)?;
    }
    Bridge::default().relay(app).await
}

impl Bridge {
    async fn relay(mut self, app: &mut App) -> Result<()> {
        let mut from_client = read_stdin();
        let mut from_daemon = Some(self.connect(app).await?);
        let mut daemon_line = Vec::new();
        let mut is_client_done = false;

        // A script closes its end and then waits for the replies.
        while !(is_client_done && self.open.is_empty()) {
            let daemon_wrote = async {
                match &mut from_daemon {
                    Some(reader) => reader.read_until(b'\n', &mut daemon_line).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                _ = daemon_wrote => {
                    let line = Bytes::from(std::mem::take(&mut daemon_line));
                    if line.ends_with(b"\n") {
                        self.send_to_client(&line)?;
                    } else {
                        from_daemon = None;
                        self.fail_open_requests("the clotho daemon stopped during this request, so its outcome is unknown")?;
                    }
                }
                line = from_client.recv(), if !is_client_done && self.has_room() => match line {
                    Some(line) => self.send_to_daemon(line.into(), &mut from_daemon, app).await?,
                    None => is_client_done = true,
                },
            }
            for replies in self.batches.take_finished() {
                write(&replies)?;
            }
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.open.len() < MAX_OPEN
    }

    async fn connect(&mut self, app: &mut App) -> Result<BufReader<OwnedReadHalf>> {
        let (reader, mut writer) = app.raw_stream(Protocol::Mcp).await?.into_split();
        for (_, request) in &self.setup {
            writer.write_all(request).await?;
        }

        self.to_daemon = Some(writer);
        Ok(BufReader::with_capacity(64 << 10, reader))
    }

    async fn send_to_daemon(
        &mut self,
        line: Bytes,
        from_daemon: &mut Option<BufReader<OwnedReadHalf>>,
        app: &mut App,
    ) -> Result<()> {
        if line.len() > MAX_LINE {
            bail_usage!("the client sent a message larger than the limit of {} MiB", MAX_MESSAGE >> 20);
        }

        if let Some(message) = Message::parse(&line) {
            return self.forward([message], &line, from_daemon, app).await;
        }
        match Batch::parse(&line) {
            Some(Ok(batch)) => {
                self.batches.begin(&batch);
                let lines: Vec<_> = batch.messages.iter().map(Message::to_line).collect();
                self.forward(batch.messages, &lines.concat(), from_daemon, app).await
            }
            Some(Err(error)) => write(&Message::Response { id: Json::NULL, outcome: Err(error) }.to_line()),
            None if line.trim_ascii().is_empty() => Ok(()),
            None => write(&Message::parse_error(&line).to_line()),
        }
    }

    /// `lines` is the text of `messages`.
    async fn forward(
        &mut self,
        messages: impl IntoIterator<Item = Message>,
        lines: &[u8],
        from_daemon: &mut Option<BufReader<OwnedReadHalf>>,
        app: &mut App,
    ) -> Result<()> {
        let mut connect_error = None;
        if from_daemon.is_none() {
            match self.connect(app).await {
                Ok(reader) => *from_daemon = Some(reader),
                Err(error) => connect_error = Some(error),
            }
        }

        for message in messages {
            self.track(message);
        }
        // If this fails, the reader is about to find the daemon gone.
        if let Some(writer) = &mut self.to_daemon {
            _ = writer.write_all(lines).await;
        }
        if let Some(error) = connect_error {
            self.fail_open_requests(&format!("{error:#}"))?;
        }
        Ok(())
    }

    fn track(&mut self, message: Message) {
        match message {
            Message::Request { id, method, params } if method == "subscriptions/listen" => {
                self.remember(Setting::Listen { id: id.clone() }, &Message::Request { id, method, params });
            }
            Message::Request { id, method, params } => {
                self.open.push(id.detached());
                let setting = match method.as_str() {
                    "initialize" => Setting::Initialize,
                    "logging/setLevel" => Setting::LogLevel,
                    "resources/subscribe" => Setting::Subscription { uri: params.get("uri") },
                    "resources/unsubscribe" => return self.forget(&Setting::Subscription { uri: params.get("uri") }),
                    _ => return,
                };
                self.remember(setting, &Message::Request { id: REPLAYED, method, params });
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                if let Some(id) = params.get("requestId") {
                    self.open.retain(|open| !open.is_equivalent(&id));
                    self.batches.cancel(&id);
                    self.forget(&Setting::Listen { id });
                }
            }
            _ => {}
        }
    }

    fn remember(&mut self, setting: Setting, request: &Message) {
        self.forget(&setting);
        if self.setup.len() < MAX_SETUP {
            self.setup.push((setting, request.to_line()));
        }
    }

    fn forget(&mut self, setting: &Setting) {
        self.setup.retain(|(other, _)| other != setting);
    }

    fn send_to_client(&mut self, line: &Bytes) -> Result<()> {
        if let Some(Message::Response { id, .. }) = Message::parse(line) {
            match self.open.iter().position(|open| open.is_equivalent(&id)) {
                Some(index) => _ = self.open.swap_remove(index),
                None if id == REPLAYED => return Ok(()),
                None => {}
            }
            if self.batches.hold(&id, line) {
                return Ok(());
            }
        }
        write(line)
    }

    fn fail_open_requests(&mut self, reason: &str) -> Result<()> {
        self.to_daemon = None;
        for id in std::mem::take(&mut self.open) {
            let failure = Message::Response { id, outcome: Err(RpcError::new(RpcError::INTERNAL, reason)) };
            self.send_to_client(&failure.to_line())?;
        }
        Ok(())
    }
}

/// Reads whole lines on a thread, because stdin may be any kind of file, and only some can be polled.
fn read_stdin() -> mpsc::Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::channel(2);
    std::thread::spawn(move || {
        let mut stdin = std::io::stdin().lock();
        let mut line = Vec::new();
        while let Ok(1..) = (&mut stdin).take(MAX_LINE as u64).read_until(b'\n', &mut line) {
            if !line.ends_with(b"\n") {
                line.push(b'\n');
            }
            let is_too_large = line.len() > MAX_LINE;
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Limit: Requests that `mcp serve` has passed on, and that have no reply yet
    #[test]
    fn the_client_is_not_read_while_4096_requests_are_open() {
        let mut bridge = Bridge::default();
        for id in 0..4096 {
            assert!(bridge.has_room());
            bridge.track(Message::Request { id: Json::of(&id), method: "ping".into(), params: Json::NULL });
        }
        assert!(!bridge.has_room());

        let params = Json::literal(r#"{"requestId": 7}"#);
        bridge.track(Message::Notification { method: "notifications/cancelled".into(), params });
        assert!(bridge.has_room());
    }
}
