//! Finds where the parts of valid JSON begin and end. serde has checked the text once, and asking it
//! again at each level would cost more than all else that is done for a call.

const SHORT_STRING_BYTES: usize = 48;

/// Reads nested JSON in one pass, where opening each level would go through its text again.
pub struct Scanner<'a>(pub(super) &'a [u8]);

impl<'a> Scanner<'a> {
    /// Steps over this bracket, if it comes next.
    pub fn take(&mut self, bracket: u8) -> bool {
        self.skip_separators();
        let is_next = self.0.first() == Some(&bracket);
        self.0 = &self.0[usize::from(is_next)..];
        is_next
    }

    /// The text of the next key or value; `None` at a closing bracket.
    pub fn part(&mut self) -> Option<&'a [u8]> {
        self.skip_separators();
        self.0.split_off(..value_length(self.0)?)
    }

    fn skip_separators(&mut self) {
        let length = self.0.iter().take_while(|byte| is_separator(**byte)).count();
        self.0 = &self.0[length..];
    }
}

/// The items of an array, or the keys and values of an object in alternation.
pub(super) fn parts(container: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut scanner = Scanner(container.get(1..).unwrap_or_default());
    std::iter::from_fn(move || scanner.part())
}

/// `None` at a closing bracket.
fn value_length(text: &[u8]) -> Option<usize> {
    match text.first()? {
        b'}' | b']' => None,
        b'"' => string_length(text),
        b'{' | b'[' => container_length(text),
        _ => text.iter().position(|byte| is_separator(*byte) || matches!(byte, b'}' | b']')),
    }
}

fn container_length(text: &[u8]) -> Option<usize> {
    let mut length = 0;
    let mut depth = 0_usize;
    loop {
        match text.get(length)? {
            b'"' => length += string_length(&text[length..])? - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(length + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        length += 1;
    }
}

/// The length of the string that `text` starts with, quotes included; `None` if it is not closed.
pub fn string_length(text: &[u8]) -> Option<usize> {
    let mut length = 1;
    loop {
        length += find_quote_or_backslash(text.get(length..)?)?;
        if text[length] == b'"' {
            return Some(length + 1);
        }
        length += 2;
    }
}

/// Most strings are so short that memchr takes longer to begin than to search, so their start is read by words.
#[inline]
fn find_quote_or_backslash(text: &[u8]) -> Option<usize> {
    let (words, _) = text[..text.len().min(SHORT_STRING_BYTES)].as_chunks();
    for (index, word) in words.iter().enumerate() {
        let found = mark_first(b'"', *word) | mark_first(b'\\', *word);
        if found != 0 {
            return Some(8 * index + found.trailing_zeros() as usize / 8);
        }
    }

    let searched = 8 * words.len();
    Some(searched + memchr::memchr2(b'"', b'\\', &text[searched..])?)
}

/// Sets a bit in the first byte of the word that equals `byte`, and none before that.
fn mark_first(byte: u8, word: [u8; 8]) -> u64 {
    let repeated = |byte| u64::from_le_bytes([byte; 8]);
    let zero_where_equal = u64::from_le_bytes(word) ^ repeated(byte);
    zero_where_equal.wrapping_sub(repeated(1)) & !zero_where_equal & repeated(0x80)
}

fn is_separator(byte: u8) -> bool {
    matches!(byte, b',' | b':' | b' ' | b'\t' | b'\n' | b'\r')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;
    use crate::json::tests::any_value;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_search_by_words_finds_what_one_by_bytes_does(text in r##"[a!#\[\]é\x00]{0,60}["\\!#]{0,9}"##) {
            prop_assert_eq!(find_quote_or_backslash(text.as_bytes()), text.find(['"', '\\']));
        }

        #[test]
        fn the_parts_are_those_that_serde_finds(value in any_value(), is_pretty: bool) {
            let expected = match &value {
                Value::Object(members) => members.iter().flat_map(|(key, value)| [key.clone().into(), value.clone()]).collect(),
                Value::Array(items) => items.clone(),
                _ => return Ok(()),
            };
            let text = if is_pretty { format!("{value:#}") } else { value.to_string() };
            let found: Vec<Value> = parts(text.as_bytes()).map(|part| serde_json::from_slice(part).unwrap()).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
