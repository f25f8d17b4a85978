//! Reads the `sandbox` keys of a file, and gives each stdio server the sandbox that it runs in.

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::builtin_sandbox::BuiltinSandbox;
use crate::config::document::{Document, offset_of};
use crate::config::{Config, DefaultSandbox, Sandbox};
use crate::{UsageError, text};

impl Config {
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
    sections.clone().try_for_each(|mcp| check_spelling(document, mcp))?;
    let Some(mcp) = sections.clone().find(|mcp| mcp.get("sandbox").is_some()) else { return Ok(Sandbox::Off) };
    let written = sections.flat_map(|mcp| &mcp.properties).filter(|property| property.name.as_str() == "sandbox");

    let (Mcp { sandbox }, _) = document.deserialize(mcp, document.members(written, false)?)?;
    sandbox.check().map_err(|message| document.error(mcp.start(), message))?;
    Ok(sandbox)
}

/// Another unknown key is only warned of, but this one would leave a server unconfined.
pub(super) fn check_spelling(document: &Document, object: &ast::Object) -> Result<(), UsageError> {
    let is_misspelt = |property: &&ast::ObjectProp| {
        let key = property.name.as_str();
        let is_on = property.value.as_object().is_some() || property.value.as_boolean_lit().is_some_and(|on| on.value);
        is_on && key != "sandbox" && !text::nearest(key, ["sandbox"]).is_empty()
    };
    let Some(property) = object.properties.iter().find(is_misspelt) else { return Ok(()) };
    let message = format!("the key `{}` is unknown; write `sandbox`, or remove it", property.name.as_str());
    Err(document.error(property.start(), message))
}

/// No `sandbox` of ours has an object under these keys.
pub fn is_vs_code_form(sandbox: &Value) -> bool {
    let is_section = |(key, value): (&String, &Value)| (key == "filesystem" || key == "network") && value.is_object();
    sandbox.as_object().is_some_and(|members| !members.is_empty() && members.iter().all(is_section))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::json;

    use super::*;
    use crate::config::ServerConfig;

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
    fn true_in_another_file_does_not_take_the_bus_from_the_default() {
        let default = parse(&json!({"mcp": {"sandbox": {"read": [], "bus": true}}})).default_sandbox;
        let project = parse(&json!({"servers": {"a": {"command": "x", "sandbox": true}}}));
        assert_eq!(sandboxes(&[default.applied_to(&project.servers[0]).into_owned()]), json!({"a": {"read": []}}));
    }

    #[test]
    fn a_misspelt_key_fails_its_servers() {
        for (key, value) in [("Sandbox", json!(true)), ("sandboxed", json!(true)), ("sanbox", json!({"read": []}))] {
            let own = json!({"servers": {"a": {"command": "x", key: value}}});
            let plugin = json!({"plugins": [{"name": "a", "module": "m", key: value}]});
            let default = json!({"mcp": {key: value, "servers": {"a": {"command": "x"}}}});
            for file in [own, plugin, default] {
                assert!(parse(&file).servers.remove(0).entry.unwrap_err().contains("write `sandbox`"), "{file}");
            }
        }

        let others = json!({"a": {"command": "x", "sandboxId": "7"}, "b": {"url": "u", "sandboxed": true}});
        assert_eq!(sandboxes(&parse(&json!({"servers": others})).servers), json!({"a": null, "b": null}));
    }

    #[test]
    fn a_server_of_the_same_name_passes_on_its_sandbox_unless_that_is_looser() {
        let entry = |sandbox| json!({"command": "x", "sandbox": sandbox});
        let servers = json!({"strict": entry(json!({"read": []})), "off": entry(json!(false))});
        let config = parse(&json!({"mcp": {"sandbox": true, "servers": servers}}));

        let strict = Sandbox::deserialize(json!({"read": []})).unwrap();
        let defaults = ["strict", "off", "other"].map(|name| config.default_sandbox_for(name));
        assert_eq!(defaults, [strict, Sandbox::On, Sandbox::On].map(DefaultSandbox::Known));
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
