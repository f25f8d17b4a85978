//! Telling a command from a message, and parsing it.

use anyhow::Result;
use clotho_shared::bail_usage;

use crate::cli::{Command, Slash};

/// Returns the command in a line without its prefix, or `None` if the line is a message for the model.
pub(super) fn command_in(line: &str) -> Option<&str> {
    if let Some(rest) = line.strip_prefix('/') {
        // `/etc/hosts is odd` and `/server:prompt` are not commands.
        let name = rest.split_whitespace().next().unwrap_or_default();
        return (!name.contains(['/', ':'])).then_some(rest);
    }

    // Messages suggest commands in their shell form, and users paste them here.
    if let Some(rest) = line.strip_prefix("clotho ") {
        let name = rest.split_whitespace().find(|word| *word != "--json")?;
        return Slash::is_known(name).then_some(rest);
    }

    matches!(line, "exit" | "quit").then_some(line)
}

pub(super) fn parse(command: &str) -> Result<Slash> {
    let Some(mut words) = split(command) else { bail_usage!("a quote is not closed") };
    let name = match words.iter().position(|word| word != "--json") {
        Some(index) => words.remove(index).to_lowercase(),
        None => "help".into(),
    };
    Slash::from_words(&name, words)
}

/// Whether it waits on a model or a tool, and so takes Esc and text for later. The others may need the terminal.
pub(super) fn runs_like_a_turn(command: &Slash) -> bool {
    matches!(
        command,
        Slash::Compact
            | Slash::Command(
                Command::Call { .. }
                    | Command::Code { .. }
                    | Command::Pipe { .. }
                    | Command::Flow(_)
                    | Command::Goal { .. }
            )
    )
}

/// Splits as a shell would, except that a JSON object needs no quotes around it.
fn split(command: &str) -> Option<Vec<String>> {
    if let Some(words) = split_script(command) {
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

/// A pipeline or JavaScript has quotes of its own, so it is taken as typed, unless it is quoted for a shell.
fn split_script(command: &str) -> Option<Vec<String>> {
    let (name, rest) = command.split_once(char::is_whitespace).filter(|(name, _)| ["pipe", "code"].contains(name))?;
    let rest = rest.trim();
    let script = rest.trim_start_matches("--json ").trim_end_matches(" --json").trim();
    if script.starts_with(['"', '\'', '-']) {
        return None;
    }

    let mut words = vec![name.into(), script.into()];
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
