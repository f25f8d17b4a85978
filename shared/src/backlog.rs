//! Messages that wait for a reader which may be slow. It is how every queue between peers stays bounded.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::task::{Poll, Waker};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// What a message costs besides its bytes, so that many small ones fill a backlog too.
const OVERHEAD: usize = 256;
const MAX_LOSSY: usize = 256;
const MAX_LOSSY_BYTES: usize = 1 << 20;

pub trait ByteSize {
    fn byte_size(&self) -> usize;
}

impl ByteSize for Bytes {
    fn byte_size(&self) -> usize {
        self.len()
    }
}

/// A queue with one reader. Messages come out in the order in which they went in.
pub struct Backlog<T> {
    state: Mutex<State<T>>,
    capacity: usize,
    has_room: Notify,
}

struct State<T> {
    reliable: Queue<T>,
    lossy: Queue<T>,
    next_number: u64,
    reader: Option<Waker>,
}

struct Queue<T> {
    entries: VecDeque<Entry<T>>,
    bytes: usize,
}

struct Entry<T> {
    number: u64,
    subject: u64,
    bytes: usize,
    message: T,
}

impl<T: ByteSize> Backlog<T> {
    /// It is full once the messages that are never dropped take `capacity` bytes.
    pub fn new(capacity: usize) -> Self {
        let queue = || Queue { entries: VecDeque::new(), bytes: 0 };
        let state = State { reliable: queue(), lossy: queue(), next_number: 0, reader: None };
        Self { state: Mutex::new(state), capacity, has_room: Notify::new() }
    }

    /// Adds a message that is never dropped, once there is room.
    pub async fn send(&self, message: T) {
        self.wait_for_room().await;
        self.push(message);
    }

    /// Adds a message that is never dropped, even if it is full. The caller must wait for room elsewhere.
    pub fn push(&self, message: T) {
        let mut state = self.state.lock();
        let entry = state.new_entry(0, message);
        state.reliable.push(entry);
    }

    /// Adds progress or a log line. When too many wait, older ones are dropped, those on the same subject first.
    pub fn push_lossy(&self, subject: impl Hash, message: T) {
        let mut hasher = DefaultHasher::new();
        subject.hash(&mut hasher);

        let mut state = self.state.lock();
        let entry = state.new_entry(hasher.finish(), message);
        let queue = &mut state.lossy;
        while queue.entries.len() >= MAX_LOSSY || queue.bytes > MAX_LOSSY_BYTES {
            let same_subject = queue.entries.iter().position(|older| older.subject == entry.subject);
            queue.remove(same_subject.unwrap_or(0));
        }
        queue.push(entry);
    }

    pub async fn wait_for_room(&self) {
        while self.is_full() {
            let has_room = self.has_room.notified();
            if self.is_full() {
                has_room.await;
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.state.lock().reliable.bytes >= self.capacity
    }

    pub fn len(&self) -> usize {
        let state = self.state.lock();
        state.reliable.entries.len() + state.lossy.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Cancel safe: a message leaves the backlog only when this returns it.
    pub async fn next(&self) -> T {
        let next = poll_fn(|context| {
            let mut state = self.state.lock();
            match self.pop(&mut state) {
                Some(message) => Poll::Ready(message),
                None => {
                    if state.reader.as_ref().is_none_or(|reader| !reader.will_wake(context.waker())) {
                        state.reader = Some(context.waker().clone());
                    }
                    Poll::Pending
                }
            }
        });
        tokio::task::coop::cooperative(next).await
    }

    pub fn try_next(&self) -> Option<T> {
        self.pop(&mut self.state.lock())
    }

    fn pop(&self, state: &mut State<T>) -> Option<T> {
        if state.lossy.first_number() < state.reliable.first_number() {
            return state.lossy.remove(0);
        }
        let was_full = state.reliable.bytes >= self.capacity;
        let message = state.reliable.remove(0);
        if was_full && state.reliable.bytes < self.capacity {
            self.has_room.notify_waiters();
        }
        message
    }
}

impl<T: ByteSize> State<T> {
    /// Numbers a message, and wakes the reader.
    fn new_entry(&mut self, subject: u64, message: T) -> Entry<T> {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
        self.next_number += 1;
        Entry { number: self.next_number, subject, bytes: message.byte_size() + OVERHEAD, message }
    }
}

impl<T> Queue<T> {
    fn first_number(&self) -> u64 {
        self.entries.front().map_or(u64::MAX, |entry| entry.number)
    }

    fn push(&mut self, entry: Entry<T>) {
        self.bytes += entry.bytes;
        self.entries.push_back(entry);
    }

    fn remove(&mut self, index: usize) -> Option<T> {
        let entry = self.entries.remove(index)?;
        self.bytes -= entry.bytes;
        Some(entry.message)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn drain(backlog: &Backlog<Bytes>) -> Vec<Bytes> {
        std::iter::from_fn(|| backlog.try_next()).collect()
    }

    /// Limit: Progress and log messages waiting for one caller
    #[test]
    fn the_oldest_lossy_message_is_dropped_once_256_or_more_than_1_mib_wait() {
        let half = (512 << 10) - OVERHEAD;
        for (waiting, is_dropped) in
            [(vec![1; 255], false), (vec![1; 256], true), (vec![half, half], false), (vec![half, half + 1], true)]
        {
            let backlog = Backlog::new(0);
            backlog.push("reply".into());
            for (number, size) in waiting.iter().enumerate() {
                backlog.push_lossy((), Bytes::from(vec![number as u8; *size]));
            }
            backlog.push_lossy((), "latest".into());

            let read = drain(&backlog);
            assert_eq!([&read[0], &read[read.len() - 1]], ["reply", "latest"]);
            assert_eq!(read.len(), waiting.len() + 2 - usize::from(is_dropped));
            assert_eq!(read[1][0], u8::from(is_dropped));
        }
    }

    #[test]
    fn a_flood_keeps_its_latest_value_and_pushes_out_nothing_else() {
        let backlog = Backlog::new(1 << 20);
        backlog.push_lossy("quiet call", "quiet".into());
        backlog.push("question".into());
        for number in 0..10_000 {
            backlog.push_lossy("noisy call", Bytes::from(number.to_string()));
        }
        backlog.push("reply".into());

        let read = drain(&backlog);
        assert_eq!(read.len(), MAX_LOSSY + 2);
        assert_eq!(read[..2], ["quiet", "question"]);
        assert_eq!(read[MAX_LOSSY..], ["9999", "reply"]);
    }

    #[test]
    fn large_lossy_messages_are_bounded_in_bytes() {
        let backlog = Backlog::new(1 << 20);
        for _ in 0..10 {
            backlog.push_lossy((), Bytes::from(vec![0; MAX_LOSSY_BYTES]));
        }
        assert_eq!(backlog.len(), 1);
    }

    #[test]
    fn a_sender_waits_until_the_reader_has_made_room() {
        let backlog = Backlog::new(1);
        assert!(backlog.send(Bytes::from("a")).now_or_never().is_some());
        let mut second = Box::pin(backlog.send("b".into()));
        assert!((&mut second).now_or_never().is_none());

        assert_eq!(drain(&backlog), ["a"]);
        assert!(second.now_or_never().is_some());
        assert_eq!(drain(&backlog), ["b"]);
    }
}
