//! The pattern to offer a user who approves a command: one that covers the same job with other arguments.

use clotho_shared::rules::ShellCommand;

/// These only print, or run the project's tests and checks, whatever their arguments are.
const ANY_ARGUMENTS: [&str; 14] =
    ["cd", "echo", "eslint", "jest", "ls", "mypy", "pwd", "pytest", "sleep", "tsc", "true", "vitest", "wc", "which"];
/// These take a subcommand, which says what they do.
const ONE_SUBCOMMAND: [&str; 22] = [
    "bun",
    "bundle",
    "cargo",
    "deno",
    "docker",
    "dotnet",
    "git",
    "go",
    "gradle",
    "just",
    "kubectl",
    "make",
    "mvn",
    "npm",
    "npx",
    "pip",
    "pnpm",
    "poetry",
    "ruff",
    "terraform",
    "uv",
    "yarn",
];
/// The word after these names the job.
const TWO_SUBCOMMANDS: [&str; 12] = [
    "bun run",
    "deno task",
    "docker compose",
    "gh",
    "git remote",
    "git stash",
    "go mod",
    "npm run",
    "pnpm run",
    "uv pip",
    "uv tool",
    "yarn run",
];
/// These run whatever follows them.
const RUNNERS: [&str; 4] = ["bundle exec", "pnpm exec", "poetry run", "uv run"];
/// With other arguments these could run anything, or destroy work.
const NEVER_WIDENED: [&str; 14] =
    ["api", "clean", "config", "delete", "destroy", "dlx", "eval", "exec", "push", "reset", "rm", "rmi", "run", "x"];

/// Any other command gets a pattern for itself alone: `rm build*` would cover `rm build /`.
pub(crate) fn narrow_pattern(command: &ShellCommand) -> Option<String> {
    let words: Vec<_> = command.words.iter().map(String::as_str).collect();
    let length = prefix_length(&words);
    let kept = command.assignments.iter().chain(&command.words[..length.unwrap_or(words.len())]);

    let mut quoted = Vec::new();
    for word in kept {
        // A pattern cannot say whether these were in quotes.
        if word.contains(|c: char| c.is_control() || "*?[{~".contains(c)) {
            return None;
        }
        let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "%+,-./:=@_".contains(c));
        quoted.push(if is_plain { word.into() } else { shlex::try_quote(word).ok()? });
    }
    let ending = match length {
        // `ls*` would cover `lsof`.
        Some(1) => " *",
        Some(_) => "*",
        None => "",
    };
    Some(quoted.join(" ") + ending)
}

fn prefix_length(words: &[&str]) -> Option<usize> {
    let starts_with = |known: &&str| known.split(' ').eq(words.iter().copied().take(known.split(' ').count()));
    let is_job = |position: usize| {
        let word = words.get(position);
        word.is_some_and(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()) && !NEVER_WIDENED.contains(word))
    };
    let program = words.first()?.rsplit('/').next()?;

    if RUNNERS.iter().any(starts_with) {
        return prefix_length(&words[2..]).map(|length| length + 2);
    }
    let length = match words {
        _ if ANY_ARGUMENTS.contains(&program) => return Some(1),
        [_, "-m", "pip", ..] if program.starts_with("python") => 4,
        [_, "-m", ..] if program.starts_with("python") => 3,
        _ if TWO_SUBCOMMANDS.iter().any(starts_with) => 3,
        _ if ONE_SUBCOMMAND.contains(&program) => 2,
        _ => return None,
    };
    is_job(length - 1).then_some(length)
}
