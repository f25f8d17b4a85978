//! Asking the user's permission for a call.

use agent_client_protocol_schema::v1::{Diff, RequestPermissionRequest, ToolCallContent};
use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;
use console::style;
use serde_json::{Value, json};

use crate::terminal::{self, Input, visible};

pub(super) async fn ask(request: &Json, input: &mut Input) -> Result<Value, RpcError> {
    let request: RequestPermissionRequest =
        request.read().map_err(|error| RpcError::invalid_params(error.to_string()))?;
    if !terminal::has_user() {
        return Err(RpcError::new(RpcError::METHOD_NOT_FOUND, "there is no terminal to ask on"));
    }

    let offers_always = request.options.iter().any(|option| option.option_id.to_string() == "always");
    let always_choice = if offers_always { "[a] always  " } else { "" };
    let question = format!("Allow? [y] once  [c] this chat  {always_choice}[n] no:");

    let call = request.tool_call.fields;
    terminal::write_stderr(style(visible(&call.title.unwrap_or_default())).for_stderr().bold());
    match call.content.unwrap_or_default().first() {
        Some(ToolCallContent::Diff(diff)) => show_diff(diff),
        _ => show_arguments(&call.raw_input.unwrap_or_default()),
    }

    loop {
        // Ctrl-D counts as no.
        let answer = input.ask(&question).await.unwrap_or_default();
        let choice = match answer.to_lowercase().as_str() {
            "y" | "yes" | "o" | "once" => "once",
            "c" | "chat" | "this chat" => "chat",
            "a" | "always" if offers_always => "always",
            "n" | "no" | "" => "no",
            _ => continue,
        };
        return Ok(json!({"outcome": {"outcome": "selected", "optionId": choice}}));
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

    let old_text = diff.old_text.as_deref().unwrap_or_default();
    terminal::write_stderr(terminal::diff(old_text, &diff.new_text).trim_end());
}
