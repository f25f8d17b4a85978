//! Emphasis, code and links within a line.

use anstyle::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::terminal::line::{CYAN, DIM, Line};

/// Put before the text, so that the parser takes it for a paragraph whatever it starts with.
const PARAGRAPH_START: &str = "\u{a0}";

/// Returns one line, and one more for each `<br>`.
pub(super) fn render(text: &str, base: Style) -> Vec<Line> {
    let source = format!("{PARAGRAPH_START}{text}");
    // Without styles, only the tildes say that the text is struck out.
    let options = if console::colors_enabled() { Options::ENABLE_STRIKETHROUGH } else { Options::empty() };

    let mut lines = Vec::new();
    let mut line = Line::default();
    let mut styles = Vec::new();
    let mut addresses = Vec::new();
    for (event, range) in Parser::new_ext(&source, options).into_offset_iter() {
        let style = styles.last().copied().unwrap_or(base);
        let written = &source[range.clone()];
        match event {
            // Models write bold with asterisks, and `__init__` is a name.
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if written.starts_with('_') => {
                line.push("__", style)
            }
            Event::Start(Tag::Strong) => styles.push(style.bold()),
            Event::Start(Tag::Emphasis) => styles.push(style.italic()),
            Event::Start(Tag::Strikethrough) => styles.push(style.strikethrough()),
            Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough) => _ = styles.pop(),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                let shows_address = written.starts_with('<') || written.starts_with(&format!("[{dest_url}]"));
                addresses.push((!shows_address).then_some(dest_url));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                if let Some(address) = addresses.pop().flatten() {
                    line.push(&format!(" ({address})"), DIM);
                }
            }
            Event::Code(code) => line.push(&code, CYAN | style.get_effects()),
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => {
                lines.push(std::mem::take(&mut line));
            }
            Event::Text(text) if range.start == 0 => line.push(text.trim_start_matches(PARAGRAPH_START), style),
            Event::Text(text) | Event::InlineHtml(text) => line.push(&text, style),
            _ => {}
        }
    }
    lines.push(line);
    lines
}
