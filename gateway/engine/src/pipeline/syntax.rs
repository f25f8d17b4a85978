//! Parsing a script into its steps.

use anyhow::Result;
use clotho_shared::json::{Json, string_length};
use serde::de::IgnoredAny;

use super::select::{is_path_char, select};
use crate::script_calls::{MAX_VALUE, too_large};

const MAX_SCRIPT: usize = 1 << 20;
const MAX_STEPS: usize = 1000;
pub(super) const MAX_NESTING: usize = 64;
const PIPE: &str = "|>";

#[derive(Debug)]
pub(crate) struct Step<'a> {
    /// The step as it is written. toolflow's trace has this name for it.
    pub(super) station: &'a str,
    /// The verb, and then its arguments.
    pub(super) words: Vec<Word<'a>>,
}

#[derive(Debug, Clone)]
pub(super) struct Word<'a> {
    pub(super) offset: usize,
    pub(super) written: &'a str,
    /// Together they form JSON, once the selectors are filled in.
    pub(super) pieces: Vec<Piece>,
}

#[derive(Debug, Clone)]
pub(super) enum Piece {
    Text(String),
    Selector(String),
    /// `"$path"` in a literal. Where there is no such path it is text, as in `"$5"`.
    QuotedSelector(String),
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct SyntaxError {
    offset: usize,
    message: String,
}

impl SyntaxError {
    pub(super) fn at(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into() }
    }

    pub(crate) fn located_in(&self, script: &str) -> String {
        let before = &script[..script.floor_char_boundary(self.offset)];
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        match before.matches('\n').count() {
            0 => format!("column {column}: {self}"),
            breaks => format!("line {}, column {column}: {self}", breaks + 1),
        }
    }
}

pub(crate) fn parse(script: &str) -> Result<Vec<Step<'_>>, SyntaxError> {
    if script.len() > MAX_SCRIPT {
        return Err(SyntaxError::at(0, format!("the script is longer than the limit of {} MiB", MAX_SCRIPT >> 20)));
    }
    let mut steps = Vec::new();
    let mut words: Vec<Word> = Vec::new();
    let mut rest = script.trim_start_matches('\u{feff}');
    loop {
        rest = rest.trim_start();
        let offset = script.len() - rest.len();
        if !rest.is_empty() && !rest.starts_with(PIPE) {
            let word = Word::read(rest, offset)?;
            rest = &rest[word.written.len()..];
            words.push(word);
            continue;
        }

        if let Some(first) = words.first() {
            steps.push(Step { station: script[first.offset..offset].trim_end(), words: std::mem::take(&mut words) });
        }
        if steps.len() > MAX_STEPS {
            return Err(SyntaxError::at(offset, format!("more than the limit of {MAX_STEPS} steps")));
        }
        let Some(next) = rest.strip_prefix(PIPE) else { break };
        rest = next;
    }

    if steps.is_empty() {
        return Err(SyntaxError::at(0, "the pipeline is empty; write verb args |> verb args"));
    }
    Ok(steps)
}

impl<'a> Word<'a> {
    /// Reads the word that `rest` starts with. `offset` is where that is in the script.
    pub(super) fn read(rest: &'a str, offset: usize) -> Result<Self, SyntaxError> {
        let (length, pieces) = match rest.as_bytes()[0] {
            b'\'' => read_single_quoted(rest, offset)?,
            b'"' => read_double_quoted(rest, offset)?,
            b'{' | b'[' => read_literal(rest, offset)?,
            b'}' | b']' => return Err(SyntaxError::at(offset, "this bracket closes nothing")),
            _ => read_bare_word(rest, offset)?,
        };

        let (written, after) = rest.split_at(length);
        if after.starts_with(|c: char| !c.is_whitespace()) && !after.starts_with(PIPE) {
            let message = r"expected a space or |>; inside single quotes, write a quote as \'";
            return Err(SyntaxError::at(offset + length, message));
        }
        Ok(Self { offset, written, pieces })
    }

    pub(super) fn value(&self, current: &Json) -> Result<Json> {
        let mut text = Vec::new();
        for piece in &self.pieces {
            match piece {
                Piece::Text(part) => text.extend(part.bytes()),
                Piece::Selector(path) => text.extend(select(current, path)?.as_bytes()),
                Piece::QuotedSelector(path) => {
                    text.extend(select(current, path).unwrap_or_else(|_| Json::of(&format!("${path}"))).as_bytes());
                }
            }
            anyhow::ensure!(text.len() <= MAX_VALUE, too_large());
        }
        Ok(Json::parse(text)?)
    }

    pub(super) fn has_selector(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Selector(_)))
    }

    /// The word's value if that does not depend on the current one, and else its source text.
    pub(super) fn shown(&self) -> Json {
        if !self.has_selector()
            && let Ok(value) = self.value(&Json::NULL)
        {
            return value;
        }
        Json::of(self.written)
    }

    pub(super) fn as_text(&self) -> String {
        self.shown().read().unwrap_or_else(|_| self.written.into())
    }

    /// Reads the word as a tool's arguments, which may be written in quotes.
    pub(super) fn as_arguments(&self) -> Result<Self, SyntaxError> {
        if self.written.starts_with(['{', '$']) {
            return Ok(self.clone());
        }

        let unquoted = self.as_text();
        let start = self.offset + 1 + unquoted.len() - unquoted.trim_start().len();
        let text = unquoted.trim();
        if !text.starts_with('{') {
            return Err(SyntaxError::at(
                self.offset,
                r#"a tool takes key=value words, or one JSON object such as {"name": $user.name}"#,
            ));
        }
        let (length, pieces) = read_literal(text, start)?;
        if length < text.len() {
            return Err(SyntaxError::at(start + length, "there is text after the arguments"));
        }
        Ok(Self { pieces, ..self.clone() })
    }
}

/// The length of a word in the script, and its pieces.
type ReadResult = Result<(usize, Vec<Piece>), SyntaxError>;

fn read_single_quoted(rest: &str, offset: usize) -> ReadResult {
    let mut quotes = rest.match_indices('\'').skip(1).map(|(index, _)| index);
    let end = quotes.find(|index| !rest[..*index].ends_with('\\')).ok_or_else(|| unclosed_string(offset))?;
    let text = rest[1..end].replace("\\'", "'");
    Ok((end + 1, vec![Piece::Text(Json::of(&text).to_string())]))
}

fn read_double_quoted(rest: &str, offset: usize) -> ReadResult {
    let length = string_length(rest.as_bytes()).ok_or_else(|| unclosed_string(offset))?;
    check_json(&rest[..length], offset)?;
    Ok((length, vec![Piece::Text(rest[..length].into())]))
}

/// A selector, a JSON scalar, or else text.
fn read_bare_word(rest: &str, offset: usize) -> ReadResult {
    let is_end = |(index, c): &(usize, char)| c.is_whitespace() || rest[*index..].starts_with(PIPE);
    let unquoted_length = || rest.char_indices().find(is_end).map_or(rest.len(), |(index, _)| index);
    let length = quoted_pair_length(rest).unwrap_or_else(unquoted_length);
    let word = &rest[..length];
    if word == "|" {
        return Err(SyntaxError::at(offset, "steps are joined with |>; put a jq program in single quotes"));
    }

    let piece = match word.strip_prefix('$') {
        Some(path) => Piece::Selector(path.into()),
        None => Piece::Text(Json::parse(word.to_owned()).unwrap_or_else(|_| Json::of(word)).to_string()),
    };
    Ok((length, vec![piece]))
}

/// The key of `key=value`, and all that follows the `=`.
pub(super) fn split_pair(text: &str) -> Option<(&str, &str)> {
    let (key, after) = text.split_at(text.find(|c| !is_path_char(c))?);
    Some((key, after.strip_prefix('=')?)).filter(|_| key.starts_with(|c: char| c != '.'))
}

/// In `key='a b'` and `key=[1, 2]`, a space does not end the word.
fn quoted_pair_length(rest: &str) -> Option<usize> {
    let (key, value) = split_pair(rest).filter(|(_, value)| value.starts_with(['\'', '"', '{', '[']))?;
    Some(key.len() + 1 + Word::read(value, 0).ok()?.written.len())
}

/// An object or an array, which may have selectors in it.
fn read_literal(rest: &str, offset: usize) -> ReadResult {
    let mut pieces = Vec::new();
    // This has a number of the same length in place of each selector, so that serde can locate a syntax error.
    let mut plain_json = String::new();
    let mut depth = 0;
    loop {
        let tail = &rest[plain_json.len()..];
        let token_offset = offset + plain_json.len();
        let length = match tail.chars().next() {
            None => return Err(SyntaxError::at(offset, "this bracket is not closed")),
            Some('"') => string_length(tail.as_bytes()).ok_or_else(|| unclosed_string(token_offset))?,
            Some('$') => tail[1..].find(|c| !is_path_char(c)).map_or(tail.len(), |length| length + 1),
            Some(other) => other.len_utf8(),
        };

        let (token, after) = tail.split_at(length);
        match token {
            "{" | "[" if depth == MAX_NESTING => {
                return Err(SyntaxError::at(token_offset, format!("nested deeper than the limit of {MAX_NESTING}")));
            }
            // Its number would become a part of the one before it, as in `[1$n]`.
            _ if token.starts_with('$') && plain_json.ends_with(|c| is_path_char(c) || c == '+') => {
                return Err(SyntaxError::at(token_offset, "a selector must be a whole value; use jq to compute one"));
            }
            "{" | "[" => depth += 1,
            "}" | "]" => depth -= 1,
            _ => {}
        }

        push_token(&mut pieces, token, after);
        if token.starts_with('$') {
            plain_json.push('0');
            plain_json.extend(std::iter::repeat_n(' ', length - 1));
        } else {
            plain_json.push_str(token);
        }
        if depth == 0 {
            check_json(&plain_json, offset)?;
            return Ok((plain_json.len(), pieces));
        }
    }
}

fn push_token(pieces: &mut Vec<Piece>, token: &str, after: &str) {
    if let Some(path) = token.strip_prefix('$') {
        pieces.push(Piece::Selector(path.into()));
    } else if let Some(path) = quoted_selector(token, after) {
        pieces.push(Piece::QuotedSelector(path.into()));
    } else if let Some(Piece::Text(text)) = pieces.last_mut() {
        text.push_str(token);
    } else {
        pieces.push(Piece::Text(token.into()));
    }
}

/// The path in a `"$path"` that is not an object's key.
fn quoted_selector<'a>(token: &'a str, after: &str) -> Option<&'a str> {
    let path = token.strip_prefix("\"$")?.strip_suffix('"')?;
    let is_key = after.trim_start().starts_with(':');
    (!path.is_empty() && path.chars().all(is_path_char) && !is_key).then_some(path)
}

fn unclosed_string(offset: usize) -> SyntaxError {
    SyntaxError::at(offset, "this string is not closed")
}

fn check_json(text: &str, offset: usize) -> Result<(), SyntaxError> {
    let Err(error) = serde_json::from_str::<IgnoredAny>(text) else { return Ok(()) };
    let line_start: usize = text.split_inclusive('\n').take(error.line() - 1).map(str::len).sum();
    let error_offset = offset + line_start + error.column().saturating_sub(1);

    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    Err(SyntaxError::at(error_offset, format!("this is not JSON: {cause}")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    /// Values whose text has the characters that are special in a script.
    fn any_value() -> impl Strategy<Value = Value> {
        let text = r#"[a'"\\|>{}\[\]$ é\n]{0,8}"#.prop_map(Value::from);
        let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text];
        leaf.prop_recursive(3, 20, 4, |inner| {
            let object = prop::collection::btree_map("[$a|>\"]{0,3}", inner.clone(), 0..4);
            prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), object.prop_map(|all| json!(all))]
        })
    }

    fn values(script: &str, current: Value) -> Value {
        let of_step = |step: &Step| -> Value {
            step.words.iter().map(|word| word.value(&Json::of(&current)).unwrap().to_value().unwrap()).collect()
        };
        parse(script).unwrap().iter().map(of_step).collect()
    }

    #[test]
    fn each_kind_of_word_has_its_value() {
        let script = r#"a 'x |> y' -1.5 true word|>b 'it\'s' $n.0 {"k": [$n, "$n.0", "$5", "a $n"], "$n": $} |> "#;
        let literal = json!({"k": [[7], 7, "$5", "a $n"], "$n": {"n": [7]}});
        assert_eq!(
            values(script, json!({"n": [7]})),
            json!([["a", "x |> y", -1.5, true, "word"], ["b", "it's", 7, literal]])
        );
    }

    #[test]
    fn a_syntax_error_has_its_location() {
        for (script, expected) in [
            ("é 'open", "column 3: this string is not closed"),
            (r#"a {"k": 1"#, "column 3: this bracket is not closed"),
            (r#"a {"k" $x}"#, "column 8: this is not JSON: expected `:`"),
            ("a\n |> b | c", "line 2, column 7: steps are joined with |>"),
            ("a [1$n]", "column 5: a selector must be a whole value"),
            ("a [-$n]", "column 5: a selector must be a whole value"),
            ("a [1e+$]", "column 7: a selector must be a whole value"),
            ("a 'b'c", "column 6: expected a space"),
            (" |> ", "column 1: the pipeline is empty"),
            (&format!("a {}", "[".repeat(100_000)), "column 67: nested deeper"),
        ] {
            let message = parse(script).unwrap_err().located_in(script);
            assert!(message.starts_with(expected), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_read_or_refused_with_a_place(script in r#"[a0=.'"\\|>{}\[\]$:, é\n]{0,24}"#) {
            match parse(&script) {
                Ok(steps) => {
                    for word in steps.iter().flat_map(|step| &step.words) {
                        prop_assert!(script[word.offset..].starts_with(word.written));
                        drop((word.shown(), word.as_arguments()));
                    }
                }
                Err(error) => prop_assert!(error.offset <= script.len() && error.located_in(&script).contains("column")),
            }
        }

        #[test]
        fn a_pair_with_a_quoted_value_is_one_word(value in any_value(), text in r#"[a'"|>{$= é\n]{0,10}"#) {
            let pairs = [format!("k=[{value:#}]"), format!("é-2='{}'", text.replace('\'', "\\'"))];
            prop_assert_eq!(values(&format!("{}|> b", pairs.join(" ")), json!(true)), json!([pairs, ["b"]]));
        }

        #[test]
        fn literals_and_quoted_text_come_back_as_written(value in any_value(), text in r#"[a'"|>{$ é\n]{0,10}"#) {
            let script = format!("echo {value:#} '{}' |> echo [$]", text.replace('\'', "\\'"));
            prop_assert_eq!(values(&script, json!(true)), json!([["echo", value, text], ["echo", [true]]]));
        }
    }
}
