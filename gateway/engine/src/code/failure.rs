//! Why a script ended without a value, and what its author can do about it.

use clotho_shared::text::{one_line, printable};
use serde::{Deserialize, Serialize};

use super::limits::{MAX_CALLS, MAX_CPU_SECONDS, MAX_HEAP, MAX_OWN_TIME};
use super::source::pattern;

const MAX_MESSAGE: usize = 4000;
const TYPESCRIPT: &str = r"^\s*(interface|type|enum) \w|\b(const|let|var) \w+ *:|\w\??: *(string|number|boolean|any|unknown|[A-Z]\w*)\b|\bas (string|number|any|const|[A-Z])|\w<[\w, ]+>\(|[\w)\]]![.;)]";
const OUTSIDE_JAVASCRIPT: &str = r"^ReferenceError: (could not load module|(require|module|fetch|process|fs|Deno|Bun|Buffer|URL|URLSearchParams|TextEncoder|TextDecoder|XMLHttpRequest|Intl|crypto|structuredClone|window|document) is not defined)";
const ONLY_TOOLS: &str = "a script has standard JavaScript and `tools`, but no modules, files, network or Node APIs";

#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    pub(super) cause: Cause,
    #[serde(default)]
    pub(super) stack: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    Syntax(String),
    Thrown(String),
    ComputingTime,
    OwnTime,
    Memory,
    Calls,
    NeverSettles,
    /// The daemon's own reason, in full.
    Other(String),
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Self { cause, stack: String::new() }
    }
}

impl Failure {
    pub(super) fn other(message: impl Into<String>) -> Self {
        Cause::Other(message.into()).into()
    }
}

impl Cause {
    /// `line` is the text of the line that failed, or empty.
    pub(super) fn describe(&self, line: &str) -> String {
        match self {
            Self::Syntax(message) => with_hint(message, hint_for_syntax(line)),
            Self::Thrown(message) => with_hint(message, hint_for_error(message, line)),
            Self::Other(message) => with_hint(message, None),
            Self::ComputingTime => format!(
                "the script passed its limit of {MAX_CPU_SECONDS} s of computing time; look for an endless loop or a \
                 slow regular expression{}",
                if line.is_empty() { "" } else { ", on this line or after it" }
            ),
            Self::OwnTime => format!(
                "the script needs more than its time limit of {} s, in which calls do not count; wait less with timers",
                MAX_OWN_TIME.as_secs()
            ),
            Self::Memory => format!("the script passed its memory limit of {} MiB; keep less data", MAX_HEAP >> 20),
            Self::Calls => format!("the script passed its limit of {MAX_CALLS} calls; split the work between scripts"),
            Self::NeverSettles => {
                "the script awaits a promise that never settles: no call or timer is left that could settle it".into()
            }
        }
    }
}

fn with_hint(message: &str, hint: Option<&str>) -> String {
    let head = &message[..message.floor_char_boundary(MAX_MESSAGE)];
    let cut_mark = if head.len() < message.len() { "…" } else { "" };
    let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
    format!("{}{cut_mark}{hint}", printable(head))
}

fn hint_for_syntax(line: &str) -> Option<&'static str> {
    let line = one_line(line, 1000);
    if line.starts_with("import ") || line.starts_with("export ") {
        Some("remove `import` and `export`: a script has no modules, and `tools` is there already")
    } else if pattern(TYPESCRIPT).is_match(&line) {
        Some("write plain JavaScript, without TypeScript's types")
    } else if line.contains("await ") {
        Some("if this `await` is inside a function, mark that function `async`")
    } else {
        None
    }
}

fn hint_for_error(message: &str, line: &str) -> Option<&'static str> {
    if pattern(OUTSIDE_JAVASCRIPT).is_match(message) {
        Some(ONLY_TOOLS)
    } else if message.starts_with("RangeError: Maximum call stack") {
        Some("the script recursed too deeply")
    } else if message.starts_with("TypeError") && (line.contains(".content[") || line.contains(".structuredContent")) {
        Some("a call gives the result's data or text itself, with no MCP result around it")
    } else if message.starts_with("SyntaxError") && line.contains("JSON.parse(") {
        Some("a result that is JSON has been parsed already")
    } else if message.starts_with("TypeError") && message.to_lowercase().contains("bigint") {
        Some("an integer too large for a number is a BigInt, which String() or Number() converts")
    } else {
        None
    }
}
