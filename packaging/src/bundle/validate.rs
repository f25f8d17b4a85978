//! `validate`: what stops a bundle from being packed, and what is likely to stop it from running.

use std::collections::HashSet;
use std::path::{Component, Path};

use anyhow::{Result, bail};
use clotho_shared::UsageError;
use clotho_shared::bundle::Inspection;
use clotho_shared::config::check_server_name;
use clotho_shared::variables::is_variable_name;
use clotho_shared::yaml::Findings;
use regex::Regex;
use serde_json::json;

use super::manifest::{Bundle, DependencyKind, Server, Text};
use crate::report;

const MAX_SERVERS: usize = 1000;

pub(crate) fn validate(args: &Inspection) -> Result<()> {
    let opened = Bundle::open(&args.project.path());
    let (errors, warnings) = match &opened {
        Ok(bundle) => bundle.check_project(),
        Err(error) => (format!("{error:#}").lines().map(Into::into).collect(), Vec::new()),
    };
    if args.json {
        report::result(format_args!(
            "{:#}",
            json!({"valid": errors.is_empty(), "errors": errors, "warnings": warnings})
        ));
    } else {
        warnings.iter().for_each(report::warning);
    }
    if !errors.is_empty() {
        bail!(UsageError(errors.join("\n")));
    }
    opened
        .iter()
        .filter(|_| !args.json)
        .for_each(|bundle| report::result(format_args!("{} {} is valid.", bundle.name(), bundle.version())));
    Ok(())
}

impl Bundle {
    /// The rules that hold wherever it is. Names go into paths, commands and a Dockerfile, so they are kept plain.
    pub(super) fn check_form(&self) -> Result<()> {
        let (manifest, mut findings, mut of_tools) =
            (&self.manifest, Findings::new(&self.path), Findings::new(&self.tools_path));
        let hold = |findings: &mut Findings, texts: Vec<&Text>, pattern: &str, rule: &str| {
            let form = Regex::new(&format!("^(?:{pattern})$")).expect("the pattern is valid");
            texts.into_iter().filter(|text| !form.is_match(&text.value)).for_each(|text| findings.error(text, rule));
        };
        let (package, package_rule) = (r"[A-Za-z0-9@][A-Za-z0-9@/._+:,\[\]-]*", "this cannot be a package's name");
        let dependencies = &manifest.spec.runtime.dependencies;
        hold(&mut findings, vec![&manifest.api_version], "zil/v1", "`apiVersion` must be zil/v1");
        hold(&mut findings, vec![&manifest.kind], "Agent", "`kind` must be Agent");
        let name_rule = "a name is 3 to 64 small letters, digits and `-`, as in my-tools";
        hold(&mut findings, vec![&manifest.metadata.name], "[a-z][a-z0-9-]{1,62}[a-z0-9]", name_rule);
        let version = r"[0-9]+\.[0-9]+\.[0-9]+(-[A-Za-z0-9.-]+)?(\+[A-Za-z0-9.-]+)?";
        hold(&mut findings, vec![&manifest.metadata.version], version, "a version is like 1.0.0");
        hold(&mut findings, dependencies.iter().map(|dependency| &dependency.name).collect(), package, package_rule);
        let versions = dependencies.iter().filter_map(|dependency| dependency.version.as_ref()).collect();
        hold(
            &mut findings,
            versions,
            "[A-Za-z0-9^~<>=!*][A-Za-z0-9^~<>=!*.,+:_-]*",
            "this cannot be a package's version",
        );
        hold(&mut of_tools, self.tools.host_dependencies.iter().collect(), package, package_rule);
        let servers = &self.tools.mcp_servers;
        let server_rule = "a server's name is small letters, digits and `-`, as in my-server";
        hold(&mut of_tools, servers.iter().map(|server| &server.name).collect(), "[a-z][a-z0-9_-]{0,63}", server_rule);

        for variable in manifest.spec.env.iter().filter(|variable| !is_variable_name(&variable.name.value)) {
            findings.error(&variable.name, "a variable's name is like API_KEY");
        }
        let mut seen = HashSet::new();
        for server in servers.iter().take(MAX_SERVERS + 1) {
            let name = &server.name;
            if let Err(fault) = check_server_name(&name.value).and_then(|()| server.entry().check()) {
                of_tools.error(name, format!("{}: {fault}", name.value));
            } else if !seen.insert(&name.value) {
                of_tools.error(name, "two servers have this name; rename one");
            } else if seen.len() > MAX_SERVERS {
                of_tools.error(name, format!("more than the limit of {MAX_SERVERS} servers"));
            }
            if let Some(entry_point) = server.entry_point.as_ref().filter(|path| !stays_inside(path.value.as_ref())) {
                of_tools.error(entry_point, "`entry_point` must be a path inside the server's source");
            }
        }
        findings.errors.append(&mut of_tools.errors);
        Ok(findings.verdict().map(drop)?)
    }

    /// The errors and the warnings of a folder that is yet to be packed.
    pub(super) fn check_project(&self) -> (Vec<String>, Vec<String>) {
        let (mut findings, mut of_tools) = (Findings::new(&self.path), Findings::new(&self.tools_path));
        if let Some(framework) = &self.manifest.spec.runtime.framework {
            let note = format!(
                "the agent's code for {} is packed and not run: clotho serves only the MCP servers",
                framework.value
            );
            findings.warn(framework, note);
        }
        if self.tools.mcp_servers.is_empty() {
            findings.warn(
                &self.manifest.metadata.name,
                "there are no `spec.tools.mcp_servers`, so there is nothing to serve",
            );
        }
        self.tools.mcp_servers.iter().for_each(|server| self.check_server(server, &mut of_tools));
        (of_tools.errors, [findings.warnings, of_tools.warnings].concat())
    }

    fn check_server(&self, server: &Server, findings: &mut Findings) {
        let (at, name) = (&server.name, &server.name.value);
        match (&server.source, &server.entry_point) {
            (Some(source), _) if !self.root.join(&source.value).is_dir() => {
                findings.error(source, format!("{name}: its `source`, {}, is not a folder that exists", source.value));
            }
            (Some(source), Some(entry_point)) if !self.root.join(&source.value).join(&entry_point.value).is_file() => {
                findings.warn(
                    entry_point,
                    format!(
                        "{name}: its `entry_point`, {}, does not exist; build it before you pack",
                        entry_point.value
                    ),
                );
            }
            (Some(source), None) => findings
                .warn(source, format!("{name} has a `source` and no `entry_point`; name the file that starts it")),
            _ => {}
        }
        let is_in_tools =
            |path: &Path| stays_inside(path) && path.strip_prefix(".").unwrap_or(path).starts_with("tools");
        if let Some(source) = server.source.as_ref().filter(|source| !is_in_tools(source.value.as_ref())) {
            findings.warn(source, format!("{name}: its `source` is outside tools/, and is packed as tools/{name}"));
        }
        if server.entry().tool_filter.is_none() {
            findings.warn(at, format!("{name} has no `tool_filter`, so every tool of it is served"));
        }
        for variable in server.variables().iter().filter(|variable| self.declaration(variable).is_none()) {
            findings.warn(at, format!("{name} uses ${{{variable}}}, which is not in `spec.env`"));
        }
        let (needed, remedy) = match server.program() {
            "node" | "npx" | "npm" => ("nodejs", "add nodejs to `host_dependencies`"),
            "uv" | "uvx" => ("uv", "add {name: uv, type: pip} to `spec.runtime.dependencies`"),
            program @ ("git" | "bun" | "deno" | "docker" | "ruby" | "php") => {
                (program, "add it to `spec.runtime.dependencies`")
            }
            _ => return,
        };
        let kinds = [DependencyKind::Apt, DependencyKind::Pip, DependencyKind::NpmGlobal];
        let is_declared = kinds
            .into_iter()
            .flat_map(|kind| self.dependencies(kind))
            .any(|(declared, _)| declared.starts_with(needed))
            || (needed == "nodejs" && !self.dependencies(DependencyKind::AptNodesource).is_empty());
        if !is_declared {
            findings.warn(at, format!("{name} runs {}, and {needed} is not declared; {remedy}", server.program()));
        }
    }
}

pub(super) fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
