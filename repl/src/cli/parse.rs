//! From the words of a command line to a command or a prompt.

use std::ffi::OsString;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, CommandFactory, FromArgMatches};
use clotho_shared::json_output;

use super::help::Place;
use super::suggestions::{self, NEWER_COMMANDS};
use super::{Cli, Command, Slash, TurnArgs, usage_error};

/// The id of `--json`, in every command that has it.
pub(super) const JSON: &str = "json";

impl Cli {
    /// Parses this process's command line. Help and mistakes are printed, and come back as an exit code.
    pub fn from_arguments() -> Result<Self> {
        let words: Vec<_> = std::env::args_os().collect();
        let parsed = Self::from_words(&words);
        if parsed.as_ref().map_or_else(|_| mentions_json(&words), |cli| cli.turn.reporting.json) {
            json_output::begin();
        }
        parsed.map_err(|error| usage_error::show(error, Place::Shell, &words))
    }

    /// The first word is the program's name.
    pub fn from_words(words: &[OsString]) -> Result<Self, clap::Error> {
        let parsed = parse(accepting_json(Self::command()), words);
        let cli = match Self::as_prompt(words, &parsed) {
            Some(cli) => cli,
            None => parsed.map_err(|error| suggestions::for_rejected_line(error, words))?,
        };
        cli.check_usage()?;
        Ok(cli)
    }

    /// The line as a prompt, if it starts with the name of a command and yet is one.
    fn as_prompt(words: &[OsString], parsed: &Result<Self, clap::Error>) -> Option<Self> {
        let has_word = |names: &[&str]| words.iter().any(|word| names.iter().any(|name| word == name));
        let is_doubtful = match parsed {
            Ok(Self { command: Some(Command::Code { script, .. }), .. }) if suggestions::is_no_script(script) => true,
            Ok(cli) => cli.print && cli.command.is_some(),
            Err(_) => has_word(&NEWER_COMMANDS) || has_word(&["-p", "--print"]),
        };
        if !is_doubtful {
            return None;
        }

        // clap cannot remove a command, so each gets a name that no argument can have.
        let unnamed = |command: clap::Command| {
            let name = format!("\0{}", command.get_name());
            command.name(&*name.leak()).alias(None)
        };
        let cli = parse(Self::command().mut_subcommands(unnamed), words).ok()?;

        // A `-p` that follows a command may be meant for it, or for a server that it adds.
        let before_command = lenient_matches(Self::command(), words)?;
        let is_print_first = before_command.try_get_one::<bool>("print").is_ok_and(|print| print == Some(&true));
        let (name, after_command) = before_command.subcommand()?;
        let is_sentence = after_command.subcommand().is_none() && suggestions::is_sentence(&cli.turn.prompt);
        let lacks_script = name == "code" && cli.turn.prompt.get(1).is_some_and(|next| suggestions::is_no_script(next));
        (is_print_first || lacks_script || (NEWER_COMMANDS.contains(&name) && (cli.print || is_sentence)))
            .then_some(cli)
    }

    /// Finds the mistakes that clap accepts, because any words may be a prompt.
    fn check_usage(&self) -> Result<(), clap::Error> {
        let TurnArgs { prompt, chat, continues, timeout, reporting } = &self.turn;
        let is_for_a_chat = self.print || *continues || chat.is_some();

        let mistake = if self.command.is_none() {
            if is_for_a_chat { None } else { suggestions::for_prompt(prompt) }
        } else if is_for_a_chat || timeout.is_some() || reporting.verbose {
            Some("-p, -c, --chat, --timeout and --verbose go after a command that takes them".into())
        } else if !prompt.is_empty() {
            Some("a command cannot follow a prompt; put the prompt in quotes".into())
        } else {
            None
        };
        mistake.map_or(Ok(()), |message| Err(clap::Error::raw(ErrorKind::InvalidSubcommand, message + "\n")))
    }
}

fn parse(definition: clap::Command, words: &[OsString]) -> Result<Cli, clap::Error> {
    Cli::from_arg_matches_mut(&mut definition.try_get_matches_from(words)?)
}

/// As much of a line as parses, up to a mistake or a request for help.
pub(super) fn lenient_matches(definition: clap::Command, words: &[OsString]) -> Option<ArgMatches> {
    definition.disable_help_flag(true).ignore_errors(true).try_get_matches_from(words).ok()
}

/// The names of the command and the subcommands in that much of a line.
pub(super) fn command_path(place: Place, words: &[OsString]) -> Vec<String> {
    let definition = if place == Place::Repl { Slash::definition() } else { accepting_json(Cli::command()) };
    let matches = lenient_matches(definition, words).unwrap_or_default();
    let levels = std::iter::successors(matches.subcommand(), |(_, matches)| matches.subcommand());
    levels.map(|(name, _)| name.into()).collect()
}

/// Lets `--json` stand anywhere after this command's name. clap copies its value to each subcommand that has the flag.
pub(super) fn accepting_json(command: clap::Command) -> clap::Command {
    if !command.get_arguments().any(|argument| argument.get_id() == JSON) {
        return command.arg(json_flag().global(true)).mut_subcommands(passing_json_on);
    }
    passing_json_on(command)
}

/// A command's own `--json` replaces the global one, so its subcommands need that one to be global too.
fn passing_json_on(command: clap::Command) -> clap::Command {
    let as_global = |argument: Arg| if argument.get_id() == JSON { argument.global(true) } else { argument };
    if command.has_subcommands() { command.mut_args(as_global).mut_subcommands(passing_json_on) } else { command }
}

/// For a command that has no JSON of its own.
pub(super) fn json_flag() -> Arg {
    Arg::new(JSON).long("json").action(ArgAction::SetTrue).help("Print the outcome as JSON")
}

/// Whether a line that does not parse asks for JSON.
pub(super) fn mentions_json(words: &[OsString]) -> bool {
    words.iter().take_while(|word| *word != "--").any(|word| word == "--json")
}
