//! The live area: rows below everything that has been printed, which are redrawn in place.
//!
//! Whatever this module's parent prints erases them first, so they never reach the scrollback.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{Mutex, MutexGuard, PoisonError};

use console::Term;

use super::line::Line;

/// A terminal may give a character more columns than we do. If it wrapped that row, each frame would leave one behind.
const WRAPPING_OFF: &str = "\x1b[?7l";
const WRAPPING_ON: &str = "\x1b[?7h";

static SHOWN: Mutex<Vec<Line>> = Mutex::new(Vec::new());

pub(crate) fn is_available() -> bool {
    stderr().is_terminal() && !console::is_dumb()
}

pub(crate) fn is_shown() -> bool {
    !shown().is_empty()
}

/// Replaces the rows, and leaves the cursor at the end of the last.
pub(crate) fn show(lines: &[Line]) {
    // A job in the background would draw over the shell's prompt, and its rows are no longer the last.
    if !super::modes::is_foreground_on(stderr()) {
        return shown().clear();
    }
    let (height, width) = Term::stderr().size();
    let mut rows: Vec<_> = lines.iter().flat_map(|line| line.split(width.into())).collect();

    // The cursor cannot go back to a row that has scrolled away.
    let room = usize::from(height).saturating_sub(1).max(1);
    rows.drain(..rows.len().saturating_sub(room));

    let mut shown = shown();
    if *shown == rows {
        return;
    }
    let texts: Vec<_> = rows.iter().map(|row| row.render(console::colors_enabled_stderr())).collect();
    let frame = format!("{}{WRAPPING_OFF}{}{WRAPPING_ON}", erasure(&shown, width.into()), texts.join("\r\n"));
    _ = stderr().write_all(frame.as_bytes());
    *shown = rows;
}

pub(crate) fn erase() {
    if is_shown() {
        show(&[]);
    }
}

fn shown() -> MutexGuard<'static, Vec<Line>> {
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What erases these rows in a window that is now this wide.
fn erasure(rows: &[Line], width: usize) -> String {
    let height = if rewraps() { rows.iter().map(|row| row.split(width).len()).sum() } else { rows.len() };
    // A row at a time: tmux copies the screen to its scrollback when all that is below the first row is erased.
    vec!["\r\x1b[2K"; height].join("\x1b[A")
}

/// Whether a row becomes several when the window shrinks. xterm itself cuts it; most others claim to be xterm.
fn rewraps() -> bool {
    let is_set = |name| std::env::var_os(name).is_some();
    !is_set("XTERM_VERSION") || is_set("TMUX") || is_set("STY")
}
