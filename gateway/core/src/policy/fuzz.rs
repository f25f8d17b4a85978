//! The checks of the fuzz target `rules`.

use std::path::Path;

use clotho_shared::json::Json;
use clotho_shared::rules::{Folders, Match};
use clotho_shared::variables::Environment;
use clotho_shared::{CallPattern, ToolIdentity};
use serde_json::json;

use super::Call;
use crate::shell::CommandLine;

/// The input has a rule on its first line, and a tool on its second. The rest is the arguments, or else a command line.
pub fn fuzz_rules(input: &str) {
    let [rule, tool, rest] = *Vec::from_iter(input.splitn(3, '\n')) else { return };
    let tool = match tool.split_once("__") {
        Some((server, own)) => ToolIdentity::new(tool.into(), Some(server), own),
        None => ToolIdentity::new(tool.into(), None, tool),
    };
    let arguments = Json::parse(rest.to_owned()).unwrap_or_else(|_| {
        check_command_line(rest);
        Json::of(&json!({"command": rest}))
    });

    let Ok(rule) = CallPattern::try_from(rule.to_owned()) else { return };
    let verdict = judge(&rule, &tool, arguments.clone());
    assert_ne!(verdict, (true, Match::No), "as an allow it covers the call, and as a deny it misses it");
    if rule.error().is_some() && !rule.covers_every_call(&tool) {
        assert!(!verdict.0, "a malformed rule allows a call");
    }

    if let Ok(value) = arguments.to_value()
        && let Ok(respelt) = Json::parse(format!("{value:#}"))
        && respelt.is_equivalent(&arguments)
    {
        assert_eq!(judge(&rule, &tool, respelt), verdict, "spaces or escapes in the arguments change the verdict");
    }
}

/// Whether the rule would allow the call, and whether it would deny it.
fn judge(rule: &CallPattern, tool: &ToolIdentity, arguments: Json) -> (bool, Match) {
    let env = Environment::from_iter([("HOME", "/missing/user")]);
    let folders = Folders { working: Path::new("/missing/user/project"), env: &env };
    let call = Call::new(tool, arguments, folders, false);
    (call.is_allowed_by(rule), call.is_restricted_by(rule))
}

/// Only a plain line can be allowed. Nothing is run: shlex stands in for bash.
fn check_command_line(source: &str) {
    let line = CommandLine::parse(source);
    let Some(commands) = line.plain_commands() else { return };

    for command in commands {
        // shlex knows no redirection, and reads a continuation between words as an empty word.
        if !command.source.contains(['<', '>']) && !command.source.contains("\\\n") {
            let words = [&command.parsed.assignments[..], &command.parsed.words].concat();
            assert_eq!(shlex::split(&command.source), Some(words), "shlex finds other words");
        }
    }

    let longer = CommandLine::parse(&format!("{source}\nlast word"));
    if let Some(longer) = longer.plain_commands() {
        let (last, others) = longer.split_last().expect("a plain line has a command");
        assert_eq!(last.parsed.words, ["last", "word"], "a command on the next line is missed");
        assert!(others.iter().map(|command| &command.parsed).eq(commands.iter().map(|command| &command.parsed)));
    }
}
