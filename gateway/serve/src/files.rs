//! `clotho mcp files`: a read-only MCP server over one folder, so that clotho works out of the box.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clotho_gateway_core::is_secret_file;
use clotho_shared::{UsageError, VERSION, files};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations, object,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

const MAX_ENTRIES: usize = 10_000;

/// `clotho mcp files`.
pub fn serve_files(folder: &Path) -> Result<()> {
    let Some(root) = folder.canonicalize().ok().filter(|root| root.is_dir()) else {
        return Err(UsageError(format!("{} is not a folder", folder.display())).into());
    };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let server = FilesServer { root }.serve(rmcp::transport::stdio()).await?;
        server.waiting().await?;
        Ok(())
    })
}

#[derive(Clone)]
struct FilesServer {
    root: PathBuf,
}

impl ServerHandler for FilesServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("clotho-files", VERSION))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |name: &'static str, description: &'static str, required: &[&str]| {
            let path = json!({"type": "string", "description": "A path inside the served folder."});
            let schema = object(json!({"type": "object", "properties": {"path": path}, "required": required}));
            Tool::new(name, description, schema).with_annotations(ToolAnnotations::new().read_only(true))
        };
        Ok(ListToolsResult::with_all_items(vec![
            tool("list_directory", "Lists a folder. The names of folders end in a slash.", &[]),
            tool("read_file", "Reads a text file.", &["path"]),
        ]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let path = match call.arguments.as_ref().and_then(|arguments| arguments.get("path")) {
            None | Some(Value::Null) => ".".to_owned(),
            Some(Value::String(path)) => path.clone(),
            Some(_) => return Ok(CallToolResult::error(vec![ContentBlock::text("`path` must be a string")]).into()),
        };
        let tool = match &*call.name {
            "list_directory" => list,
            "read_file" => read,
            other => return Err(ErrorData::invalid_params(format!("there is no tool `{other}`"), None)),
        };

        // A slow disk must not hold up pings and other calls.
        let server = self.clone();
        let work = tokio::task::spawn_blocking(move || match server.resolve(&path).and_then(|real| tool(&real)) {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{path}: {error:#}"))]),
        });
        let result = work.await.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(result.into())
    }
}

impl FilesServer {
    /// Links are followed first, so none can lead out of the folder.
    fn resolve(&self, path: &str) -> Result<PathBuf> {
        let real = self.root.join(path).canonicalize()?;
        ensure!(real.starts_with(&self.root), "it is outside {}", self.root.display());
        Ok(real)
    }
}

fn list(folder: &Path) -> Result<String> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder)?.take(MAX_ENTRIES + 1) {
        let entry = entry?;
        let suffix = if entry.path().is_dir() { "/" } else { "" };
        names.push(format!("{}{suffix}\n", entry.file_name().display()));
    }
    ensure!(names.len() <= MAX_ENTRIES, "it has more than the limit of {MAX_ENTRIES} entries");
    names.sort();
    Ok(names.concat())
}

fn read(file: &Path) -> Result<String> {
    ensure!(file.is_file(), "it is not a file");
    ensure!(!is_secret_file(file), "it may hold secrets, so it is not served; use the `read` tool, which can ask");
    files::read_text(file)?.context("it does not exist")
}
