//! From the bytes that a terminal sends to keys. Esc is also the first byte of an arrow key and of a paste, so it
//! is a key only once nothing has followed it.

use std::collections::VecDeque;
use std::time::Duration;

const ESC: u8 = 0x1b;
const ESC_TIMEOUT: Duration = Duration::from_millis(50);
/// For the rest of a longer sequence, of a character or of a paste.
const SEQUENCE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_SEQUENCE: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Key {
    Char(char),
    /// A line break that is pasted does not end the line.
    Pasted(char),
    Enter,
    NewLine,
    Backspace,
    EraseWord,
    EraseAll,
    Up,
    Escape,
    EndOfInput,
    Suspend,
    Other,
}

#[derive(Default)]
pub(super) struct KeyParser {
    bytes: VecDeque<u8>,
    is_pasting: bool,
    follows_return: bool,
}

impl KeyParser {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    pub(super) fn next(&mut self) -> Option<Key> {
        let (key, length) = match *self.bytes.make_contiguous() {
            [] | [ESC] => return None,
            [ESC, b'[' | b'O', ..] => self.sequence()?,
            [ESC, ..] if self.is_pasting => (Key::Other, 1),
            [ESC, ESC] => return None,
            // Some terminals send Alt and an arrow like this.
            [ESC, ESC, b'[' | b'O', ..] => (Key::Other, 1),
            [ESC, ESC, ..] => (Key::Escape, 1),
            [ESC, b'\r' | b'\n', ..] => (Key::NewLine, 2),
            [ESC, 0x7f, ..] => (Key::EraseWord, 2),
            [ESC, other, ..] => (Key::Other, if other.is_ascii() { 2 } else { 1 }),
            _ => self.character()?,
        };
        self.bytes.drain(..length);
        Some(key)
    }

    /// How long to wait for the rest of what has begun to arrive.
    pub(super) fn timeout(&self) -> Option<Duration> {
        if self.has_only_escape() {
            return Some(ESC_TIMEOUT);
        }
        (self.is_pasting || !self.bytes.is_empty()).then_some(SEQUENCE_TIMEOUT)
    }

    /// Ends what has begun, once the [`timeout`](Self::timeout) has passed.
    pub(super) fn give_up(&mut self) -> Key {
        let key = if self.has_only_escape() { Key::Escape } else { Key::Other };
        *self = Self::default();
        key
    }

    fn has_only_escape(&self) -> bool {
        !self.is_pasting && !self.bytes.is_empty() && self.bytes.iter().all(|byte| *byte == ESC)
    }

    fn sequence(&mut self) -> Option<(Key, usize)> {
        let bytes = self.bytes.make_contiguous();
        let is_parameter = |byte: &&u8| (0x20..0x40).contains(*byte);
        let parameters = bytes[2..].iter().take(MAX_SEQUENCE).take_while(is_parameter).count();
        let sequence = bytes.get(..parameters + 3)?;

        let key = if !self.is_pasting && matches!(sequence, b"\x1b[A" | b"\x1bOA") { Key::Up } else { Key::Other };
        match sequence {
            b"\x1b[200~" => self.is_pasting = true,
            b"\x1b[201~" => self.is_pasting = false,
            // It was cut short by the next one.
            [.., ESC] => return Some((key, sequence.len() - 1)),
            _ => {}
        }
        Some((key, sequence.len()))
    }

    fn character(&mut self) -> Option<(Key, usize)> {
        let bytes = self.bytes.make_contiguous();
        let start = &bytes[..bytes.len().min(4)];
        let Some(c) = start.utf8_chunks().next()?.valid().chars().next() else {
            return Some((Key::Other, std::str::from_utf8(start).err()?.error_len()?));
        };

        let follows_return = std::mem::replace(&mut self.follows_return, c == '\r');
        let key = match c {
            '\n' if follows_return => Key::Other,
            '\r' | '\n' if self.is_pasting => Key::Pasted('\n'),
            c if self.is_pasting && (c == '\t' || !c.is_control()) => Key::Pasted(c),
            _ if self.is_pasting => Key::Other,
            '\r' | '\n' => Key::Enter,
            '\x7f' | '\x08' => Key::Backspace,
            '\x17' => Key::EraseWord,
            '\x15' => Key::EraseAll,
            '\x04' => Key::EndOfInput,
            '\x1a' => Key::Suspend,
            c if c.is_control() => Key::Other,
            c => Key::Char(c),
        };
        Some((key, c.len_utf8()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Key::*;
    use super::*;

    /// The keys, when the bytes come in pieces of this size and then no more.
    fn keys(bytes: &[u8], piece: usize) -> Vec<Key> {
        let mut parser = KeyParser::default();
        let mut keys = Vec::new();
        for piece in bytes.chunks(piece) {
            parser.push(piece);
            keys.extend(std::iter::from_fn(|| parser.next()));
        }
        keys.push(parser.give_up());
        keys.retain(|key| *key != Other);
        keys
    }

    #[test]
    fn only_esc_by_itself_is_escape() {
        for (bytes, expected) in [
            (&b"\x1b"[..], &[Escape][..]),
            (b"\x1b\x1b", &[Escape]),
            (b"\x1b[A\x1bOA\x1b[1;5D\x1b[3~\x1bOP\x1bb\x1b\x1b[C", &[Up, Up]),
            (b"\x1b\r\x1b[", &[NewLine]),
            (b"\x1b[200~a\x1b\x1a\r\n\x1b[\x1b[201~\r", &[Pasted('a'), Pasted('\n'), Enter]),
            (b"\xc3\xa9\xff\x7f", &[Char('é'), Backspace]),
        ] {
            assert_eq!(keys(bytes, 1), expected, "{bytes:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn keys_do_not_depend_on_how_the_bytes_are_split(
            bytes in prop::collection::vec(prop::sample::select(b"\x1b\x1b[O201~A\r\na\xe4\xb8\xad".to_vec()), 0..40),
            piece in 1..8usize,
        ) {
            prop_assert_eq!(keys(&bytes, piece), keys(&bytes, 64));
        }

        #[test]
        fn a_paste_is_only_text(text in "[\x1b\r\n\x03\x04\x1a\\[OAa中]{0,30}") {
            let keys = keys(format!("\x1b[200~{text}\x1b[201~x").as_bytes(), 3);
            let (last, pasted) = keys.split_last().unwrap();
            prop_assert!(*last == Char('x') && pasted.iter().all(|key| matches!(key, Pasted(_))), "{keys:?}");
        }
    }
}
