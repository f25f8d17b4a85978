//! Which line of a child's output says why it failed.

/// What runtimes print after an error, besides indented lines.
const TRAILERS: [&str; 14] = [
    "Node.js v",
    "(Use `node --trace",
    "Bun v",
    "}",
    "]",
    "Require stack:",
    "- /",
    "npm error A complete log",
    "npm ERR! A complete log",
    "note: run with `RUST_BACKTRACE",
    "goroutine ",
    "exit status ",
    "See 'docker run --help'",
    "Run 'docker run --help'",
];
/// How an error starts where it has no name that ends in `Error` or `Exception`: Go's, uv's and npm's.
const ERROR_STARTS: [&str; 5] = ["panic: ", "╰─▶ ", "npm error code ", "npm error 404 Not Found", "npm ERR! code "];

/// The last line, unless the output ends in a stack trace or the like: then the error that this belongs to.
pub(super) fn error_line(lines: &[String]) -> Option<&str> {
    let latest_first = || lines.iter().rev().map(String::as_str);
    let last = latest_first().next()?;
    if !is_trailer(last) {
        return Some(last);
    }

    // Python draws a margin beside each exception of a group.
    let named = latest_first().map(|line| line.trim_start_matches([' ', '|'])).find(|line| names_an_error(line));
    named.or_else(|| latest_first().find(|line| !is_trailer(line))).or(Some(last))
}

fn is_trailer(line: &str) -> bool {
    line.starts_with([' ', '\t']) || TRAILERS.iter().any(|start| line.starts_with(start)) && !line.contains("rror:")
}

/// As in `KeyError: 'url'` or `Error [ERR_MODULE_NOT_FOUND]: …`.
fn names_an_error(line: &str) -> bool {
    let name = line.split([':', ' ']).next().unwrap_or_default();
    let is_named = (name.ends_with("Error") || name.ends_with("Exception")) && line.contains(": ");
    is_named || ERROR_STARTS.iter().any(|start| line.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_is_the_error_and_not_what_follows_it() {
        for (before, error, after) in [
            ("ValueError: handled\n", "DATABASE_URL is not set", ""),
            ("Traceback (most recent call last):\n  File \"s.py\", line 1\n", "KeyError: 'url'", ""),
            ("  | ExceptionGroup: unhandled errors (1 sub-exception)\n    | ", "OSError: no", "\n    +--------"),
            ("", "pydantic_core.ValidationError: 1 validation error for Settings", "\nkey\n  Field required"),
            ("  throw err;\n", "Error: Cannot find module 'x'", "\nRequire stack:\n- /s.js\n    at f\n}\nNode.js v22"),
            ("", "Error [ERR_MODULE_NOT_FOUND]: no", "\n    at f {\n  code: 'X'\n}\nNode.js v22"),
            ("throw 'no key'\n^\n", "no key", "\n(Use `node --trace-uncaught ...`)\nNode.js v22"),
            ("", "panic: no key", "\ngoroutine 1 [running]:\nmain.main()\n\t/s.go:4\nexit status 2"),
            ("thread 'main' panicked at s.rs:1:1:\n", "no key", "\nnote: run with `RUST_BACKTRACE=1`"),
            ("npm error code E404\n", "npm error 404 Not Found - GET x", "\nnpm error 404\nnpm error A complete log"),
            ("Unable to find image 'a:1' locally\n", "docker: pull access denied.", "\nSee 'docker run --help'."),
            ("  a\n", "  b", ""),
        ] {
            let lines: Vec<_> = format!("{before}{error}{after}").lines().map(String::from).collect();
            assert_eq!(error_line(&lines), Some(error));
        }
    }
}
