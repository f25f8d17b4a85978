//! Text for an editor, which renders Markdown, and may show nothing of a command or an edit but its title.

use agent_client_protocol_schema::v1::*;
use clotho_shared::call_title::TitleArguments;
use clotho_shared::json::Json;
use clotho_shared::text::one_line;
use clotho_shared::visible;
use serde_json::Value;

const MAX_TITLE_ARGUMENT: usize = 200;

/// Puts a call's output in a code block.
pub(super) fn adapt(update: &mut SessionUpdate) {
    let SessionUpdate::ToolCallUpdate(update) = update else { return };
    for content in update.fields.content.iter_mut().flatten() {
        if let ToolCallContent::Content(Content { content: ContentBlock::Text(block), .. }) = content
            && !block.text.is_empty()
        {
            block.text = code_block(&block.text);
        }
    }
}

/// Adds a built-in's main argument to its title. That is an update of its own, since programs take the title of a
/// new call, and of a permission question, for the tool's name.
pub(super) fn longer_title(id: &str, tool: &str, arguments: &Json) -> Option<SessionUpdate> {
    let main = TitleArguments::of(tool)?.main;
    let title = format!("{tool} {}", one_line(&arguments.get(main)?.as_str()?, MAX_TITLE_ARGUMENT));
    Some(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_owned(), ToolCallUpdateFields::new().title(title))))
}

/// All of a command that the user is asked about, with nothing in it hidden.
pub(super) fn whole_command(tool: &str, arguments: &Value) -> Option<ToolCallContent> {
    let command = arguments["command"].as_str().filter(|_| tool == "bash")?;
    let lines: Vec<_> = command.split('\n').map(visible).collect();
    Some(ContentBlock::from(code_block(&lines.join("\n"))).into())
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
    fn a_title_has_the_same_main_argument_as_in_the_repl() {
        let title = |tool| match longer_title("id", tool, &Json::literal(r#"{"path": "src", "pattern": "TODO"}"#))? {
            SessionUpdate::ToolCallUpdate(update) => update.fields.title,
            _ => None,
        };
        assert_eq!(["read", "grep", "s__grep"].map(title), [Some("read src".into()), Some("grep TODO".into()), None]);
    }

    #[test]
    fn text_cannot_end_its_code_block() {
        assert_eq!(code_block("a\n```\n![](x)"), "````\na\n```\n![](x)\n````\n");
    }
}
