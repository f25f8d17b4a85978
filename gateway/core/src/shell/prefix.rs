//! The pattern to offer a user who approves a command: one that covers the same job with other arguments.

use clotho_shared::rules::ShellCommand;

use super::indirect::{program_of, runner_length};

/// In a subcommand, this stands for the name of one of the project's scripts.
const SCRIPT: &str = "SCRIPT";

/// These only print, or run the project's tests and checks.
const PROGRAMS: [&str; 15] = [
    "cd", "echo", "eslint", "jest", "ls", "mypy", "pwd", "pytest", "sleep", "true", "tsc", "unittest", "vitest", "wc",
    "which",
];
/// These do the same, or only add to a repository's history. `make` is left out, since more words are more targets.
const SUBCOMMANDS: [(&str, &[&str]); 14] = [
    ("bun", &["test"]),
    ("cargo", &["bench", "build", "check", "clippy", "doc", "fmt", "nextest run", "test", "tree"]),
    ("deno", &["check", "lint", "task SCRIPT"]),
    ("docker", &["compose logs", "compose ps", "images", "logs", "ps"]),
    ("dotnet", &["build", "test"]),
    ("gh", &["issue list", "issue view", "pr checks", "pr diff", "pr list", "pr view", "run list", "run view"]),
    ("git", &["add", "blame", "commit", "diff", "log", "ls-files", "rev-parse", "show", "stash list", "status"]),
    ("go", &["build", "fmt", "test", "vet"]),
    ("kubectl", &["describe", "logs"]),
    ("npm", &["ls", "run SCRIPT", "test"]),
    ("pip", &["freeze", "list", "show"]),
    ("pnpm", &["build", "lint", "run SCRIPT", "test"]),
    ("ruff", &["check", "format"]),
    ("yarn", &["build", "lint", "test"]),
];

/// Any other command gets a pattern for itself alone: `rm build*` would cover `rm build /`.
pub(crate) fn narrow_pattern(command: &ShellCommand) -> Option<String> {
    let length = job_length(&command.words);
    let kept = &command.words[..length.unwrap_or(command.words.len())];
    let quoted: Vec<_> = command.assignments.iter().chain(kept).map(|word| quote(word)).collect::<Option<_>>()?;

    let ending = match kept {
        _ if length.is_none() => "",
        [.., option, module] if option == "-m" && module == "pytest" => "*",
        // `git diff*` would cover `git difftool`.
        _ => " *",
    };
    Some(quoted.join(" ") + ending)
}

/// How many words name the job, if it is a known one.
fn job_length(words: &[String]) -> Option<usize> {
    let mut start = 0;
    while let Some(length) = runner_length(&words[start..]) {
        start += length;
    }
    let program = program_of(&words[start..]);
    if PROGRAMS.contains(&program) {
        return Some(start + 1);
    }

    let (_, subcommands) = SUBCOMMANDS.iter().find(|(known, _)| *known == program)?;
    let arguments = &words[start + 1..];
    let length = subcommands.iter().find_map(|subcommand| length_if_first(subcommand, arguments))?;
    Some(start + 1 + length)
}

fn length_if_first(subcommand: &str, arguments: &[String]) -> Option<usize> {
    let length = subcommand.split(' ').count();
    let is_match = |(expected, word): (&str, &String)| match expected {
        SCRIPT => word.starts_with(char::is_alphabetic),
        _ => expected == word,
    };
    subcommand.split(' ').zip(arguments.get(..length)?).all(is_match).then_some(length)
}

fn quote(word: &str) -> Option<String> {
    // A pattern cannot say whether these were in quotes.
    if word.contains(|c: char| c.is_control() || "*?[{~".contains(c)) {
        return None;
    }
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "%+,-./:=@_".contains(c));
    Some(if is_plain { word.into() } else { shlex::try_quote(word).ok()?.into() })
}
