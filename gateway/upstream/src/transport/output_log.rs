//! What a child prints besides messages. It is logged, and its end is kept to explain a failure.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use clotho_gateway_base::redact::Redactor;
use clotho_shared::text::printable;
use parking_lot::Mutex;

use super::error_line::error_line;
use crate::launch::Advice;

/// Enough to reach the error above a stack trace.
const TAIL_LINES: usize = 40;
const QUOTED_LINES: usize = 10;
const MAX_LOG_LINES_PER_SECOND: u32 = 200;

/// Takes a server's name and one line.
pub(crate) type StderrSink = Arc<dyn Fn(&str, &str) + Send + Sync>;

pub(crate) struct OutputLog {
    server: String,
    redactor: Redactor,
    sink: Option<StderrSink>,
    /// Set if the child runs in a sandbox.
    pub(crate) advice: Option<Arc<Advice>>,
    state: Mutex<State>,
}

struct State {
    tail: VecDeque<Vec<u8>>,
    second_started: Instant,
    lines_this_second: u32,
}

impl OutputLog {
    pub(crate) fn new(server: &str, redactor: Redactor, sink: Option<StderrSink>) -> Self {
        let state = State { tail: VecDeque::new(), second_started: Instant::now(), lines_this_second: 0 };
        Self { server: server.into(), redactor, sink, advice: None, state: Mutex::new(state) }
    }

    /// The end of a failure's first line: a colon and the child's error, and a hint about its sandbox if it has one.
    /// The last lines of its output follow, if there were several.
    pub(crate) fn output_tail(&self) -> String {
        let decode = |line: &Vec<u8>| printable(&self.redactor.apply(&String::from_utf8_lossy(line)));
        let mut lines: Vec<_> = self.state.lock().tail.iter().map(decode).collect();
        lines.retain(|line| !line.trim().is_empty());
        let quoted: Vec<_> =
            lines[lines.len().saturating_sub(QUOTED_LINES)..].iter().map(|line| self.redactor.quote(line)).collect();

        let mut text = error_line(&lines).map(|line| format!(": {}", self.redactor.quote(line))).unwrap_or_default();
        if let Some(advice) = &self.advice {
            let hint = advice.for_failure(&format!("{text} {}", quoted.join(" ")));
            text = format!("{}. {hint}", text.trim_end_matches('.'));
        }
        if quoted.len() > 1 {
            text += &format!("\n{}", quoted.join("\n"));
        }
        text
    }

    pub(crate) fn record(&self, pipe: &str, line: &[u8]) {
        if line.trim_ascii().is_empty() {
            return;
        }
        if let Some(sink) = &self.sink {
            let text = self.redactor.apply(&String::from_utf8_lossy(line));
            // The sink is a library user's code, and its panic must not close the server's pipe.
            _ = catch_unwind(AssertUnwindSafe(|| sink(&self.server, text.trim_end())));
        }

        let mut state = self.state.lock();
        if state.tail.len() == TAIL_LINES {
            state.tail.pop_front();
        }
        state.tail.push_back(line.into());

        if state.second_started.elapsed() >= Duration::from_secs(1) {
            state.second_started = Instant::now();
            state.lines_this_second = 0;
        }
        match state.lines_this_second {
            ..MAX_LOG_LINES_PER_SECOND => tracing::info!(server = self.server, "{pipe}: {}", self.clean(line)),
            MAX_LOG_LINES_PER_SECOND => {
                tracing::warn!(server = self.server, "it prints too fast; some lines are not logged")
            }
            _ => {}
        }
        state.lines_this_second += 1;
    }

    pub(super) fn warn(&self, problem: &str) {
        tracing::warn!(server = self.server, "{}", self.redactor.quote(problem));
    }

    fn clean(&self, line: &[u8]) -> String {
        self.redactor.quote(&String::from_utf8_lossy(line))
    }
}
