//! Renders Markdown as it streams in, a word at a time, and never takes back what it has printed.

use std::io::IsTerminal;

use clotho_shared::text::printable;
use console::Style;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// A longer line is not parsed again for each word; it appears when it ends.
const MAX_LIVE_LINE: usize = 4096;

type Span = (String, Style);

pub(super) struct Markdown {
    /// Anything but a terminal gets the text as the model wrote it.
    is_styled: bool,
    line: String,
    /// How many characters of the line's rendering are on the screen.
    printed: usize,
    /// The marker that opened the current code block.
    fence: Option<String>,
}

impl Default for Markdown {
    fn default() -> Self {
        Self { is_styled: std::io::stdout().is_terminal(), line: String::new(), printed: 0, fence: None }
    }
}

impl Markdown {
    /// Takes the next chunk of the stream, and returns what to print.
    pub(super) fn push(&mut self, chunk: &str) -> String {
        let chunk = printable(chunk);
        if !self.is_styled {
            if let Some(last) = chunk.chars().last() {
                self.printed = usize::from(last != '\n');
            }
            return chunk;
        }

        let mut output = String::new();
        for piece in chunk.split_inclusive('\n') {
            self.line.push_str(piece.trim_end_matches('\n'));
            if piece.ends_with('\n') {
                output += &self.finish_line();
            }
        }
        output + &self.print_complete_words()
    }

    /// Returns the part of the unfinished line whose rendering cannot change any more.
    fn print_complete_words(&mut self) -> String {
        if self.line.len() >= MAX_LIVE_LINE || is_fence(&self.line) {
            return String::new();
        }

        let words = &self.line[..self.line.rfind(' ').unwrap_or(0)];
        let spans = self.render(words);

        // A marker that is still visible may yet turn out to open a span.
        let has_marker = |(text, _): &Span| text.contains(['*', '`', '[', '<']) || text == "_";
        let may_change = self.fence.is_none() && spans.iter().any(has_marker);
        if may_change || !words.contains(char::is_alphabetic) {
            return String::new();
        }
        self.print(spans)
    }

    /// Returns what to print so that something else can start on a line of its own.
    pub(super) fn end_line(&mut self) -> String {
        if self.line.is_empty() && self.printed == 0 { String::new() } else { self.finish_line() }
    }

    pub(super) fn is_mid_line(&self) -> bool {
        self.printed > 0
    }

    fn finish_line(&mut self) -> String {
        let line = std::mem::take(&mut self.line);
        let trimmed = line.trim();
        let output = match &self.fence {
            Some(fence) if trimmed.starts_with(fence.as_str()) && trimmed.chars().all(|c| fence.contains(c)) => {
                self.fence = None;
                String::new()
            }
            None if is_fence(trimmed) => {
                self.fence = Some(trimmed.chars().take_while(|c| "`~".contains(*c)).collect());
                String::new()
            }
            _ => self.print(self.render(&line)) + "\n",
        };

        self.printed = 0;
        output
    }

    /// Returns the part of the spans that is not on the screen yet.
    fn print(&mut self, spans: Vec<Span>) -> String {
        let mut output = String::new();
        let mut passed = 0;
        for (text, style) in spans {
            let new: String = text.chars().skip(self.printed.saturating_sub(passed)).collect();
            if !new.is_empty() {
                output += &style.apply_to(new).to_string();
            }
            passed += text.chars().count();
        }

        self.printed = self.printed.max(passed);
        output
    }

    fn render(&self, line: &str) -> Vec<Span> {
        if self.fence.is_some() {
            return vec![(format!("  {line}"), Style::new().cyan())];
        }

        let text = line.trim_start();
        let indent = &line[..line.len() - text.len()];
        let mut spans = vec![(indent.to_owned(), Style::new())];
        let mut styles = vec![Style::new()];
        let mut number = None;
        let mut link = None;
        for event in Parser::new(text) {
            let style = styles.last().cloned().unwrap_or_default();
            match event {
                Event::Start(Tag::Heading { .. } | Tag::Strong) => styles.push(style.bold()),
                Event::Start(Tag::Emphasis) => styles.push(style.italic()),
                Event::End(TagEnd::Heading(_) | TagEnd::Strong | TagEnd::Emphasis) => _ = styles.pop(),
                Event::Start(Tag::List(first)) => number = first,
                Event::Start(Tag::Item) => {
                    spans.push((number.map_or("• ".into(), |number| format!("{number}. ")), style))
                }
                Event::Start(Tag::BlockQuote(_)) => spans.push(("│ ".into(), style.dim())),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => link = Some(dest_url),
                Event::End(TagEnd::Link | TagEnd::Image) => {
                    if let Some(url) = link.take() {
                        spans.push((format!(" ({url})"), style.dim()));
                    }
                }
                Event::Code(code) => spans.push((code.into_string(), style.cyan())),
                Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                    spans.push((text.into_string(), style))
                }
                Event::Rule => spans.push(("─".repeat(20), style.dim())),
                _ => {}
            }
        }

        // A link definition renders as nothing, and an entity such as `&#27;` as a control character.
        if spans.len() == 1 {
            spans.push((text.into(), Style::new()));
        }
        spans.into_iter().map(|(text, style)| (printable(&text), style)).collect()
    }
}

fn is_fence(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with("~~~") || line.strip_prefix("```").is_some_and(|info| !info.trim_start_matches('`').contains('`'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn stream(text: &str, chunk_length: usize) -> String {
        let mut markdown = Markdown { is_styled: true, ..Markdown::default() };
        let characters: Vec<_> = text.chars().collect();
        let mut output = String::new();
        for chunk in characters.chunks(chunk_length) {
            output += &markdown.push(&String::from_iter(chunk));
        }

        output += &markdown.end_line();
        console::strip_ansi_codes(&output).into()
    }

    #[test]
    fn the_rendering_does_not_depend_on_how_the_stream_is_cut() {
        let text = "# A title\nSome **bold words** and `a b`, _not so_ snake_case 2 * 3.\n\n- one [a link](u) &#27;[1m\n  2. two\n```sh x\n# as *it* is\n```\nend";
        let expected = "A title\nSome bold words and a b, not so snake_case 2 * 3.\n\n• one a link (u) [1m\n  2. two\n  # as *it* is\nend\n";
        for length in 1..40 {
            assert_eq!(stream(text, length), expected, "in chunks of {length}");
        }
    }

    #[test]
    fn words_appear_before_their_line_ends() {
        let mut markdown = Markdown { is_styled: true, ..Markdown::default() };
        assert_eq!(markdown.push("Hello there, wor"), "Hello there,");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_word_is_lost_and_no_control_character_gets_through(text in "(é| |\n|\\*|_|`|#|-|>|\\[|\\]|&#27;|\x07){0,30}", length in 1..9usize) {
            let text = text.replace("```", "");
            let shown = stream(&text, length);
            prop_assert!(shown.chars().all(|c| c == '\n' || !c.is_control()));
            prop_assert_eq!(shown.matches('é').count(), text.matches('é').count(), "{:?}", shown);
        }
    }
}
