//! From what a model or a person wrote to a function. Every line keeps its number.

use regex::{Captures, Regex};

/// What stack traces call the script.
pub(super) const FILE_NAME: &str = "<script>";

/// The script without what is around it: a byte order mark, a Markdown fence, a shebang.
pub(super) fn clean(written: &str) -> String {
    let text = written.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let fence = pattern(r"(?s)\A(\s*)```(?:(?i:javascript|typescript|[jt]s)(?-u:\b))?(.*)```\s*\z");
    let text = fence.replace(&text, "$1$2");
    pattern(r"\A(\s*)#!.*").replace(&text, "$1").into_owned()
}

/// The script as a function whose result is the script's only expression, which may be a whole function.
pub(super) fn as_expression(code: &str) -> Option<String> {
    const COMMENTS: &str = r"(?:\s|//.*\n|(?s:/\*.*?\*/))*";
    let code = pattern(&format!(r"\A({COMMENTS})export default ")).replace(code, "$1");
    let code = pattern(r";(?:\s|//.*)*\z").replace(&code, "");

    // In an expression, a `(` after a function's declaration would call it.
    let declares_function = pattern(&format!(r"\A{COMMENTS}(?:async )?function")).is_match(&code);
    let has_more = declares_function && !code.trim_end().ends_with('}');
    (!has_more).then(|| format!("(async () => ({code}\n))"))
}

/// The script as a function's body. A last line such as `main()` or `result` gives its value.
pub(super) fn as_body(code: &str) -> String {
    let code = pattern(r"([;}]\s*\n)((?:await )?([A-Za-z_]+)(?:\(\))?;?\s*)\z").replace(code, |last: &Captures| {
        let is_statement = ["return", "break", "continue", "debugger"].contains(&&last[3]);
        if is_statement { last[0].into() } else { format!("{}return {}", &last[1], &last[2]) }
    });
    format!("(async () => {{{code}\n}})")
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

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
