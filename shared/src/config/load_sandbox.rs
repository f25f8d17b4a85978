//! Reads the `sandbox` keys of a file, and gives each stdio server the sandbox that it runs in.

use std::borrow::Cow;
use std::path::Path;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::builtin_sandbox::BuiltinSandbox;
use super::document::{Document, offset_of};
use super::{Config, Sandbox, ServerConfig, ServerEntry, Transport};
use crate::{UsageError, files};

/// A file's `mcp.sandbox`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DefaultSandbox {
    Known(Sandbox),
    /// The servers that would get it fail with this reason, and do not run unconfined.
    Unreadable(String),
}

impl Default for DefaultSandbox {
    fn default() -> Self {
        Self::Known(Sandbox::Off)
    }
}

impl DefaultSandbox {
    /// Whether an entry from another file has a sandbox of its own that allows more than this.
    pub fn is_loosened_by(&self, entry: &ServerEntry) -> bool {
        match (self, &entry.sandbox) {
            (Self::Known(default), Some(own)) => *own != Sandbox::On && own.is_looser_than(default),
            _ => false,
        }
    }

    /// An entry from another file, as it runs. There, `true` asks for no less than this default.
    pub fn applied_to<'a>(&self, server: &'a ServerConfig) -> Cow<'a, ServerConfig> {
        let takes_default = |entry: &ServerEntry| matches!(entry.sandbox, None | Some(Sandbox::On));
        let mut server = Cow::Borrowed(server);
        if *self != Self::default() && server.entry.as_ref().is_ok_and(takes_default) {
            self.give_to(server.to_mut());
        }
        server
    }

    fn give_to(&self, server: &mut ServerConfig) {
        let Ok(entry) = &mut server.entry else { return };
        match self {
            _ if entry.first_transport() != Transport::Stdio => {}
            // The key stays absent, so that the entry's trust still holds.
            Self::Known(Sandbox::Off) => {}
            Self::Known(sandbox) => entry.sandbox = Some(sandbox.clone()),
            Self::Unreadable(reason) if entry.is_enabled() => server.entry = Err(reason.clone()),
            Self::Unreadable(_) => {}
        }
    }
}

impl Config {
    /// Makes this stand in for a file that has never loaded. A typo elsewhere in it must not switch its sandboxes off,
    /// so they are guessed from its text, on the safe side.
    pub fn assume_sandboxes_of(&mut self, broken: &Path) {
        let text = files::read_text(broken).ok().map(Option::unwrap_or_default);
        if text.as_ref().is_none_or(|text| text.contains("sandbox")) {
            let reason = format!("fix {}, which may ask for a sandbox for it", broken.display());
            self.default_sandbox = DefaultSandbox::Unreadable(reason);
        }

        let enabled = Regex::new(r#"sandbox"?[ :]*\{[^}]*enabled"?[ :"]*true"#).expect("the pattern is valid");
        let is_enabled = text.is_some_and(|text| enabled.is_match(&text.replace(['\t', '\r', '\n'], " ")));
        self.confines_builtins = is_enabled.then(|| broken.into());
    }

    pub(super) fn read_builtin_sandbox(&mut self, document: &Document, written: &Value) {
        let BuiltinSandbox { is_enabled, warnings } = BuiltinSandbox::read(written);
        self.confines_builtins = is_enabled.then(|| self.path.clone());
        self.warnings.extend(warnings.into_iter().map(|warning| document.error_at(&["sandbox"], warning).0));
    }

    /// Reads `mcp.sandbox`, and gives it to the servers that have no `sandbox` of their own.
    pub(super) fn read_default_sandbox(&mut self, document: &Document, root: &ast::Object) {
        self.default_sandbox = match read_default(document, root) {
            Ok(sandbox) => DefaultSandbox::Known(sandbox),
            Err(error) => {
                self.warnings.push(format!("{error}; the servers that would get this sandbox do not start"));
                DefaultSandbox::Unreadable(format!("fix `mcp.sandbox`: {error}"))
            }
        };
        for server in &mut self.servers {
            if server.entry.as_ref().is_ok_and(|entry| entry.sandbox.is_none()) {
                self.default_sandbox.give_to(server);
            }
        }
    }

    /// Takes out a `sandbox` that is not for us, so that the entry runs as it would without one.
    pub(super) fn drop_foreign_sandbox(
        &mut self,
        document: &Document,
        entry: &ast::Object,
        members: &mut Map<String, Value>,
    ) {
        let Some(sandbox) = members.get("sandbox") else { return };
        let warning = if members.contains_key("url") && !members.contains_key("command") {
            (*sandbox != Value::Bool(false)).then_some("`sandbox` is ignored for a remote server")
        } else if is_vs_code_form(sandbox) {
            Some("this `sandbox` is in VS Code's form, and is ignored; `clotho mcp import FILE` translates it")
        } else {
            return;
        };
        members.remove("sandbox");
        self.warnings.extend(warning.map(|warning| document.error(offset_of(entry, ["sandbox"]), warning).0));
    }
}

fn read_default(document: &Document, root: &ast::Object) -> Result<Sandbox, UsageError> {
    #[derive(Deserialize)]
    struct Mcp {
        #[serde(default)]
        sandbox: Sandbox,
    }

    let sections = root.properties.iter().filter(|property| property.name.as_str() == "mcp");
    let sections = sections.filter_map(|property| property.value.as_object());
    let Some(mcp) = sections.clone().find(|mcp| mcp.get("sandbox").is_some()) else { return Ok(Sandbox::Off) };
    let written = sections.flat_map(|mcp| &mcp.properties).filter(|property| property.name.as_str() == "sandbox");

    let (Mcp { sandbox }, _) = document.deserialize(mcp, document.members(written, false)?)?;
    sandbox.check().map_err(|message| document.error(mcp.start(), message))?;
    Ok(sandbox)
}

/// No `sandbox` of ours has an object under these keys.
pub fn is_vs_code_form(sandbox: &Value) -> bool {
    let is_section = |(key, value): (&String, &Value)| (key == "filesystem" || key == "network") && value.is_object();
    sandbox.as_object().is_some_and(|members| !members.is_empty() && members.iter().all(is_section))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(file: &Value) -> Config {
        Config::parse(Path::new("c.json"), &file.to_string()).unwrap()
    }

    /// Each server's sandbox, or its error.
    fn sandboxes(servers: &[ServerConfig]) -> Value {
        let of = |server: &ServerConfig| server.entry.as_ref().map_or_else(|e| json!(e), |entry| json!(entry.sandbox));
        servers.iter().map(|server| (server.name.clone(), of(server))).collect()
    }

    #[test]
    fn the_default_goes_to_stdio_servers_and_plugins_that_have_no_sandbox() {
        let config = parse(&json!({
            "mcp": {"sandbox": {"network": []}},
            "servers": {"plain": {"command": "x"}, "off": {"command": "x", "sandbox": false}, "remote": {"url": "u"}},
            "plugins": [{"name": "plugin", "module": "m"}, {"name": "own", "module": "m", "sandbox": true}],
        }));
        let none = json!({"network": "none"});
        let expected = json!({"off": false, "own": true, "plain": none, "plugin": none, "remote": null});
        assert_eq!((sandboxes(&config.servers), config.warnings), (expected, vec![]));
    }

    #[test]
    fn a_sandbox_that_cannot_be_read_fails_its_servers() {
        for (sandbox, cause) in [
            (json!("strict"), "expected true, false or an object"),
            (json!({"raed": ["/a"]}), "unknown field `raed`"),
            (json!({"filesystem": ["/a"]}), "unknown field `filesystem`"),
            (json!({"read": "/a"}), "`sandbox.read`: expected a list"),
            (json!({"write": [""]}), "a path in `sandbox` is empty"),
            (json!({"network": "example.com"}), "or a list of hosts"),
            (json!({"network": ["https://example.com"]}), "without a scheme"),
        ] {
            let own = json!({"servers": {"a": {"command": "x", "sandbox": sandbox}}});
            let plugin = json!({"plugins": [{"name": "a", "module": "m", "sandbox": sandbox}]});
            let default = json!({"mcp": {"sandbox": sandbox, "servers": {"a": {"command": "x"}}}});
            for file in [own, plugin, default] {
                let error = parse(&file).servers.remove(0).entry.unwrap_err();
                assert!(error.contains(cause), "{error}");
            }
        }
    }

    #[test]
    fn an_entry_with_a_sandbox_that_is_not_for_us_stays_the_same_entry() {
        let vs_code = json!({"filesystem": {"allowWrite": ["/a"]}, "network": {"allowedDomains": []}});
        for (key, sandbox) in [("command", vs_code), ("url", json!(true))] {
            let config = parse(&json!({"servers": {"a": {key: "x", "sandbox": sandbox}}}));
            assert_eq!(config.servers[0].entry.as_ref().unwrap().to_json(), json!({key: "x"}));
            assert!(config.warnings[0].contains("is ignored"));
        }
    }

    #[test]
    fn another_file_gets_the_users_default_and_is_seen_to_loosen_it() {
        let users = json!({"write": ["/a"], "network": ["*.example.com"]});
        let default = parse(&json!({"mcp": {"sandbox": users}})).default_sandbox;
        for (own, is_loosened) in [
            (json!(null), false),
            (json!(true), false),
            (json!({"read": ["/a"], "network": ["api.example.com:443"]}), false),
            (json!({"read": [], "network": "none"}), false),
            (json!(false), true),
            (json!({"network": "none"}), true),
            (json!({"read": []}), true),
            (json!({"read": ["/a/.."], "network": "none"}), true),
            (json!({"read": [], "network": ["example.com"]}), true),
            (json!({"read": [], "network": "none", "sockets": true}), true),
            (json!({"read": [], "network": "none", "bus": true}), true),
        ] {
            let project =
                parse(&json!({"mcp": {"sandbox": false, "servers": {"a": {"command": "x", "sandbox": own}}}}));
            let server = &project.servers[0];
            let expected = if own.is_null() || own == true { &users } else { &own };
            assert_eq!(sandboxes(&[default.applied_to(server).into_owned()])["a"], *expected);
            assert_eq!(default.is_loosened_by(server.entry.as_ref().unwrap()), is_loosened, "{own}");
        }
    }
}
