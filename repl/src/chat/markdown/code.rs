//! A fenced code block, highlighted a line at a time.

use anstyle::Style;
use hl_lite::{Kind, Lang};

use super::languages::{self, Language};
use crate::terminal::line::{BOLD, CYAN, DIM, GREEN, Line, MAGENTA, PLAIN, RED};

/// Earlier lines are read again with each line, since a string or a comment may go on. Past this many, they are
/// forgotten as soon as none does,
const CONTEXT_LINES: usize = 40;
/// and past these limits in any case.
const MAX_CONTEXT_LINES: usize = 200;
const MAX_CONTEXT_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub(super) struct CodeBlock {
    fence: String,
    language: Language,
    context: String,
    context_lines: usize,
}

impl CodeBlock {
    /// `None` unless the text is an opening fence.
    pub(super) fn open(text: &str) -> Option<Self> {
        let mark = text.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
        let info = text.trim_start_matches(mark);
        let fence = &text[..text.len() - info.len()];
        if fence.len() < 3 || info.contains(mark) {
            return None;
        }

        let language = languages::find(info.trim_start().split([' ', ',', ':', '{']).next().unwrap_or_default());
        Some(Self { fence: fence.into(), language, context: String::new(), context_lines: 0 })
    }

    pub(super) fn is_closed_by(&self, text: &str) -> bool {
        let marks = text.trim();
        let is_fence = marks.starts_with(&self.fence) && marks.chars().all(|c| self.fence.starts_with(c));
        is_fence && !text.starts_with("    ")
    }

    pub(super) fn highlight(&mut self, text: &str) -> Line {
        match self.language {
            Language::Unknown => Line::new(text, PLAIN),
            Language::Diff => Line::new(text, diff_style(text)),
            Language::Known(lexer) => self.lex(lexer, text, |kind, text, line| line.push(text, style_of(kind))),
            Language::Similar(similar) => {
                let comment_start = similar.comment.and_then(|marker| text.find(marker)).unwrap_or(text.len());
                let (code, comment) = text.split_at(comment_start);
                let line = self.lex(similar.lexer, code, |kind, text, line| match kind {
                    Kind::String | Kind::Comment | Kind::Number => line.push(text, style_of(kind)),
                    _ => push_words(line, text, |word| similar.has_keyword(word)),
                });
                line.with(comment, DIM)
            }
        }
    }

    /// Hands each token of the line to `push`.
    fn lex(&mut self, lexer: Lang, text: &str, push: impl Fn(Kind, &str, &mut Line)) -> Line {
        let start = self.context.len();
        self.context.extend([text, "\n"]);
        self.context_lines += 1;

        let mut line = Line::default();
        let mut position = 0;
        let spans = hl_lite::highlight(lexer, &self.context);
        for span in &spans {
            if let Some(new) = span.text.get(start.saturating_sub(position)..) {
                push(span.kind, new, &mut line);
            }
            position += span.text.len();
        }

        let goes_on = spans.last().is_some_and(|span| span.kind != Kind::Plain);
        let limit = if goes_on { MAX_CONTEXT_LINES } else { CONTEXT_LINES };
        if self.context_lines >= limit || self.context.len() >= MAX_CONTEXT_BYTES {
            self.context.clear();
            self.context_lines = 0;
        }
        line
    }
}

fn push_words(line: &mut Line, text: &str, is_keyword: impl Fn(&str) -> bool) {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    for piece in text.split_inclusive(|c| !is_in_word(c)) {
        let word = piece.trim_end_matches(|c| !is_in_word(c));
        line.push(word, if is_keyword(word) { MAGENTA } else { PLAIN });
        line.push(&piece[word.len()..], PLAIN);
    }
}

/// Yellow is hard to read on white, and blue on black.
fn style_of(kind: Kind) -> Style {
    match kind {
        Kind::Keyword | Kind::Tag => MAGENTA,
        Kind::String => GREEN,
        Kind::Comment => DIM,
        Kind::Number | Kind::Constant | Kind::Type | Kind::Property | Kind::Attribute | Kind::Variable => CYAN,
        Kind::Plain | Kind::Function | Kind::Operator | Kind::Punctuation => PLAIN,
    }
}

fn diff_style(text: &str) -> Style {
    let starts = [("+++ ", BOLD), ("--- ", BOLD), ("diff ", BOLD), ("@@", CYAN), ("+", GREEN), ("-", RED)];
    starts.iter().find(|(start, _)| text.starts_with(start)).map_or(PLAIN, |(_, style)| *style)
}
