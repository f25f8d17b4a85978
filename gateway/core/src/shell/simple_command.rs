//! Reading one simple command and its words.

use std::ops::Range;

use clotho_shared::rules::{ShellCommand, UNKNOWN_TEXT, is_assignment};
use tree_sitter::Node;

use super::Command;
use super::options::{evaluates_its_arguments, has_overreaching_option};
use super::redirect::{REDIRECTS, words_after_target};
use super::tree::{MAX_DEPTH, Reader, children};
use super::word::unquote;

const EXPANSIONS: [&str; 7] = [
    "ansi_c_string",
    "arithmetic_expansion",
    "command_substitution",
    "expansion",
    "process_substitution",
    "simple_expansion",
    "translated_string",
];
/// The grammar takes these for programs in some places where bash does not.
const KEYWORDS: [&str; 21] = [
    "!", "[[", "]]", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in",
    "select", "then", "until", "while", "{", "}",
];

impl Reader<'_> {
    pub(super) fn command(&mut self, node: Node, trailing: &[Node], depth: usize) {
        let parts = children(node);
        self.check_gaps(node.byte_range(), &parts, true);

        let mut pieces = Vec::new();
        for part in parts {
            if REDIRECTS.contains(&part.kind()) {
                pieces.extend(words_after_target(part));
                self.visit(part, &[], depth + 1);
            } else {
                pieces.push(part);
            }
        }
        pieces.extend(trailing);

        let mut command = ShellCommand::default();
        // The grammar cuts some words in two.
        for word in pieces.chunk_by(|first, second| first.end_byte() == second.start_byte()) {
            self.add_word(&mut command, word, depth);
        }
        if evaluates_its_arguments(&command.words) || node.kind() != "command" {
            self.complicate("an assignment");
        }
        if has_overreaching_option(&command.words) {
            self.complicate("an option that writes a file or runs a program");
        }
        if command.words.first().is_none_or(|program| KEYWORDS.contains(&program.as_str())) {
            self.give_up();
        }
        let end = pieces.last().map_or(0, Node::end_byte).max(node.end_byte());
        self.line.commands.push(Command { parsed: command, source: self.text(node.start_byte()..end).into() });
    }

    fn add_word(&mut self, command: &mut ShellCommand, pieces: &[Node], depth: usize) {
        let range = pieces[0].start_byte()..pieces[pieces.len() - 1].end_byte();
        let mut expansions = Vec::new();
        for piece in pieces {
            self.find_expansions(*piece, &mut expansions, depth + 1);
        }
        let Some(word) = unquote(self.source, range.clone(), &expansions) else {
            command.words.push(UNKNOWN_TEXT.into());
            return self.give_up();
        };

        let written = self.text(range.clone());
        // bash takes `2` or `{name}` just before `>` for a file descriptor.
        if self.text(range.end..self.source.len()).starts_with(['<', '>']) && may_be_descriptor(written) {
            self.give_up();
        }
        if command.words.is_empty() && is_assignment(written) {
            command.assignments.push(word.text);
        } else if word.has_braces || (command.words.is_empty() && word.is_glob) {
            self.complicate("an expansion");
            let known = word.text.split(['{', '*', '?', '[']).next().unwrap_or_default();
            command.words.push(format!("{known}{UNKNOWN_TEXT}"));
        } else {
            command.words.push(word.text);
        }
    }

    pub(super) fn find_expansions(&mut self, node: Node, found: &mut Vec<Range<usize>>, depth: usize) {
        if depth > MAX_DEPTH {
            self.give_up();
        } else if EXPANSIONS.contains(&node.kind()) || node.kind() == "array" {
            self.complicate("a substitution");
            // In a string, the grammar counts the blanks before it as its own.
            let text = self.text(node.byte_range()).trim_ascii_start();
            found.push(node.end_byte() - text.len()..node.end_byte());
            // bash ends these at the next backtick, and nests them by escaping. The grammar does neither.
            if text.starts_with('`') && (text.contains('\\') || text.matches('`').count() != 2) {
                self.give_up();
            }
            self.visit(node, &[], depth);
        } else {
            for part in children(node) {
                self.find_expansions(part, found, depth + 1);
            }
        }
    }
}

fn may_be_descriptor(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit()) || word.starts_with('{')
}
