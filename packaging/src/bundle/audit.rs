//! `audit`: what makes a bundle riskier than it need be.

use anyhow::{Result, ensure};
use clotho_shared::bundle::Inspection;
use clotho_shared::config::replace_literals;
use clotho_shared::yaml::{Findings, error_at};
use serde_json::json;

use super::agent::Agent;
use super::manifest::{Bundle, Text};
use crate::report;

const LONG_TIMEOUT: f64 = 60.0;
const RISKY_PACKAGES: [(&str, &str); 4] = [
    ("git", "it can fetch code and push data"),
    ("docker", "it can start anything"),
    ("sudo", "it can raise a server's privileges"),
    ("ssh", "it can reach other machines"),
];

/// Prints the findings, and fails only if the manifest holds a secret.
pub(crate) fn audit(args: &Inspection) -> Result<()> {
    let bundle = Bundle::open(&args.project.path())?;
    let errors = bundle.literal_secrets();
    let warnings = bundle.risks();
    if args.json {
        report::json(&json!({"errors": errors, "warnings": warnings}));
    } else if errors.is_empty() && warnings.is_empty() {
        report::result("Nothing was found.");
    } else {
        report::result([errors.clone(), warnings].concat().join("\n"));
    }

    ensure!(errors.is_empty(), "the manifest holds a secret, so it cannot be packed");
    Ok(())
}

impl Bundle {
    /// Reports where each literal secret is, and never its value.
    pub(super) fn literal_secrets(&self) -> Vec<String> {
        let mut found = Vec::new();
        for server in &self.tools.mcp_servers {
            replace_literals(&mut server.entry().to_json(), &mut |label, _| {
                let problem = format!(
                    "{}: `{label}` is a literal secret; write ${{NAME}}, and declare NAME in `spec.env`",
                    server.name.value
                );
                found.push(error_at(&self.tools_path, &server.name, problem));
                String::new()
            });
        }

        for variable in &self.manifest.spec.env {
            let has_default = variable.default.as_ref().is_some_and(|text| !text.expose().is_empty());
            if variable.secret && has_default {
                let problem = format!("the `default` of {} is a literal secret; remove it", variable.name.value);
                found.push(error_at(&self.path, &variable.name, problem));
            }
        }
        found
    }

    fn risks(&self) -> Vec<String> {
        let mut findings = Findings::new(&self.path);
        let mut tool_findings = Findings::new(&self.tools_path);
        for server in &self.tools.mcp_servers {
            let name = &server.name;
            let entry = server.entry();
            if entry.tool_filter.is_none() {
                tool_findings
                    .warn(name, format!("{} has no `tool_filter`; list the tools that callers need", name.value));
            }
            if let Some(seconds) = entry.timeout.filter(|seconds| *seconds > LONG_TIMEOUT) {
                let problem = format!(
                    "{} has a long `timeout`, {seconds} s, and a hung start holds a replica back for all of it",
                    name.value
                );
                tool_findings.warn(name, problem);
            }
            for key in self.model_key_variables().into_iter().filter(|key| server.uses(key)) {
                tool_findings
                    .warn(name, format!("{} is given the model's key, {key}; give it one of its own", name.value));
            }
        }

        for name in &self.tools.host_dependencies {
            warn_if_risky(name, &mut tool_findings);
        }

        for dependency in &self.manifest.spec.runtime.dependencies {
            warn_if_risky(&dependency.name, &mut findings);
        }
        findings.warnings.extend(self.agent.iter().flat_map(Agent::risks));
        [tool_findings.warnings, findings.warnings].concat()
    }
}

fn warn_if_risky(dependency: &Text, findings: &mut Findings) {
    if let Some((name, risk)) = RISKY_PACKAGES.iter().find(|(name, _)| *name == dependency.value) {
        findings.warn(dependency, format!("{name} is a dependency, and {risk}; remove it unless a server needs it"));
    }
}
