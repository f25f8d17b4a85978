//! Operations that find, install and update servers.

use anyhow::{Context, Result};
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{
    Applied, ApplyInstall, InstallPlan, InstalledServers, PlanInstall, PlanUpdate, RegistryPage, SearchRegistry,
    UpdateCheck,
};

use super::Operations;
use crate::install::{Installer, Pending, Update};

impl Operations {
    pub async fn search_registry(&self, request: SearchRegistry) -> Result<RegistryPage> {
        self.installer()?.registry()?.search(&request.query).await
    }

    pub fn list_installed(&self) -> Result<InstalledServers> {
        let installer = self.installer()?;
        Ok(InstalledServers { names: run_blocking(|| installer.installed_servers())? })
    }

    pub async fn plan_install(&self, request: PlanInstall) -> Result<InstallPlan> {
        self.keep_plan(self.installer()?.plan_install(request).await?)
    }

    pub async fn plan_update(&self, request: PlanUpdate) -> Result<UpdateCheck> {
        Ok(match self.installer()?.plan_update(request).await? {
            Update::None { version, warnings } => UpdateCheck::UpToDate { version, warnings },
            Update::Planned(pending) => UpdateCheck::Available(Box::new(self.keep_plan(*pending)?)),
        })
    }

    pub async fn apply_install(&self, request: ApplyInstall) -> Result<Applied> {
        let installer = self.installer()?;
        let retry = if installer.has_flags { "run the command again" } else { "read the new one, and install again" };
        let pending = self.pending_install.lock().take_if(|pending| pending.id == request.id);
        let pending = pending.with_context(|| format!("the daemon no longer has that plan; {retry}"))?;

        let vault = self.vault()?.clone();
        // In a task of its own, so that a client that leaves does not stop it between the secrets and the entry.
        let applied = tokio::spawn(async move { pending.apply(&installer, &vault, request.values).await }).await?;
        self.gateway.refresh(false).await;
        applied
    }

    fn keep_plan(&self, pending: Pending) -> Result<InstallPlan> {
        let shown = pending.show()?;
        *self.pending_install.lock() = Some(Box::new(pending));
        Ok(shown)
    }

    fn installer(&self) -> Result<Installer> {
        let home = self.home()?;
        run_blocking(|| Installer::new(&home, &self.client))
    }
}
