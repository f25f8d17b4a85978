//! Operations on the permissions in the user's config.

use anyhow::Result;
use clotho_gateway_core::drafts::{self, PermissionsDraft};
use clotho_shared::blocking::run_blocking;
use clotho_shared::permissions;
use clotho_shared::wire::{
    Done, Override, PermissionsForm, PermissionsPreview, PreviewPermissions, SavePermissions, SavedPermissions,
    SelectorSuggestions, SuggestSelectors,
};

use super::Operations;

impl Operations {
    pub async fn permissions(&self) -> Result<SavedPermissions> {
        let session = self.session().await?;
        let home = self.home()?;
        let (saved, problem) = run_blocking(|| permissions::read(&home))?;

        let overrides = saved.tool_overrides.into_iter();
        let overrides = overrides.map(|(pattern, rule)| Override { selector: pattern.into(), rule }).collect();
        Ok(SavedPermissions {
            permissions: PermissionsForm { mode: saved.mode.unwrap_or_default(), overrides },
            file: home.config(),
            problem: problem.map(|error| error.0),
            others: drafts::other_rules(session),
        })
    }

    pub async fn preview_permissions(&self, request: PreviewPermissions) -> Result<PermissionsPreview> {
        let session = self.session().await?;
        Ok(run_blocking(|| PermissionsDraft::read(&request.draft).preview(session, &request.query, request.rule)))
    }

    pub async fn save_permissions(&self, request: SavePermissions) -> Result<Done> {
        let home = self.home()?;
        run_blocking(|| {
            let draft = PermissionsDraft::read(&request.draft);
            draft.check()?;
            permissions::change(&home, |saved| {
                draft.apply_to(saved);
                Ok(())
            })
        })?;
        self.gateway.refresh(true).await;
        Ok(Done {})
    }

    pub async fn suggest_selectors(&self, request: SuggestSelectors) -> Result<SelectorSuggestions> {
        let session = self.session().await?;
        Ok(SelectorSuggestions { names: run_blocking(|| drafts::suggest_selectors(session, &request.typed)) })
    }
}
