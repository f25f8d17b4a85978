//! Printing. Results go to stdout and everything else to stderr, and no text from a server, a
//! model or a file reaches either with its control sequences.

mod diff;
mod input;
pub(crate) mod line;
pub(crate) mod live;
pub(crate) mod output;
mod table;

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::time::Duration;

pub(crate) use clotho_shared::text::count;
use clotho_shared::text::{is_terminal_control, printable};
pub(crate) use clotho_shared::visible;
use clotho_shared::wire::RunEvent;
use console::{Term, style};
pub(crate) use diff::Diff;
pub(crate) use input::{Input, Pasted, TypedLine, Typing, modes};
use serde::Serialize;
pub(crate) use table::Table;

/// Whether a question would be seen and could be answered.
pub(crate) fn has_user() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// The terminal's width in columns, or `None` when stdout is not a terminal.
pub(crate) fn width() -> Option<usize> {
    std::io::stdout().is_terminal().then(|| Term::stdout().size().1.into())
}

/// The same for stderr.
pub(crate) fn stderr_width() -> Option<usize> {
    std::io::stderr().is_terminal().then(|| Term::stderr().size().1.into())
}

/// Writes text that is already safe. If the reader closes the pipe, as `head` does, the process exits quietly.
pub(crate) fn write(safe: impl Display) {
    live::erase();
    let mut stdout = std::io::stdout().lock();
    match write!(stdout, "{safe}").and_then(|()| stdout.flush()) {
        Ok(()) => {}
        Err(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => std::process::exit(0),
        Err(cause) => {
            error(&format!("cannot write the output: {cause}"));
            std::process::exit(1);
        }
    }
}

/// Prints a result, and ends its last line.
pub(crate) fn print(text: &str) {
    let safe = text.split("\r\n").map(printable).collect::<Vec<_>>().join("\r\n");
    let ending = if safe.is_empty() || safe.ends_with('\n') { "" } else { "\n" };
    write(format_args!("{safe}{ending}"));
}

pub(crate) fn print_lines(lines: &[line::Line]) {
    if !lines.is_empty() {
        write(render(lines, console::colors_enabled()));
    }
}

/// Prints lines to stderr.
pub(crate) fn note_lines(lines: &[line::Line]) {
    if let Some(text) = render(lines, console::colors_enabled_stderr()).strip_suffix('\n') {
        write_stderr(text);
    }
}

fn render(lines: &[line::Line], has_colour: bool) -> String {
    lines.iter().map(|line| line.render(has_colour) + "\n").collect()
}

pub(crate) fn print_json(value: &impl Serialize) {
    print_raw_json(&serde_json::to_string_pretty(value).unwrap_or_default());
}

pub(crate) fn print_event(event: &RunEvent) {
    print_raw_json(&serde_json::to_string(event).unwrap_or_default());
}

/// JSON allows some control characters in a string. Escaped, they mean the same and do nothing.
pub(crate) fn print_raw_json(json: &str) {
    let mut safe = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c >= '\u{7f}' && is_terminal_control(c) {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    write(safe + "\n");
}

/// Writes a line that is already safe to stderr.
pub(crate) fn write_stderr(safe: impl Display) {
    live::erase();
    _ = writeln!(std::io::stderr(), "{safe}");
}

pub(crate) fn note(text: &str) {
    write_stderr(printable(text));
}

pub(crate) fn warning(text: &str) {
    write_stderr(format_args!("{} {}", style("warning:").for_stderr().yellow(), printable(text)));
}

pub(crate) fn error(text: &str) {
    write_stderr(format_args!("{} {}", style("error:").for_stderr().red().bold(), printable(text)));
}

/// Formats a duration, rounded for reading.
pub(crate) fn duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..10 => format!("{:.1} s", time.as_secs_f32()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// The lines that differ, with a little around them, ready to print.
pub(crate) fn diff(old: &str, new: &str) -> String {
    let indent = line::Line::spaces(2);
    render(&line::prefixed(&Diff::new(old, new).lines(), &indent, &indent), console::colors_enabled())
}

/// A keyword as it is spelt in files and in JSON.
pub(crate) fn word(keyword: impl Serialize) -> String {
    serde_json::json!(keyword).as_str().unwrap_or_default().into()
}
