//! A tool's arguments as `key=value` words, the form that `call` takes.

use std::collections::HashSet;

use clotho_gateway_core::{Tool, check_argument_name, from_pairs};
use clotho_shared::json::Json;
use serde_json::Value;

use super::syntax::{Piece, SyntaxError, Word, split_pair};

/// Joins the words into one, whose value is an object. `words` is not empty.
pub(super) fn as_arguments<'a>(words: &[Word<'a>], tool: &Tool) -> Result<Word<'a>, SyntaxError> {
    let schema = tool.definition.input_schema.to_value_lossy();
    let mut keys = HashSet::new();
    let mut pieces = vec![Piece::Text("{".into())];
    for word in words {
        let Some((key, written)) = split_pair(word.written) else {
            return Err(SyntaxError::at(word.offset, "expected key=value; put quotes around a value with spaces"));
        };
        if !keys.insert(key) {
            return Err(SyntaxError::at(
                word.offset,
                format!(r#"`{key}` is given twice; write a list as {key}=["a", "b"]"#),
            ));
        }
        if tool.fixes(key) {
            continue;
        }

        let separator = if pieces.len() > 1 { "," } else { "" };
        pieces.push(Piece::Text(format!("{separator}{}:", Json::of(key))));
        pieces.extend(value_pieces(word, key, written, &schema)?);
    }

    pieces.push(Piece::Text("}".into()));
    Ok(Word { pieces, ..words[0].clone() })
}

/// What a selector picks keeps its own type. Any other value gets its type from the schema.
fn value_pieces(pair: &Word, key: &str, written: &str, schema: &Value) -> Result<Vec<Piece>, SyntaxError> {
    let located = |error: anyhow::Error| SyntaxError::at(pair.offset, error.to_string());
    let mut text = written.to_owned();
    if written.starts_with(['\'', '"', '{', '[', '$']) {
        let value = Word::read(written, pair.offset + key.len() + 1)?;
        if value.pieces.iter().any(|piece| !matches!(piece, Piece::Text(_))) {
            check_argument_name(key, schema).map_err(located)?;
            return Ok(value.pieces);
        }
        text = value.as_text();
    }

    let typed = from_pairs(&[(key.into(), text)], schema).map_err(located)?;
    Ok(typed.members().map(|(_, value)| Piece::Text(value.to_string())).collect())
}
