//! Lines from stdin. A read can be cancelled at any moment without losing the next line,
//! as when the browser comes back before anything is pasted.

mod keyboard;
mod keys;
mod listening;
pub(crate) mod modes;
mod typeahead;

use std::collections::VecDeque;
use std::io::{IsTerminal, Write, stdin};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clotho_shared::Secret;
use clotho_shared::text::printable;
use clotho_shared::wire::MAX_MESSAGE;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::termios::{LocalModes, OptionalActions, QueueSelector, tcflush, tcgetattr, tcsetattr};
use tokio::task::JoinHandle;

use self::listening::Listening;
pub(crate) use self::listening::Typing;
use self::modes::SavedModes;
use self::typeahead::Typeahead;
pub(crate) use self::typeahead::{Pasted, TypedLine};

/// A thread that waits for input gives up after this long, since the read may have been cancelled.
const POLL_TIMEOUT: Duration = Duration::from_millis(200);
const UNANSWERED: &str = "the input ended before that was answered";

#[derive(Default)]
pub(crate) struct Input {
    pub(crate) typeahead: Typeahead,
    buffer: VecDeque<u8>,
    listening: Option<Listening>,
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

    /// For data, which must not be changed to make it text.
    pub(crate) async fn rest_unchanged(&mut self) -> Result<String> {
        while self.fill().await? {}
        let bytes = std::mem::take(&mut self.buffer).into();
        String::from_utf8(bytes).ok().context("stdin is not UTF-8 text; convert it first, as with iconv or base64")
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
        super::show_held_text();
        let question = format!("{} ", printable(question));
        if self.is_listening() {
            return Ok(self.ask_by_keys(&question).await.context(UNANSWERED)?.trim().to_owned());
        }

        _ = tcflush(stdin(), QueueSelector::IFlush);
        _ = write!(std::io::stderr(), "{question}");
        let answer = self.line().await?;
        if !stdin().is_terminal() || answer.is_none() {
            super::write_stderr("");
        }
        Ok(answer.context(UNANSWERED)?.trim().to_owned())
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
        ensure!(!self.is_listening(), "a secret cannot be asked for during a turn");
        let _saved = SavedModes::new();
        if let Ok(mut quiet) = tcgetattr(stdin()) {
            quiet.local_modes = quiet.local_modes.difference(LocalModes::ECHO).union(LocalModes::ECHONL);
            _ = tcsetattr(stdin(), OptionalActions::Now, &quiet);
        }
        self.ask(question).await.map(Secret::new)
    }

    fn take(&mut self, length: usize) -> String {
        let bytes: Vec<_> = self.buffer.drain(..length).collect();
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
    }

    /// Reads more into the buffer. Returns `false` at the end of the input.
    async fn fill(&mut self) -> Result<bool> {
        ensure!(self.buffer.len() <= MAX_MESSAGE, "the input is larger than the limit of {} MiB", MAX_MESSAGE >> 20);
        while !start_poll().await? {}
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

/// Gives whether stdin has become readable within [`POLL_TIMEOUT`].
fn start_poll() -> JoinHandle<bool> {
    tokio::task::spawn_blocking(|| is_readable(POLL_TIMEOUT))
}

fn is_readable(timeout: Duration) -> bool {
    let timeout = Timespec::try_from(timeout).unwrap_or_default();
    poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], Some(&timeout)).is_ok_and(|ready| ready > 0)
}
