//! Whether a session's built-ins are confined: by `--sandbox`, or by `sandbox.enabled` in one of its configs.

use anyhow::{Result, anyhow};

use super::Session;
use crate::builtin::{self, Restore, Sandbox};

impl Session {
    pub fn confines_builtins(&self) -> bool {
        self.client.options.sandbox || self.config.load().confined_by.is_some()
    }

    /// The sandbox that a local tool has to run in, if any. One that a config asks for is prepared on first use, so
    /// that where it cannot be enforced, only the built-ins fail.
    pub(crate) async fn sandbox_for(&self, tool: &str) -> Result<Option<&Sandbox>> {
        if self.client.options.sandbox {
            return self.prepared_sandbox().await.map(Some);
        }
        let Some(file) = self.config.load().confined_by.clone() else { return Ok(None) };
        // A library user's own tools are part of their program.
        if builtin::named(tool).is_none() {
            return Ok(None);
        }

        let sandbox = self.prepared_sandbox().await.map_err(|error| {
            let setting = format!("`sandbox.enabled` in {}", file.display());
            anyhow!(
                "{tool} was not run: {setting} turns on --sandbox, and {error:#}; set it to false to run unconfined"
            )
        })?;
        Ok(Some(sandbox))
    }

    /// Restores files with no more access than the `write` that replaced them had.
    pub async fn restore(&self, restore: Restore) -> Result<()> {
        match self.sandbox_for("write").await? {
            Some(sandbox) => sandbox.restore(restore, &self.workspace()).await,
            None => tokio::task::spawn_blocking(move || restore.run()).await?,
        }
    }

    pub(super) async fn prepared_sandbox(&self) -> Result<&Sandbox> {
        let prepare = || Sandbox::prepare(self.gateway.upstream(), self.gateway.home.as_ref(), &self.client.folder);
        Box::pin(self.sandbox.get_or_try_init(prepare)).await
    }
}
