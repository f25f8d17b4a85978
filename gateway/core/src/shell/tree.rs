//! From tree-sitter's syntax tree to a [`CommandLine`].

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use clotho_shared::rules::{ShellCommand, UNKNOWN_TEXT, is_assignment};
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::word::unquote;
use super::{Command, CommandLine, NOT_UNDERSTOOD};

/// Linux passes no longer argument to `bash -c`.
const MAX_BYTES: usize = 128 << 10;
const MAX_DEPTH: usize = 100;
const PARSE_TIMEOUT: Duration = Duration::from_secs(1);

/// What may stand around and between the commands of a plain line.
const STRUCTURE: [&str; 6] = ["program", "list", "pipeline", "subshell", "negated_command", "redirected_statement"];
const OPERATORS: [&str; 10] = ["&&", "||", "|", "|&", ";", "&", "!", "(", ")", "comment"];
const EXPANSIONS: [&str; 7] = [
    "ansi_c_string",
    "arithmetic_expansion",
    "command_substitution",
    "expansion",
    "process_substitution",
    "simple_expansion",
    "translated_string",
];
const REDIRECTS: [&str; 3] = ["file_redirect", "heredoc_redirect", "herestring_redirect"];
/// The grammar takes these for programs in some places where bash does not.
const KEYWORDS: [&str; 21] = [
    "!", "[[", "]]", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in",
    "select", "then", "until", "while", "{", "}",
];

pub(super) fn read(source: &str) -> CommandLine {
    let mut reader = Reader { source, line: CommandLine::default() };
    match parse(source) {
        Some(tree) => {
            let root = tree.root_node();
            reader.check_gaps(0..source.len(), &children(root), false);
            reader.visit(root, &[], 0);
        }
        None => reader.give_up(),
    }
    reader.line
}

fn parse(source: &str) -> Option<Tree> {
    if source.len() > MAX_BYTES || source.contains(['\0', UNKNOWN_TEXT]) {
        return None;
    }
    // To bash these are all parts of words. The grammar takes some for spaces, and its scanner reads outside a table
    // for a large code point.
    let is_ordinary = |byte: u8| byte.is_ascii_graphic() || matches!(byte, b' ' | b'\t' | b'\n');
    // It also loses the `-` of `python - <<END`.
    let without_dash = source.replace(" - <<", " . <<");
    let ascii: Vec<_> = without_dash.bytes().map(|byte| if is_ordinary(byte) { byte } else { b'.' }).collect();

    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let began = Instant::now();
    let mut stop_if_slow = |_: &ParseState| {
        if began.elapsed() > PARSE_TIMEOUT { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut stop_if_slow);
    parser.parse_with_options(&mut |offset, _| ascii.get(offset..).unwrap_or_default(), None, Some(options))
}

struct Reader<'a> {
    source: &'a str,
    line: CommandLine,
}

impl<'a> Reader<'a> {
    /// `trailing` are the words after a redirection. The grammar gives them to it, and bash to the command before it.
    fn visit(&mut self, node: Node, trailing: &[Node], depth: usize) {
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
            "herestring_redirect" => self.complicate("a redirection"),
            "variable_assignment" | "variable_assignments" => self.complicate("an assignment"),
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

    fn command(&mut self, node: Node, trailing: &[Node], depth: usize) {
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

    fn find_expansions(&mut self, node: Node, found: &mut Vec<Range<usize>>, depth: usize) {
        if depth > MAX_DEPTH {
            self.give_up();
        } else if EXPANSIONS.contains(&node.kind()) || node.kind() == "array" {
            self.complicate("a substitution");
            // In a string, the grammar counts the blanks before it as its own.
            let text = self.text(node.byte_range());
            found.push(node.end_byte() - text.trim_ascii_start().len()..node.end_byte());
            // bash ends these at the next backtick, and nests them by escaping. The grammar does neither.
            if text.trim_ascii_start().starts_with('`') && (text.contains('\\') || text.matches('`').count() != 2) {
                self.give_up();
            }
            self.visit(node, &[], depth);
        } else {
            for part in children(node) {
                self.find_expansions(part, found, depth + 1);
            }
        }
    }

    /// Joining or discarding output writes no file.
    fn redirect(&mut self, node: Node, depth: usize) {
        let parts = children(node);
        self.check_gaps(node.byte_range(), &parts, true);

        let target = node.child_by_field_name("destination");
        let end = target.unwrap_or(node).end_byte();
        let written = self.text(node.start_byte()..end).trim_start_matches(['0', '1', '2']);
        let discards = written.strip_suffix("/dev/null").is_some_and(|operator| {
            matches!(operator.trim_end_matches(' '), ">" | ">>" | "<") || self.text(node.byte_range()).starts_with("&>")
        });
        let ends_word = self.text(end..self.source.len()).chars().next().is_none_or(|c| " \t\n;&|)".contains(c));
        if !ends_word || !(discards || matches!(written, ">&1" | ">&2")) {
            self.complicate("a redirection");
        }
        if let Some(target) = target {
            self.find_expansions(target, &mut Vec::new(), depth + 1);
        }
    }

    fn here_document(&mut self, node: Node, depth: usize) {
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

    /// What is in no part of a node must be blank. A line break ends a command.
    fn check_gaps(&mut self, whole: Range<usize>, parts: &[Node], is_one_command: bool) {
        let starts = [whole.start].into_iter().chain(parts.iter().map(Node::end_byte));
        let ends = parts.iter().map(Node::start_byte).chain([whole.end]);
        let is_blank = |(start, end): (usize, usize)| {
            let Some(gap) = self.source.get(start..end) else { return false };
            let joined = gap.replace("\\\n", "");
            // With no blank beside it, a continuation joins two words.
            (gap.is_empty() || !joined.is_empty())
                && joined.chars().all(|c| c == ' ' || c == '\t' || (c == '\n' && !is_one_command))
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

    fn text(&self, range: Range<usize>) -> &'a str {
        self.source.get(range).unwrap_or_default()
    }

    fn complicate(&mut self, what: &'static str) {
        self.line.complication.get_or_insert(what);
    }

    fn give_up(&mut self) {
        self.line.complication = Some("syntax that cannot be parsed");
        self.line.uncertainty = Some(NOT_UNDERSTOOD);
    }
}

fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

fn words_after_target(redirect: Node) -> Vec<Node> {
    match redirect.kind() {
        "file_redirect" => redirect.children_by_field_name("destination", &mut redirect.walk()).skip(1).collect(),
        "heredoc_redirect" => redirect.children_by_field_name("argument", &mut redirect.walk()).collect(),
        _ => Vec::new(),
    }
}

fn may_be_descriptor(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit()) || word.starts_with('{')
}

fn substitutions_in(text: &str) -> usize {
    let unescaped = text.replace("\\\\", "").replace("\\`", "").replace("\\$", "");
    unescaped.matches("$(").count() + unescaped.matches('`').count()
}

/// These take a variable's name, and run a substitution in its subscript however that was quoted.
fn evaluates_its_arguments(words: &[String]) -> bool {
    let Some((program, arguments)) = words.split_first() else { return false };
    match program.as_str() {
        "printf" => arguments.first().is_some_and(|first| first.starts_with("-v")),
        "test" | "[" | "wait" => arguments.iter().any(|argument| argument.contains('[')),
        "declare" | "getopts" | "let" | "local" | "mapfile" | "read" | "readarray" | "typeset" | "unset" => true,
        _ => false,
    }
}
