//! Keys from the terminal, one by one, while the line editor is not reading.

use std::io::stdin;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use tokio::task::JoinHandle;

use super::keys::{Key, KeyParser};
use super::modes::{self, KeyMode};
use super::{POLL_TIMEOUT, is_readable, start_poll};

pub(super) struct Keyboard {
    mode: KeyMode,
    /// It outlives a cancelled read, or each message from the daemon would leave a thread waiting.
    poll: Option<JoinHandle<bool>>,
    parser: KeyParser,
    last_read: Instant,
    is_closed: bool,
}

impl Keyboard {
    pub(super) fn open() -> Self {
        let mut mode = KeyMode::default();
        mode.enter();
        Self { mode, poll: None, parser: KeyParser::default(), last_read: Instant::now(), is_closed: false }
    }

    /// Returns `None` once the terminal has been closed. Cancel safe.
    pub(super) async fn key(&mut self) -> Option<Key> {
        loop {
            if let Some(key) = self.ready_key() {
                return Some(key);
            }
            if self.is_closed {
                return None;
            }

            // Nothing tells a running job that it has been brought to the foreground.
            if !modes::is_foreground() {
                tokio::time::sleep(POLL_TIMEOUT).await;
                continue;
            }
            let poll = self.poll.get_or_insert_with(start_poll);
            if tokio::time::timeout(self.parser.timeout().unwrap_or(Duration::MAX), poll).await.is_ok() {
                self.poll = None;
            }
        }
    }

    /// A key that has arrived already.
    pub(super) fn ready_key(&mut self) -> Option<Key> {
        loop {
            if let Some(key) = self.parser.next() {
                return Some(key);
            }
            if !self.read() {
                let is_overdue = self.last_read.elapsed() >= self.parser.timeout()?;
                return is_overdue.then(|| self.parser.give_up());
            }
        }
    }

    /// Whether a key or a paste has arrived only in part.
    pub(super) fn is_mid_key(&self) -> bool {
        self.parser.timeout().is_some()
    }

    pub(super) fn suspend(&mut self) {
        self.mode.leave();
        modes::suspend();
        self.mode.enter();
    }

    /// Returns whether there was anything to read. It never waits.
    fn read(&mut self) -> bool {
        if self.is_closed || !self.mode.enter() || !is_readable(Duration::ZERO) {
            return false;
        }

        let mut chunk = [0; 4096];
        match rustix::io::read(stdin(), &mut chunk) {
            Ok(length @ 1..) => self.parser.push(&chunk[..length]),
            Err(Errno::INTR | Errno::AGAIN) => return false,
            Ok(0) | Err(_) => self.is_closed = true,
        }
        self.last_read = Instant::now();
        !self.is_closed
    }
}
