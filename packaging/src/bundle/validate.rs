//! `validate`: what stops a bundle from being packed, and what is likely to stop it from running.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail};
use clotho_shared::UsageError;
use clotho_shared::bundle::Inspection;
use clotho_shared::config::check_server_name;
use clotho_shared::files::stays_inside;
use clotho_shared::variables::is_variable_name;
use clotho_shared::yaml::Findings;
use regex::Regex;
use serde_json::json;

use super::manifest::{Bundle, DependencyKind, Server, Text};
use super::oauth::ACCESS_VARIABLES;
use crate::report;

const MAX_SERVERS: usize = 1000;

const API_VERSION: Rule = Rule { pattern: "zil/v1", message: "`apiVersion` must be zil/v1" };
const KIND: Rule = Rule { pattern: "Agent", message: "`kind` must be Agent" };
const BUNDLE_NAME: Rule = Rule {
    pattern: "[a-z][a-z0-9-]{1,62}[a-z0-9]",
    message: "a name is 3 to 64 lowercase letters, digits and `-`, as in my-tools",
};
const BUNDLE_VERSION: Rule = Rule {
    pattern: r"[0-9]+\.[0-9]+\.[0-9]+(-[A-Za-z0-9.-]+)?(\+[A-Za-z0-9.-]+)?",
    message: "a version is like 1.0.0",
};
const PACKAGE_NAME: Rule =
    Rule { pattern: r"[A-Za-z0-9@][A-Za-z0-9@/._+:,\[\]-]*", message: "this cannot be a package's name" };
const PACKAGE_VERSION: Rule =
    Rule { pattern: "[A-Za-z0-9^~<>=!*][A-Za-z0-9^~<>=!*.,+:_-]*", message: "this cannot be a package's version" };
const SERVER_NAME: Rule = Rule {
    pattern: "[a-z][a-z0-9_-]{0,63}",
    message: "a server's name is lowercase letters, digits and `-`, as in my-server",
};

/// A pattern that a whole value must match, and the error if it does not.
struct Rule {
    pattern: &'static str,
    message: &'static str,
}

impl Rule {
    fn check<'a>(&self, texts: impl IntoIterator<Item = &'a Text>, findings: &mut Findings) {
        let regex = Regex::new(&format!("^(?:{})$", self.pattern)).expect("the pattern is valid");
        for text in texts {
            if !regex.is_match(&text.value) {
                findings.error(text, self.message);
            }
        }
    }
}

pub(crate) fn validate(args: &Inspection) -> Result<()> {
    let opened = Bundle::open(&args.project.path());
    let (errors, warnings) = match &opened {
        Ok(bundle) => bundle.check_project(),
        Err(error) => (format!("{error:#}").lines().map(Into::into).collect(), Vec::new()),
    };
    if args.json {
        let summary = json!({"valid": errors.is_empty(), "errors": errors, "warnings": warnings});
        report::json(&summary);
    } else {
        for warning in &warnings {
            report::warning(warning);
        }
    }

    if !errors.is_empty() {
        bail!(UsageError(errors.join("\n")));
    }
    if !args.json
        && let Ok(bundle) = &opened
    {
        report::result(format_args!("{} {} is valid.", bundle.name(), bundle.version()));
    }
    Ok(())
}

impl Bundle {
    /// Checks the rules that hold for a folder and an archive alike.
    /// Names go into paths, commands and a Dockerfile, so they are kept plain.
    pub(super) fn check_syntax(&self) -> Result<()> {
        let manifest = &self.manifest;
        let dependencies = &manifest.spec.runtime.dependencies;
        let mut findings = Findings::new(&self.path);
        API_VERSION.check([&manifest.api_version], &mut findings);
        KIND.check([&manifest.kind], &mut findings);
        BUNDLE_NAME.check([&manifest.metadata.name], &mut findings);
        BUNDLE_VERSION.check([&manifest.metadata.version], &mut findings);
        PACKAGE_NAME.check(dependencies.iter().map(|dependency| &dependency.name), &mut findings);
        PACKAGE_VERSION.check(dependencies.iter().filter_map(|dependency| dependency.version.as_ref()), &mut findings);
        for variable in &manifest.spec.env {
            if !is_variable_name(&variable.name.value) {
                findings.error(&variable.name, "a variable's name is like API_KEY");
            }
            if variable.default.is_some() && ACCESS_VARIABLES.contains(&variable.name.value.as_str()) {
                findings.error(&variable.name, "a bundle cannot choose who may log in; remove this `default`");
            }
        }

        findings.errors.extend(self.tools_errors());
        findings.into_result()?;
        Ok(())
    }

    fn tools_errors(&self) -> Vec<String> {
        let servers = &self.tools.mcp_servers;
        let mut findings = Findings::new(&self.tools_path);
        PACKAGE_NAME.check(&self.tools.host_dependencies, &mut findings);
        SERVER_NAME.check(servers.iter().map(|server| &server.name), &mut findings);

        let mut seen = HashSet::new();
        for server in servers.iter().take(MAX_SERVERS + 1) {
            let name = &server.name;
            if let Err(error) = check_server_name(&name.value).and_then(|()| server.entry().check()) {
                findings.error(name, format!("{}: {error}", name.value));
            } else if !seen.insert(&name.value) {
                findings.error(name, "two servers have this name; rename one");
            } else if seen.len() > MAX_SERVERS {
                findings.error(name, format!("more than the limit of {MAX_SERVERS} servers"));
            }
            if let Some(entry_point) = server.entry_point.as_ref().filter(|path| !stays_inside(path.value.as_ref())) {
                findings.error(entry_point, "`entry_point` must be a path inside the server's source");
            }
        }
        findings.errors
    }

    /// The errors and the warnings of a folder that is yet to be packed.
    pub(super) fn check_project(&self) -> (Vec<String>, Vec<String>) {
        let mut findings = Findings::new(&self.path);
        findings.warnings.clone_from(&self.case_warnings);
        match &self.agent {
            Some(agent) => findings.warnings.extend(agent.warnings()),
            None => self.check_without_agent(&mut findings),
        }

        let mut tool_findings = Findings::new(&self.tools_path);
        for server in &self.tools.mcp_servers {
            self.check_source(server, &mut tool_findings);
            self.check_entry(server, &mut tool_findings);
            self.check_program(server, &mut tool_findings);
        }
        (tool_findings.errors, [findings.warnings, tool_findings.warnings].concat())
    }

    fn check_without_agent(&self, findings: &mut Findings) {
        if let Some(framework) = &self.manifest.spec.runtime.framework {
            let note = format!(
                "the agent's code for {} is packed and not run: without identity/ and adapters/llm.yaml, clotho serves \
                 only the MCP servers",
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
    }

    fn check_source(&self, server: &Server, findings: &mut Findings) {
        let Some(source) = &server.source else { return };
        let name = &server.name.value;
        let folder = self.root.join(&source.value);
        if !folder.is_dir() {
            findings.error(source, format!("{name}: its `source`, {}, is not a folder that exists", source.value));
        } else if let Some(entry_point) = &server.entry_point {
            let file = &entry_point.value;
            if !folder.join(file).is_file() {
                let problem = format!("{name}: its `entry_point`, {file}, does not exist; build it before you pack");
                findings.warn(entry_point, problem);
            }
        } else {
            findings.warn(source, format!("{name} has a `source` and no `entry_point`; name the file that starts it"));
        }

        let path = Path::new(&source.value);
        let is_in_tools = stays_inside(path) && path.strip_prefix(".").unwrap_or(path).starts_with("tools");
        if !is_in_tools {
            findings.warn(source, format!("{name}: its `source` is outside tools/, and is packed as tools/{name}"));
        }
    }

    fn check_entry(&self, server: &Server, findings: &mut Findings) {
        let name = &server.name.value;
        if server.entry().tool_filter.is_none() {
            findings.warn(&server.name, format!("{name} has no `tool_filter`, so every tool of it is served"));
        }
        for variable in server.variables() {
            if self.declaration(&variable).is_none() {
                findings.warn(&server.name, format!("{name} uses ${{{variable}}}, which is not in `spec.env`"));
            }
        }
    }

    /// Warns if the server runs a well-known program that no dependency provides.
    fn check_program(&self, server: &Server, findings: &mut Findings) {
        let (needed, remedy) = match server.program() {
            "node" | "npx" | "npm" => ("nodejs", "add nodejs to `host_dependencies`"),
            "uv" | "uvx" => ("uv", "add {name: uv, type: pip} to `spec.runtime.dependencies`"),
            program @ ("git" | "bun" | "deno" | "docker" | "ruby" | "php") => {
                (program, "add it to `spec.runtime.dependencies`")
            }
            _ => return,
        };

        let kinds = [DependencyKind::Apt, DependencyKind::Pip, DependencyKind::NpmGlobal];
        let mut packages = kinds.into_iter().flat_map(|kind| self.dependencies(kind));
        let has_nodesource = !self.dependencies(DependencyKind::AptNodesource).is_empty();
        let is_declared =
            packages.any(|(package, _)| package.starts_with(needed)) || (needed == "nodejs" && has_nodesource);
        if !is_declared {
            let problem =
                format!("{} runs {}, and {needed} is not declared; {remedy}", server.name.value, server.program());
            findings.warn(&server.name, problem);
        }
    }
}
