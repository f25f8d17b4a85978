//! The usual ways in which one command runs another, so that `deny` holds for `sudo /bin/rm` and `sh -c 'rm x'` too.
//! What a script or an interpreter does cannot be seen from here.

use clotho_shared::rules::{CommandPattern, Match, ShellCommand, UNKNOWN_TEXT, is_assignment};

use super::{CommandLine, NOT_UNDERSTOOD};

/// Programs that run their arguments, after options of their own.
const WRAPPERS: [&str; 21] = [
    "builtin", "busybox", "chroot", "command", "doas", "env", "exec", "flock", "ionice", "nice", "nohup", "npx",
    "parallel", "setsid", "stdbuf", "strace", "sudo", "taskset", "time", "timeout", "xargs",
];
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
    let wrapped = wrapped_starts(&command.words);
    let is_beyond_limit = wrapped.len() > MAX_SKIPPED;
    let mut strictest = if is_beyond_limit { Match::Unknown(NOT_UNDERSTOOD) } else { Match::No };

    for start in [0].into_iter().chain(wrapped.into_iter().take(MAX_SKIPPED)) {
        let words = &command.words[start..];
        for words in spellings(words) {
            strictest =
                strictest.max(pattern.restricts(&ShellCommand { assignments: command.assignments.clone(), words }));
        }
        if let Some(script) = script_of(words) {
            return strictest.max(restricts_script(pattern, &script, nesting));
        }
    }
    strictest
}

fn restricts_script(pattern: &CommandPattern, script: &str, nesting: usize) -> Match {
    if script.contains(UNKNOWN_TEXT) || nesting == MAX_NESTING {
        return Match::Unknown("it runs commands that are known only then");
    }
    restricts(pattern, &CommandLine::parse(script), nesting + 1)
}

/// Where the command that this one runs may start. Which options take a value is not known, so any word may.
fn wrapped_starts(words: &[String]) -> Vec<usize> {
    let program = program_of(words);
    let mut starts = Vec::new();
    let mut is_before_command = WRAPPERS.contains(&program) || SHELLS.contains(&program);
    for start in 1..words.len() {
        let (previous, word) = (&words[start - 1], &words[start]);
        let is_after_action = FIND_ACTIONS.contains(&previous.as_str());
        if !is_before_command && !is_after_action {
            continue;
        }
        let is_setting = word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || is_assignment(word);
        if !is_setting {
            starts.push(start);
        }
        // The first word that is no option's value is the command, unless it is `flock`'s file or `chroot`'s folder.
        let may_be_value =
            !is_after_action && (previous.starts_with('-') || previous == "flock" || previous == "chroot");
        is_before_command = is_setting || may_be_value || WRAPPERS.contains(&program_of(&words[start..]));
    }
    starts
}

/// A command with and without its program's folder, and without its first options, as `git -C dir push` has them.
fn spellings(words: &[String]) -> Vec<Vec<String>> {
    let Some((program, arguments)) = words.split_first() else { return Vec::new() };
    let name = program_of(words).to_owned();
    let with_name = |arguments: &[String]| [std::slice::from_ref(&name), arguments].concat();

    let mut spellings = vec![with_name(arguments)];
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
    let is_option = |word: &&String| word.starts_with(['-', '+']);
    let operands = || arguments.iter().skip_while(is_option).map(String::as_str);

    match program {
        "eval" => Some(operands().collect::<Vec<_>>().join(" ")),
        "watch" => Some(operands().skip_while(|word| word.parse::<f64>().is_ok()).collect::<Vec<_>>().join(" ")),
        "trap" => operands().next().map(Into::into),
        _ if SHELLS.contains(&program) => {
            let is_flag = |word: &String, flag| word.starts_with('-') && !word.starts_with("--") && word.contains(flag);
            match arguments.iter().position(|word| is_flag(word, 'c')) {
                Some(flag) => arguments[flag..].iter().find(|word| !is_option(word)).cloned(),
                None if arguments.iter().any(|word| word == "--version") => None,
                None if operands().next().is_none() || arguments.first().is_some_and(|word| is_flag(word, 's')) => {
                    Some(UNKNOWN_TEXT.into())
                }
                None => None,
            }
        }
        _ => None,
    }
}

fn program_of(words: &[String]) -> &str {
    words.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default()
}
