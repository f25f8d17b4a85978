//! Printing. A manifest, an archive or a registry may come from anyone, so control characters are removed.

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

/// A progress bar that counts bytes. It shows only on a terminal.
pub(crate) fn progress(action: &'static str, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}").expect("the template is valid");
    ProgressBar::new(bytes).with_style(style).with_message(action).with_finish(ProgressFinish::AndClear)
}
