//! What to say about a command line that is nearly right.

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use super::{Cli, TurnArgs};

impl Cli {
    /// Parses the command line, or exits with help or an error.
    pub fn from_arguments() -> Self {
        let cli = Self::try_parse().unwrap_or_else(|error| with_remedy(error).exit());
        let TurnArgs { chat, timeout, reporting, .. } = &cli.turn;
        if cli.command.is_some()
            && (cli.print || chat.is_some() || timeout.is_some() || reporting.verbose || reporting.json)
        {
            let message = "-p, --chat, --timeout, --verbose and --json go after a command that takes them";
            Self::command().error(ErrorKind::ArgumentConflict, message).exit();
        }
        let words: Vec<_> = cli.turn.prompt.iter().map(|word| word.trim_start_matches('/')).collect();
        if let (["chat"] | ["chat", "new"] | ["context" | "compact"], false) = (words.as_slice(), cli.print) {
            let message =
                format!("/{} works only in the REPL; open that with `clotho`, or `clotho --chat ID`", words.join(" "));
            Self::command().error(ErrorKind::InvalidSubcommand, message).exit();
        }
        if let ([word], None, false) = (cli.turn.prompt.as_slice(), &cli.command, cli.print) {
            let mut definition = Self::command();
            let is_near = |name: &&str| {
                strsim::damerau_levenshtein(&word.trim_start_matches('/').to_lowercase(), name) <= 1 + name.len() / 7
            };
            let near = definition
                .get_subcommands()
                .filter(|command| !command.is_hide_set())
                .map(clap::Command::get_name)
                .find(is_near);
            let near = near.or(match word.as_str() {
                "version" => Some("--version"),
                "list" | "ls" | "servers" => Some("mcp"),
                "login" | "auth" => Some("mcp auth NAME"),
                _ => None,
            });
            if let Some(message) = near.map(|name| {
                format!("there is no command {word:?}; did you mean `clotho {name}`? To send it to the model, use -p")
            }) {
                definition.error(ErrorKind::InvalidSubcommand, message).exit();
            }
        }
        cli
    }
}

/// clap's own advice misleads for these slips, and would print a secret.
pub(crate) fn with_remedy(error: clap::Error) -> clap::Error {
    let usage = error.get(ContextKind::Usage).map(ToString::to_string).unwrap_or_default();
    let given = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let is_given = |flag: &clap::Arg| flag.is_global_set() && flag.get_long() == given.strip_prefix("--");
    let remedy = match error.kind() {
        ErrorKind::UnknownArgument if Cli::command().get_arguments().any(is_given) && !usage.contains("clotho") => {
            "that flag holds for a whole session, so give it when you start clotho; /permission and /profile work here"
        }
        ErrorKind::UnknownArgument if usage.contains("secret set") => {
            "give only the name; the value is asked for, or read from stdin"
        }
        ErrorKind::UnknownArgument if error.get(ContextKind::SuggestedArg).is_some() => return error,
        ErrorKind::UnknownArgument if usage.contains("mcp add") => {
            "put `--` before a command, as in `mcp add NAME -- npx -y PACKAGE`; a URL takes only --header"
        }
        ErrorKind::UnknownArgument if usage.contains("call ") => {
            "a tool's arguments are key=value words, as in: call TOOL message=hi"
        }
        _ => return error,
    };
    clap::Error::raw(error.kind(), format!("{remedy}\n"))
}
