//! Events, in words for a user.

use clotho_gateway_base::error::{CommandStyle, Describe};
use clotho_gateway_upstream::{Event, describe_changes};
use clotho_shared::json::Json;
use clotho_shared::text::{one_line, quoted};

pub(super) fn gateway_event(event: Event, style: CommandStyle) -> String {
    match event {
        Event::ServerLost { server, error } => {
            let cause = match error.remedy() {
                Some(_) => error.describe(style),
                None => format!("{} (see `clotho logs {}`)", error.summary(), quoted(&server)),
            };
            format!("lost {server}: {}", one_line(&cause, 1000))
        }
        Event::ServerBack { server, tools } => format!("{server} is back, with {tools} tools"),
        Event::NeedsLogin { server, error } => format!("{server}: {}", error.describe(style)),
        Event::ToolsChanged { server, tools, are_held } => {
            format!("{server}: {}", describe_changes(&server, &tools, are_held))
        }
        Event::ConfigProblem(problem) => problem,
        Event::JobFailed { job, cause } => format!("the job {job} failed: {cause}"),
    }
}

/// `3/10 copying`.
pub(super) fn progress(params: &Json) -> String {
    let progress = params.to_value_lossy();
    let amount = match (progress.get("progress"), progress.get("total")) {
        (Some(done), Some(total)) => format!("{done}/{total}"),
        (Some(done), None) => done.to_string(),
        (None, _) => String::new(),
    };
    format!("{amount} {}", progress["message"].as_str().unwrap_or_default()).trim().into()
}
