//! A call's main argument, as one short line without credentials.

use clotho_gateway_base::credentials::hide_credentials;
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::Json;
use clotho_shared::text::is_terminal_control;

use crate::main_argument::{MAIN_ARGUMENTS, MAX_READ_BYTES, first_of};
use crate::session::Session;
use crate::tool::{Tool, meta_tools};

/// Far more is read than is kept, so that a secret which crosses the cut is still recognised.
const MAX_CHARS: usize = 200;

/// `tool` is `None` for a meta tool and for a name that stands for nothing.
pub(super) fn summarise(session: &Session, name: &str, tool: Option<&Tool>, arguments: &Json) -> Option<String> {
    let choose = || match (tool, name) {
        (Some(tool), _) => tool.main_argument().text_in(arguments),
        (None, meta_tools::PIPELINE) => first_of(&["flow"], arguments),
        (None, meta_tools::SEARCH | meta_tools::PIPELINE_REGISTRY) => first_of(&["query"], arguments),
        (None, meta_tools::CALL | meta_tools::CALL_READ_ONLY) => first_of(&["name"], arguments),
        (None, _) => first_of(&MAIN_ARGUMENTS, arguments),
    };
    let text = run_blocking_if_large(arguments.as_bytes().len(), choose)?;
    Some(clean(session, &text))
}

/// A caller's text as the log may have it.
pub(super) fn clean(session: &Session, text: &str) -> String {
    let head = whole_words(text);
    let redacted = hide_credentials(&session.redactor().apply(head));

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
    line.chars().take(MAX_CHARS - 1).chain(['…']).collect()
}

/// As much as is read of a text. A short last word may be half of a secret, which nothing would recognise.
fn whole_words(text: &str) -> &str {
    if text.len() <= MAX_READ_BYTES {
        return text;
    }
    let head = &text[..text.floor_char_boundary(MAX_READ_BYTES)];
    head.rsplit_once(' ').filter(|(_, last)| last.len() < MAX_READ_BYTES / 2).map_or(head, |(words, _)| words)
}
