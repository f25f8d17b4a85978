use std::collections::VecDeque;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use clotho_gateway_base::process::ProcessGroup;
use clotho_gateway_base::timeouts::timeout;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;

use super::{Builtin, Output, Workspace};

const DEFAULT_SECONDS: u32 = 120;
const MAX_SECONDS: u32 = 3600;
/// This much is kept from the start of the output, and as much from its end.
const KEPT: usize = 512 << 10;

/// Runs a bash command in the working folder and returns its output. It has no input, and
/// whatever it leaves running is ended.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Bash {
    command: String,
    /// Seconds before it is stopped: 120 by default, at most 3600.
    timeout: Option<u32>,
}

impl Builtin for Bash {
    const NAME: &'static str = "bash";

    async fn run(self, workspace: Workspace) -> Result<Output> {
        // One pipe for both streams keeps their order.
        let (reader, writer) = std::io::pipe()?;
        let (mut child, group) = {
            let mut command = Command::new("bash");
            command.arg("-c").arg(&self.command).current_dir(&workspace.folder).env_clear().envs(workspace.env.iter());
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
            ProcessGroup::spawn(&mut command, &workspace.reaper)
                .with_context(|| format!("cannot start bash in {}", workspace.folder.display()))?
        };
        let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let mut output = HeadAndTail::default();
        let seconds = self.timeout.unwrap_or(DEFAULT_SECONDS).clamp(1, MAX_SECONDS);
        let finished = async {
            tokio::select! {
                status = child.wait() => status,
                () = output.read_from(&mut reader) => child.wait().await,
            }
        };
        let status = timeout(Duration::from_secs(seconds.into()), finished).await;
        drop(group);
        _ = timeout(Duration::from_millis(200), output.read_from(&mut reader)).await;

        let text = output.into_text();
        let line_break = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        Ok(match status.ok().transpose()? {
            Some(status) if status.success() => Output::text(text),
            Some(status) => Output::failure(format!("{text}{line_break}[{status}]")),
            None => {
                Output::failure(format!("{text}{line_break}[stopped after {seconds} s; `timeout` sets that limit]"))
            }
        })
    }
}

#[derive(Default)]
struct HeadAndTail {
    start: Vec<u8>,
    end: VecDeque<u8>,
    skipped: usize,
}

impl HeadAndTail {
    async fn read_from(&mut self, reader: &mut pipe::Receiver) {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(length @ 1..) = reader.read(&mut chunk).await {
            let (early, late) = chunk[..length].split_at(length.min(KEPT - self.start.len()));
            self.start.extend(early);
            self.end.extend(late);
            self.skipped += self.end.drain(..self.end.len().saturating_sub(KEPT)).len();
        }
    }

    fn into_text(mut self) -> String {
        if self.skipped > 0 {
            self.start.extend(format!("\n[{} bytes left out]\n", self.skipped).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8_lossy(&self.start).into_owned()
    }
}
