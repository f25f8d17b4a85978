//! A page of the manual: its code blocks, links and anchors.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub(super) struct Page {
    pub(super) path: PathBuf,
    pub(super) blocks: Vec<Block>,
    pub(super) links: Vec<String>,
    pub(super) anchors: Vec<String>,
}

impl Page {
    /// `readme` is `README.md`, and `long_calls` is `docs/long-calls.md`.
    pub(super) fn named(name: &str) -> Self {
        Self::at(root().join(match name {
            "readme" | "contributing" => format!("{}.md", name.to_uppercase()),
            _ => format!("docs/{}.md", name.replace('_', "-")),
        }))
    }

    pub(super) fn at(path: PathBuf) -> Self {
        let source = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let mut page = Self { path, blocks: Vec::new(), links: Vec::new(), anchors: Vec::new() };

        let mut text = String::new();
        let mut fence = String::new();
        for (event, range) in Parser::new_ext(&source, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    fence = if let CodeBlockKind::Fenced(words) = kind { words.to_string() } else { String::new() };
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(more) | Event::Code(more) => text.push_str(&more),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor_of(&text)),
                Event::End(TagEnd::CodeBlock) => {
                    let line = source[..range.start].matches('\n').count() + 1;
                    let place = format!("{}:{line}", page.path.file_name().unwrap().display());
                    page.blocks.push(Block::new(place, &fence, text.clone()));
                }
                _ => {}
            }
        }
        page
    }
}

pub(super) struct Block {
    /// `FILE:LINE`, for messages.
    pub(super) place: String,
    pub(super) language: String,
    pub(super) file: Option<String>,
    is_run: bool,
    pub(super) text: String,
}

impl Block {
    pub(super) fn new(place: String, fence: &str, text: String) -> Self {
        let mut words = fence.split_whitespace();
        let language = words.next().unwrap_or_default().to_owned();
        assert!(!["bash", "shell", "zsh"].contains(&language.as_str()), "{place}: mark it `sh`, so that it is checked");

        let is_run = ["sh", "console"].contains(&language.as_str());
        let mut block = Self { place, language, file: None, is_run, text };
        for word in words {
            match word.strip_prefix("file=") {
                Some(path) => block.file = Some(path.into()),
                None if word == "no-run" => block.is_run = false,
                None => panic!("{}: `{word}` is neither `no-run` nor `file=PATH`", block.place),
            }
        }
        block
    }

    /// Whether a reader saves or runs it.
    pub(super) fn is_followed(&self) -> bool {
        self.is_run || self.file.is_some()
    }

    /// Each command of a `console` block, with the output that is shown for it.
    pub(super) fn exchanges(&self) -> Vec<(String, String)> {
        let mut exchanges: Vec<(String, String)> = Vec::new();
        for line in self.text.lines() {
            match (exchanges.last_mut(), line.strip_prefix("$ ")) {
                (Some((command, _)), _) if is_unfinished(command) => *command += &format!("\n{line}"),
                (_, Some(command)) => exchanges.push((command.into(), String::new())),
                (Some((_, output)), None) => *output += &format!("{line}\n"),
                (None, None) => panic!("{}: a console block starts with `$ `", self.place),
            }
        }
        exchanges
    }
}

/// Whether a command goes on in the next line, after a backslash or inside quotes.
pub(super) fn is_unfinished(command: &str) -> bool {
    shlex::split(command).is_none()
}

pub(super) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub(super) fn every_path() -> BTreeSet<PathBuf> {
    let entries = [root().to_owned(), root().join("docs")].into_iter().flat_map(|folder| folder.read_dir().unwrap());
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "md")).collect()
}

/// As GitHub makes it.
fn anchor_of(heading: &str) -> String {
    let is_kept = |letter: &char| letter.is_alphanumeric() || matches!(letter, '-' | '_');
    heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()
}
