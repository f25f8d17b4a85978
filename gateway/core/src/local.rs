//! Tools that run inside the gateway.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use clotho_gateway_base::caller::FileChange;
use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_base::process::Reaper;
use clotho_gateway_base::watcher::CallWatcher;
use clotho_gateway_upstream::{Reply, ToolDefinition};
use clotho_shared::json::Json;
use clotho_shared::rules::{Folders, ValuePattern, resolve_links};
use clotho_shared::variables::Environment;
use clotho_shared::{CallPattern, Home};
use serde_json::{Value, json};

use crate::policy::restricting_tools;
use crate::tool::Tool;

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

    /// What this call would do to a file, for the user who is asked.
    fn preview(&self, _arguments: &Json, _workspace: &Workspace) -> Option<FileChange> {
        None
    }
}

/// The built-ins and a program's own tools, in the order of the catalog.
pub(crate) struct LocalTools(Vec<(Arc<Tool>, Box<dyn LocalTool>)>);

impl LocalTools {
    pub(crate) fn new(implementations: impl Iterator<Item = Box<dyn LocalTool>>) -> Result<Self> {
        let mut all = Self(Vec::new());
        for implementation in implementations {
            let json = Json::of(&implementation.definition());
            let definition = ToolDefinition::read(&json, false).map_err(anyhow::Error::msg)?;

            let name = &definition.name;
            let is_legal =
                name.len() <= 64 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            ensure!(is_legal, "a tool's name has up to 64 letters, digits, `-` and `_`; rename {name:?}");
            ensure!(all.get(name).is_none(), "there is a tool {name:?} already; rename yours");
            all.0.push((Arc::new(Tool::builtin(Arc::new(definition))), implementation));
        }
        Ok(all)
    }

    pub(crate) fn tools(&self) -> Vec<Arc<Tool>> {
        self.0.iter().map(|(tool, _)| tool.clone()).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&dyn LocalTool> {
        let (_, implementation) = self.0.iter().find(|(tool, _)| tool.identity.own == name)?;
        Some(&**implementation)
    }
}

/// Where a local tool works: its client's folder and environment, never the daemon's.
#[derive(Clone)]
pub struct Workspace {
    pub folder: PathBuf,
    pub env: Environment,
    /// What a sandbox may also read: skills, and Python Clotho's workspace files.
    pub readable: Vec<PathBuf>,
    /// It holds credentials, so searches skip it.
    pub home: Option<Home>,
    /// The rules that deny or ask. The door cannot know which files a search finds, or where a page redirects to.
    pub restrictions: Vec<CallPattern>,
    pub reaper: Arc<Reaper>,
    pub network: NetworkPolicy,
    pub watcher: Option<Arc<dyn CallWatcher>>,
}

impl Workspace {
    pub fn path(&self, typed: &str) -> PathBuf {
        self.folders().absolute(typed)
    }

    pub(crate) fn folders(&self) -> Folders<'_> {
        Folders { working: &self.folder, env: &self.env }
    }

    /// The rules that restrict one argument of a built-in, each with its pattern.
    pub(crate) fn restrictions_on(&self, builtin: &str) -> impl Iterator<Item = (&CallPattern, &ValuePattern)> {
        let names_it =
            move |rule: &&CallPattern| restricting_tools(builtin).any(|tool| rule.selector().matches_name(tool));
        self.restrictions.iter().filter(names_it).filter_map(|rule| match rule.conditions() {
            [only] if matches!(only.argument.as_str(), "path" | "url") => Some((rule, &only.pattern)),
            _ => None,
        })
    }

    /// Whether a path is in the client's folder, or is a chat's long result, once its links are followed. This blocks.
    pub(crate) fn contains(&self, path: &Path) -> bool {
        let is_result = |home: &Home| resolve_links(path).is_some_and(|real| is_inside(&real, &home.results()));
        self.folder_contains(path) || self.home.as_ref().is_some_and(is_result)
    }

    /// The home never counts as a part of the folder. This blocks.
    pub(crate) fn folder_contains(&self, path: &Path) -> bool {
        let Some(real) = resolve_links(path) else { return false };
        is_inside(&real, &self.folder) && !self.home.as_ref().is_some_and(|home| is_inside(&real, home.path()))
    }
}

fn is_inside(real_path: &Path, folder: &Path) -> bool {
    folder.canonicalize().is_ok_and(|folder| real_path.starts_with(folder))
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

impl From<Output> for Reply {
    fn from(output: Output) -> Self {
        Self::of(output.0)
    }
}
