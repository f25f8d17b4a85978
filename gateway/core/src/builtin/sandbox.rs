//! `--sandbox`: each built-in runs in a process of its own, which confines itself first.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_base::platform;
use clotho_gateway_base::process::{ProcessGroup, Reaper};
use clotho_gateway_upstream::UpstreamContext;
use clotho_shared::json::Json;
use clotho_shared::variables::Environment;
use clotho_shared::{CallPattern, Home};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::local::{Output, Workspace};

pub(crate) struct Sandbox {
    executable: Arc<Path>,
    scratch: tempfile::TempDir,
}

#[derive(Serialize, Deserialize)]
struct Job {
    tool: String,
    arguments: Json,
    folder: PathBuf,
    scratch: PathBuf,
    results: Option<PathBuf>,
    restrictions: Vec<CallPattern>,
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
        let sandbox = Self { executable, scratch: tempfile::Builder::new().prefix("clotho-sandbox-").tempdir()? };
        let env = Environment::from_iter([("PATH", "/usr/bin:/bin")]);
        let trial = Workspace {
            folder: folder.into(),
            env,
            home: None,
            restrictions: Vec::new(),
            reaper: upstream.reaper.clone(),
            network: NetworkPolicy::PublicOnly,
        };
        sandbox
            .call("bash", &Json::literal(r#"{"command":":"}"#), &trial)
            .await
            .context("--sandbox cannot be enforced here")?;
        Ok(sandbox)
    }

    pub(crate) async fn call(&self, tool: &str, arguments: &Json, workspace: &Workspace) -> Result<Output> {
        let mut command = Command::new(&*self.executable);
        command.arg("confined").env_clear().envs(workspace.env.iter()).env("TMPDIR", self.scratch.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, _group) = ProcessGroup::spawn(&mut command, &workspace.reaper)?;
        let job = Job {
            tool: tool.into(),
            arguments: arguments.clone(),
            folder: workspace.folder.clone(),
            scratch: self.scratch.path().into(),
            results: workspace.home.as_ref().map(Home::results),
            restrictions: workspace.restrictions.clone(),
        };
        child.stdin.take().context("no pipe")?.write_all(Json::of(&job).as_bytes()).await?;
        let mut result = Vec::new();
        let mut stderr = String::new();
        BufReader::new(child.stdout.take().context("no pipe")?).read_until(b'\n', &mut result).await?;
        if result.is_empty() {
            child.stderr.take().context("no pipe")?.take(4096).read_to_string(&mut stderr).await?;
        }
        Json::parse(result).map(Output).ok().with_context(|| stderr.trim().trim_start_matches("error: ").to_owned())
    }
}

/// The main function of the confined process. It must not have started a thread yet.
pub fn run_confined() -> Result<()> {
    let job: Job = serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)?;
    let env = Environment::current();
    let programs = std::env::split_paths(env.get("PATH").unwrap_or_default()).filter(|folder| folder.ends_with("bin"));
    platform::confine(&[&job.folder, &job.scratch], &programs.chain(job.results).collect::<Vec<_>>())?;

    let tool = super::named(&job.tool).context("only built-ins can be confined")?;
    let workspace = Workspace {
        folder: job.folder,
        env,
        home: None,
        restrictions: job.restrictions,
        reaper: Arc::new(Reaper::inherited()),
        network: NetworkPolicy::PublicOnly,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let output = runtime.block_on(tool.call(&job.arguments, &workspace));
    let output = output.unwrap_or_else(|error| Output::failure(format!("{error:#} (the sandbox is on)")));
    Ok(writeln!(std::io::stdout(), "{}", output.0)?)
}
