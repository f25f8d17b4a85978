//! What a child prints besides messages. It is logged, and its end is kept to explain a failure.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use clotho_gateway_base::redact::Redactor;
use parking_lot::Mutex;

const LAST_LINES: usize = 10;
const MAX_LOG_LINES_PER_SECOND: u32 = 200;

/// Takes a server's name and one line.
pub(crate) type StderrSink = Arc<dyn Fn(&str, &str) + Send + Sync>;

pub(crate) struct OutputLog {
    server: String,
    redactor: Redactor,
    sink: Option<StderrSink>,
    state: Mutex<Heard>,
}

struct Heard {
    last_lines: VecDeque<Vec<u8>>,
    second: Instant,
    lines_this_second: u32,
}

impl OutputLog {
    pub(crate) fn new(server: &str, redactor: Redactor, sink: Option<StderrSink>) -> Self {
        let heard = Heard { last_lines: VecDeque::new(), second: Instant::now(), lines_this_second: 0 };
        Self { server: server.into(), redactor, sink, state: Mutex::new(heard) }
    }

    /// A colon and the last lines, or nothing if it has been silent.
    pub(crate) fn output_tail(&self) -> String {
        let lines: Vec<_> = self.state.lock().last_lines.iter().map(|line| self.clean(line)).collect();
        if lines.is_empty() { String::new() } else { format!(": {}", lines.join("\n")) }
    }

    pub(crate) fn hear(&self, pipe: &str, line: &[u8]) {
        if line.trim_ascii().is_empty() {
            return;
        }
        if let Some(sink) = &self.sink {
            let text = self.redactor.apply(&String::from_utf8_lossy(line));
            // The sink is a library user's code, and its panic must not close the server's pipe.
            _ = catch_unwind(AssertUnwindSafe(|| sink(&self.server, text.trim_end())));
        }
        let mut heard = self.state.lock();
        if heard.last_lines.len() == LAST_LINES {
            heard.last_lines.pop_front();
        }
        heard.last_lines.push_back(line.into());
        if heard.second.elapsed() >= Duration::from_secs(1) {
            (heard.second, heard.lines_this_second) = (Instant::now(), 0);
        }
        heard.lines_this_second += 1;
        match heard.lines_this_second {
            ..MAX_LOG_LINES_PER_SECOND => tracing::info!(server = self.server, "{pipe}: {}", self.clean(line)),
            MAX_LOG_LINES_PER_SECOND => {
                tracing::warn!(server = self.server, "it prints too fast; some lines are not logged")
            }
            _ => {}
        }
    }

    fn clean(&self, line: &[u8]) -> String {
        self.redactor.quote(&String::from_utf8_lossy(line))
    }
}
