//! A command's stdin as the first value of its pipeline.
//!
//! It is read only for a first step that needs a value. Otherwise a script whose stdin stays open would hang, and
//! one in a `while read` loop would lose the loop's input.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use clotho_shared::json::Json;
use clotho_shared::properties_of;
use clotho_shared::wire::StdinUse;
use regex::Regex;

use super::plan::{Plan, Verb, Wrapper};
use super::syntax::Word;
use crate::script_calls::{MAX_VALUE, too_large};

/// A jq program that has only literals, `range` and `now` up to its first `|`, such as `[range(3)] | add`.
static MAKES_ITS_OWN_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let token = r#"[\s\[\]{}(),;:+*/-]|[0-9][0-9.]*|"[^"\\]*"|[[:word:]]+ ?:|range|now|true|false|null"#;
    Regex::new(&format!(r"^(?:{token})+(?:\||$)")).expect("the pattern is valid")
});

pub(super) fn use_by(first: &Plan) -> StdinUse {
    if first.wrappers.contains(&Wrapper::Each) || first.args.iter().any(Word::has_selector) {
        return StdinUse::Needed;
    }

    match &first.verb {
        Verb::Jq if MAKES_ITS_OWN_VALUE.is_match(&first.args[0].as_text()) => StdinUse::Possible,
        Verb::Jq | Verb::Json | Verb::Write => StdinUse::Needed,
        Verb::Echo if first.args.is_empty() => StdinUse::Needed,
        Verb::Tool(tool) if first.args.is_empty() => {
            let schema = tool.definition.input_schema.to_value_lossy();
            let has_required = properties_of(&schema).any(|(.., is_required)| is_required);
            if has_required { StdinUse::Needed } else { StdinUse::Possible }
        }
        Verb::Plugin(_) => StdinUse::Possible,
        Verb::Echo | Verb::Get | Verb::Read | Verb::Tool(_) => StdinUse::Unused,
    }
}

/// JSON is parsed, and other text loses its last line break, as in a shell's `$(…)`. `json` and `write` get it as it is.
pub(super) fn value_for(first: &Plan, text: &str) -> Result<Json> {
    ensure!(text.len() <= MAX_VALUE, too_large());
    if text.is_empty() {
        return Ok(Json::NULL);
    }

    let is_each = first.wrappers.contains(&Wrapper::Each);
    let without_bom = text.trim_start_matches('\u{feff}');
    Ok(match first.verb {
        Verb::Write if !is_each => Json::of(text),
        Verb::Json if !is_each => Json::of(without_bom),
        _ => Json::parse(without_bom.trim().to_owned())
            .unwrap_or_else(|_| Json::of(without_bom.trim_end_matches(['\r', '\n']))),
    })
}
