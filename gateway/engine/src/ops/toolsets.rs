//! Operations on toolsets.

use anyhow::Result;
use clotho_gateway_core::drafts::{self, ToolsetDraft};
use clotho_gateway_core::toolsets;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Config;
use clotho_shared::toolsets::{ListedToolset, ToolsetFile, list};
use clotho_shared::wire::{
    AddToolset, ChangeToolset, PreviewToolset, PreviewToolsetDraft, RemoveToolset, ToolsetDraftPreview, ToolsetEdited,
    ToolsetForm, ToolsetList, ToolsetPreview, ToolsetRow,
};
use clotho_shared::{Selector, bail_usage};

use super::Operations;

impl Operations {
    pub async fn list_toolsets(&self) -> Result<ToolsetList> {
        let session = self.session().await?;
        let home = self.home()?;
        let as_typed = |selectors: Vec<Selector>| selectors.into_iter().map(String::from).collect();
        let row = |ListedToolset { name, tools, disallowed_tools, read_only, tokens }| ToolsetRow {
            granted: session.toolset(&name).map_or(0, |in_force| toolsets::count_granted(session, in_force)),
            toolset: ToolsetForm {
                tools: tools.map(as_typed),
                disallowed_tools: as_typed(disallowed_tools),
                read_only,
            },
            name,
            tokens,
        };
        run_blocking(|| {
            let listed = list(&home, self.client.options.mcp_config.as_deref())?;
            Ok(ToolsetList { toolsets: listed.into_iter().map(row).collect() })
        })
    }

    pub async fn preview_toolset(&self, request: PreviewToolset) -> Result<ToolsetPreview> {
        let session = self.session().await?;
        self.show_config_errors(session);
        let Some(toolset) = session.toolset(&request.name) else {
            bail_usage!("there is no toolset `{}`; `clotho toolset` lists them", request.name);
        };
        self.wait_for_servers(session).await;
        Ok(run_blocking(|| toolsets::preview(session, toolset)))
    }

    pub async fn preview_toolset_draft(&self, request: PreviewToolsetDraft) -> Result<ToolsetDraftPreview> {
        let session = self.session().await?;
        let saved = request.name.and_then(|name| session.toolset(&name));
        let draft = ToolsetDraft { session, draft: &request.draft, saved };
        Ok(run_blocking(|| draft.preview(&request.query, request.granted)))
    }

    pub async fn add_toolset(&self, request: AddToolset) -> Result<ToolsetEdited> {
        let name = request.name.trim();
        if name.is_empty() {
            bail_usage!("a toolset needs a name, such as review");
        }
        let add = |file: &ToolsetFile| file.add(name, &drafts::read_toolset(&request.toolset)?, &self.client.folder);
        self.edit_toolset(None, &add).await
    }

    pub async fn change_toolset(&self, ChangeToolset { name, draft }: ChangeToolset) -> Result<ToolsetEdited> {
        let change = |file: &ToolsetFile| {
            let base = drafts::read_toolset(&draft.base)?;
            file.change(&name, &base, &drafts::read_toolset(&draft.edited)?, &self.client.folder)?;
            Ok(Vec::new())
        };
        self.edit_toolset(Some(&name), &change).await
    }

    pub async fn remove_toolset(&self, RemoveToolset { name }: RemoveToolset) -> Result<ToolsetEdited> {
        self.edit_toolset(Some(&name), &|file| Ok([file.remove(&name)?, file.token_warnings(&name)?].concat())).await
    }

    /// A toolset that exists is edited in its own file, and a new one goes where the client's servers are. The edit
    /// is in force when this returns.
    async fn edit_toolset(
        &self,
        existing: Option<&str>,
        edit: &(dyn Fn(&ToolsetFile) -> Result<Vec<String>> + Sync),
    ) -> Result<ToolsetEdited> {
        let home = self.home()?;
        let warnings = run_blocking(|| {
            let mut path = home.config();
            if let Some(named) = &self.client.options.mcp_config {
                let in_named = Config::load_named(named)?.settings.toolsets;
                if existing.is_none_or(|name| in_named.contains_key(name)) {
                    path.clone_from(named);
                }
            }
            edit(&ToolsetFile { home, path, command_prefix: "clotho " })
        });

        self.gateway.refresh(true).await;
        Ok(ToolsetEdited { warnings: warnings? })
    }
}
