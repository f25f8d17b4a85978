//! A server that is a child process: its pipes, its last words and its end.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::IoSlice;
use std::os::unix::process::ExitStatusExt;
use std::pin::{Pin, pin};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::task;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use clotho_shared::wire::{MAX_MESSAGE, UPSTREAM_OF};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::mux::Mux;
use super::pool::StderrSink;
use super::{Fault, Surroundings, launch};
use crate::process::ProcessGroup;
use crate::redact::Redactor;
use crate::rpc::Message;

const QUEUE: usize = 256;
/// How many lines that are waiting go out in one write.
const BATCH: usize = 32;
/// How long a child has to exit by itself once its input is closed.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);
/// How long the pipes are read after the child is gone; a grandchild may hold them open.
const LAST_WORDS_PATIENCE: Duration = Duration::from_millis(200);
const LAST_LINES: usize = 10;
const MAX_LOG_LINE: u64 = 8192;
const MAX_LOG_LINES_PER_SECOND: u32 = 200;

pub(super) struct StdioWire {
    pub(super) pid: Option<u32>,
    pub(super) chatter: Arc<Chatter>,
    queue: mpsc::Sender<(Bytes, Option<u64>)>,
    stop: DropGuard,
    gone: CancellationToken,
}

impl StdioWire {
    pub(super) fn spawn(
        launch: &launch::Child,
        chatter: Chatter,
        mux: Arc<Mux>,
        around: &Surroundings,
    ) -> Result<Self> {
        let mut command = Command::new(&launch.program);
        command.args(&launch.args).env_clear().envs(launch.env.iter()).current_dir(&launch.cwd);
        if let Some(vault) = &around.vault {
            let outer = launch.env.get(UPSTREAM_OF).into_iter().flat_map(std::env::split_paths);
            command.envs(
                std::env::join_paths(outer.chain([vault.home().path().into()])).map(|homes| (UPSTREAM_OF, homes)),
            );
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) = ProcessGroup::spawn(&mut command, &around.reaper)
            .with_context(|| format!("cannot start {}", launch.program.display()))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.context("the child has no pipes")?;

        let (queue, queued) = mpsc::channel(QUEUE);
        let (stop, gone, chatter) = (CancellationToken::new(), CancellationToken::new(), Arc::new(chatter));
        let wire = Self {
            pid: child.id(),
            chatter: chatter.clone(),
            queue,
            stop: stop.clone().drop_guard(),
            gone: gone.clone(),
        };
        around.tasks.spawn(async move {
            let _gone = gone.drop_guard();
            let writer = AbortOnDropHandle::new(tokio::spawn(write_lines(stdin, queued, mux.clone())));
            let stderr = AbortOnDropHandle::new(tokio::spawn(drain(stderr, chatter.clone())));
            let mut reader =
                pin!(AbortOnDropHandle::new(tokio::spawn(read_messages(stdout, mux.clone(), chatter.clone()))));
            tokio::select! {
                _ = child.wait() => drop(timeout(LAST_WORDS_PATIENCE, &mut reader).await),
                _ = &mut reader => {}
                () = stop.cancelled() => {}
            }
            drop(writer);
            let status = timeout(EXIT_PATIENCE, child.wait()).await.ok().and_then(Result::ok);
            _ = timeout(LAST_WORDS_PATIENCE, stderr).await;
            mux.close(&format!("{}{}", describe(status), chatter.last_words()));
            group.end(&mut child).await;
        });
        Ok(wire)
    }

    pub(super) async fn send(&self, line: Bytes, request: Option<u64>) -> Result<(), Fault> {
        self.queue.send((line, request)).await.map_err(|_| Fault::NotSent("it has exited".into()))
    }

    /// Closes the child's input, then signals its group, and returns once it is gone.
    pub(super) async fn close(&self) {
        self.stop.token().cancel();
        self.gone.cancelled().await;
    }
}

async fn write_lines(mut stdin: ChildStdin, mut queued: mpsc::Receiver<(Bytes, Option<u64>)>, mux: Arc<Mux>) {
    let fail = |request: Option<u64>| {
        request.into_iter().for_each(|id| mux.settle(id, Err(Fault::NotSent("it has closed its input".into()))));
    };
    let mut batch = Vec::new();
    while !batch.is_empty() || queued.recv_many(&mut batch, BATCH).await > 0 {
        let write = |context: &mut task::Context| {
            // A request that was given up while it waited must not run after all.
            batch.retain(|(_, request)| request.is_none_or(|id| mux.is_waiting_for(id)));
            let lines: Vec<_> = batch.iter().map(|(line, _)| IoSlice::new(line)).collect();
            Pin::new(&mut stdin).poll_write_vectored(context, &lines)
        };
        let Ok(mut written) = poll_fn(write).await else {
            batch.drain(..).for_each(|(_, request)| fail(request));
            continue;
        };
        while written > 0 {
            let (line, request) = batch.remove(0);
            if stdin.write_all(line.get(written..).unwrap_or_default()).await.is_err() {
                fail(request);
            }
            written = written.saturating_sub(line.len());
        }
    }
}

async fn read_messages(stdout: ChildStdout, mux: Arc<Mux>, chatter: Arc<Chatter>) {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    loop {
        let mut line = Vec::new();
        match (&mut stdout).take(MAX_MESSAGE as u64 + 1).read_until(b'\n', &mut line).await {
            Ok(0) | Err(_) => return,
            Ok(length) if length > MAX_MESSAGE => {
                return mux.close(&format!("it sent a message larger than the limit of {} MiB", MAX_MESSAGE >> 20));
            }
            Ok(_) => {}
        }
        let line = Bytes::from(line);
        match Message::parse(&line) {
            Some(message) => mux.receive(message, None),
            None => chatter.hear("stdout", &line[..line.len().min(MAX_LOG_LINE as usize)]),
        }
        // Buffered reads never yield by themselves, and a flood must not hold the thread.
        tokio::task::consume_budget().await;
    }
}

async fn drain(stderr: ChildStderr, chatter: Arc<Chatter>) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = (&mut stderr).take(MAX_LOG_LINE).read_until(b'\n', &mut line).await {
        chatter.hear("stderr", &line);
        line.clear();
        tokio::task::consume_budget().await;
    }
}

fn describe(status: Option<ExitStatus>) -> String {
    match status.map(|status| (status.code(), status.signal())) {
        Some((Some(code), _)) => format!("exited with status {code}"),
        Some((_, Some(signal))) => format!("was killed by signal {signal}"),
        _ => "closed its output".into(),
    }
}

/// What a child prints besides messages. It is logged, and its end is kept to explain a failure.
pub(super) struct Chatter {
    server: String,
    redactor: Redactor,
    sink: Option<StderrSink>,
    state: Mutex<Heard>,
}

struct Heard {
    last_lines: VecDeque<Vec<u8>>,
    second: Instant,
    lines_this_second: u32,
}

impl Chatter {
    pub(super) fn new(server: &str, redactor: Redactor, sink: Option<StderrSink>) -> Self {
        let heard = Heard { last_lines: VecDeque::new(), second: Instant::now(), lines_this_second: 0 };
        Self { server: server.into(), redactor, sink, state: Mutex::new(heard) }
    }

    /// A colon and the last lines, or nothing if it has been silent.
    pub(super) fn last_words(&self) -> String {
        let lines: Vec<_> = self.state.lock().last_lines.iter().map(|line| self.clean(line)).collect();
        if lines.is_empty() { String::new() } else { format!(": {}", lines.join("\n")) }
    }

    fn hear(&self, pipe: &str, line: &[u8]) {
        if line.trim_ascii().is_empty() {
            return;
        }
        self.sink
            .iter()
            .for_each(|sink| sink(&self.server, self.redactor.apply(&String::from_utf8_lossy(line)).trim_end()));
        let mut heard = self.state.lock();
        if heard.last_lines.len() == LAST_LINES {
            heard.last_lines.pop_front();
        }
        heard.last_lines.push_back(line.into());
        if heard.second.elapsed() >= Duration::from_secs(1) {
            (heard.second, heard.lines_this_second) = (Instant::now(), 0);
        }
        heard.lines_this_second += 1;
        match heard.lines_this_second {
            ..MAX_LOG_LINES_PER_SECOND => tracing::info!(server = self.server, "{pipe}: {}", self.clean(line)),
            MAX_LOG_LINES_PER_SECOND => {
                tracing::warn!(server = self.server, "it prints too fast; some lines are not logged")
            }
            _ => {}
        }
    }

    fn clean(&self, line: &[u8]) -> String {
        self.redactor.quote(&String::from_utf8_lossy(line))
    }
}
