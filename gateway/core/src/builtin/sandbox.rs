//! `--sandbox`: each built-in runs in a process of its own, which confines itself first.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_base::platform;
use clotho_gateway_base::process::{ProcessGroup, Reaper};
use clotho_gateway_base::timeouts::timeout;
use clotho_gateway_base::watcher::{CallWatcher, WrittenFile};
use clotho_gateway_upstream::{Reply, UpstreamContext};
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::Json;
use clotho_shared::variables::Environment;
use clotho_shared::{CallPattern, Home, files, jobs};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Restore;
use super::bash::LAST_OUTPUT_TIMEOUT;
use crate::local::{Output, Workspace};

/// The longest report is of a file's old and new contents.
const MAX_REPORT: u64 = 256 << 20;

pub(crate) struct Sandbox {
    executable: Arc<Path>,
    scratch: tempfile::TempDir,
}

#[derive(Serialize, Deserialize)]
struct Job {
    work: Work,
    /// `None` if nobody wants reports.
    watcher: Option<Reporter>,
    folder: PathBuf,
    scratch: PathBuf,
    readable: Vec<PathBuf>,
    restrictions: Vec<CallPattern>,
}

#[derive(Serialize, Deserialize)]
enum Work {
    Call { tool: String, arguments: Json },
    Restore(Restore),
}

/// One line from the confined process. `Done` is the last.
#[derive(Serialize, Deserialize)]
enum Report {
    CommandStarted,
    CommandPrinted { base64: String },
    FileWritten(WrittenFile),
    Done(Json),
}

/// A job's file grants rights, and it may be a link into the folder.
fn job_in_reach(home: &Home, folder: &Path) -> Option<PathBuf> {
    let folder = folder.canonicalize().ok()?;
    jobs::places(home).filter_map(|place| place.canonicalize().ok()).find(|place| place.starts_with(&folder))
}

impl Sandbox {
    /// Fails unless the confinement can be enforced here.
    pub(crate) async fn prepare(upstream: &UpstreamContext, home: Option<&Home>, folder: &Path) -> Result<Self> {
        let executable = upstream.executable.clone().context("a sandbox needs the path of the clotho executable")?;
        if let Some(home) = home.and_then(|home| home.path().canonicalize().ok()) {
            ensure!(
                !home.starts_with(folder.canonicalize()?),
                "--sandbox would leave your logins and config in reach, since {} is inside this folder; run it in a project's folder",
                home.display()
            );
        }
        if let Some(path) = home.and_then(|home| job_in_reach(home, folder)) {
            bail!("--sandbox would let a tool change your jobs, at {}; run it in another folder", path.display());
        }
        let sandbox = Self { executable, scratch: tempfile::Builder::new().prefix("clotho-sandbox-").tempdir()? };
        let env = Environment::from_iter([("PATH", "/usr/bin:/bin")]);
        let trial = Workspace {
            folder: folder.into(),
            env,
            readable: Vec::new(),
            home: None,
            restrictions: Vec::new(),
            reaper: upstream.reaper.clone(),
            network: NetworkPolicy::PublicOnly,
            watcher: None,
        };
        sandbox
            .call("bash", &Json::literal(r#"{"command":":"}"#), &trial)
            .await
            .context("--sandbox cannot be enforced here")?;
        Ok(sandbox)
    }

    pub(crate) async fn call(&self, tool: &str, arguments: &Json, workspace: &Workspace) -> Result<Output> {
        self.run(Work::Call { tool: tool.into(), arguments: arguments.clone() }, workspace).await
    }

    pub(crate) async fn restore(&self, restore: Restore, workspace: &Workspace) -> Result<()> {
        let reply = Reply::from(self.run(Work::Restore(restore), workspace).await?);
        ensure!(!reply.is_error, reply.text().unwrap_or_default());
        Ok(())
    }

    async fn run(&self, work: Work, workspace: &Workspace) -> Result<Output> {
        let watcher = workspace.watcher.clone();
        let is_background = watcher.as_deref().and_then(CallWatcher::background_stop).is_some();
        let changes_files = match &work {
            Work::Call { tool, .. } => tool == "write" || tool == "edit",
            Work::Restore(_) => true,
        };

        files::check_own_executable(&self.executable)?;
        let mut command = Command::new(&*self.executable);
        command.arg("confined").env_clear().envs(workspace.env.iter()).env("TMPDIR", self.scratch.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) = ProcessGroup::spawn(&mut command, &workspace.reaper)?;
        let job = Job {
            work,
            watcher: watcher.is_some().then_some(Reporter { is_background }),
            folder: workspace.folder.clone(),
            scratch: self.scratch.path().into(),
            readable: workspace.home.iter().map(Home::results).chain(workspace.readable.clone()).collect(),
            restrictions: workspace.restrictions.clone(),
        };
        child.stdin.take().context("no pipe")?.write_all(Json::of(&job).as_bytes()).await?;

        let result = await_result(child, group, watcher, changes_files);
        // As outside the sandbox, cancelling does not stop a write halfway.
        if changes_files { tokio::spawn(result).await? } else { result.await }
    }
}

async fn await_result(
    mut child: Child,
    group: ProcessGroup,
    watcher: Option<Arc<dyn CallWatcher>>,
    changes_files: bool,
) -> Result<Output> {
    let watcher = watcher.as_deref();
    let stop = watcher.and_then(CallWatcher::background_stop).unwrap_or_default();
    let reports = BufReader::new(child.stdout.take().context("no pipe")?);
    let mut reading = pin!(read_reports(reports, watcher, changes_files));

    let Some(outcome) = stop.run_until_cancelled(&mut reading).await else {
        _ = tokio::join!(group.end(&mut child), timeout(LAST_OUTPUT_TIMEOUT, reading));
        return Ok(Output::text(""));
    };
    match outcome? {
        Some(output) => Ok(output),
        None => bail!(last_words(&mut child).await?),
    }
}

/// Returns `None` if the process ended without a result.
async fn read_reports(
    mut reports: BufReader<ChildStdout>,
    watcher: Option<&dyn CallWatcher>,
    changes_files: bool,
) -> Result<Option<Output>> {
    loop {
        let mut line = Vec::new();
        if (&mut reports).take(MAX_REPORT).read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }

        let report = run_blocking_if_large(line.len(), || serde_json::from_slice(&line));
        match (report.context("cannot read the sandbox's answer")?, watcher) {
            (Report::Done(result), _) => return Ok(Some(Output(result))),
            (Report::CommandStarted, Some(watcher)) => watcher.command_started(),
            (Report::CommandPrinted { base64 }, Some(watcher)) => {
                watcher.command_printed(&BASE64_STANDARD.decode(base64)?);
            }
            // A command can write to this pipe too, so it is not believed about files.
            (Report::FileWritten(file), Some(watcher)) if changes_files => watcher.file_written(file),
            _ => {}
        }
    }
}

async fn last_words(child: &mut Child) -> Result<String> {
    let mut stderr = String::new();
    child.stderr.take().context("no pipe")?.take(4096).read_to_string(&mut stderr).await?;
    Ok(stderr.trim().trim_start_matches("error: ").to_owned())
}

/// The confined process's watcher, which passes everything on to the gateway's.
#[derive(Serialize, Deserialize)]
struct Reporter {
    is_background: bool,
}

impl CallWatcher for Reporter {
    fn command_started(&self) {
        _ = send(&Report::CommandStarted);
    }

    fn command_printed(&self, bytes: &[u8]) {
        _ = send(&Report::CommandPrinted { base64: BASE64_STANDARD.encode(bytes) });
    }

    fn file_written(&self, file: WrittenFile) {
        _ = send(&Report::FileWritten(file));
    }

    /// It is never cancelled, since the gateway signals the whole process group.
    fn background_stop(&self) -> Option<CancellationToken> {
        self.is_background.then(CancellationToken::new)
    }
}

fn send(report: &Report) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(report)?)?)
}

/// The main function of the confined process. It must not have started a thread yet.
pub fn run_confined() -> Result<()> {
    let job: Job = serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)?;
    let env = Environment::current();
    let programs = std::env::split_paths(env.get("PATH").unwrap_or_default()).filter(|folder| folder.ends_with("bin"));
    platform::confine(&[&job.folder, &job.scratch], &programs.chain(job.readable).collect::<Vec<_>>())?;

    let is_background = job.watcher.as_ref().is_some_and(|reporter| reporter.is_background);
    let workspace = Workspace {
        folder: job.folder,
        env,
        readable: Vec::new(),
        home: None,
        restrictions: job.restrictions,
        reaper: Arc::new(Reaper::inherited()),
        network: NetworkPolicy::PublicOnly,
        watcher: job.watcher.map(|reporter| Arc::new(reporter) as _),
    };
    let output = match job.work {
        Work::Call { tool, arguments } => {
            let tool = super::named(&tool).context("only built-ins can be confined")?;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let call = async {
                // If SIGTERM ended this process, a command that prints while it cleans up would die of the closed pipe.
                let _ignored = is_background.then(|| signal(SignalKind::terminate())).transpose()?;
                tool.call(&arguments, &workspace).await
            };
            runtime.block_on(call).map_err(|error| format!("{error:#} (the sandbox is on)"))
        }
        Work::Restore(restore) => restore.run().map(|()| Output::text("")).map_err(|error| format!("{error:#}")),
    };
    send(&Report::Done(output.unwrap_or_else(Output::failure).0))
}
