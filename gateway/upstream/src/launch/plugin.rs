//! A plugin is one more stdio server: our host script under Bun or Node, with that plugin in it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::redact::Redactor;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::{Document, Plugin, TOOLFLOW_SECRETS_FILE};
use clotho_shared::files;
use clotho_shared::variables::Environment;
use serde_json::{Value, json};

use super::spec::Variables;
use super::{Child, ServerSpec};

const HOST: &str = include_str!("plugin-host.mjs");
const SECRETS_VARIABLE: &str = "TOOLFLOW_SECRETS";

pub(crate) fn host(
    plugin: &Plugin,
    spec: &ServerSpec,
    secrets: Value,
    mut env: Environment,
    cwd: PathBuf,
) -> Result<Child> {
    let module = beside(&spec.source).join(&plugin.module);
    ensure!(module.is_file(), "its module {} does not exist", module.display());
    let find = |runtime| which::which_in(runtime, env.get("PATH"), &cwd).ok();
    // Bun would fetch a missing package unasked.
    let runtime = find("bun").map(|bun| (bun, "--no-install")).or_else(|| Some((find("node")?, "--input-type=module")));
    let (program, flag) =
        runtime.context("a plugin needs `bun` or `node` on PATH; install Bun, or Node 22.18 or later")?;
    let job = json!({"name": spec.name, "module": module, "config": plugin.config, "secrets": secrets, "configPath": spec.source});
    env.set("CLOTHO_PLUGIN", job.to_string());
    env.remove(SECRETS_VARIABLE);
    Ok(Child { program, args: vec![flag.into(), "--eval".into(), HOST.into()], env, cwd })
}

/// This plugin's own part of the secrets file.
pub(crate) fn secrets(spec: &ServerSpec, variables: &Variables) -> Result<Value> {
    let named = variables.get(SECRETS_VARIABLE).filter(|path| !path.is_empty());
    let named = named.map(|path| spec.folder.as_deref().unwrap_or(beside(&spec.source)).join(path));
    let usual = spec.workspace.as_deref().into_iter().chain([beside(&spec.source)]);
    let Some(path) =
        named.or_else(|| usual.map(|folder| folder.join(TOOLFLOW_SECRETS_FILE)).find(|path| path.exists()))
    else {
        return Ok(json!({}));
    };
    let text = run_blocking(|| files::read_text(&path))?
        .with_context(|| format!("{SECRETS_VARIABLE} names {}, which does not exist", path.display()))?;
    Ok(Document::parse(&path, &text)?.to_value().get(&spec.name).cloned().unwrap_or_else(|| json!({})))
}

pub(crate) fn hide(secrets: &Value, redactor: &Redactor) {
    match secrets {
        Value::String(secret) => redactor.hide(secret),
        Value::Array(items) => items.iter().for_each(|item| hide(item, redactor)),
        Value::Object(members) => members.values().for_each(|member| hide(member, redactor)),
        _ => {}
    }
}

fn beside(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
