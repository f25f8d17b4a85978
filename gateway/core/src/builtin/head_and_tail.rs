//! The start and the end of a command's output, however long that is.

use std::collections::VecDeque;

pub struct HeadAndTail {
    /// The most that is kept of each end.
    limit: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    skipped: usize,
}

impl HeadAndTail {
    pub fn new(limit: usize) -> Self {
        Self { limit, start: Vec::new(), end: VecDeque::new(), skipped: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.start.is_empty()
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (early, late) = bytes.split_at(bytes.len().min(self.limit - self.start.len()));
        self.start.extend(early);
        self.end.extend(late);
        self.skipped += self.end.drain(..self.end.len().saturating_sub(self.limit)).len();
    }

    /// Returns the text, and leaves it empty.
    pub fn take(&mut self) -> String {
        let Self { mut start, end, skipped, .. } = std::mem::replace(self, Self::new(self.limit));
        if skipped > 0 {
            start.extend(format!("\n[{skipped} bytes left out]\n").bytes());
        }
        start.extend(end);
        String::from_utf8_lossy(&start).into_owned()
    }
}
