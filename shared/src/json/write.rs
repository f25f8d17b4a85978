//! Writes JSON that is already text into a line.

use serde::Serialize;

use super::Object;

/// An object that is being written at the end of a line.
pub struct ObjectWriter<'a> {
    line: &'a mut Vec<u8>,
    is_empty: bool,
}

impl<'a> ObjectWriter<'a> {
    pub fn open(line: &'a mut Vec<u8>) -> Self {
        line.push(b'{');
        Self { line, is_empty: true }
    }

    /// Begins a member, and returns where its value goes.
    #[inline]
    pub fn key(&mut self, key: &str) -> &mut Vec<u8> {
        if !self.is_empty {
            self.line.push(b',');
        }
        self.is_empty = false;
        write_string(key, self.line);
        self.line.push(b':');
        self.line
    }

    #[inline]
    pub fn text(&mut self, key: &str, text: &str) {
        write_string(text, self.key(key));
    }

    #[inline]
    pub fn optional_text(&mut self, key: &str, text: Option<&str>) {
        if let Some(text) = text {
            self.text(key, text);
        }
    }

    #[inline]
    pub fn value(&mut self, key: &str, value: &impl Serialize) {
        serde_json::to_writer(self.key(key), value).expect("our own types serialise");
    }

    pub fn extend(&mut self, members: &Object) {
        for (key, value) in members.iter() {
            write_on_one_line(value.as_bytes(), self.key(key));
        }
    }

    pub fn close(self) {
        self.line.push(b'}');
    }
}

#[inline]
pub fn write_string(text: &str, line: &mut Vec<u8>) {
    if text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        return serde_json::to_writer(line, text).expect("writing to memory succeeds");
    }
    line.push(b'"');
    line.extend_from_slice(text.as_bytes());
    line.push(b'"');
}

/// Valid JSON has line breaks only between tokens, so they can go.
pub fn write_on_one_line(json: &[u8], line: &mut Vec<u8>) {
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', json) {
        line.extend_from_slice(&json[start..end]);
        start = end + 1;
    }
    line.extend_from_slice(&json[start..]);
}
