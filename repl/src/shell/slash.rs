//! Telling a command from a message, and parsing it.

use anyhow::Result;
use clap::Parser;
use clotho_shared::bail_usage;
use clotho_shared::text::did_you_mean;

use crate::cli::{Command, Slash, with_suggestion};

/// Returns the command in a line without its prefix, or `None` if the line is a message for the model.
pub(super) fn command_in(line: &str) -> Option<&str> {
    if let Some(rest) = line.strip_prefix('/') {
        // `/etc/hosts is odd` and `/server:prompt` are not commands.
        let name = rest.split_whitespace().next().unwrap_or_default();
        return (!name.contains(['/', ':'])).then_some(rest);
    }

    // Messages suggest commands in their shell form, and users paste them here.
    if let Some(rest) = line.strip_prefix("clotho ") {
        let name = rest.split_whitespace().next()?;
        return Slash::described().find_subcommand(name).is_some().then_some(rest);
    }

    matches!(line, "exit" | "quit").then_some(line)
}

/// Returns `None` if clap has already printed the response, as it does for `--help`.
pub(super) fn parse(command: &str) -> Result<Option<Slash>> {
    let Some(words) = split(command) else { bail_usage!("a quote is not closed") };
    let mut words = words.into_iter();
    let name = words.next().map_or("help".into(), |name| name.to_lowercase());

    let known = Slash::described();
    if known.find_subcommand(&name).is_none() {
        let visible = known.get_subcommands().filter(|command| !command.is_hide_set());
        let hint = did_you_mean(&name, visible.map(clap::Command::get_name));
        bail_usage!("there is no command /{name}{hint}; /help lists them");
    }

    match Slash::try_parse_from(std::iter::once(name).chain(words)) {
        Ok(command) => Ok(Some(command)),
        Err(error) => {
            _ = with_suggestion(error).print();
            Ok(None)
        }
    }
}

/// Whether it waits on a model or a tool, and so takes Esc and text for later. The others may need the terminal.
pub(super) fn runs_like_a_turn(command: &Slash) -> bool {
    matches!(
        command,
        Slash::Compact
            | Slash::Command(Command::Call { .. } | Command::Pipe { .. } | Command::Flow(_) | Command::Goal { .. })
    )
}

/// Splits as a shell would, except that a JSON object needs no quotes around it.
fn split(command: &str) -> Option<Vec<String>> {
    if let Some(words) = split_pipeline(command) {
        return Some(words);
    }

    let Some(json_start) = command.find(" {") else { return shlex::split(command) };
    let Some(mut words) = shlex::split(&command[..json_start]) else { return shlex::split(command) };

    let rest = command[json_start..].trim();
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    let json_length = if matches!(values.next(), Some(Ok(_))) { values.byte_offset() } else { rest.len() };
    let (json, after) = rest.split_at(json_length);

    words.push(json.into());
    words.extend(shlex::split(after)?);
    Some(words)
}

/// A pipeline has quotes of its own, so it is taken as typed, unless it is quoted for a shell.
fn split_pipeline(command: &str) -> Option<Vec<String>> {
    let rest = command.strip_prefix("pipe ")?.trim();
    let script = rest.trim_start_matches("--json ").trim_end_matches(" --json").trim();
    if script.starts_with(['"', '\'', '-']) {
        return None;
    }

    let mut words = vec!["pipe".into(), script.into()];
    if script != rest {
        words.push("--json".into());
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_one_word_with_or_without_quotes() {
        assert_eq!(split(r#"call t {"a": "it's }"} --json"#).unwrap(), ["call", "t", r#"{"a": "it's }"}"#, "--json"]);
        assert_eq!(split(r#"call t '{"a": {"b": 1}}'"#).unwrap(), ["call", "t", r#"{"a": {"b": 1}}"#]);
        assert_eq!(split("call bash command='echo {a,b}'").unwrap(), ["call", "bash", "command=echo {a,b}"]);
    }
}
