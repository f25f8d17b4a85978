//! Printing. A manifest, an archive or a registry may come from anyone, so control characters are removed.

use std::fmt::Display;
use std::io::Write;

use clotho_shared::json_output::{self, Printed};
use clotho_shared::text::printable;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) fn result(text: impl Display) {
    let line = format!("{}\n", printable(&text.to_string()).trim_end());
    if !json_output::hold(&line) {
        _ = write!(std::io::stdout(), "{line}");
    }
}

pub(crate) fn json(value: &serde_json::Value) {
    _ = writeln!(std::io::stdout(), "{}", printable(&format!("{value:#}")));
    json_output::mark(Printed::Result);
}

pub(crate) fn note(text: impl Display) {
    _ = writeln!(std::io::stderr(), "{}", printable(&text.to_string()));
}

pub(crate) fn warning(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// A progress bar that counts bytes. It shows only on a terminal.
pub(crate) fn progress(action: &'static str, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}").expect("the template is valid");
    ProgressBar::new(bytes).with_style(style).with_message(action).with_finish(ProgressFinish::AndClear)
}
