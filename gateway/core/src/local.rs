//! Tools that run inside the gateway.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use clotho_gateway_base::caller::FileChange;
use clotho_gateway_base::process::Reaper;
use clotho_gateway_upstream::ToolDefinition;
use clotho_shared::json::Json;
use clotho_shared::variables::Environment;
use clotho_shared::{Home, files};
use serde_json::{Value, json};

#[async_trait]
pub trait LocalTool: Send + Sync {
    /// An MCP tool definition: `name`, `description` and `inputSchema`.
    fn definition(&self) -> Value;

    /// An error becomes a result with `isError`.
    async fn call(&self, arguments: &Json, workspace: &Workspace) -> Result<Output>;

    /// The path that this call reads, if reading it is all that the call does.
    fn only_reads(&self, _arguments: &Json, _workspace: &Workspace) -> Option<PathBuf> {
        None
    }

    /// What this call would do to a file, for the person who is asked.
    fn preview(&self, _arguments: &Json, _workspace: &Workspace) -> Option<FileChange> {
        None
    }
}

pub(crate) struct Local {
    pub(crate) definition: Arc<ToolDefinition>,
    pub(crate) tool: Box<dyn LocalTool>,
}

impl Local {
    pub(crate) fn all_of(tools: impl Iterator<Item = Box<dyn LocalTool>>) -> Result<Vec<Arc<Self>>> {
        let mut all: Vec<Arc<Self>> = Vec::new();
        for tool in tools {
            let definition = ToolDefinition::read(&Json::of(&tool.definition()), false).map_err(anyhow::Error::msg)?;
            let name = &definition.name;
            let is_legal =
                name.len() <= 64 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            ensure!(is_legal, "a tool's name has up to 64 letters, digits, `-` and `_`; rename {name:?}");
            ensure!(
                all.iter().all(|other| other.definition.name != *name),
                "there is a tool {name:?} already; rename yours"
            );
            all.push(Arc::new(Self { definition: Arc::new(definition), tool }));
        }
        Ok(all)
    }
}

/// Where a local tool works: its client's folder and environment, never the daemon's.
#[derive(Clone)]
pub struct Workspace {
    pub folder: PathBuf,
    pub env: Environment,
    /// It holds credentials, so searches pass over it.
    pub home: Option<Home>,
    pub reaper: Arc<Reaper>,
    pub network: clotho_gateway_base::net::NetworkPolicy,
}

impl Workspace {
    pub fn path(&self, typed: &str) -> PathBuf {
        let user_folder = || self.env.get("HOME").map(PathBuf::from).or_else(files::user_folder);
        match Path::new(typed).strip_prefix("~").ok().zip(user_folder()) {
            Some((rest, user_folder)) => user_folder.join(rest),
            None => self.folder.join(typed),
        }
    }

    /// Whether a path is in the client's folder once its links are followed.
    pub(crate) fn contains(&self, path: &Path) -> bool {
        let is_missing = |path: &&Path| path.symlink_metadata().is_err() && path.file_name().is_some();
        let real = path.ancestors().find(|path| !is_missing(path)).and_then(|path| path.canonicalize().ok());
        let is_inside = |folder: &Path| {
            real.as_ref().zip(folder.canonicalize().ok()).is_some_and(|(real, folder)| real.starts_with(folder))
        };
        match &self.home {
            Some(home) if is_inside(home.path()) => is_inside(&home.results()),
            _ => is_inside(&self.folder),
        }
    }
}

/// An MCP tool result.
pub struct Output(pub Json);

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        Self::of(json!({"type": "text", "text": text.into()}), false)
    }

    pub fn failure(text: impl Into<String>) -> Self {
        Self::of(json!({"type": "text", "text": text.into()}), true)
    }

    pub fn of(content: Value, is_error: bool) -> Self {
        Self(Json::of(&json!({"content": [content], "isError": is_error})))
    }
}
