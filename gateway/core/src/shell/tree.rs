//! From tree-sitter's syntax tree to a [`CommandLine`]: what stands around and between its commands.

use std::ops::Range;

use tree_sitter::Node;

use super::redirect::{REDIRECTS, words_after_target};
use super::{CommandLine, NOT_UNDERSTOOD, grammar};

pub(super) const MAX_DEPTH: usize = 100;

/// What may stand around and between the commands of a plain line.
const STRUCTURE: [&str; 6] = ["program", "list", "pipeline", "subshell", "negated_command", "redirected_statement"];
const OPERATORS: [&str; 10] = ["&&", "||", "|", "|&", ";", "&", "!", "(", ")", "comment"];

pub(super) fn read(source: &str) -> CommandLine {
    let mut reader = Reader { source, line: CommandLine::default() };
    match grammar::parse(source) {
        Some(tree) => {
            let root = tree.root_node();
            reader.check_gaps(0..source.len(), &children(root), false);
            reader.visit(root, &[], 0);
        }
        None => reader.give_up(),
    }
    reader.line
}

pub(super) struct Reader<'a> {
    pub(super) source: &'a str,
    pub(super) line: CommandLine,
}

impl<'a> Reader<'a> {
    /// `trailing` are the words after a redirection. The grammar gives them to it, and bash to the command before it.
    pub(super) fn visit(&mut self, node: Node, trailing: &[Node], depth: usize) {
        if depth > MAX_DEPTH {
            return self.give_up();
        }
        if node.has_error() {
            self.give_up();
        }

        let parts = children(node);
        match node.kind() {
            "command" | "declaration_command" | "unset_command" => return self.command(node, trailing, depth),
            "file_redirect" => return self.redirect(node, depth),
            "heredoc_redirect" => return self.here_document(node, depth),
            "comment" => return self.check_comment(node),
            "herestring_redirect" => {
                self.complicate("a redirection");
                self.check_gaps(node.byte_range(), &parts, true);
            }
            "variable_assignment" | "variable_assignments" => {
                self.complicate("an assignment");
                self.check_gaps(node.byte_range(), &parts, true);
            }
            kind if STRUCTURE.contains(&kind) => self.check_gaps(node.byte_range(), &parts, false),
            kind if OPERATORS.contains(&kind) => {}
            _ => self.complicate("more than simple commands"),
        }
        if parts.is_empty() && node.is_named() {
            self.check_for_missed_substitution(node);
        }

        let after_redirects: Vec<_> = parts.iter().flat_map(|part| words_after_target(*part)).collect();
        let trailing = [&after_redirects, trailing].concat();
        let last = parts.iter().rposition(|part| !REDIRECTS.contains(&part.kind()));
        if last.is_none() && !trailing.is_empty() {
            self.give_up();
        }
        for (position, part) in parts.iter().enumerate() {
            self.visit(*part, if Some(position) == last { &trailing } else { &[] }, depth + 1);
        }
    }

    /// What is in no part of a node must be blank. A line break ends a command.
    pub(super) fn check_gaps(&mut self, whole: Range<usize>, parts: &[Node], is_one_command: bool) {
        let starts = [whole.start].into_iter().chain(parts.iter().map(Node::end_byte));
        let ends = parts.iter().map(Node::start_byte).chain([whole.end]);
        let is_blank = |(start, end): (usize, usize)| {
            let Some(gap) = self.source.get(start..end) else { return false };
            let joined = gap.replace("\\\n", "");
            // With no blank beside it, a continuation joins two words.
            let joins_words = joined.is_empty() && !gap.is_empty();
            let is_space = |c| c == ' ' || c == '\t' || (c == '\n' && !is_one_command);
            !joins_words && joined.chars().all(is_space)
        };
        if !starts.zip(ends).all(is_blank) {
            self.give_up();
        }
    }

    fn check_comment(&mut self, node: Node) {
        let before = self.text(0..node.start_byte());
        let starts_word = before.is_empty() || before.ends_with([' ', '\t', '\n', ';']);
        if !starts_word || before.ends_with("\\\n") || self.text(node.byte_range()).contains('\n') {
            self.give_up();
        }
    }

    fn check_for_missed_substitution(&mut self, leaf: Node) {
        let is_literal = matches!(leaf.kind(), "raw_string" | "ansi_c_string");
        if !is_literal && substitutions_in(self.text(leaf.byte_range())) > 0 {
            self.give_up();
        }
    }

    pub(super) fn text(&self, range: Range<usize>) -> &'a str {
        self.source.get(range).unwrap_or_default()
    }

    pub(super) fn complicate(&mut self, what: &'static str) {
        self.line.complication.get_or_insert(what);
    }

    pub(super) fn give_up(&mut self) {
        self.line.complication = Some("syntax that cannot be parsed");
        self.line.uncertainty = Some(NOT_UNDERSTOOD);
    }
}

pub(super) fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

pub(super) fn substitutions_in(text: &str) -> usize {
    let unescaped = text.replace("\\\\", "").replace("\\`", "").replace("\\$", "");
    unescaped.matches("$(").count() + unescaped.matches('`').count()
}
