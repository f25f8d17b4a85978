//! Printing. A manifest, an archive or a registry may be anyone's, so their text is made harmless first.

use std::fmt::Display;
use std::io::Write;

use clotho_shared::text::printable;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) fn result(text: impl Display) {
    _ = writeln!(std::io::stdout(), "{}", printable(&text.to_string()).trim_end());
}

pub(crate) fn note(text: impl Display) {
    _ = writeln!(std::io::stderr(), "{}", printable(&text.to_string()));
}

pub(crate) fn warning(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// A bar of so many bytes. It shows only on a terminal.
pub(crate) fn progress(doing: &'static str, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}").expect("the template is valid");
    ProgressBar::new(bytes).with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear)
}
