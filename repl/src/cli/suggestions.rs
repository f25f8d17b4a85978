//! Telling a mistyped command from a prompt, which costs money.

use std::ffi::OsString;
use std::path::Path;

use clap::error::ErrorKind;
use clap::{Command, CommandFactory};
use clotho_shared::Home;
use clotho_shared::config::Config;

use super::help::{new_path, shown_commands};
use super::parse::lenient_matches;
use super::{Cli, Slash, subcommands};

/// Commands whose names were once ordinary words in a prompt. With `-p`, or in a sentence, they still are.
pub(super) const NEWER_COMMANDS: [&str; 9] =
    ["bundle", "code", "jobs", "skills", "toolset", "ui", "uninstall", "usage", "write-manuals"];

/// Other programs' words for our commands. `mcp`'s own subcommands need no entry.
const SYNONYMS: [(&[&str], &str); 10] = [
    (&["server", "servers", "list", "ls"], "mcp"),
    (&["catalog", "marketplace"], "mcp search"),
    (&["init", "setup", "configure"], "mcp import"),
    (&["models"], "profile"),
    (&["history", "sessions"], "chats"),
    (&["resume"], "--continue"),
    (&["workflow", "workflows"], "flow"),
    (&["cron", "crontab"], "jobs"),
    (&["dashboard", "gui", "webui"], "ui"),
    (&["version"], "--version"),
];

/// Words that are in most sentences, and are nobody's name for a server or a tool.
const SMALL_WORDS: &str = "a about all an and are at for from how i in is it me my of on our please some that the \
                           them these this those to up us what which why with you your";

/// The words of JavaScript that another word can follow.
const KEYWORDS: &str = "async await class const do export for function import let new return throw typeof var void";

/// What to say instead of sending these words to a model, if they look like a command.
pub(super) fn for_prompt(prompt: &[String]) -> Option<String> {
    let words: Vec<_> = prompt.iter().map(|word| word.to_lowercase()).collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let [first, rest @ ..] = words.as_slice() else { return None };
    // The REPL answers a line with a slash, and never sends an unknown command to the model.
    if first.starts_with('/') || first.contains(' ') || is_sentence(prompt) {
        return None;
    }

    let hint = if let Some(typed) = repl_command(first, rest) {
        format!("/{typed} works only in the REPL; open that with `clotho`, or `clotho --chat ID`.")
    } else if matches!(words.as_slice(), ["config", ..] | ["settings"]) {
        let file = Home::locate().ok()?.config();
        format!("there is no command {first:?}; edit {}, which `clotho schema` describes.", file.display())
    } else {
        let command = meant(&shown_commands(), first, rest)?;
        if command == "code" && prompt.get(1).is_some_and(|next| is_no_script(next)) {
            return None;
        }
        format!("there is no command {first:?}; did you mean `clotho {command}`?")
    };
    Some(format!("{hint} To send it to the model, use -p"))
}

/// Puts a suggestion in the place of clap's complaint about the flags of a command that does not exist.
pub(super) fn for_rejected_line(error: clap::Error, words: &[OsString]) -> clap::Error {
    let suggestion = || {
        let matches = lenient_matches(Cli::command(), words)?;
        let prompt: Vec<String> = matches.get_many("prompt")?.cloned().collect();
        for_prompt(&prompt)
    };
    let is_about_a_flag = matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::DisplayHelp);
    match is_about_a_flag.then(suggestion).flatten() {
        Some(message) => clap::Error::raw(ErrorKind::InvalidSubcommand, message + "\n"),
        None => error,
    }
}

/// Whether what follows the first word reads as prose, and not as a subcommand, names and values.
pub(super) fn is_sentence(words: &[String]) -> bool {
    const MAX_NAMES: usize = 3;
    let rest = words.get(1..).unwrap_or_default();
    // A flag gets this far only after `--`, as in `add NAME -- npx -y PACKAGE`.
    if rest.iter().any(|word| word.starts_with('-') || word.contains('=')) {
        return false;
    }

    let is_small = |word: &String| SMALL_WORDS.split(' ').any(|small| word.eq_ignore_ascii_case(small));
    let plain_words = rest.iter().filter(|word| is_plain(word)).count();
    plain_words > MAX_NAMES || rest.iter().any(|word| is_small(word) || word.ends_with('?'))
}

/// Whether the argument after `code` is prose, as in `clotho code review`, and neither JavaScript nor a file.
pub(super) fn is_no_script(argument: &str) -> bool {
    let is_word = |word: &str| is_plain(word.trim_end_matches([',', ':', '.', '?', '!']));
    let is_prose = match argument.split_whitespace().take(2).collect::<Vec<_>>()[..] {
        [only] => is_word(only) && !["return", "await"].contains(&only),
        [first, second] => {
            is_plain(first)
                && !KEYWORDS.split(' ').any(|word| word == first)
                && second.starts_with(char::is_alphanumeric)
        }
        _ => false,
    };
    is_prose && !Path::new(argument).is_file()
}

fn is_plain(word: &str) -> bool {
    word.chars().all(char::is_alphabetic)
}

/// The name of the command, if the line is one that only the REPL has.
fn repl_command(first: &str, rest: &[&str]) -> Option<String> {
    // `chat list` and `model list` are about `chats` and `profile`.
    if matches!(rest, ["list" | "ls" | "show" | "search" | "delete" | "add", ..]) {
        return None;
    }

    let line = [&[first], rest].concat();
    let Ok(command) = <Slash as clap::Parser>::try_parse_from(&line) else { return None };
    let name = if line == ["chat", "new"] { "chat new" } else { first };
    (!matches!(command, Slash::Command(_))).then(|| name.into())
}

/// The command that these words are most like. Its arguments are left out, since one may be a secret.
fn meant(root: &Command, first: &str, rest: &[&str]) -> Option<String> {
    if first.find("__").is_some_and(|index| index > 0)
        || (first.contains('.') && rest.iter().any(|word| word.contains('=')))
    {
        return Some(format!("call {first}"));
    }

    match (first, rest) {
        // A verb before its noun, as in `list tools` and `add server`.
        ("list" | "ls" | "show" | "add" | "remove", [noun, ..]) if let Some(path) = path_of(root, noun, &[first]) => {
            Some(path)
        }
        ("list" | "ls", [_, ..]) => None,
        ("run" | "workflow", [file, ..]) if file.ends_with(".yaml") || file.ends_with(".yml") => Some("flow".into()),
        ("run", [tool, ..]) => tool.contains("__").then(|| "call".into()),
        ("model", _) => path_of(root, "profile", rest),
        _ => path_of(root, first, rest).or_else(|| in_mcp(root, first, rest)).or_else(|| renamed(first, rest)),
    }
}

/// A subcommand of `mcp` that was typed without it. Most are everyday verbs, so the words after it decide.
fn in_mcp(root: &Command, first: &str, rest: &[&str]) -> Option<String> {
    let name = subcommands::find(root.find_subcommand("mcp")?, first)?.get_name();
    let is_command = match (name, rest) {
        (_, []) => true,
        ("search" | "install" | "add" | "add-json" | "import" | "auth" | "logout" | "connect" | "disconnect", _) => {
            rest.len() == 1 || !rest.iter().all(|word| is_plain(word))
        }
        (_, [server, ..]) => is_users_server(server),
    };
    is_command.then(|| format!("mcp {name}"))
}

fn is_users_server(name: &str) -> bool {
    let config = Home::locate().ok().and_then(|home| Config::load(&home.config()).ok());
    config.is_some_and(|config| config.servers.iter().any(|server| server.name.eq_ignore_ascii_case(name)))
}

/// The command whose old name this lone word is a typo of.
fn renamed(first: &str, rest: &[&str]) -> Option<String> {
    let path = new_path(nearest(&Cli::command(), first, true)?.get_name())?;
    rest.is_empty().then(|| path.join(" "))
}

/// The command that `first` is a synonym or a typo of, with the subcommand that `rest` starts with.
fn path_of(root: &Command, first: &str, rest: &[&str]) -> Option<String> {
    let is_bare = matches!(rest, [] | ["list" | "ls"]);
    let synonym = SYNONYMS.iter().find(|(words, _)| words.contains(&first)).map(|(_, path)| *path);
    let command = match synonym {
        Some(path) if let Some(command) = root.find_subcommand(path) => command,
        Some(path) => return is_bare.then(|| path.into()),
        // It is as near to `uninstall` as a typo would be.
        None if first == "install" => return None,
        None => nearest(root, first, rest.is_empty())?,
    };

    let name = command.get_name();
    let named_by = |word| subcommands::find(command, word).or_else(|| nearest(command, word, true));
    if let Some(subcommand) = rest.first().copied().and_then(named_by) {
        return Some(format!("{name} {}", subcommand.get_name()));
    }
    (is_bare || (synonym.is_none() && takes_words(command))).then(|| name.into())
}

fn takes_words(command: &Command) -> bool {
    command.has_subcommands() || command.get_positionals().next().is_some()
}

/// A long word may have two typos if it stands alone. Before other words it is more likely to be another word.
fn nearest<'a>(parent: &'a Command, typed: &str, is_alone: bool) -> Option<&'a Command> {
    let distance = |command: &&Command| strsim::damerau_levenshtein(typed, command.get_name());
    let command = parent.get_subcommands().min_by_key(distance)?;
    let allowed = if is_alone { 1 + command.get_name().len() / 7 } else { 1 };
    (distance(&command) <= allowed).then_some(command)
}
