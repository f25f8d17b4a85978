//! Running tree-sitter, on a copy of the line without what its grammar gets wrong. Every byte keeps its place.

use std::ops::ControlFlow;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use clotho_shared::rules::UNKNOWN_TEXT;
use regex::Regex;
use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

/// Linux passes no longer argument to `bash -c`.
const MAX_BYTES: usize = 128 << 10;
const PARSE_TIMEOUT: Duration = Duration::from_secs(1);

static JOINED_HERE_DOCUMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"( <<-? ?['"]?[A-Za-z0-9_]+['"]?) 2>&1 \|"#).expect("it is valid"));

pub(super) fn parse(source: &str) -> Option<Tree> {
    let began = Instant::now();
    parse_timed(source, &|| began.elapsed())
}

fn parse_timed(source: &str, elapsed: &dyn Fn() -> Duration) -> Option<Tree> {
    if source.len() > MAX_BYTES || source.contains(['\0', UNKNOWN_TEXT]) {
        return None;
    }
    let text = as_ascii(&simplify_here_documents(source));

    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut stop_if_slow = |_: &ParseState| {
        if elapsed() > PARSE_TIMEOUT { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut stop_if_slow);
    parser.parse_with_options(&mut |offset, _| text.get(offset..).unwrap_or_default(), None, Some(options))
}

/// In `python - <<END 2>&1 | tail`, the grammar loses the `-`, and cannot go on after the `2>&1`.
fn simplify_here_documents(source: &str) -> String {
    let without_dash = source.replace(" - <<", " . <<");
    if !source.contains(" <<") {
        return without_dash;
    }
    JOINED_HERE_DOCUMENT.replace_all(&without_dash, "$1      |").into()
}

/// To bash, all other bytes are parts of words. The grammar takes some for spaces, and its scanner reads outside a
/// table for a large code point.
fn as_ascii(text: &str) -> Vec<u8> {
    let is_ordinary = |byte: u8| byte.is_ascii_graphic() || matches!(byte, b' ' | b'\t' | b'\n');
    text.bytes().map(|byte| if is_ordinary(byte) { byte } else { b'.' }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Limit: A command line that a rule is matched against
    #[test]
    fn parsing_stops_after_1_s() {
        let is_parsed = |millis| parse_timed(&"ls; ".repeat(1000), &|| Duration::from_millis(millis)).is_some();
        assert_eq!([1000, 1001].map(is_parsed), [true, false]);
    }
}
