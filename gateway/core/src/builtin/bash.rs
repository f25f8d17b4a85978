//! The tool that runs a command.

use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::process::ProcessGroup;
use clotho_gateway_base::timeouts::{NO_TIMEOUT, timeout};
use clotho_gateway_base::watcher::CallWatcher;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::head_and_tail::HeadAndTail;
use super::{Builtin, Output, Workspace};

const DEFAULT_SECONDS: u32 = 120;
const MAX_SECONDS: u32 = 3600;
/// This much is kept from the start of the output, and as much from its end.
const KEPT: usize = 512 << 10;
/// How long the output of a command that is being stopped is still read.
pub(super) const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);
/// Runs the command in `$0` with a spare copy of its pipe. The pipe then stays open while anything that the command
/// started is running, even `server > log 2>&1 &`.
const HOLD_PIPE_OPEN: &str = r#"exec bash -c "$0" 99>&1"#;

/// Runs a bash command in the working folder and returns its output. It has no input, and
/// whatever it leaves running is ended.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Bash {
    command: String,
    /// Seconds before it is stopped: 120 by default, at most 3600.
    timeout: Option<u32>,
    /// For a server or other long work: returns an id at once. It has no default timeout, and ends with the chat.
    run_in_background: Option<bool>,
}

impl Builtin for Bash {
    const NAME: &'static str = "bash";

    async fn run(self, workspace: Workspace) -> Result<Output> {
        let watcher = workspace.watcher.as_deref();
        let stop = watcher.and_then(CallWatcher::background_stop);
        let is_background = stop.is_some();
        ensure!(
            is_background || self.run_in_background != Some(true),
            "only a model in a chat can use run_in_background, and not in a pipeline; leave it out"
        );
        // Models send 0 for "not set".
        let limit = match self.timeout.filter(|seconds| *seconds > 0) {
            None if is_background => NO_TIMEOUT,
            seconds => Duration::from_secs(seconds.unwrap_or(DEFAULT_SECONDS).min(MAX_SECONDS).into()),
        };

        let (mut child, group, pipe) = self.spawn(&workspace, is_background)?;
        if let Some(watcher) = watcher {
            watcher.command_started();
        }
        // A background command's watcher keeps its output.
        let kept = (!is_background).then(|| HeadAndTail::new(KEPT));
        let mut output = CommandOutput { pipe, kept, watcher };

        let finished = timeout(limit, wait_for_exit(&mut child, &mut output, is_background));
        let Some(status) = stop.unwrap_or_default().run_until_cancelled(finished).await else {
            _ = tokio::join!(group.end(&mut child), timeout(LAST_OUTPUT_TIMEOUT, output.read_to_end()));
            return Ok(Output::text(""));
        };
        drop(group);
        _ = timeout(Duration::from_millis(200), output.read_to_end()).await;

        let text = output.kept.map(|mut kept| kept.take()).unwrap_or_default();
        let line_break = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        Ok(match status.ok().transpose()? {
            Some(status) if status.success() => Output::text(text),
            Some(status) => Output::failure(format!("{text}{line_break}[{status}]")),
            None => {
                let seconds = limit.as_secs();
                Output::failure(format!("{text}{line_break}[stopped after {seconds} s; `timeout` sets that limit]"))
            }
        })
    }
}

impl Bash {
    fn spawn(&self, workspace: &Workspace, is_background: bool) -> Result<(Child, ProcessGroup, pipe::Receiver)> {
        // One pipe for both streams keeps their order.
        let (reader, writer) = std::io::pipe()?;
        let mut command = Command::new("bash");
        command.arg("-c").args(is_background.then_some(HOLD_PIPE_OPEN)).arg(&self.command);
        command.current_dir(&workspace.folder).env_clear().envs(workspace.env.iter());
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);

        let (child, group) = ProcessGroup::spawn(&mut command, &workspace.reaper)
            .with_context(|| format!("cannot start bash in {}", workspace.folder.display()))?;
        Ok((child, group, pipe::Receiver::from_owned_fd(reader.into())?))
    }
}

async fn wait_for_exit(
    child: &mut Child,
    output: &mut CommandOutput<'_>,
    is_background: bool,
) -> std::io::Result<ExitStatus> {
    tokio::select! {
        // Models add `&` to a background command, which must not end it.
        status = child.wait(), if !is_background => status,
        () = output.read_to_end() => child.wait().await,
    }
}

struct CommandOutput<'a> {
    pipe: pipe::Receiver,
    kept: Option<HeadAndTail>,
    watcher: Option<&'a dyn CallWatcher>,
}

impl CommandOutput<'_> {
    async fn read_to_end(&mut self) {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(length @ 1..) = self.pipe.read(&mut chunk).await {
            if let Some(kept) = &mut self.kept {
                kept.push(&chunk[..length]);
            }
            if let Some(watcher) = self.watcher {
                watcher.command_printed(&chunk[..length]);
            }
        }
    }
}
