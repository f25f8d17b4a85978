//! From what a model or a person wrote to a function. Every line keeps its number.

use regex::Regex;

/// What stack traces call the script.
pub(super) const FILE_NAME: &str = "<script>";
const FENCE_LANGUAGES: [&str; 4] = ["javascript", "typescript", "js", "ts"];

/// The script without what is around it: a byte order mark, a Markdown fence, a shebang.
pub(super) fn clean(written: &str) -> String {
    let text = written.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (before_fence, text) = split_leading_space(&text);
    let (before_shebang, code) = split_leading_space(inside_fence(text).unwrap_or(text));
    let code = if code.starts_with("#!") { from_line_end(code) } else { code };
    [before_fence, before_shebang, code].concat()
}

/// The script as a function whose result is the script's only expression, which may be a whole function.
pub(super) fn as_expression(code: &str) -> Option<String> {
    let rest = skip_comments(code);
    let comments = &code[..code.len() - rest.len()];
    let expression = without_last_semicolon(rest.strip_prefix("export default ").unwrap_or(rest));

    // In an expression, a `(` after a function's declaration would call it.
    let declares_function = skip_comments(expression).trim_start_matches("async ").starts_with("function");
    let has_more = declares_function && !expression.trim_end().ends_with('}');
    (!has_more).then(|| format!("(async () => ({comments}{expression}\n))"))
}

/// The script as a function's body. A last line such as `main()` or `result` gives its value.
pub(super) fn as_body(code: &str) -> String {
    let (earlier, last) = code.split_at(code.trim_end().rfind('\n').map_or(0, |end| end + 1));
    let gives_value = earlier.trim_end().ends_with([';', '}']) && is_name_or_call(last.trim_end());
    let keyword = if gives_value { "return " } else { "" };
    format!("(async () => {{{earlier}{keyword}{last}\n}})")
}

fn inside_fence(text: &str) -> Option<&str> {
    let inside = text.trim_end().strip_prefix("```")?.strip_suffix("```")?;
    let rest = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let first_word = inside[..inside.len() - rest.len()].to_ascii_lowercase();
    Some(if FENCE_LANGUAGES.contains(&first_word.as_str()) { rest } else { inside })
}

fn split_leading_space(text: &str) -> (&str, &str) {
    text.split_at(text.len() - text.trim_start().len())
}

fn from_line_end(text: &str) -> &str {
    &text[text.find('\n').unwrap_or(text.len())..]
}

fn skip_comments(mut code: &str) -> &str {
    loop {
        code = code.trim_start();
        if code.starts_with("//") {
            code = from_line_end(code);
        } else if let Some((_, rest)) = code.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            code = rest;
        } else {
            return code;
        }
    }
}

/// Also without the `//` comments after that.
fn without_last_semicolon(code: &str) -> &str {
    let is_comment = |text: &str| text.trim().is_empty() || text.trim_start().starts_with("//");
    let comments: usize = code.split_inclusive('\n').rev().take_while(|line| is_comment(line)).map(str::len).sum();
    let statements = code[..code.len() - comments].trim_end();

    let last_line_start = statements.rfind('\n').unwrap_or(0);
    let mut semicolons = statements.match_indices(';').map(|(at, _)| at).filter(|at| *at >= last_line_start);
    semicolons.find(|at| is_comment(&statements[at + 1..])).map_or(code, |at| &code[..at])
}

/// As `result`, `main();` and `await main()` are.
fn is_name_or_call(line: &str) -> bool {
    let name = line.trim_start_matches("await ").trim_end_matches(';').trim_end_matches("()");
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    is_name && !["return", "break", "continue", "debugger"].contains(&name)
}

/// The innermost line of the script in a stack trace.
pub(super) fn line_in(stack: &str, code: &str) -> Option<usize> {
    Some(raw_line_in(stack)?.min(last_line(code)).max(1))
}

/// Only an `Error` has a stack trace. For another value, this is the one line that could have thrown it, if there is one.
pub(super) fn line_that_throws(value: &str, code: &str) -> Option<usize> {
    let throw = pattern(r"(?-u:\b)(?:throw(?-u:\b)|reject\()\s*(new [A-Za-z]*Error\()?");
    let may_throw_it = |line: &str| throw.captures_iter(line).any(|found| found.get(1).is_none());
    let mut candidates: Vec<_> = (1..).zip(code.lines()).filter(|(_, line)| may_throw_it(line)).collect();
    if candidates.len() > 1 {
        candidates.retain(|(_, line)| line.contains(value));
    }
    if let [(number, _)] = candidates[..] { Some(number) } else { None }
}

/// Whether a syntax error is in the text around the script, where an open bracket is first missed.
pub(super) fn is_past_the_end(stack: &str, code: &str) -> bool {
    raw_line_in(stack).is_some_and(|line| line > last_line(code))
}

fn raw_line_in(stack: &str) -> Option<usize> {
    let (_, position) = stack.split_once(FILE_NAME)?;
    position.strip_prefix(':')?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn last_line(code: &str) -> usize {
    code.trim_end().lines().count()
}

/// Only a script that has failed pays for compiling one.
pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_fence_and_a_shebang_are_removed() {
        for (written, expected) in [
            ("\u{feff}\r\n```JS\r\n1\r\n```\r\n", "\n\n1\n"),
            ("```json + 1```", "json + 1"),
            ("```\n#!/usr/bin/env node\n1```", "\n\n1"),
            ("#!only", ""),
            ("```", "```"),
        ] {
            assert_eq!(clean(written), expected, "{written}");
        }
    }

    #[test]
    fn an_expression_loses_its_export_and_its_semicolon() {
        for (code, expected) in [
            ("/* a */ // b\nexport default f; // c;\n// d\n", Some("/* a */ // b\nf")),
            ("f(';')\n", Some("f(';')\n")),
            ("a;\nb", Some("a;\nb")),
            ("async function f() {};", Some("async function f() {}")),
            ("// a\nfunction f() {}\n(1)", None),
        ] {
            assert_eq!(as_expression(code), expected.map(|inner| format!("(async () => ({inner}\n))")), "{code}");
        }
    }

    #[test]
    fn only_a_name_or_a_call_after_a_whole_statement_is_returned() {
        assert!(as_body("a;\n\nawait main();\n").contains("a;\n\nreturn await main();\n"));
        assert!(as_body("{}\nresult").contains("{}\nreturn result"));
        for code in ["main()", "if (a)\nmain()", "a;\nbreak;", "a;\nf(1)"] {
            assert!(!as_body(code).contains("return"), "{code}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_line_keeps_its_number(
            before in r"(```|js|#!a\n|//|/\*|\*/|export default |[;} é\n]){0,8}",
            after in r"(```|//|main|\(\)|[;} é\n]){0,8}",
        ) {
            let line_of_mark = |text: &str| text.lines().position(|line| line.contains("MARK"));
            let written = format!("{before}\nMARK{after}");
            let code = clean(&written);
            for function in as_expression(&code).into_iter().chain([as_body(&code)]) {
                prop_assert_eq!(line_of_mark(&function), line_of_mark(&written));
            }
        }
    }
}
