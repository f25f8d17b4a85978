//! Renders Markdown as it streams in, a word at a time, and never takes back what it has printed.

use std::io::IsTerminal;

use clotho_shared::text::printable;
use console::Style;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// A longer line is not parsed again for each word; it appears when it ends.
const MAX_LIVE_LINE: usize = 4096;

pub(super) struct Markdown {
    /// Anything but a terminal gets the text as the model wrote it.
    is_styled: bool,
    line: String,
    /// How many characters of the line's rendering are on the screen.
    printed: usize,
    fence: Option<String>,
}

impl Default for Markdown {
    fn default() -> Self {
        Self { is_styled: std::io::stdout().is_terminal(), line: String::new(), printed: 0, fence: None }
    }
}

impl Markdown {
    /// What to print, now that this much more has come.
    pub(super) fn push(&mut self, chunk: &str) -> String {
        let chunk = printable(chunk);
        if !self.is_styled {
            self.printed = chunk.chars().last().map_or(self.printed, |last| usize::from(last != '\n'));
            return chunk;
        }
        let mut output = String::new();
        for piece in chunk.split_inclusive('\n') {
            self.line.push_str(piece.trim_end_matches('\n'));
            if piece.ends_with('\n') {
                output += &self.finish_line();
            }
        }
        let words = self.line.rfind(' ').filter(|_| self.line.len() < MAX_LIVE_LINE && !is_fence(&self.line));
        let words = &self.line[..words.unwrap_or(0)];
        let rendered = self.render(words);
        // A mark that is still visible may yet turn out to open a span.
        let is_open =
            |(text, _): &(String, Style)| self.fence.is_none() && (text.contains(['*', '`', '[', '<']) || text == "_");
        if words.contains(char::is_alphabetic) && !rendered.iter().any(is_open) {
            output += &self.print(rendered);
        }
        output
    }

    /// What to print so that something else can start on a line of its own.
    pub(super) fn end_line(&mut self) -> String {
        if self.line.is_empty() && self.printed == 0 { String::new() } else { self.finish_line() }
    }

    pub(super) fn is_mid_line(&self) -> bool {
        self.printed > 0
    }

    fn finish_line(&mut self) -> String {
        let line = std::mem::take(&mut self.line);
        let marks = line.trim();
        let output = match &self.fence {
            Some(fence) if marks.starts_with(fence.as_str()) && marks.chars().all(|c| fence.contains(c)) => {
                self.fence = None;
                String::new()
            }
            None if is_fence(marks) => {
                self.fence = Some(marks.chars().take_while(|c| "`~".contains(*c)).collect());
                String::new()
            }
            _ => self.print(self.render(&line)) + "\n",
        };
        self.printed = 0;
        output
    }

    fn print(&mut self, spans: Vec<(String, Style)>) -> String {
        let (mut output, mut passed) = (String::new(), 0);
        for (text, style) in spans {
            let new: String = text.chars().skip(self.printed.saturating_sub(passed)).collect();
            output.extend((!new.is_empty()).then(|| style.apply_to(new).to_string()));
            passed += text.chars().count();
        }
        self.printed = self.printed.max(passed);
        output
    }

    fn render(&self, line: &str) -> Vec<(String, Style)> {
        if self.fence.is_some() {
            return vec![(format!("  {line}"), Style::new().cyan())];
        }
        let text = line.trim_start();
        let (mut spans, mut styles) =
            (vec![(line[..line.len() - text.len()].to_owned(), Style::new())], vec![Style::new()]);
        let (mut number, mut link) = (None, None);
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
                    spans.extend(link.take().map(|url| (format!(" ({url})"), style.dim())))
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
        let output: String =
            characters.chunks(chunk_length).map(|chunk| markdown.push(&String::from_iter(chunk))).collect();
        console::strip_ansi_codes(&(output + &markdown.end_line())).into()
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
        assert_eq!(Markdown { is_styled: true, ..Markdown::default() }.push("Hello there, wor"), "Hello there,");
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
