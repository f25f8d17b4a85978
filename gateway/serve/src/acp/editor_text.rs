//! Text for an editor, which renders Markdown, and may show nothing of a command or an edit but its title.

use agent_client_protocol_schema::v1::*;
use clotho_shared::text::{is_terminal_control, one_line};
use serde_json::Value;

const MAX_TITLE_ARGUMENT: usize = 200;

/// Puts a built-in's main argument in its title, and a call's output in a code block.
pub(super) fn adapt(update: &mut SessionUpdate) {
    match update {
        SessionUpdate::ToolCall(call) => call.title = title(&call.title, call.raw_input.as_ref().unwrap_or_default()),
        SessionUpdate::ToolCallUpdate(update) => {
            for content in update.fields.content.iter_mut().flatten() {
                if let ToolCallContent::Content(Content { content: ContentBlock::Text(block), .. }) = content
                    && !block.text.is_empty()
                {
                    block.text = code_block(&block.text);
                }
            }
        }
        _ => {}
    }
}

pub(super) fn title(tool: &str, arguments: &Value) -> String {
    let main = match tool {
        "bash" => arguments["command"].as_str(),
        "read" | "write" | "edit" => arguments["path"].as_str(),
        "agent" => arguments["description"].as_str(),
        _ => None,
    };
    main.map_or_else(|| tool.into(), |main| format!("{tool} {}", one_line(main, MAX_TITLE_ARGUMENT)))
}

/// All of a command that the user is asked about, with nothing in it hidden.
pub(super) fn whole_command(tool: &str, arguments: &Value) -> Option<ToolCallContent> {
    let command = arguments["command"].as_str().filter(|_| tool == "bash")?;
    let mut shown = String::new();
    for c in command.chars() {
        if is_terminal_control(c) && !matches!(c, '\n' | '\t') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    Some(ContentBlock::from(code_block(&shown)).into())
}

pub(super) fn code_block(text: &str) -> String {
    let text = text.strip_suffix('\n').unwrap_or(text);
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{text}\n{fence}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_end_its_code_block() {
        assert_eq!(code_block("a\n```\n![](x)"), "````\na\n```\n![](x)\n````\n");
    }
}
