//! A call's main argument, as one short line without credentials.

use clotho_gateway_base::credentials::hide_credentials;
use clotho_shared::blocking::{run_blocking, run_blocking_if_large};
use clotho_shared::json::Json;
use clotho_shared::text::is_terminal_control;

use crate::session::Session;
use crate::tool::main_argument::{MAIN_ARGUMENTS, text_under};
use crate::tool::{Tool, meta_tools};

const MAX_CHARS: usize = 200;
/// Far more is read than is kept, so that a secret which crosses the cut is still recognised.
const MAX_READ_BYTES: usize = 4096;
/// Linux runs no command that is longer.
const MAX_COMMAND_BYTES: usize = 128 << 10;
const CUT_MARK: char = '…';

/// `tool` is `None` for a meta tool and for a name that stands for nothing.
pub(super) fn summarise(session: &Session, name: &str, tool: Option<&Tool>, arguments: &Json) -> Option<String> {
    let under = |names: &[&str]| text_under(names, arguments, MAX_READ_BYTES);
    let choose = || match (tool, name) {
        (Some(tool), _) => tool.main_argument().text_in(arguments, MAX_READ_BYTES),
        (None, meta_tools::PIPELINE) => under(&["flow"]),
        (None, meta_tools::RUN_CODE) => under(&["code"]),
        (None, meta_tools::SEARCH | meta_tools::PIPELINE_REGISTRY) => under(&["query"]),
        (None, meta_tools::CALL | meta_tools::CALL_READ_ONLY) => under(&["name"]),
        (None, meta_tools::AGENT) => under(&["description"]),
        (None, meta_tools::BASH_OUTPUT | meta_tools::BASH_STOP) => under(&["id"]),
        (None, _) => under(&MAIN_ARGUMENTS),
    };
    let text = run_blocking_if_large(arguments.as_bytes().len(), choose)?;
    Some(clean(session, &text))
}

/// The whole of a command whose summary is cut, or a harmless start would keep the rest out of the log.
pub(super) fn whole_command(session: &Session, tool: &Tool, arguments: &Json, summary: &str) -> Option<String> {
    if !summary.ends_with(CUT_MARK) || !tool.main_argument().is_command() {
        return None;
    }
    let read = || {
        let text = tool.main_argument().text_in(arguments, MAX_COMMAND_BYTES)?;
        let head = whole_words(&text, MAX_COMMAND_BYTES);
        let mut command = redact(session, head);
        if head.len() < text.len() {
            command.push(CUT_MARK);
        }
        Some(command)
    };
    if arguments.as_bytes().len() > MAX_READ_BYTES { run_blocking(read) } else { read() }
}

/// A caller's text as the log may have it.
pub(super) fn clean(session: &Session, text: &str) -> String {
    let head = whole_words(text, MAX_READ_BYTES);
    let redacted = redact(session, head);

    let mut line = String::with_capacity(redacted.len());
    for c in redacted.trim().chars() {
        match c {
            // Padding must not push the rest of a command out of sight.
            ' ' if line.ends_with(' ') => {}
            // A line break in a command starts another, so it is spelt out.
            c if is_terminal_control(c) => line.extend(c.escape_default()),
            c => line.push(c),
        }
    }
    if line.chars().count() <= MAX_CHARS && head.len() == text.len() {
        return line;
    }
    line.chars().take(MAX_CHARS - 1).chain([CUT_MARK]).collect()
}

fn redact(session: &Session, text: &str) -> String {
    hide_credentials(&session.redactor().apply(text))
}

/// As much as is read of a text. A short last word may be half of a secret, which nothing would recognise.
fn whole_words(text: &str, max_bytes: usize) -> &str {
    if text.len() <= max_bytes {
        return text;
    }
    let head = &text[..text.floor_char_boundary(max_bytes)];
    head.rsplit_once(' ').filter(|(_, last)| last.len() < max_bytes / 2).map_or(head, |(words, _)| words)
}
