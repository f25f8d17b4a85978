//! The usual ways in which one command runs another, so that `deny` holds for `sudo /bin/rm` and `sh -c 'rm x'` too.
//! What a script or an interpreter does cannot be seen from here.

use clotho_shared::rules::{CommandPattern, Match, ShellCommand, UNKNOWN_TEXT, is_assignment};

use super::{CommandLine, NOT_UNDERSTOOD};

/// Programs that run their arguments, after options of their own.
const WRAPPERS: [&str; 23] = [
    "builtin", "bunx", "busybox", "chroot", "command", "doas", "env", "exec", "flock", "ionice", "nice", "nohup",
    "npx", "parallel", "setsid", "stdbuf", "strace", "sudo", "taskset", "time", "timeout", "uvx", "xargs",
];
/// Subcommands that do the same, in a project's environment.
const RUNNERS: [(&str, &str); 6] =
    [("bundle", "exec"), ("npm", "exec"), ("pipenv", "run"), ("pnpm", "exec"), ("poetry", "run"), ("uv", "run")];
const SHELLS: [&str; 6] = ["bash", "dash", "ksh", "sh", "su", "zsh"];
const FIND_ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
/// How many words of a wrapper may come before the command, and how many options before a subcommand.
const MAX_SKIPPED: usize = 16;
/// For command lines in the arguments of others.
const MAX_NESTING: usize = 3;

pub(super) fn restricts(pattern: &CommandPattern, line: &CommandLine, nesting: usize) -> Match {
    let of_commands = line.commands.iter().map(|command| restricts_command(pattern, &command.parsed, nesting));
    of_commands.chain(line.uncertainty.map(Match::Unknown)).max().unwrap_or(Match::No)
}

fn restricts_command(pattern: &CommandPattern, command: &ShellCommand, nesting: usize) -> Match {
    let of_actions = find_actions(&command.words).map(|words| restricts_words(pattern, &[], words, nesting));
    of_actions.fold(restricts_words(pattern, &command.assignments, &command.words, nesting), Match::max)
}

fn restricts_words(pattern: &CommandPattern, assignments: &[String], words: &[String], nesting: usize) -> Match {
    let wrapped = wrapped_starts(words);
    let is_beyond_limit = wrapped.len() > MAX_SKIPPED;
    let mut strictest = if is_beyond_limit { Match::Unknown(NOT_UNDERSTOOD) } else { Match::No };

    for start in [0].into_iter().chain(wrapped.into_iter().take(MAX_SKIPPED)) {
        let words = &words[start..];
        for words in spellings(words) {
            let command = ShellCommand { assignments: assignments.into(), words };
            strictest = strictest.max(pattern.restricts(&command));
        }
        if let Some(script) = script_of(words) {
            return strictest.max(restricts_script(pattern, &script, nesting));
        }
    }
    strictest
}

fn restricts_script(pattern: &CommandPattern, script: &str, nesting: usize) -> Match {
    if script.contains(UNKNOWN_TEXT) || nesting == MAX_NESTING {
        return Match::Unknown("it gives a shell commands that cannot be seen; write them out");
    }
    restricts(pattern, &CommandLine::parse(script), nesting + 1)
}

/// The commands after `-exec` and its kin.
fn find_actions(words: &[String]) -> impl Iterator<Item = &[String]> {
    let actions = words.split(|word| FIND_ACTIONS.contains(&word.as_str())).skip(1);
    actions.filter_map(|action| action.split(|word| word == ";").next())
}

/// Where the command that this one runs may start. Which options take a value is not known, so any word may.
fn wrapped_starts(words: &[String]) -> Vec<usize> {
    let mut starts = Vec::new();
    let Some(mut position) = wrapper_length(words) else { return starts };
    while let Some(word) = words.get(position) {
        let is_setting = word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || is_assignment(word);
        if is_setting {
            position += 1;
            continue;
        }
        starts.push(position);

        // The first word that is no option's value is the command, unless it is `flock`'s file or `chroot`'s folder.
        let previous = words[position - 1].as_str();
        let may_be_value = (previous.starts_with('-') && previous != "-m") || matches!(previous, "flock" | "chroot");
        match wrapper_length(&words[position..]) {
            Some(length) => position += length,
            None if may_be_value => position += 1,
            None => break,
        }
    }
    starts
}

/// How many words name a program that runs its arguments, if the command starts with one.
fn wrapper_length(words: &[String]) -> Option<usize> {
    match program_of(words) {
        "command" if words.get(1).is_some_and(|option| option.eq_ignore_ascii_case("-v")) => None,
        program if WRAPPERS.contains(&program) => Some(1),
        _ => runner_length(words),
    }
}

pub(super) fn runner_length(words: &[String]) -> Option<usize> {
    let (program, second) = (program_of(words), words.get(1)?.as_str());
    let runs_module = program.starts_with("python") && second == "-m";
    (runs_module || RUNNERS.contains(&(program, second))).then_some(2)
}

/// A command with and without its program's folder, and without its first options, as `git -C dir push` has them.
fn spellings(words: &[String]) -> Vec<Vec<String>> {
    let Some((program, arguments)) = words.split_first() else { return Vec::new() };
    let name = program_of(words).to_owned();
    let with_name = |arguments: &[String]| [std::slice::from_ref(&name), arguments].concat();

    let mut spellings = vec![with_name(arguments)];
    // macOS finds a program in any letter case.
    if name.contains(char::is_uppercase) {
        spellings.push([&[name.to_lowercase()], arguments].concat());
    }
    if *program != name && !program.contains(UNKNOWN_TEXT) {
        spellings.push(words.into());
    }
    for skipped in 1..arguments.len().min(MAX_SKIPPED) {
        let is_option_or_value = arguments[skipped.saturating_sub(2)..skipped].iter().any(|word| word.starts_with('-'));
        if !is_option_or_value {
            break;
        }
        if !arguments[skipped].starts_with(UNKNOWN_TEXT) {
            spellings.push(with_name(&arguments[skipped..]));
        }
    }
    spellings
}

/// The command line that a command is given to run. It is unknown text for a shell that reads its input.
fn script_of(words: &[String]) -> Option<String> {
    let program = program_of(words);
    let arguments = words.get(1..)?;
    let operands = || arguments.iter().map(String::as_str).skip_while(|word| is_option(word));

    match program {
        "eval" => Some(operands().collect::<Vec<_>>().join(" ")),
        "watch" => Some(operands().skip_while(|word| word.parse::<f64>().is_ok()).collect::<Vec<_>>().join(" ")),
        "trap" => operands().next().map(Into::into),
        _ if SHELLS.contains(&program) => script_of_shell(arguments),
        _ => None,
    }
}

fn script_of_shell(arguments: &[String]) -> Option<String> {
    let has_flag = |word: &str, flag| is_option(word) && !word.starts_with("--") && word.contains(flag);
    if let Some(flag) = arguments.iter().position(|word| has_flag(word, 'c')) {
        return arguments[flag..].iter().find(|word| !is_option(word)).cloned();
    }

    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        match word {
            "/dev/stdin" => break,
            _ if has_flag(word, 's') => break,
            // The next word is the option's name, as in `-euo pipefail`.
            _ if has_flag(word, 'o') || has_flag(word, 'O') => _ = words.next(),
            // A script's file.
            _ if word == "--version" || !is_option(word) => return None,
            _ => {}
        }
    }
    Some(UNKNOWN_TEXT.into())
}

fn is_option(word: &str) -> bool {
    word.starts_with(['-', '+'])
}

pub(super) fn program_of(words: &[String]) -> &str {
    words.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default()
}
