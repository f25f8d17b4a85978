//! Lines from stdin. A read can be cancelled at any moment without losing the next line,
//! as when the browser comes back before anything is pasted.

use std::collections::VecDeque;
use std::io::{IsTerminal, Write, stdin};

use anyhow::{Context, Result, ensure};
use clotho_shared::Secret;
use clotho_shared::text::printable;
use clotho_shared::wire::MAX_MESSAGE;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::termios::{LocalModes, OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr};

#[derive(Default)]
pub(crate) struct Input {
    buffer: VecDeque<u8>,
}

impl Input {
    /// Returns `None` at the end of the input.
    pub(crate) async fn line(&mut self) -> Result<Option<String>> {
        let mut searched = 0;
        let length = loop {
            if let Some(end) = self.buffer.range(searched..).position(|byte| *byte == b'\n') {
                break searched + end + 1;
            }
            searched = self.buffer.len();
            if !self.fill().await? {
                break searched;
            }
        };

        let line = self.take(length);
        Ok((length > 0).then(|| line.trim_end_matches(['\n', '\r']).to_owned()))
    }

    pub(crate) async fn rest(&mut self) -> Result<String> {
        while self.fill().await? {}
        Ok(self.take(self.buffer.len()))
    }

    /// Puts back a line that was meant for another reader.
    pub(crate) fn unread(&mut self, line: &str) {
        self.buffer.push_front(b'\n');
        for byte in line.bytes().rev() {
            self.buffer.push_front(byte);
        }
    }

    /// Asks on stderr. What was typed before the question is not an answer to it.
    pub(crate) async fn ask(&mut self, question: &str) -> Result<String> {
        _ = tcflush(stdin(), QueueSelector::IFlush);
        _ = write!(std::io::stderr(), "{} ", printable(question));
        let answer = self.line().await?;
        if !stdin().is_terminal() || answer.is_none() {
            super::write_stderr("");
        }
        Ok(answer.context("the input ended before that was answered")?.trim().to_owned())
    }

    pub(crate) async fn ask_or(&mut self, question: &str, default: &str) -> Result<String> {
        let answer = self.ask(&format!("{question} [{default}]:")).await?;
        Ok(if answer.is_empty() { default.into() } else { answer })
    }

    pub(crate) async fn confirm(&mut self, question: &str) -> bool {
        let answer = self.ask(&format!("{question} [y/N]")).await;
        answer.is_ok_and(|answer| matches!(answer.to_lowercase().as_str(), "y" | "yes"))
    }

    /// Enter means yes. Only a clear no is one, and the end of the input is an error.
    pub(crate) async fn confirm_by_default(&mut self, question: &str) -> Result<bool> {
        loop {
            match self.ask(&format!("{question} [Y/n]")).await?.to_lowercase().as_str() {
                "" | "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => {}
            }
        }
    }

    pub(crate) async fn ask_hidden(&mut self, question: &str) -> Result<Secret> {
        let _echo = tcgetattr(stdin()).ok().map(EchoOff::new);
        self.ask(question).await.map(Secret::new)
    }

    fn take(&mut self, length: usize) -> String {
        let bytes: Vec<_> = self.buffer.drain(..length).collect();
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
    }

    /// Reads more into the buffer. Returns `false` at the end of the input.
    async fn fill(&mut self) -> Result<bool> {
        ensure!(self.buffer.len() <= MAX_MESSAGE, "the input is larger than the limit of {} MiB", MAX_MESSAGE >> 20);
        let is_readable = || {
            let timeout = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
            poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], Some(&timeout)).is_ok_and(|ready| ready > 0)
        };
        while !tokio::task::spawn_blocking(is_readable).await? {}
        let mut chunk = vec![0; 64 << 10];
        let length = match rustix::io::read(stdin(), &mut chunk[..]) {
            Ok(length) => length,
            Err(Errno::INTR | Errno::AGAIN) => return Ok(true),
            // A terminal that has been closed.
            Err(Errno::IO) if self.buffer.is_empty() => 0,
            Err(error) => return Err(error).context("cannot read stdin"),
        };
        self.buffer.extend(&chunk[..length]);
        Ok(length > 0)
    }
}

/// Hides what is typed until it is dropped.
struct EchoOff(Termios);

impl EchoOff {
    fn new(original: Termios) -> Self {
        let mut quiet = original.clone();
        quiet.local_modes = quiet.local_modes.difference(LocalModes::ECHO).union(LocalModes::ECHONL);
        _ = tcsetattr(stdin(), OptionalActions::Now, &quiet);
        Self(original)
    }
}

impl Drop for EchoOff {
    fn drop(&mut self) {
        _ = tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}
