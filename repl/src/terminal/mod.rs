//! Printing. Results go to stdout and everything else to stderr, and no text from a server, a
//! model or a file reaches either with its control sequences.

mod diff;
mod input;
mod json;
pub(crate) mod line;
pub(crate) mod live;
mod narrow;
pub(crate) mod output;
mod table;

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use clotho_shared::json_output;
pub(crate) use clotho_shared::text::count;
use clotho_shared::text::printable;
pub(crate) use clotho_shared::visible;
use console::{StyledObject, Term, style};
pub(crate) use diff::Diff;
pub(crate) use input::{Input, Pasted, TypedLine, Typing, modes};
pub(crate) use json::{end_json, print_event, print_json, print_raw_json, show_held_text};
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

/// Writes text that is already safe. With `--json` it is held, and becomes part of the outcome.
pub(crate) fn write(safe: impl Display) {
    let text = safe.to_string();
    if !json_output::hold(&text) {
        write_stdout(&text);
    }
}

/// If the reader closes the pipe, as `head` does, the process exits quietly.
fn write_stdout(safe: &str) {
    live::erase();
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(safe.as_bytes()).and_then(|()| stdout.flush()) {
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

/// Writes a line that is already safe to stderr.
pub(crate) fn write_stderr(safe: impl Display) {
    live::erase();
    _ = writeln!(std::io::stderr(), "{safe}");
}

pub(crate) fn note(text: &str) {
    write_stderr(printable(text));
}

pub(crate) fn warning(text: &str) {
    write_labelled(style("warning:").for_stderr().yellow(), text);
}

pub(crate) fn error(text: &str) {
    json_output::add_error(text);
    write_labelled(style("error:").for_stderr().red().bold(), text);
}

fn write_labelled(label: StyledObject<&str>, text: &str) {
    write_wrapped(&format!("{label} {}", printable(text)));
}

/// A note that is only prose, and so may be wrapped.
pub(crate) fn advice(text: &str) {
    write_wrapped(&printable(text));
}

fn write_wrapped(safe: &str) {
    write_stderr(narrow::wrap_message(safe, stderr_width().unwrap_or(usize::MAX)));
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
