//! A pattern for one shell command, such as `git status*`.

use super::{Match, wildcard};

/// Stands in a word for text that is known only when the command runs, such as a variable's value.
pub const UNKNOWN_TEXT: char = '\u{1}';
/// No word can hold this, so `"git status"` is not taken for two words.
const WORD_BREAK: &str = "\0";

/// One simple command, with its quotes removed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ShellCommand {
    /// Each `NAME=value` before the program.
    pub assignments: Vec<String>,
    /// The program and its arguments.
    pub words: Vec<String>,
}

#[derive(Debug)]
pub struct CommandPattern(ShellCommand);

impl CommandPattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        // Claude Code writes a prefix as `npm test:*`.
        let text = text.strip_suffix(":*").map_or_else(|| text.into(), |prefix| format!("{prefix}*"));
        let mut words = shlex::split(&text).ok_or("a quote in its command is not closed")?;
        if has_operator(&text) {
            return Err(
                "a pattern matches one command, with no `|`, `&`, `;`, `<` or `>`; write a rule for each".into()
            );
        }
        if words.is_empty() {
            return Err("it names no command".into());
        }
        let assignments = words.iter().take_while(|word| is_assignment(word)).count().min(words.len() - 1);
        Ok(Self(ShellCommand { assignments: words.drain(..assignments).collect(), words }))
    }

    pub fn allows(&self, command: &ShellCommand) -> bool {
        let Self(pattern) = self;
        let (Some(expected), Some(program)) = (pattern.words.first(), command.words.first()) else { return false };

        // Otherwise `ls*` would allow `ls=1 rm`, and any pattern `PATH=. ls`.
        let has_same_assignments = pattern.assignments.len() == command.assignments.len()
            && std::iter::zip(&pattern.assignments, &command.assignments)
                .all(|(pattern, assignment)| wildcard::matches(pattern, '*', assignment));
        // Otherwise it would allow `ls/../../bin/rm`.
        let is_in_same_folder = expected == "*" || expected.matches('/').count() == program.matches('/').count();

        let text = command.words.join(WORD_BREAK);
        has_same_assignments
            && is_in_same_folder
            && self.forms(WORD_BREAK).any(|pattern| wildcard::matches(&pattern, '*', &text))
    }

    pub fn restricts(&self, command: &ShellCommand) -> Match {
        let Self(pattern) = self;
        let has_assignment =
            |pattern: &String| command.assignments.iter().any(|text| wildcard::overlaps(pattern, text, UNKNOWN_TEXT));
        if !pattern.assignments.iter().all(has_assignment) {
            return Match::No;
        }

        let text = command.words.join(" ");
        // A variable may be empty.
        let shortest = text.trim_end_matches([' ', UNKNOWN_TEXT]);
        let against = |pattern: String| {
            if wildcard::matches(&pattern, '*', &text) {
                Match::Yes
            } else if wildcard::overlaps(&pattern, &text, UNKNOWN_TEXT) || wildcard::matches(&pattern, '*', shortest) {
                Match::Unknown("a part of the command is known only when it runs")
            } else {
                Match::No
            }
        };
        self.forms(" ").map(against).max().unwrap_or(Match::No)
    }

    /// `ls *` also matches `ls` alone.
    fn forms(&self, separator: &str) -> impl Iterator<Item = String> {
        let words = &self.0.words;
        let without_arguments = words.split_last().filter(|(last, _)| *last == "*").map(|(_, rest)| rest);
        [words.as_slice()].into_iter().chain(without_arguments).map(|words| words.join(separator))
    }
}

/// Whether a shell takes a word that is written so, before a program, as setting a variable.
pub fn is_assignment(word: &str) -> bool {
    let Some((name, _)) = word.split_once('=') else { return false };
    let name = name.strip_suffix('+').unwrap_or(name);
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn has_operator(pattern: &str) -> bool {
    // An operator is outside quotes if the text before it is complete.
    let mut operators = pattern.match_indices(['|', '&', ';', '<', '>', '\n']);
    operators.any(|(position, _)| shlex::split(&pattern[..position]).is_some())
}
