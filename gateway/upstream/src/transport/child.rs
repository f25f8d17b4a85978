//! Starts a server's process, directly or in its sandbox.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result};
use clotho_gateway_base::container::Guard;
use clotho_gateway_base::launcher::{self, Launched};
use clotho_gateway_base::process::{ProcessGroup, Reaper};
use clotho_gateway_base::redact::Redactor;
use clotho_gateway_base::sandbox::Enforcement;
use tokio::process::{Child, Command};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::proxy::Proxy;
use crate::launch::{self, CommandLine, Confined, TemporaryFolder};

/// Dropping it kills the process.
pub(crate) struct Process {
    pub(crate) enforcement: Option<Enforcement>,
    pub(super) child: Child,
    pub(super) group: ProcessGroup,
    /// Dropping it ends the proxy.
    pub(super) proxy: Option<DropGuard>,
    pub(super) container: Option<Guard>,
    pub(super) temporary: Option<Arc<TemporaryFolder>>,
}

impl Process {
    /// Without clotho's `executable`, a container gets no guard.
    pub(crate) async fn start(
        server: &str,
        child: &launch::Child,
        executable: Option<&Path>,
        reaper: &Arc<Reaper>,
        redactor: &Redactor,
    ) -> Result<Self> {
        let Some(container) = executable.and_then(|executable| child.as_container(executable)) else {
            return Self::spawn(server, child, reaper, redactor).await;
        };

        let guard = Self::spawn(server, &container.guard, reaper, redactor).await?;
        let guard = Guard::new(guard.child, guard.group);
        let process = Self::spawn(server, &container.server, reaper, redactor).await?;
        Ok(Self { container: Some(guard), ..process })
    }

    async fn spawn(server: &str, child: &launch::Child, reaper: &Arc<Reaper>, redactor: &Redactor) -> Result<Self> {
        match child {
            launch::Child::Unconfined(line) => Self::start_unconfined(line, reaper),
            launch::Child::Confined(confined) => {
                let started = Box::pin(Self::start_confined(server, confined, reaper, redactor));
                started.await.context("its sandbox cannot be enforced")
            }
        }
    }

    fn start_unconfined(line: &CommandLine, reaper: &Arc<Reaper>) -> Result<Self> {
        let mut command = Command::new(&line.program);
        command.args(&line.args).env_clear().envs(line.env.iter()).current_dir(&line.cwd);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let spawned = ProcessGroup::spawn(&mut command, reaper);
        let (child, group) = spawned.with_context(|| format!("cannot start {}", line.program.display()))?;
        Ok(Self { enforcement: None, child, group, proxy: None, container: None, temporary: None })
    }

    async fn start_confined(
        server: &str,
        confined: &Confined,
        reaper: &Arc<Reaper>,
        redactor: &Redactor,
    ) -> Result<Self> {
        let Launched { child, group, enforcement, proxy: listener } =
            launcher::launch(&confined.launcher, &confined.plan, reaper).await?;
        let temporary = confined.temporary.clone();
        let mut process =
            Self { enforcement: Some(enforcement), child, group, proxy: None, container: None, temporary };

        if let Some(listener) = listener {
            let proxy = Proxy {
                server: server.into(),
                hosts: confined.hosts.clone(),
                advice: confined.advice.clone(),
                redactor: redactor.clone(),
                stop: CancellationToken::new(),
            };
            process.proxy = Some(proxy.stop.clone().drop_guard());
            proxy.start(listener)?;
        }
        Ok(process)
    }
}
