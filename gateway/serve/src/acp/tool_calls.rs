//! A model's calls in ACP's terms.

use agent_client_protocol_schema::v1::*;
use clotho_gateway_base::caller::FileChange;
use clotho_shared::json::Json;
use clotho_shared::wire::{LIVE_OUTPUT, PARENT_CALL};
use serde_json::{Map, Value};

pub(super) fn began(id: &str, tool: &str, arguments: &Json, parent: Option<&str>) -> SessionUpdate {
    let call = ToolCall::new(id.to_owned(), tool)
        .name(tool.to_owned())
        .kind(kind_of(tool))
        .status(ToolCallStatus::InProgress)
        .raw_input(arguments.to_display_value())
        .meta(parent.map(|parent| meta(PARENT_CALL, parent.into())));
    SessionUpdate::ToolCall(call)
}

pub(super) fn progress(id: &str, text: &str) -> SessionUpdate {
    SessionUpdate::ToolCallUpdate(update(id, ToolCallStatus::InProgress, vec![as_content(text)]))
}

pub(super) fn output(id: &str, text: &str) -> SessionUpdate {
    let update = update(id, ToolCallStatus::InProgress, vec![as_content(text)]);
    SessionUpdate::ToolCallUpdate(update.meta(meta(LIVE_OUTPUT, true.into())))
}

pub(super) fn ended(id: &str, is_error: bool, text: &str, change: Option<&FileChange>) -> SessionUpdate {
    let status = if is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
    let mut update = update(id, status, [as_content(text)].into_iter().chain(change.map(diff)).collect());
    update.fields.locations = change.map(|change| vec![ToolCallLocation::new(&*change.path.to_string_lossy())]);
    SessionUpdate::ToolCallUpdate(update)
}

pub(super) fn diff(change: &FileChange) -> ToolCallContent {
    Diff::new(change.path.to_string_lossy().into_owned(), &change.new).old_text(change.old.clone()).into()
}

fn update(id: &str, status: ToolCallStatus, content: Vec<ToolCallContent>) -> ToolCallUpdate {
    ToolCallUpdate::new(id.to_owned(), ToolCallUpdateFields::new().status(status).content(content))
}

fn as_content(text: &str) -> ToolCallContent {
    ContentBlock::from(text).into()
}

fn meta(key: &str, value: Value) -> Map<String, Value> {
    Map::from_iter([(key.into(), value)])
}

fn kind_of(tool: &str) -> ToolKind {
    match tool {
        "read" => ToolKind::Read,
        "write" | "edit" => ToolKind::Edit,
        "glob" | "grep" | "search_tools" => ToolKind::Search,
        "bash" | "bash_output" | "bash_stop" => ToolKind::Execute,
        "get" => ToolKind::Fetch,
        "agent" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}
