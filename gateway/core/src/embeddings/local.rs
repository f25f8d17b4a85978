//! A model in a folder. It runs in two child processes, so that a query never waits behind indexing.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clotho_gateway_base::interpreter;
use clotho_gateway_base::process::{ProcessGroup, output_of};
use clotho_gateway_base::timeouts::timeout;
use clotho_gateway_embed::{BACKGROUND_FLAG, OPTIONAL_FILES, SETTINGS_FILES, SUBCOMMAND, WEIGHTS_FILE};
use clotho_gateway_upstream::UpstreamContext;
use clotho_shared::text::one_line;
use clotho_shared::wire::EmbeddingProblem;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::Mutex;

use super::problem;
use super::source::EXAMPLE_MODEL;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_STDERR: usize = 1 << 20;

pub(super) struct LocalModel {
    folder: PathBuf,
    is_downloaded: bool,
    identity: String,
    context: Arc<UpstreamContext>,
    for_queries: Mutex<Option<Process>>,
    for_indexing: Mutex<Option<Process>>,
}

/// Dropping it ends the process.
struct Process {
    child: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    _group: ProcessGroup,
}

impl LocalModel {
    /// This blocks.
    pub(super) fn new(folder: PathBuf, is_downloaded: bool, context: &Arc<UpstreamContext>) -> Self {
        Self {
            identity: identity_of(&folder),
            folder,
            is_downloaded,
            context: context.clone(),
            for_queries: Mutex::default(),
            for_indexing: Mutex::default(),
        }
    }

    pub(super) fn identity(&self) -> String {
        self.identity.clone()
    }

    /// This blocks.
    pub(super) fn has_same_files(&self) -> bool {
        identity_of(&self.folder) == self.identity
    }

    pub(super) async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, EmbeddingProblem> {
        self.ask(&self.for_queries, None, texts).await.map_err(|error| self.describe(&error))
    }

    pub(super) async fn embed_in_background(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, EmbeddingProblem> {
        self.ask(&self.for_indexing, Some(BACKGROUND_FLAG), texts).await.map_err(|error| self.describe(&error))
    }

    pub(super) async fn end_background(&self) {
        self.for_indexing.lock().await.take();
    }

    /// A process is put back only after a whole answer, so none is ever out of step.
    async fn ask(&self, slot: &Mutex<Option<Process>>, flag: Option<&str>, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let mut slot = slot.lock().await;
        slot.take_if(|process| !matches!(process.child.try_wait(), Ok(None)));
        let mut process = slot.take().map_or_else(|| self.start(flag), Ok)?;

        let exchange = timeout(ANSWER_TIMEOUT, process.exchange(texts)).await;
        let Ok(vectors) = exchange.map_err(|_| anyhow!("it gave no answer in {ANSWER_TIMEOUT:?}"))? else {
            drop(process.stdin);
            let output = output_of(process.child, MAX_STDERR).await?;
            match String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: ") {
                "" => bail!("its process ended with {}", output.status),
                last_words => bail!("{last_words}"),
            }
        };
        *slot = Some(process);
        Ok(vectors)
    }

    fn start(&self, flag: Option<&str>) -> Result<Process> {
        let mut arguments = vec![OsStr::new(SUBCOMMAND), self.folder.as_os_str()];
        arguments.extend(flag.map(OsStr::new));

        let executable = self.context.executable.as_deref();
        let (mut child, group) = interpreter::spawn(&arguments, executable, &self.context.reaper)?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("its process has no pipes")?;
        Ok(Process { child, stdin, stdout: BufReader::new(stdout), _group: group })
    }

    fn describe(&self, error: &anyhow::Error) -> EmbeddingProblem {
        let mut problem = unusable_model(&format!("the model in {}", self.folder.display()), &format!("{error:#}"));
        if self.is_downloaded {
            problem.remedy = format!("remove that folder to download it again, or {}", problem.remedy);
        }
        problem
    }
}

impl Process {
    async fn exchange(&mut self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        self.stdin.write_all((serde_json::to_string(texts)? + "\n").as_bytes()).await?;
        let mut answer = String::new();
        self.stdout.read_line(&mut answer).await?;
        Ok(serde_json::from_str(&answer)?)
    }
}

pub(super) fn unusable_model(model: &str, reason: &str) -> EmbeddingProblem {
    let remedy = format!("use a model such as {EXAMPLE_MODEL}, or serve this one at a `base_url`");
    problem(format!("{model} cannot be run: {}", one_line(reason, 300)), remedy)
}

/// Changes when a file of the model does. Hashing the weights would take longer than loading them. This blocks.
fn identity_of(folder: &Path) -> String {
    let size_and_time = |name: &str| {
        let file = folder.join(name).metadata().ok()?;
        Some(format!(
            "{name} {} {}",
            file.len(),
            file.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_nanos()
        ))
    };
    let names = SETTINGS_FILES.into_iter().chain(OPTIONAL_FILES).chain([WEIGHTS_FILE]);
    names.filter_map(size_and_time).chain([folder.display().to_string()]).collect::<Vec<_>>().join("\n")
}
