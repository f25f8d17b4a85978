//! The lines in which two texts differ, with a little around them. Nothing in them is hidden.

use std::time::Duration;

use anstyle::Style;
use similar::{ChangeTag, TextDiff};

use super::line::{DIM, GREEN, Line, RED};
use super::visible;

const CONTEXT_LINES: usize = 2;

pub(crate) struct Diff {
    rows: Vec<Row>,
    pub(crate) added: usize,
    pub(crate) removed: usize,
}

/// It becomes a `Line`, which is many times its size, only when it is shown.
enum Row {
    Change { number: usize, tag: ChangeTag, text: String },
    Gap,
}

impl Diff {
    pub(crate) fn new(old: &str, new: &str) -> Self {
        // Only where both texts have it is CRLF just the end of a line.
        let has_crlf = old.contains("\r\n") && new.contains("\r\n");
        let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let compared = TextDiff::configure().timeout(Duration::from_secs(1)).diff_slices(&old, &new);

        let mut diff = Self { rows: Vec::new(), added: 0, removed: 0 };
        for hunk in compared.grouped_ops(CONTEXT_LINES) {
            if !diff.rows.is_empty() {
                diff.rows.push(Row::Gap);
            }
            for change in hunk.iter().flat_map(|operation| compared.iter_changes(operation)) {
                let (tag, line) = (change.tag(), change.value());
                diff.added += usize::from(tag == ChangeTag::Insert);
                diff.removed += usize::from(tag == ChangeTag::Delete);

                let text = line.strip_suffix("\r\n").filter(|_| has_crlf).unwrap_or(line.trim_end_matches('\n'));
                let number = change.new_index().or(change.old_index()).unwrap_or_default() + 1;
                diff.rows.push(Row::Change { number, tag, text: visible(text) });
            }
        }
        diff
    }

    pub(crate) fn lines(&self) -> Vec<Line> {
        self.rows.iter().map(Row::line).collect()
    }

    pub(crate) fn numbered_lines(&self) -> impl ExactSizeIterator<Item = Line> {
        let width = self.rows.iter().map(|row| row.number().len()).max().unwrap_or(0);
        self.rows.iter().map(move |row| Line::new(&format!("{:>width$} ", row.number()), DIM).join(&row.line()))
    }
}

impl Row {
    fn number(&self) -> String {
        if let Self::Change { number, .. } = self { number.to_string() } else { String::new() }
    }

    fn line(&self) -> Line {
        let Self::Change { tag, text, .. } = self else { return Line::new("…", DIM) };
        let style = style_of(*tag);
        // Joined, so that tabs count from the start of the text.
        Line::new(&format!("{tag} "), style).join(&Line::new(text, style))
    }
}

fn style_of(tag: ChangeTag) -> Style {
    match tag {
        ChangeTag::Insert => GREEN,
        ChangeTag::Delete => RED,
        ChangeTag::Equal => DIM,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_terminal_would_not_show_is_spelt_out() {
        for (old, new, expected) in [
            ("a\r\nb\r\n", "a\r\nc\r\n", "1   a|2 - b|2 + c"),
            ("a\n", "a\r\n", r"1 - a|1 + a\r"),
            ("", "# a\rb\x1b[8m\n", r"1 + # a\rb\u{1b}[8m"),
            ("", "a\u{200b}\u{e0041}\u{200d}", r"1 + a\u{200b}\u{e0041}\u{200d}"),
            ("", "👩‍💻 ⚠️ ❤️‍🔥 a\u{200d}", r"1 + 👩‍💻 ⚠️ ❤️‍🔥 a\u{200d}"),
            ("", "é\u{200d}\u{200c}", "1 + é\u{200d}\\u{200c}"),
        ] {
            let lines: Vec<_> = Diff::new(old, new).numbered_lines().map(|line| line.render(false)).collect();
            assert_eq!(lines.join("|"), expected);
        }
    }
}
