//! The operation that reads what the log says about one server.

use anyhow::Result;
use clotho_shared::blocking::run_blocking;
use clotho_shared::gateway_log::{LogTail, lines_about};
use clotho_shared::wire::{ReadServerLog, ServerLog, ServerLogLine};

use super::Operations;

const MAX_LINES: usize = 1000;
/// A client that follows the log asks again at each change, also for a server that says nothing.
const MAX_BYTES_READ: usize = 4 << 20;

impl Operations {
    pub fn read_server_log(&self, request: ReadServerLog) -> Result<ServerLog> {
        let path = self.home()?.log();
        let about_server = lines_about(Some(&request.server));
        let is_wanted = |line: &&str| !request.only_problems || parse(line).is_problem;
        let count = request.limit.min(MAX_LINES);

        let tail =
            run_blocking(|| LogTail::read(&path, count, MAX_BYTES_READ, |line| about_server(line).filter(is_wanted)))?;
        Ok(ServerLog { lines: tail.lines.iter().map(|line| parse(line)).collect(), is_partial: tail.is_partial })
    }
}

/// A line has a time, a level and a message.
fn parse(line: &str) -> ServerLogLine {
    let (time, rest) = line.split_once(' ').unwrap_or(("", line));
    let (level, text) = rest.trim_start().split_once(' ').unwrap_or(("", rest));
    ServerLogLine { time: time.into(), is_problem: matches!(level, "WARN" | "ERROR"), text: text.into() }
}
