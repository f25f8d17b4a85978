//! Files of lines that only grow.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

const CHUNK: usize = 64 << 10;

/// A crash or a full disk can leave half a line, which must not swallow the next one.
pub fn end_torn_line(mut file: &File) -> io::Result<()> {
    let mut last = [b'\n'];
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    if last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    Ok(())
}

/// A file's lines from the last to the first, so that reading its end costs no more than that end.
pub struct ReversedLines {
    file: File,
    /// Where `buffer` begins in the file.
    offset: u64,
    buffer: Vec<u8>,
}

impl ReversedLines {
    pub fn new(file: File) -> io::Result<Self> {
        Self::ending_at(file, u64::MAX)
    }

    /// Leaves out what follows that offset.
    pub fn ending_at(file: File, end: u64) -> io::Result<Self> {
        Ok(Self { offset: file.metadata()?.len().min(end), file, buffer: Vec::new() })
    }

    /// Where the lines that have not been returned end.
    pub fn position(&self) -> u64 {
        self.offset + self.buffer.len() as u64
    }

    /// Whether the line that was returned last was the file's first.
    pub fn is_at_start(&self) -> bool {
        self.offset == 0 && self.buffer.is_empty()
    }

    fn read_more(&mut self) -> io::Result<()> {
        // Doubling keeps a long line from being copied again for each chunk.
        let length = (CHUNK.max(self.buffer.len()) as u64).min(self.offset);
        self.offset -= length;
        let mut earlier = vec![0; length as usize];
        self.file.read_exact_at(&mut earlier, self.offset)?;
        earlier.append(&mut self.buffer);
        self.buffer = earlier;
        Ok(())
    }
}

impl Iterator for ReversedLines {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let without_break = self.buffer.strip_suffix(b"\n").unwrap_or(&self.buffer);
            if let Some(end) = memchr::memrchr(b'\n', without_break) {
                return Some(Ok(self.buffer.split_off(end + 1)));
            }
            if self.offset == 0 {
                return (!self.buffer.is_empty()).then(|| Ok(std::mem::take(&mut self.buffer)));
            }
            if let Err(error) = self.read_more() {
                return Some(Err(error));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..Default::default() })]

        #[test]
        fn lines_come_back_whole_and_in_reverse(
            lengths in prop::collection::vec(prop_oneof![0..3usize, CHUNK - 2..CHUNK + 2, 0..3 * CHUNK], 0..6),
            torn in 0..2usize,
        ) {
            let text = lengths.iter().map(|length| "x".repeat(*length) + "\n").collect::<String>() + &"y".repeat(torn);
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(text.as_bytes()).unwrap();

            let read: Vec<_> = ReversedLines::new(file).unwrap().map(Result::unwrap).collect();
            prop_assert!(read.iter().eq(text.split_inclusive('\n').rev().map(str::as_bytes)));
        }
    }
}
