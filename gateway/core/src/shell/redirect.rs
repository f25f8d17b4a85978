//! Reading redirections and here-documents.

use tree_sitter::Node;

use super::tree::{Reader, children, substitutions_in};

pub(super) const REDIRECTS: [&str; 3] = ["file_redirect", "heredoc_redirect", "herestring_redirect"];

impl Reader<'_> {
    pub(super) fn redirect(&mut self, node: Node, depth: usize) {
        let parts = children(node);
        self.check_gaps(node.byte_range(), &parts, true);

        let target = node.child_by_field_name("destination");
        let end = target.unwrap_or(node).end_byte();
        let next = self.text(end..self.source.len()).chars().next();
        let is_whole_word = next.is_none_or(|c| " \t\n;&|)".contains(c));
        if !is_whole_word || !joins_or_discards(self.text(node.start_byte()..end)) {
            self.complicate("a redirection");
        }
        if let Some(target) = target {
            self.find_expansions(target, &mut Vec::new(), depth + 1);
        }
    }

    pub(super) fn here_document(&mut self, node: Node, depth: usize) {
        self.complicate("a redirection");
        let parts = children(node);
        let delimiter = parts.iter().find(|part| part.kind() == "heredoc_start");
        let is_quoted = delimiter.is_some_and(|start| self.text(start.byte_range()).contains(['\'', '"', '\\']));

        for part in parts {
            if part.kind() == "heredoc_body" {
                if is_quoted {
                    continue;
                }
                // The grammar finds no backticks here, and misses some other substitutions.
                let found = children(part).iter().filter(|inner| inner.kind() == "command_substitution").count();
                if substitutions_in(self.text(part.byte_range())) > found {
                    self.give_up();
                }
            }
            self.visit(part, &[], depth + 1);
        }
    }
}

pub(super) fn words_after_target(redirect: Node) -> Vec<Node> {
    match redirect.kind() {
        "file_redirect" => redirect.children_by_field_name("destination", &mut redirect.walk()).skip(1).collect(),
        "heredoc_redirect" => redirect.children_by_field_name("argument", &mut redirect.walk()).collect(),
        _ => Vec::new(),
    }
}

/// Such a redirection writes no file.
fn joins_or_discards(redirection: &str) -> bool {
    let without_descriptor = redirection.trim_start_matches(['0', '1', '2']);
    match without_descriptor.strip_suffix("/dev/null") {
        Some(operator) => matches!(operator.trim_end_matches(' '), ">" | ">>" | "<") || redirection.starts_with("&>"),
        None => matches!(without_descriptor, ">&1" | ">&2"),
    }
}
