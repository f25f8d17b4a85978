//! The daemon's side of a script: it starts the interpreter, answers its calls, and holds it to the limits.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::Context;
use clotho_gateway_base::interpreter;
use clotho_gateway_base::timeouts::{NO_TIMEOUT, timeout};
use clotho_gateway_base::traces::SpanKind;
use clotho_gateway_core::Access;
use clotho_shared::blocking::run_blocking_if_large;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use super::calls::Calls;
use super::failure::{Cause, Failure};
use super::interpreter::SUBCOMMAND;
use super::limits::{
    GRACE_PERIOD, MAX_CALLS, MAX_CPU_SECONDS, MAX_OWN_TIME, MAX_SCRIPTS, MAX_SCRIPTS_OF_CALLER, MAX_SOURCE, Slot,
};
use super::messages::{Call, Message, Returned, line_of};
use super::report::{Report, SideOutput};
use super::source;
use crate::script_calls::{MAX_CONCURRENCY, MAX_VALUE};

/// A value, and what is written around it.
const MAX_MESSAGE: usize = MAX_VALUE + (64 << 10);
/// Looking a name up takes time in proportion to its length.
const MAX_NAME: usize = 4096;

pub(crate) struct Script<'a> {
    pub(crate) access: Access<'a>,
    pub(crate) code: &'a str,
    pub(crate) max_value: usize,
    /// A limit on the whole run, calls included.
    pub(crate) timeout: Option<Duration>,
}

/// A script while it runs.
struct Run<'a> {
    access: Access<'a>,
    code: &'a str,
    calls: &'a Calls<'a>,
    output: &'a mut SideOutput,
}

impl Script<'_> {
    /// Dropping the future kills the interpreter, and cancels the calls in flight.
    pub(crate) async fn run(&self) -> Report {
        let session = self.access.session;
        let _busy = session.gateway.busy();
        if let Err(failure) = self.check() {
            return Report::new("", Err(failure), Vec::new(), SideOutput::default(), self.max_value);
        }

        let code = source::clean(self.code);
        let calls = Calls::new(self.access);
        let mut output = SideOutput::default();
        let run = Run { access: self.access, code: &code, calls: &calls, output: &mut output };
        let limit = self.timeout.unwrap_or(NO_TIMEOUT);
        let span = session.span(SpanKind::Internal, "code");
        let ending = span.scope(timeout(limit, run.interpret())).await.unwrap_or_else(|_| {
            let limit = humantime::format_duration(limit);
            Err(Failure::other(format!("the script passed its time limit of {limit}, and was cancelled")))
        });

        let report = Report::new(&code, ending, calls.into_made(), output, self.max_value);
        span.finish_or_fail(report.outcome.error.is_none());
        report
    }

    fn check(&self) -> Result<(), Failure> {
        let problem = match self.code {
            code if code.len() > MAX_SOURCE => format!("is larger than the limit of {} KiB", MAX_SOURCE >> 10),
            code if code.trim().is_empty() => "is empty".into(),
            code if code.contains('\0') => r"has a NUL character; in a string, write it as \0".into(),
            _ => return Ok(()),
        };
        Err(Failure::other(format!("the script {problem}")))
    }
}

impl Run<'_> {
    async fn interpret(self) -> Result<Returned, Failure> {
        // A caller over HTTP may have a new id with each request, and its session does not.
        let _slot = Slot::take(self.access.session.client.id).ok_or_else(|| {
            Failure::other(format!(
                "too many scripts are running: the limit is {MAX_SCRIPTS_OF_CALLER} for a client, and {MAX_SCRIPTS} in \
                 all; try again when one has ended"
            ))
        })?;
        let context = self.access.session.gateway.upstream();
        let started = interpreter::spawn(&[SUBCOMMAND], context.executable.as_deref(), &context.reaper);
        let (mut child, _group) =
            started.context("cannot start the script").map_err(|error| Failure::other(format!("{error:#}")))?;
        self.exchange_messages(&mut child).await
    }

    async fn exchange_messages(self, child: &mut Child) -> Result<Returned, Failure> {
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or_else(misbehaved)?;
        let stdin = &Mutex::new(stdin);
        let mut lines = FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_MESSAGE));
        write(stdin, line_of(&self.code)).await?;

        let mut in_flight = FuturesUnordered::new();
        let mut time_left = MAX_OWN_TIME;
        let failure = loop {
            let idle_since = in_flight.is_empty().then(Instant::now);
            let line = tokio::select! {
                line = lines.next() => line,
                Some(written) = in_flight.next() => match written {
                    Ok(()) => continue,
                    Err(failure) => break failure,
                },
                () = sleep(time_left), if idle_since.is_some() => break Cause::OwnTime.into(),
            };
            time_left = time_left.saturating_sub(idle_since.map_or(Duration::ZERO, |since| since.elapsed()));

            let Some(line) = line else { break why_it_exited(child).await };
            match parse(line) {
                Ok(Message::Log(text)) => self.output.log(&text),
                Ok(Message::Attachment(block)) => self.output.attach(block),
                Ok(Message::Call(_)) if self.calls.count() >= MAX_CALLS => break Cause::Calls.into(),
                // The runtime queues the rest, and sends only objects.
                Ok(Message::Call(call)) if in_flight.len() >= MAX_CONCURRENCY || !call.arguments.is_object() => {
                    break misbehaved();
                }
                Ok(Message::Call(call)) => {
                    let path = match path_of(&call) {
                        Ok(path) => path,
                        Err(failure) => break failure,
                    };
                    let line = source::line_in(&call.stack, self.code);
                    let answer = self.calls.start(call, path, line);
                    in_flight.push(async move { write(stdin, answer.await.to_line()).await });
                }
                Ok(Message::Returned(returned)) => return Ok(returned),
                Ok(Message::Failed(failure)) | Err(failure) => break failure,
            }
        };

        _ = child.start_kill();
        self.calls.withdraw_unsent();
        _ = timeout(GRACE_PERIOD, in_flight.count()).await;
        Err(failure)
    }
}

fn path_of(call: &Call) -> Result<Vec<String>, Failure> {
    if call.path.as_bytes().len() > MAX_NAME {
        let cause = Cause::Other(format!("a tool's name is longer than the limit of {MAX_NAME} bytes"));
        return Err(Failure { cause, stack: call.stack.clone() });
    }
    call.path.read().map_err(|_| misbehaved())
}

/// An interpreter that has exited is noticed by whoever reads from it, after its last message.
async fn write(stdin: &Mutex<ChildStdin>, line: Vec<u8>) -> Result<(), Failure> {
    let written = timeout(MAX_OWN_TIME, async { stdin.lock().await.write_all(&line).await }).await;
    written.map(drop).map_err(|_| Cause::OwnTime.into())
}

fn parse(line: Result<String, LinesCodecError>) -> Result<Message, Failure> {
    match line {
        Ok(line) => run_blocking_if_large(line.len(), || serde_json::from_str(&line)).map_err(|_| misbehaved()),
        Err(LinesCodecError::MaxLineLengthExceeded) => Err(Failure::other(format!(
            "the script passed or returned a value past the limit of {} MiB; make it smaller",
            MAX_VALUE >> 20
        ))),
        Err(LinesCodecError::Io(_)) => Err(misbehaved()),
    }
}

async fn why_it_exited(child: &mut Child) -> Failure {
    match timeout(GRACE_PERIOD, child.wait()).await {
        // One long operation cannot be interrupted, so the system ends it a second after the limit.
        Ok(Ok(status)) if status.signal() == Some(Signal::KILL.as_raw()) => Failure::other(format!(
            "the interpreter was killed, most likely for passing {MAX_CPU_SECONDS} s of computing time"
        )),
        Ok(Ok(status)) => Failure::other(format!("the interpreter ended without a result ({status})")),
        _ => misbehaved(),
    }
}

fn misbehaved() -> Failure {
    Failure::other("the interpreter sent an invalid message; a script must not replace JavaScript's own functions")
}
