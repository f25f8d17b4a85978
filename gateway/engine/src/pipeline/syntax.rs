//! From a script to its steps.

use anyhow::Result;
use clotho_shared::json::{Json, string_length};
use serde::de::IgnoredAny;

use super::select::{is_path_char, select};
use super::{MAX_VALUE, too_large};

const MAX_SCRIPT: usize = 1 << 20;
const MAX_STEPS: usize = 1000;
pub(super) const MAX_NESTING: usize = 64;
const PIPE: &str = "|>";

#[derive(Debug)]
pub(crate) struct Step<'a> {
    pub(super) station: &'a str,
    /// The verb, and then its arguments.
    pub(super) words: Vec<Word<'a>>,
}

#[derive(Debug, Clone)]
pub(super) struct Word<'a> {
    pub(super) offset: usize,
    pub(super) written: &'a str,
    /// Joined, they are JSON.
    pieces: Vec<Piece>,
}

#[derive(Debug, Clone)]
enum Piece {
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
    let (mut steps, mut words, mut rest) = (Vec::new(), Vec::<Word>::new(), script.trim_start_matches('\u{feff}'));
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
        match (rest.strip_prefix(PIPE), steps.len()) {
            (_, count) if count > MAX_STEPS => {
                return Err(SyntaxError::at(offset, format!("more than the limit of {MAX_STEPS} steps")));
            }
            (Some(next), _) => rest = next,
            (None, 0) => return Err(SyntaxError::at(0, "the pipeline is empty; write verb args |> verb args")),
            (None, _) => return Ok(steps),
        }
    }
}

impl<'a> Word<'a> {
    fn read(rest: &'a str, offset: usize) -> Result<Self, SyntaxError> {
        let text = |json: &dyn ToString| vec![Piece::Text(json.to_string())];
        let unclosed = || SyntaxError::at(offset, "this string is not closed");
        let (length, pieces) = match rest.as_bytes()[0] {
            b'\'' => {
                let mut quotes = rest.match_indices('\'').skip(1).map(|(index, _)| index);
                let end = quotes.find(|index| !rest[..*index].ends_with('\\')).ok_or_else(unclosed)?;
                (end + 1, text(&Json::of(&rest[1..end].replace("\\'", "'"))))
            }
            b'"' => {
                let length = string_length(rest.as_bytes()).ok_or_else(unclosed)?;
                check_json(&rest[..length], offset)?;
                (length, text(&&rest[..length]))
            }
            b'{' | b'[' => literal(rest, offset)?,
            b'}' | b']' => return Err(SyntaxError::at(offset, "this bracket closes nothing")),
            _ => {
                let is_end = |(index, c): &(usize, char)| c.is_whitespace() || rest[*index..].starts_with(PIPE);
                let word = &rest[..rest.char_indices().find(is_end).map_or(rest.len(), |(index, _)| index)];
                let pieces = match word.strip_prefix('$') {
                    Some(path) => vec![Piece::Selector(path.into())],
                    None if word == "|" => {
                        return Err(SyntaxError::at(
                            offset,
                            "steps are joined with |>; put a jq program in single quotes",
                        ));
                    }
                    None => text(&Json::parse(word.to_owned()).unwrap_or_else(|_| Json::of(word))),
                };
                (word.len(), pieces)
            }
        };
        if rest[length..].starts_with(|c: char| !c.is_whitespace()) && !rest[length..].starts_with(PIPE) {
            return Err(SyntaxError::at(
                offset + length,
                r"expected a space or |>; inside single quotes, write a quote as \'",
            ));
        }
        Ok(Self { offset, written: &rest[..length], pieces })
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

    /// Its value if that needs no current one, and else its own text.
    pub(super) fn shown(&self) -> Json {
        let is_fixed = self.pieces.iter().all(|piece| !matches!(piece, Piece::Selector(_)));
        is_fixed.then(|| self.value(&Json::NULL).ok()).flatten().unwrap_or_else(|| Json::of(self.written))
    }

    pub(super) fn as_text(&self) -> String {
        self.shown().read().unwrap_or_else(|_| self.written.into())
    }

    /// A tool's arguments may be written in quotes.
    pub(super) fn as_arguments(&self) -> Result<Self, SyntaxError> {
        let text = self.as_text();
        let start = self.offset + 1 + text.len() - text.trim_start().len();
        match (self.written.as_bytes()[0], text.trim()) {
            (b'{' | b'$', _) => Ok(self.clone()),
            (_, text) if text.starts_with('{') => match literal(text, start)? {
                (length, pieces) if length == text.len() => Ok(Self { pieces, ..self.clone() }),
                (length, _) => Err(SyntaxError::at(start + length, "there is text after the arguments")),
            },
            _ => Err(SyntaxError::at(self.offset, r#"a tool takes one JSON object, such as {"name": $user.name}"#)),
        }
    }
}

/// The object or array that `rest` starts with, and its length.
fn literal(rest: &str, offset: usize) -> Result<(usize, Vec<Piece>), SyntaxError> {
    // In `blanked`, each selector is a number of the same length, so that serde can point at a slip.
    let (mut pieces, mut blanked, mut depth) = (Vec::new(), String::new(), 0);
    loop {
        let (tail, here) = (&rest[blanked.len()..], offset + blanked.len());
        let length = match tail.chars().next() {
            None => return Err(SyntaxError::at(offset, "this bracket is not closed")),
            Some('"') => {
                string_length(tail.as_bytes()).ok_or_else(|| SyntaxError::at(here, "this string is not closed"))?
            }
            Some('$') => tail[1..].find(|c| !is_path_char(c)).map_or(tail.len(), |length| length + 1),
            Some(other) => other.len_utf8(),
        };
        let (token, after) = tail.split_at(length);
        match token {
            "{" | "[" if depth == MAX_NESTING => {
                return Err(SyntaxError::at(here, format!("nested deeper than the limit of {MAX_NESTING}")));
            }
            "{" | "[" => depth += 1,
            "}" | "]" => depth -= 1,
            _ => {}
        }
        let quoted = token.strip_prefix("\"$").and_then(|inner| inner.strip_suffix('"'));
        let quoted = quoted
            .filter(|path| !path.is_empty() && path.chars().all(is_path_char) && !after.trim_start().starts_with(':'));
        match (token.strip_prefix('$'), quoted, pieces.last_mut()) {
            (Some(path), ..) => pieces.push(Piece::Selector(path.into())),
            (_, Some(path), _) => pieces.push(Piece::QuotedSelector(path.into())),
            (.., Some(Piece::Text(text))) => text.push_str(token),
            _ => pieces.push(Piece::Text(token.into())),
        }
        if token.starts_with('$') {
            blanked.extend(['0'].into_iter().chain(std::iter::repeat_n(' ', length - 1)));
        } else {
            blanked.push_str(token);
        }
        if depth == 0 {
            return check_json(&blanked, offset).map(|()| (blanked.len(), pieces));
        }
    }
}

fn check_json(text: &str, offset: usize) -> Result<(), SyntaxError> {
    serde_json::from_str::<IgnoredAny>(text).map(drop).map_err(|error| {
        let line_start: usize = text.split_inclusive('\n').take(error.line() - 1).map(str::len).sum();
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        SyntaxError::at(offset + line_start + error.column().saturating_sub(1), format!("this is not JSON: {cause}"))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    /// Values whose text has the signs that a script gives a meaning to.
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
    fn a_slip_is_pointed_at() {
        for (script, expected) in [
            ("é 'open", "column 3: this string is not closed"),
            (r#"a {"k": 1"#, "column 3: this bracket is not closed"),
            (r#"a {"k" $x}"#, "column 8: this is not JSON: expected `:`"),
            ("a\n |> b | c", "line 2, column 7: steps are joined with |>"),
            ("a 'b'c", "column 6: expected a space"),
            (" |> ", "column 1: the pipeline is empty"),
            (&format!("a {}", "[".repeat(100_000)), "column 67: nested deeper"),
        ] {
            let said = parse(script).unwrap_err().located_in(script);
            assert!(said.starts_with(expected), "{said}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_read_or_refused_with_a_place(script in r#"[a0.'"\\|>{}\[\]$:, é\n]{0,24}"#) {
            match parse(&script) {
                Ok(steps) => steps.iter().flat_map(|step| &step.words).for_each(|word| {
                    assert!(script[word.offset..].starts_with(word.written));
                    drop((word.shown(), word.as_arguments()));
                }),
                Err(slip) => prop_assert!(slip.offset <= script.len() && slip.located_in(&script).contains("column")),
            }
        }

        #[test]
        fn literals_and_quoted_text_come_back_as_written(value in any_value(), text in r#"[a'"|>{$ é\n]{0,10}"#) {
            let script = format!("echo {value:#} '{}' |> echo [$]", text.replace('\'', "\\'"));
            prop_assert_eq!(values(&script, json!(true)), json!([["echo", value, text], ["echo", [true]]]));
        }
    }
}
