//! A plugin is one more stdio server: our host script under Bun or Node, with that plugin in it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clotho_gateway_base::sandbox::Plan;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::{Document, Plugin, TOOLFLOW_SECRETS_FILE};
use clotho_shared::files;
use clotho_shared::variables::Environment;
use serde_json::{Value, json};

use super::{CommandLine, ServerSpec, Variables};

const HOST_SCRIPT: &str = include_str!("plugin-host.mjs");
const SECRETS_VARIABLE: &str = "TOOLFLOW_SECRETS";

pub(crate) fn host_command(
    plugin: &Plugin,
    spec: &ServerSpec,
    secrets: Value,
    mut env: Environment,
    cwd: PathBuf,
) -> Result<CommandLine> {
    let module = module_path(plugin, spec);
    ensure!(module.is_file(), "its module {} does not exist", module.display());

    let find = |runtime| which::which_in(runtime, env.get("PATH"), &cwd).ok();
    let (program, flag) = if let Some(bun) = find("bun") {
        // Without this flag, Bun would fetch a missing package without asking.
        (bun, "--no-install")
    } else if let Some(node) = find("node") {
        (node, "--input-type=module")
    } else {
        bail!("a plugin needs `bun` or `node` on PATH; install Bun, or Node 22.18 or later");
    };

    let job = json!({
        "name": spec.name,
        "module": module,
        "config": plugin.config,
        "secrets": secrets,
        "configPath": spec.source,
    });
    env.set("CLOTHO_PLUGIN", job.to_string());
    env.remove(SECRETS_VARIABLE);
    Ok(CommandLine { program, args: vec![flag.into(), "--eval".into(), HOST_SCRIPT.into()], env, cwd })
}

/// Bun 1.3.11 loses its variables if it cannot list each folder on the way to its own. So under an allow-list the host
/// starts in a system folder, and then changes to the plugin's.
pub(crate) fn start_in_system_folder(plan: &mut Plan) {
    plan.env.set("CLOTHO_PLUGIN_FOLDER", plan.cwd.to_string_lossy());
    plan.cwd = "/usr".into();
}

pub(crate) fn module_path(plugin: &Plugin, spec: &ServerSpec) -> PathBuf {
    folder_of(&spec.source).join(&plugin.module)
}

/// This plugin's own part of the secrets file.
pub(crate) fn read_secrets(spec: &ServerSpec, variables: &Variables) -> Result<Value> {
    let Some(path) = secrets_path(spec, variables) else { return Ok(json!({})) };
    let text = run_blocking(|| files::read_text(&path))?
        .with_context(|| format!("{SECRETS_VARIABLE} names {}, which does not exist", path.display()))?;

    let all_secrets = Document::parse(&path, &text)?.to_value();
    Ok(all_secrets.get(&spec.name).cloned().unwrap_or_else(|| json!({})))
}

/// The file that the variable names, or else the default file in the workspace or beside the config.
fn secrets_path(spec: &ServerSpec, variables: &Variables) -> Option<PathBuf> {
    let config_folder = folder_of(&spec.source);
    if let Some(path) = variables.get(SECRETS_VARIABLE)
        && !path.is_empty()
    {
        return Some(spec.folder.as_deref().unwrap_or(config_folder).join(path));
    }

    let folders = spec.workspace.as_deref().into_iter().chain([config_folder]);
    folders.map(|folder| folder.join(TOOLFLOW_SECRETS_FILE)).find(|path| path.exists())
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
