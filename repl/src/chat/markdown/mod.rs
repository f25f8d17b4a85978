//! Renders Markdown as it streams in. A line is rendered for good when it ends, and so is a table,
//! so the result does not depend on how the stream is cut.

mod code;
mod inline;
mod languages;
mod margin;
mod table;
#[cfg(test)]
mod tests;

use clotho_shared::text::printable;
use code::CodeBlock;
use margin::Margin;
use table::Table;

use crate::terminal::line::{BOLD, DIM, Line, PLAIN, prefixed};

/// A line that grows longer is ended here.
const MAX_LINE: usize = 32 << 10;
const RULE_WIDTH: usize = 20;

#[derive(Clone, Default)]
pub(super) struct Markdown {
    /// The line that has not ended yet.
    line: String,
    block: Block,
    is_in_list: bool,
    /// A blank line waits for what follows it, so that there is none at the start or the end.
    gap: Gap,
    rows: Vec<Line>,
}

#[derive(Clone, Default)]
enum Block {
    #[default]
    Text,
    /// A line that is a table's header if the next line says so.
    Header(Margin, String),
    Table(Margin, Table),
    Code(Margin, CodeBlock),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Gap {
    #[default]
    AtStart,
    None,
    Waiting,
}

impl Markdown {
    /// Takes the next chunk of the stream, and returns the rows that are now final.
    pub(super) fn push(&mut self, chunk: &str, width: usize) -> Vec<Line> {
        for character in chunk.chars() {
            if character == '\n' || self.line.len() >= MAX_LINE {
                self.end_line(width);
            }
            if character != '\n' {
                self.line.push(character);
            }
        }
        std::mem::take(&mut self.rows)
    }

    /// Returns the rows that were not final, and makes them so.
    pub(super) fn flush(&mut self, width: usize) -> Vec<Line> {
        if !self.line.is_empty() {
            self.end_line(width);
        }
        self.end_table(width);
        std::mem::take(&mut self.rows)
    }

    /// The rows that are not final, as they look so far.
    pub(super) fn preview(&self, width: usize) -> Vec<Line> {
        self.clone().flush(width)
    }

    fn end_line(&mut self, width: usize) {
        let line = printable(&std::mem::take(&mut self.line));
        if self.continue_code(&line) {
            return;
        }

        let (margin, text) = Margin::parse(&line, width);
        if !margin.is_item && self.continue_table(text, width) {
            return;
        }
        self.end_table(width);

        if text.is_empty() && margin.first.is_blank() {
            if self.gap == Gap::None {
                self.gap = Gap::Waiting;
            }
            return;
        }

        self.is_in_list = margin.is_item || self.is_in_list && margin.indent > 0;
        if let Some(code) = CodeBlock::open(text) {
            if margin.is_item {
                self.add(vec![margin.first.clone()]);
            }
            self.block = Block::Code(margin, code);
        } else if margin.indent >= 4 && !self.is_in_list {
            self.add(vec![margin.first.with(text, PLAIN)]);
        } else if text.contains('|') && !margin.is_item {
            self.block = Block::Header(margin, text.into());
        } else {
            self.add_text(&margin, text, width);
        }
    }

    /// Returns whether the line belongs to a code block.
    fn continue_code(&mut self, line: &str) -> bool {
        let Block::Code(margin, code) = &mut self.block else { return false };
        let Some(text) = margin.strip(line) else {
            self.block = Block::Text;
            return false;
        };

        if code.is_closed_by(text) {
            self.block = Block::Text;
        } else {
            // The terminal wraps it, so that it is one line when copied.
            let row = margin.rest.clone().with("  ", PLAIN).join(&code.highlight(text));
            self.add(vec![row]);
        }
        true
    }

    /// Returns whether the line belongs to a table.
    fn continue_table(&mut self, text: &str, width: usize) -> bool {
        match &mut self.block {
            Block::Header(margin, header) => {
                let Some(table) = Table::new(header, text) else { return false };
                self.block = Block::Table(margin.clone(), table);
            }
            Block::Table(margin, table) if text.contains('|') => {
                if table.is_full() {
                    let rows = prefixed(&table.render(margin.room(width)), &margin.rest, &margin.rest);
                    table.clear();
                    self.add(rows);
                    return self.continue_table(text, width);
                }
                table.push(text);
            }
            _ => return false,
        }
        true
    }

    fn end_table(&mut self, width: usize) {
        match std::mem::take(&mut self.block) {
            Block::Header(margin, text) => self.add_text(&margin, &text, width),
            Block::Table(margin, table) => {
                self.add(prefixed(&table.render(margin.room(width)), &margin.first, &margin.rest));
            }
            other => self.block = other,
        }
    }

    fn add_text(&mut self, margin: &Margin, text: &str, width: usize) {
        let lines = if margin::is_rule(text) {
            vec![Line::new(&"─".repeat(RULE_WIDTH.min(margin.room(width))), DIM)]
        } else if let Some(title) = heading(text) {
            inline::render(title, BOLD)
        } else {
            inline::render(text, PLAIN)
        };
        let rows: Vec<_> = lines.iter().flat_map(|line| line.wrap(margin.room(width))).collect();
        self.add(prefixed(&rows, &margin.first, &margin.rest));
    }

    fn add(&mut self, rows: Vec<Line>) {
        if std::mem::replace(&mut self.gap, Gap::None) == Gap::Waiting {
            self.rows.push(Line::default());
        }
        self.rows.extend(rows);
    }
}

fn heading(text: &str) -> Option<&str> {
    let (marks, title) = text.split_once(' ')?;
    "######".starts_with(marks).then_some(title.trim_start())
}
