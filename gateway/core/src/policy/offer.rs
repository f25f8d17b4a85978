//! The narrow rule that a user is offered for a call.

use std::path::{Path, PathBuf};

use clotho_shared::CallPattern;
use clotho_shared::rules::resolve_links;

use super::Call;
use crate::shell::narrow_pattern;

/// `None` if no rule says what the call does and little more. `home` is clotho's. This blocks.
pub(super) fn rule_for(call: &Call, home: Option<&Path>) -> Option<CallPattern> {
    let covering = |text: String| text.parse().ok().filter(|rule| call.is_allowed_by(rule));
    let tool = globset::escape(&call.tool.qualified).replace('(', "[(]").replace(')', "[)]");
    let has_command = !call.members_named("command").is_empty();
    let text = match (&call.tool.server, call.tool.own.as_str()) {
        (None, "bash") => format!("bash({})", command_pattern(call)?),
        (None, "get") => format!("get({}/*)", site(call)?),
        (None, "glob" | "grep") => format!("{tool}({})", all_under(&real_path(call)?)?),
        (None, "read") => format!("read({})", escape(&real_path(call)?)?),
        (None, "edit" | "write") => {
            let patterns = [project_pattern(call, home), escape(&real_path(call)?)];
            return patterns.into_iter().flatten().find_map(|pattern| covering(format!("{tool}({pattern})")));
        }
        _ if has_command => format!("{tool}(command={})", command_pattern(call)?),
        _ => tool,
    };
    covering(text)
}

fn command_pattern(call: &Call) -> Option<String> {
    match call.line()?.plain_commands()? {
        [only] => narrow_pattern(&only.parsed),
        _ => None,
    }
}

fn site(call: &Call) -> Option<String> {
    let url = url::Url::parse(&main_argument(call, "url")?).ok()?;
    Some(url.origin().ascii_serialization()).filter(|site| !site.contains('*'))
}

/// A folder that holds the user's own, or the permissions or the jobs, is more than a project.
fn project_pattern(call: &Call, home: Option<&Path>) -> Option<String> {
    let working = resolve_links(call.folders.working)?;
    let holds = |folder: &Path| resolve_links(folder).is_none_or(|folder| folder.starts_with(&working));
    let is_inside = |folder: &Path| resolve_links(folder).is_none_or(|folder| working.starts_with(folder));
    if holds(&call.folders.absolute("~")) || home.is_some_and(|home| holds(home) || is_inside(home)) {
        return None;
    }
    all_under(&working)
}

fn all_under(folder: &Path) -> Option<String> {
    Some(format!("{}/**", escape(folder)?.trim_end_matches('/')))
}

fn escape(path: &Path) -> Option<String> {
    Some(globset::escape(path.to_str()?))
}

fn real_path(call: &Call) -> Option<PathBuf> {
    resolve_links(&call.folders.absolute(main_argument(call, "path")?))
}

fn main_argument(call: &Call, name: &str) -> Option<String> {
    let (_, value) = call.members_named(name).pop()?;
    value.as_str().map(Into::into)
}
