//! `audit`: what makes a bundle riskier than it need be.

use anyhow::{Result, ensure};
use clotho_shared::bundle::Inspection;
use clotho_shared::config::replace_literals;
use clotho_shared::yaml::{Findings, fault};
use serde_json::json;

use super::manifest::Bundle;
use crate::report;

const LONG_TIMEOUT: f64 = 60.0;
const RISKY: [(&str, &str); 4] = [
    ("git", "it can fetch code and push data"),
    ("docker", "it can start anything"),
    ("sudo", "it can raise a server's rights"),
    ("ssh", "it can reach other machines"),
];

/// Only a secret makes it fail.
pub(crate) fn audit(args: &Inspection) -> Result<()> {
    let bundle = Bundle::open(&args.project.path())?;
    let (errors, warnings) = (bundle.literal_secrets(), bundle.risks());
    if args.json {
        report::result(format_args!("{:#}", json!({"errors": errors, "warnings": warnings})));
    } else if errors.is_empty() && warnings.is_empty() {
        report::result("Nothing was found.");
    } else {
        report::result([errors.clone(), warnings].concat().join("\n"));
    }
    ensure!(errors.is_empty(), "the manifest holds a secret, so it cannot be packed");
    Ok(())
}

impl Bundle {
    /// Where they are, never what they are.
    pub(super) fn literal_secrets(&self) -> Vec<String> {
        let mut found = Vec::new();
        for server in &self.tools.mcp_servers {
            replace_literals(&mut server.entry().to_json(), &mut |label, _| {
                let problem = format!(
                    "{}: `{label}` is a literal secret; write ${{NAME}}, and declare NAME in `spec.env`",
                    server.name.value
                );
                found.push(fault(&self.tools_path, &server.name, problem));
                String::new()
            });
        }
        let with_default = self
            .manifest
            .spec
            .env
            .iter()
            .filter(|variable| variable.default.as_ref().is_some_and(|text| !text.expose().is_empty()));
        let secrets = with_default.filter(|variable| variable.secret).map(|variable| &variable.name);
        found.extend(secrets.map(|name| {
            fault(&self.path, name, format!("the `default` of {} is a literal secret; remove it", name.value))
        }));
        found
    }

    fn risks(&self) -> Vec<String> {
        let (mut findings, mut of_tools) = (Findings::new(&self.path), Findings::new(&self.tools_path));
        for server in &self.tools.mcp_servers {
            let (name, entry) = (&server.name, server.entry());
            if entry.tool_filter.is_none() {
                of_tools.warn(name, format!("{} has no `tool_filter`; list the tools that callers need", name.value));
            }
            if let Some(seconds) = entry.timeout.filter(|seconds| *seconds > LONG_TIMEOUT) {
                of_tools.warn(
                    name,
                    format!(
                        "{} has a long `timeout`, {seconds} s, and a hung start holds a replica back for all of it",
                        name.value
                    ),
                );
            }
        }
        let declared = self.manifest.spec.runtime.dependencies.iter().map(|dependency| &dependency.name);
        for (findings, names) in
            [(&mut of_tools, Vec::from_iter(&self.tools.host_dependencies)), (&mut findings, declared.collect())]
        {
            for (name, (_, risk)) in
                names.into_iter().filter_map(|name| Some((name, RISKY.iter().find(|(risky, _)| *risky == name.value)?)))
            {
                findings.warn(
                    name,
                    format!("{} is a dependency, and {risk}; remove it unless a server needs it", name.value),
                );
            }
        }
        [of_tools.warnings, findings.warnings].concat()
    }
}
