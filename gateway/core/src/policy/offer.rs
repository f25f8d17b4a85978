//! The narrow rule that a user is offered for a call.

use std::path::Path;

use clotho_shared::CallPattern;
use clotho_shared::rules::resolve_links;

use super::Call;
use crate::shell::narrow_pattern;

/// `None` if no rule says what the call does and little more. This blocks.
pub(super) fn rule_for(call: &Call) -> Option<CallPattern> {
    let tool = globset::escape(&call.tool.qualified).replace('(', "[(]").replace(')', "[)]");
    let has_command = !call.members_named("command").is_empty();
    let text = match (&call.tool.server, call.tool.own.as_str()) {
        (None, "bash") => format!("bash({})", command_pattern(call)?),
        (None, "get") => {
            format!("get({}/*)", url::Url::parse(&main_argument(call, "url")?).ok()?.origin().ascii_serialization())
        }
        (None, "edit" | "glob" | "grep" | "read" | "write") => format!("{tool}({})", path_pattern(call)?),
        _ if has_command => format!("{tool}(command={})", command_pattern(call)?),
        _ => tool,
    };
    text.parse().ok().filter(|rule| call.is_allowed_by(rule))
}

fn command_pattern(call: &Call) -> Option<String> {
    match call.line()?.plain_commands()? {
        [only] => narrow_pattern(&only.parsed),
        _ => None,
    }
}

/// The folder that is searched, the project for a change in it, or else the one file.
fn path_pattern(call: &Call) -> Option<String> {
    let path = resolve_links(&call.folders.absolute(main_argument(call, "path")?))?;
    let working = resolve_links(call.folders.working)?;
    let holds_user_folder = resolve_links(&call.folders.absolute("~"))?.starts_with(&working);
    let escape = |path: &Path| Some(globset::escape(path.to_str()?));
    let all_under = |folder: &Path| Some(format!("{}/**", escape(folder)?.trim_end_matches('/')));

    match call.tool.own.as_str() {
        "glob" | "grep" => all_under(&path),
        "edit" | "write" if path.starts_with(&working) && !holds_user_folder => all_under(&working),
        _ => escape(&path),
    }
}

fn main_argument(call: &Call, name: &str) -> Option<String> {
    let (_, value) = call.members_named(name).pop()?;
    value.as_str().map(Into::into)
}
