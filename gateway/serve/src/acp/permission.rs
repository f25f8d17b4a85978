//! A permission question in ACP's terms, and its answer.

use agent_client_protocol_schema::v1::*;
use clotho_gateway_base::caller::{Approval, Offer};
use clotho_gateway_engine::ops::{Choice, PermissionQuestion};
use clotho_shared::CallPattern;
use clotho_shared::wire::REFUSAL_MESSAGE;

use super::{editor_text, tool_calls};

pub(super) fn request(question: &PermissionQuestion, is_for_editor: bool) -> RequestPermissionRequest {
    let PermissionQuestion { conversation, call, approval } = *question;
    let tool = &approval.tool.exposed;
    let arguments = approval.arguments.to_display_value();
    let mut title = tool.clone();
    let mut content = approval.change.as_ref().map(tool_calls::diff);
    if is_for_editor {
        content = content.or_else(|| editor_text::whole_command(tool, &arguments));
    }
    if let Some(reason) = &approval.reason {
        title = format!("{title} ({reason})");
    }

    let fields = ToolCallUpdateFields::new().title(title).raw_input(arguments).content(content.map(|only| vec![only]));
    RequestPermissionRequest::new(
        conversation.to_owned(),
        ToolCallUpdate::new(call.to_owned(), fields),
        options(approval),
    )
}

/// Whatever was not on offer is a refusal.
pub(super) fn choice(request: &RequestPermissionRequest, response: RequestPermissionResponse) -> Choice {
    let RequestPermissionOutcome::Selected(selected) = response.outcome else {
        return Choice::Refuse { message: None };
    };
    let is_offered = request.options.iter().any(|option| option.option_id == selected.option_id);
    match selected.option_id.to_string().as_str() {
        "once" => Choice::Once,
        "chat" => Choice::Chat,
        "always" if is_offered => Choice::Always,
        _ => {
            let message = response.meta.as_ref().and_then(|meta| meta.get(REFUSAL_MESSAGE)?.as_str());
            Choice::Refuse { message: message.map(Into::into) }
        }
    }
}

/// Each name says exactly what the option covers.
fn options(approval: &Approval) -> Vec<PermissionOption> {
    let covered = match &approval.offer {
        Offer::Rules { rules, .. } => rules.iter().map(describe).collect::<Vec<_>>().join(" and "),
        Offer::ThisCall => "exactly this call".into(),
        Offer::Server => {
            format!("the prompts and resources of {}", approval.tool.server.as_deref().unwrap_or_default())
        }
    };

    let mut options = vec![
        PermissionOption::new("once", "Allow once", PermissionOptionKind::AllowOnce),
        PermissionOption::new("chat", format!("Allow {covered} for this chat"), PermissionOptionKind::AllowAlways),
    ];
    if matches!(approval.offer, Offer::Rules { can_be_saved: true, .. }) {
        let name = format!("Always allow {covered}, in every chat");
        options.push(PermissionOption::new("always", name, PermissionOptionKind::AllowAlways));
    }
    options.push(PermissionOption::new("no", "Refuse", PermissionOptionKind::RejectOnce));
    options
}

fn describe(rule: &CallPattern) -> String {
    if rule.conditions().is_empty() { format!("{rule} with any arguments") } else { rule.to_string() }
}
