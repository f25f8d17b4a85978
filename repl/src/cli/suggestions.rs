//! Suggestions for a command line that is nearly right.

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser};

use super::{Cli, TurnArgs};

/// Commands whose names were once ordinary words in a prompt. With `-p` they still are.
const NEWER_COMMANDS: [&str; 4] = ["skills", "toolset", "uninstall", "usage"];

impl Cli {
    /// Parses the command line, or exits with help or an error.
    pub fn from_arguments() -> Self {
        let cli =
            Self::as_prompt().map_or_else(Self::try_parse, Ok).unwrap_or_else(|error| with_suggestion(error).exit());
        if let Err(error) = cli.check_usage() {
            error.exit();
        }
        cli
    }

    /// The command line as a prompt for `-p`, if one of the [`NEWER_COMMANDS`] could capture it.
    fn as_prompt() -> Option<Self> {
        std::env::args_os().find(|word| NEWER_COMMANDS.iter().any(|name| word == name))?;

        // clap cannot remove a command, so each gets a name that no argument can have.
        let unnamed =
            |root: clap::Command, name| root.mut_subcommand(name, |command| command.name(&*format!("\0{name}").leak()));
        let matches = NEWER_COMMANDS.into_iter().fold(Self::command(), unnamed).try_get_matches().ok()?;
        Self::from_arg_matches(&matches).ok().filter(|cli| cli.print)
    }

    /// Finds the mistakes that clap accepts, because any words may be a prompt.
    fn check_usage(&self) -> Result<(), clap::Error> {
        let TurnArgs { prompt, chat, continues, timeout, reporting } = &self.turn;
        let has_turn_flag =
            self.print || *continues || chat.is_some() || timeout.is_some() || reporting.verbose || reporting.json;
        if self.command.is_some() && has_turn_flag {
            let message = "-p, -c, --chat, --timeout, --verbose and --json go after a command that takes them";
            return Err(Self::command().error(ErrorKind::ArgumentConflict, message));
        }

        if self.print {
            return Ok(());
        }

        let words: Vec<_> = prompt.iter().map(|word| word.trim_start_matches('/')).collect();
        if matches!(words.as_slice(), ["chat"] | ["chat", "new"] | ["context" | "compact"]) {
            let message =
                format!("/{} works only in the REPL; open that with `clotho`, or `clotho --chat ID`", words.join(" "));
            return Err(Self::command().error(ErrorKind::InvalidSubcommand, message));
        }

        if self.command.is_none()
            && let [word] = prompt.as_slice()
            && let Some(name) = similar_command(word)
        {
            let message =
                format!("there is no command {word:?}; did you mean `clotho {name}`? To send it to the model, use -p");
            return Err(Self::command().error(ErrorKind::InvalidSubcommand, message));
        }
        Ok(())
    }
}

/// The command that `word` is a typo or a synonym of.
fn similar_command(word: &str) -> Option<String> {
    let typed = word.trim_start_matches('/').to_lowercase();
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_name();
        if strsim::damerau_levenshtein(&typed, name) <= 1 + name.len() / 7 {
            return Some(name.into());
        }
    }

    match word {
        "version" => Some("--version".into()),
        "list" | "ls" | "servers" => Some("mcp".into()),
        "login" | "auth" => Some("mcp auth NAME".into()),
        _ => None,
    }
}

/// Replaces clap's own advice where that would mislead, or would print a secret.
pub(crate) fn with_suggestion(error: clap::Error) -> clap::Error {
    if error.kind() != ErrorKind::UnknownArgument {
        return error;
    }

    let usage = error.get(ContextKind::Usage).map(ToString::to_string).unwrap_or_default();
    let argument = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let is_global_flag = Cli::command()
        .get_arguments()
        .any(|flag| flag.is_global_set() && flag.get_long() == argument.strip_prefix("--"));
    let is_repl = !usage.contains("clotho");

    let remedy = if is_global_flag && is_repl {
        "that flag applies to a whole session, so give it when you start clotho; /permission and /profile work here"
    } else if usage.contains("secret set") {
        "give only the name; the value is asked for, or read from stdin"
    } else if error.get(ContextKind::SuggestedArg).is_some() {
        return error;
    } else if usage.contains("mcp add") {
        "put `--` before a command, as in `mcp add NAME -- npx -y PACKAGE`; a URL takes only --header"
    } else if usage.contains("call ") {
        "a tool's arguments are key=value words, as in: call TOOL message=hi"
    } else {
        return error;
    };
    clap::Error::raw(error.kind(), format!("{remedy}\n"))
}
