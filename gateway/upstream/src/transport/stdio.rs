//! A server that is a child process: its pipes and its end.

use std::future::poll_fn;
use std::io::IoSlice;
use std::os::unix::process::ExitStatusExt;
use std::pin::{Pin, pin};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::task;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use clotho_gateway_base::process::{ProcessGroup, Reaper};
use clotho_shared::Home;
use clotho_shared::rpc::Message;
use clotho_shared::wire::{MAX_MESSAGE, UPSTREAM_OF};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::mux::{CloseOnDrop, Mux};
use super::output_log::OutputLog;
use crate::error::UpstreamError;
use crate::launch;

const QUEUE: usize = 256;
/// How many lines that are waiting go out in one write.
const BATCH: usize = 32;
/// How long a child has to exit by itself once its input is closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the pipes are read after the child is gone; a grandchild may hold them open.
const OUTPUT_TAIL_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_LOG_LINE: u64 = 8192;

pub(crate) struct StdioTransport {
    pub(crate) pid: Option<u32>,
    pub(crate) output_log: Arc<OutputLog>,
    queue: mpsc::Sender<(Bytes, Option<u64>)>,
    stop: DropGuard,
    gone: CancellationToken,
}

/// What starting a child needs from the gateway.
pub(crate) struct SpawnContext<'a> {
    pub(crate) home: Option<&'a Home>,
    pub(crate) reaper: &'a Arc<Reaper>,
    pub(crate) tasks: &'a TaskTracker,
}

impl StdioTransport {
    pub(crate) fn spawn(
        launch: &launch::Child,
        output_log: OutputLog,
        mux: Arc<Mux>,
        context: SpawnContext<'_>,
    ) -> Result<Self> {
        let mut command = Command::new(&launch.program);
        command.args(&launch.args).env_clear().envs(launch.env.iter()).current_dir(&launch.cwd);
        if let Some(home) = context.home {
            let outer = launch.env.get(UPSTREAM_OF).into_iter().flat_map(std::env::split_paths);
            command.envs(std::env::join_paths(outer.chain([home.path().into()])).map(|homes| (UPSTREAM_OF, homes)));
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) = ProcessGroup::spawn(&mut command, context.reaper)
            .with_context(|| format!("cannot start {}", launch.program.display()))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.context("the child has no pipes")?;

        let (queue, queued) = mpsc::channel(QUEUE);
        let (stop, gone, output_log) = (CancellationToken::new(), CancellationToken::new(), Arc::new(output_log));
        let wire = Self {
            pid: child.id(),
            output_log: output_log.clone(),
            queue,
            stop: stop.clone().drop_guard(),
            gone: gone.clone(),
        };
        context.tasks.spawn(async move {
            let _gone = gone.drop_guard();
            let _close = CloseOnDrop(mux.clone());
            let writer = AbortOnDropHandle::new(tokio::spawn(write_lines(stdin, queued, mux.clone())));
            let stderr = AbortOnDropHandle::new(tokio::spawn(drain(stderr, output_log.clone())));
            let mut reader =
                pin!(AbortOnDropHandle::new(tokio::spawn(read_messages(stdout, mux.clone(), output_log.clone()))));
            tokio::select! {
                _ = child.wait() => drop(timeout(OUTPUT_TAIL_TIMEOUT, &mut reader).await),
                _ = &mut reader => {}
                () = stop.cancelled() => {}
            }
            drop(writer);
            let status = timeout(EXIT_TIMEOUT, child.wait()).await.ok().and_then(Result::ok);
            _ = timeout(OUTPUT_TAIL_TIMEOUT, stderr).await;
            mux.close(&format!("{}{}", describe(status), output_log.output_tail()));
            group.end(&mut child).await;
        });
        Ok(wire)
    }

    pub(crate) async fn send(&self, line: Bytes, request: Option<u64>) -> Result<(), UpstreamError> {
        self.queue.send((line, request)).await.map_err(|_| UpstreamError::NotSent("it has exited".into()))
    }

    /// Closes the child's input, then signals its group, and returns once it is gone.
    pub(crate) async fn close(&self) {
        self.stop.token().cancel();
        self.gone.cancelled().await;
    }
}

async fn write_lines(mut stdin: ChildStdin, mut queued: mpsc::Receiver<(Bytes, Option<u64>)>, mux: Arc<Mux>) {
    let fail = |request: Option<u64>| {
        request
            .into_iter()
            .for_each(|id| mux.complete(id, Err(UpstreamError::NotSent("it has closed its input".into()))));
    };
    let mut batch = Vec::new();
    while !batch.is_empty() || queued.recv_many(&mut batch, BATCH).await > 0 {
        // Each write wakes the child, which is dear. While it is busy anyway, calls that arrive together share one.
        if mux.has_more_calls_than(batch.len()) {
            tokio::task::yield_now().await;
            batch.extend(std::iter::from_fn(|| queued.try_recv().ok()).take(BATCH - batch.len()));
        }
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

async fn read_messages(stdout: ChildStdout, mux: Arc<Mux>, output_log: Arc<OutputLog>) {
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
            None => output_log.hear("stdout", &line[..line.len().min(MAX_LOG_LINE as usize)]),
        }
        mux.ready_for_more().await;
    }
}

async fn drain(stderr: ChildStderr, output_log: Arc<OutputLog>) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = (&mut stderr).take(MAX_LOG_LINE).read_until(b'\n', &mut line).await {
        output_log.hear("stderr", &line);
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
