//! What `status` and `doctor` say about traces.

use clotho_shared::text::count;
use clotho_shared::variables::Environment;
use clotho_shared::wire::TraceStatus;
use clotho_shared::{Home, traces};

pub(super) enum TraceFinding {
    Fine(String),
    /// About variables that may be meant for other programs, so only `doctor` shows it.
    Note(String),
    Warning {
        cause: String,
        remedy: String,
    },
}

/// `None` if nobody has asked for traces.
pub(super) fn finding(status: &TraceStatus, home: &Home) -> Option<TraceFinding> {
    let dotenv = home.dotenv();
    let dotenv = dotenv.display();
    let (cause, remedy) = match status {
        TraceStatus::Off => {
            let shell = Environment::current();
            let is_usable = traces::disabled_by(&shell).or(traces::grpc_asked_by(&shell)).is_none();
            let name = traces::endpoint(&shell).filter(|_| is_usable)?.name;
            let cause = format!("{name} is set here, but the daemon was started without it");
            return Some(TraceFinding::Fine(format!("Traces are off: {cause}. To use it, put it in {dotenv}")));
        }
        TraceStatus::Ignored { problem } => {
            let cause = format!("in the daemon's environment, {problem}");
            return Some(TraceFinding::Note(format!(
                "Traces are off: {cause}. clotho's own endpoint goes in {dotenv}"
            )));
        }
        TraceStatus::Disabled { by } => return Some(TraceFinding::Fine(format!("Traces are turned off by {by}"))),
        TraceStatus::Invalid { problem } => {
            (format!("traces are off: {problem}"), format!("change it in {dotenv}, or with `clotho secret set`"))
        }
        TraceStatus::On { collector, lost, problem: Some(problem), .. } => {
            let (cause, remedy) = problem.rsplit_once("; ").unwrap_or((problem, "see its own log"));
            (format!("traces do not reach {collector} ({} lost): {cause}", spans(*lost)), remedy.into())
        }
        TraceStatus::On { collector, exported, lost, problem: None } => {
            let counts = format!("{} exported, {lost} lost", spans(*exported));
            return Some(TraceFinding::Fine(format!("Traces go to {collector}: {counts}")));
        }
    };
    Some(TraceFinding::Warning { cause, remedy })
}

fn spans(number: u64) -> String {
    count(number.try_into().unwrap_or(usize::MAX), "span")
}
