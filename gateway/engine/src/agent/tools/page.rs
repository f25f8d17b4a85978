//! A model reads a file one page at a time, with its lines numbered.

use std::fmt::Write;

use clotho_shared::json::Json;

const PAGE_LINES: usize = 2000;

/// The range of lines that one `read` call by a model gets.
pub(crate) struct Page {
    first: usize,
    lines: usize,
}

impl Page {
    /// Bounds the arguments of a `read`. One more line is asked for, to learn whether there is more.
    pub(crate) fn bound(arguments: &mut Json) -> Self {
        let asked = arguments.to_value_lossy();
        let number = |key: &str| asked[key].as_u64().and_then(|number| usize::try_from(number).ok());
        let page = Self {
            first: number("offset").unwrap_or(1).max(1),
            lines: number("limit").unwrap_or(PAGE_LINES).clamp(1, PAGE_LINES),
        };
        let limit = Json::of(&(page.lines + 1));
        *arguments = arguments.object().unwrap_or_default().with("limit", limit).to_json();
        page
    }

    /// Numbers the lines, and ends with a note if the page or the budget does not hold them all.
    pub(crate) fn number(&self, text: &str, budget: usize) -> String {
        let mut page = String::new();
        for (index, line) in text.lines().enumerate() {
            let number = self.first.saturating_add(index);
            if index == self.lines || (index > 0 && page.len() + line.len() + 200 > budget) {
                _ = write!(page, "[The file goes on; read it with offset {number}.]");
                break;
            }
            _ = writeln!(page, "{number}\t{line}");
        }
        page
    }
}
