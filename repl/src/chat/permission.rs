//! Asking the user's permission for a call.

use agent_client_protocol_schema::v1::{Diff, RequestPermissionRequest, ToolCallContent};
use clotho_shared::rpc::RpcError;
use clotho_shared::wire::REFUSAL_MESSAGE;
use console::style;
use serde_json::{Value, json};

use crate::terminal::line::Line;
use crate::terminal::{self, Input, visible};

pub(super) async fn ask(request: RequestPermissionRequest, input: &mut Input) -> Result<Value, RpcError> {
    if !terminal::has_user() {
        return Err(RpcError::new(RpcError::METHOD_NOT_FOUND, "there is no terminal to ask on"));
    }

    let option = |id: &str| request.options.iter().find(|option| option.option_id.to_string() == id);
    let offers_always = option("always").is_some();
    let always_choice = if offers_always { "[a] always  " } else { "" };
    let question = format!("Allow? [y] once  [c] this chat  {always_choice}[n] no:");

    let call = request.tool_call.fields;
    terminal::write_stderr(style(visible(&call.title.unwrap_or_default())).for_stderr().bold());
    match call.content.unwrap_or_default().first() {
        Some(ToolCallContent::Diff(diff)) => show_diff(diff),
        _ => show_arguments(&call.raw_input.unwrap_or_default()),
    }

    for (key, id) in [('c', "chat"), ('a', "always")] {
        if let Some(option) = option(id) {
            terminal::write_stderr(format_args!("[{key}] {}", visible(&option.name)));
        }
    }
    terminal::write_stderr("[n] Refuse, or type a sentence to tell the model what to do instead");

    loop {
        // Ctrl-D counts as no.
        let answer = input.ask(&question).await.unwrap_or_default();
        let Some((choice, message)) = read_answer(&answer).filter(|(choice, _)| option(choice).is_some()) else {
            continue;
        };
        return Ok(
            json!({"outcome": {"outcome": "selected", "optionId": choice}, "_meta": {REFUSAL_MESSAGE: message}}),
        );
    }
}

/// The option's id and, for a refusal, the sentence for the model. `None` for a typo, and for a yes with conditions.
fn read_answer(answer: &str) -> Option<(&'static str, Option<&str>)> {
    let choice_of = |word: &str| match word.to_lowercase().as_str() {
        "y" | "yes" | "o" | "once" => Some("once"),
        "c" | "chat" | "this chat" => Some("chat"),
        "a" | "always" => Some("always"),
        "n" | "no" | "" => Some("no"),
        _ => None,
    };
    if let Some(choice) = choice_of(answer) {
        return Some((choice, None));
    }

    let Some((first, rest)) = answer.split_once([' ', ',', ':']) else {
        // Chinese and Japanese have no spaces.
        let is_sentence = !answer.is_ascii() && answer.chars().count() > 3;
        return is_sentence.then_some(("no", Some(answer)));
    };
    match first.to_lowercase().as_str() {
        "y" | "yes" => None,
        "n" => Some(("no", Some(rest.trim()).filter(|rest| !rest.is_empty()))),
        _ => Some(("no", Some(answer))),
    }
}

fn show_arguments(arguments: &Value) {
    let indented = |value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        text.split('\n').map(visible).collect::<Vec<_>>().join("\n    ")
    };

    let Some(members) = arguments.as_object() else {
        return terminal::write_stderr(format_args!("  {}", indented(arguments)));
    };
    for (name, value) in members {
        terminal::write_stderr(format_args!("  {}: {}", visible(name), indented(value)));
    }
}

fn show_diff(diff: &Diff) {
    let path = diff.path.display().to_string();
    let label = if diff.old_text.is_none() { " (new)" } else { "" };
    terminal::write_stderr(format_args!("  {}{label}", visible(&path)));

    for line in terminal::Diff::new(diff.old_text.as_deref().unwrap_or_default(), &diff.new_text).numbered_lines() {
        terminal::note_lines(&[Line::spaces(2).join(&line)]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_is_a_refusal_and_a_typo_is_no_answer() {
        for (answer, expected) in [
            ("A", Some(("always", None))),
            ("a test comes first", Some(("no", Some("a test comes first")))),
            ("n, use git", Some(("no", Some("use git")))),
            ("不要删除它", Some(("no", Some("不要删除它")))),
            ("yy", None),
            ("yes but quietly", None),
        ] {
            assert_eq!(read_answer(answer), expected, "{answer}");
        }
    }
}
