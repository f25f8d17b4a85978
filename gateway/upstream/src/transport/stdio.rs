//! A server that is a child process: its pipes and its exit.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::os::unix::process::ExitStatusExt;
use std::pin::Pin;
use std::process::ExitStatus;
use std::sync::Arc;
use std::task;
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use clotho_shared::json::Json;
use clotho_shared::rpc::Message;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::io::StreamReader;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::child::Process;
use super::frames::{Frame, Framer, starts_message};
use super::lines::{LineEnding, Lines};
use super::mux::{CloseOnDrop, Mux};
use super::output_log::OutputLog;
use super::pipe::Chunks;
use crate::error::UpstreamError;

const QUEUE_CAPACITY: usize = 256;
/// How many lines that are waiting go out in one write.
const MAX_BATCH: usize = 32;
/// How long a child has to exit by itself once its input is closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the pipes are read after the child is gone; a grandchild may hold them open.
const OUTPUT_TAIL_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_LOG_LINE: u64 = 8192;
/// How long a message that spans lines may pause before it counts as broken.
const NEXT_LINE_TIMEOUT: Duration = Duration::from_secs(2);

/// A line to write, with its id if it is a request.
type QueuedLine = (Bytes, Option<u64>);

pub(crate) struct StdioTransport {
    pub(crate) pid: Option<u32>,
    pub(crate) output_log: Arc<OutputLog>,
    queue: mpsc::Sender<QueuedLine>,
    stop: DropGuard,
    exited: CancellationToken,
}

impl StdioTransport {
    pub(crate) fn attach(process: Process, output_log: OutputLog, mux: Arc<Mux>, tasks: &TaskTracker) -> Result<Self> {
        let Process { mut child, group, proxy, container, temporary, .. } = process;
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            bail!("the child has no pipes");
        };

        let (queue, queued) = mpsc::channel(QUEUE_CAPACITY);
        let stop = CancellationToken::new();
        let exited = CancellationToken::new();
        let output_log = Arc::new(output_log);
        let transport = Self {
            pid: child.id(),
            output_log: output_log.clone(),
            queue,
            stop: stop.clone().drop_guard(),
            exited: exited.clone(),
        };

        tasks.spawn(async move {
            let _proxy = proxy;
            let _exited = exited.drop_guard();
            let _temporary = temporary;
            let _close = CloseOnDrop(mux.clone());
            let writer = AbortOnDropHandle::new(tokio::spawn(write_lines(stdin, queued, mux.clone())));
            let stderr = AbortOnDropHandle::new(tokio::spawn(log_stderr(stderr, output_log.clone())));
            let mut reader =
                AbortOnDropHandle::new(tokio::spawn(read_messages(stdout, mux.clone(), output_log.clone())));
            tokio::select! {
                _ = child.wait() => drop(timeout(OUTPUT_TAIL_TIMEOUT, &mut reader).await),
                _ = &mut reader => {}
                () = stop.cancelled() => {}
            }

            drop(writer);
            let status = timeout(EXIT_TIMEOUT, child.wait()).await.ok().and_then(Result::ok);
            _ = timeout(OUTPUT_TAIL_TIMEOUT, stderr).await;
            mux.close(&format!("{}{}", describe_exit(status), output_log.output_tail()));
            group.end(&mut child).await;
            if let Some(container) = container
                && let Err(error) = Box::pin(container.end_container()).await
            {
                output_log.warn(&format!("its container may still be running: {error:#}"));
            }
        });
        Ok(transport)
    }

    pub(crate) async fn send(&self, line: Bytes, request: Option<u64>) -> Result<(), UpstreamError> {
        self.queue.send((line, request)).await.map_err(|_| UpstreamError::NotSent("it has exited".into()))
    }

    /// Closes the child's input, then signals its group, and returns once it is gone.
    pub(crate) async fn close(&self) {
        self.stop.token().cancel();
        self.exited.cancelled().await;
    }
}

async fn write_lines(mut stdin: ChildStdin, mut queued: mpsc::Receiver<QueuedLine>, mux: Arc<Mux>) {
    let fail = |request: Option<u64>| {
        if let Some(id) = request {
            mux.complete(id, Err(UpstreamError::NotSent("it has closed its input".into())));
        }
    };

    let mut batch = Vec::new();
    while !batch.is_empty() || queued.recv_many(&mut batch, MAX_BATCH).await > 0 {
        // Each write wakes the child, which is costly. While it is busy anyway, calls that arrive together share one.
        if mux.has_more_calls_than(batch.len()) {
            tokio::task::yield_now().await;
            while batch.len() < MAX_BATCH
                && let Ok(line) = queued.try_recv()
            {
                batch.push(line);
            }
        }

        let write = |context: &mut task::Context| {
            // A request that was cancelled while it was queued must not be sent.
            batch.retain(|(_, request)| request.is_none_or(|id| mux.is_waiting_for(id)));
            let lines: Vec<_> = batch.iter().map(|(line, _)| IoSlice::new(line)).collect();
            Pin::new(&mut stdin).poll_write_vectored(context, &lines)
        };
        let Ok(mut written) = poll_fn(write).await else {
            for (_, request) in batch.drain(..) {
                fail(request);
            }
            continue;
        };

        // A line that was written in part is finished, and the lines after it stay in the batch.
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
    let mut lines = Lines::new(StreamReader::new(Chunks::new(stdout)), LineEnding::Lf);
    let mut framer = Framer::default();
    let log = |text: &[u8]| output_log.record("stdout", &text[..text.len().min(MAX_LOG_LINE as usize)]);
    loop {
        let has_more = read_line(&mut lines, &mut framer).await;
        while let Some(frame) = framer.pop() {
            match frame {
                Frame::Text(text) => log(&text),
                // This may be about a notification, so it fails no request.
                Frame::Message(Message::Response { id, outcome: Err(error) }) if id == Json::NULL => {
                    log(error.to_string().as_bytes())
                }
                frame => mux.receive_frame(frame, None),
            }
        }
        match has_more {
            Ok(true) => mux.wait_until_ready().await,
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return mux.close(&error.to_string()),
            Ok(false) | Err(_) => return,
        }
    }
}

/// Gives the framer the next line. Returns whether more may follow.
async fn read_line(lines: &mut Lines<impl AsyncBufRead + Unpin>, framer: &mut Framer) -> io::Result<bool> {
    let line = if framer.is_within_message() {
        let Ok(line) = timeout(NEXT_LINE_TIMEOUT, lines.next()).await else {
            if !lines.is_within_line() {
                framer.flush();
            }
            return Ok(true);
        };
        let line = line?;
        if line.as_ref().is_none_or(starts_message) {
            framer.flush();
        }
        line
    } else {
        lines.next().await?
    };

    let Some(line) = line else { return Ok(false) };
    framer.push(line).map(|()| true)
}

async fn log_stderr(stderr: ChildStderr, output_log: Arc<OutputLog>) {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut stderr).take(MAX_LOG_LINE).read_until(b'\n', &mut line).await {
        output_log.record("stderr", &line);
        line.clear();
        tokio::task::consume_budget().await;
    }
}

fn describe_exit(status: Option<ExitStatus>) -> String {
    match status.map(|status| (status.code(), status.signal())) {
        Some((Some(code), _)) => format!("exited with status {code}"),
        Some((_, Some(signal))) => format!("was killed by signal {signal}"),
        _ => "closed its output".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Limit: Messages on one line from a server; a pause within a message that spans lines
    #[tokio::test(start_paused = true)]
    async fn a_message_that_spans_lines_may_pause_for_2_seconds() {
        for (pause, is_read) in [(1999, true), (2001, false)] {
            let (mut server, output) = tokio::io::duplex(1024);
            tokio::spawn(async move {
                server.write_all(b"{\"jsonrpc\": \"2.0\",\n").await.unwrap();
                tokio::time::sleep(Duration::from_millis(pause)).await;
                server.write_all(b" \"id\": 1, \"result\": {}}\n").await.unwrap();
            });

            let mut lines = Lines::new(BufReader::new(output), LineEnding::Lf);
            let mut framer = Framer::default();
            while read_line(&mut lines, &mut framer).await.unwrap() {}
            let has_message = std::iter::from_fn(|| framer.pop()).any(|frame| matches!(frame, Frame::Message(_)));
            assert_eq!(has_message, is_read, "after {pause} ms");
        }
    }
}
