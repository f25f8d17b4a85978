//! The lines in which two texts differ, with a little around them. Nothing in them is hidden.

use std::time::Duration;

use similar::{Change, ChangeTag, TextDiff};

use super::line::{DIM, GREEN, Line, RED};
use super::visible;

const CONTEXT_LINES: usize = 2;

pub(crate) struct Diff {
    /// Each line with its number, or with none where lines are left out.
    lines: Vec<(Option<usize>, Line)>,
    pub(crate) added: usize,
    pub(crate) removed: usize,
}

impl Diff {
    pub(crate) fn new(old: &str, new: &str) -> Self {
        let mut diff = Self { lines: Vec::new(), added: 0, removed: 0 };
        let compared = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(old, new);
        for hunk in compared.grouped_ops(CONTEXT_LINES) {
            if !diff.lines.is_empty() {
                diff.lines.push((None, Line::new("…", DIM)));
            }
            for change in hunk.iter().flat_map(|operation| compared.iter_changes(operation)) {
                diff.push(&change);
            }
        }
        diff
    }

    fn push(&mut self, change: &Change<&str>) {
        self.added += usize::from(change.tag() == ChangeTag::Insert);
        self.removed += usize::from(change.tag() == ChangeTag::Delete);
        let style = match change.tag() {
            ChangeTag::Insert => GREEN,
            ChangeTag::Delete => RED,
            ChangeTag::Equal => DIM,
        };

        let text = Line::new(&visible(change.value().trim_end_matches(['\r', '\n'])), style);
        let number = change.new_index().or(change.old_index()).map(|index| index + 1);
        self.lines.push((number, Line::new(&format!("{} ", change.tag()), style).join(&text)));
    }

    pub(crate) fn lines(&self) -> Vec<Line> {
        self.lines.iter().map(|(_, line)| line.clone()).collect()
    }

    pub(crate) fn numbered_lines(&self) -> Vec<Line> {
        let width = self.lines.iter().filter_map(|(number, _)| *number).max().unwrap_or(0).to_string().len();
        let with_number = |(number, line): &(Option<usize>, Line)| {
            let number = number.map(|number| number.to_string()).unwrap_or_default();
            Line::new(&format!("{number:>width$} "), DIM).join(line)
        };
        self.lines.iter().map(with_number).collect()
    }
}
