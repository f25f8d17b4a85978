//! The checks of the fuzz target `pipeline`.

use clotho_shared::json::Json;

use super::syntax::{Piece, Step, Word, parse};

/// Its text looks like a script, and must stay text.
const CURRENT: Json = Json::literal(r#"{"n":5,"text":"$n |> \"a\" 'b'","list":[1,{"n":"$"}]}"#);

pub fn fuzz_pipeline(script: &str) {
    let steps = match parse(script) {
        Ok(steps) => steps,
        Err(error) => return assert!(error.located_in(script).contains("column ")),
    };

    for word in steps.iter().flat_map(|step| &step.words) {
        assert!(script[word.offset..].starts_with(word.written));
        let value = value_of(word);
        if word.pieces.iter().all(|piece| matches!(piece, Piece::Text(_)))
            && let Ok(json) = Json::parse(word.written.to_owned())
        {
            assert_eq!(value, Some(json), "JSON does not mean itself");
        }
        match word.as_arguments() {
            Ok(arguments) if word.written.starts_with('$') => assert!(arguments.has_selector()),
            Ok(arguments) => assert!(value_of(&arguments).is_none_or(|value| value.is_object())),
            Err(error) => assert!(error.located_in(script).contains("column ")),
        }
    }

    let joined: Vec<_> = words_of(&steps).iter().map(|words| words.join("\t")).collect();
    let respaced = format!("\u{feff} {}\r\n", joined.join("\r\n|> "));
    // A bare word may have a bracket or a quote, which a later word can close.
    if !script.contains('=') {
        assert_eq!(words_of(&parse(&respaced).unwrap()), words_of(&steps), "spacing changes the words");
    }
}

fn words_of<'a>(steps: &[Step<'a>]) -> Vec<Vec<&'a str>> {
    steps.iter().map(|step| step.words.iter().map(|word| word.written).collect()).collect()
}

/// A word that was parsed has a value, unless a selector finds nothing.
fn value_of(word: &Word) -> Option<Json> {
    let is_missing = |error: &anyhow::Error| word.has_selector() && error.to_string().starts_with("Path not found");
    word.value(&CURRENT).inspect_err(|error| assert!(is_missing(error), "{error}")).ok()
}
