//! From a file as people write it to a [`Config`].

mod broken;
mod builtin_sandbox;
mod sandbox;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use self::sandbox::check_spelling;
pub use self::sandbox::is_vs_code_form;
use super::document::{Document, offset_of};
use super::plugin::PluginEntry;
use super::{Auth, Config, INSTALL_RECORD, Sandbox, ServerConfig, ServerEntry, Settings, check_server_name};
use crate::rpc::tasks::detach_delay;
use crate::{UsageError, files, text};

/// Where clotho and other clients keep their servers. A new file gets the first.
pub(super) const SERVER_SECTIONS: [&[&str]; 3] = [&["mcp", "servers"], &["mcpServers"], &["servers"]];
pub(super) const MAX_SERVERS: usize = 1000;
/// Other clients' spellings of our keys.
const ALIASES: [(&str, &str); 4] =
    [("type", "transport"), ("serverUrl", "url"), ("httpUrl", "url"), ("envFile", "env_file")];
/// Nobody waits longer for a server to start, so a larger `timeout` was meant for another client.
const MAX_LIKELY_TIMEOUT: f64 = 3600.0;
/// Keys that editors and Python Clotho write. They are not typos, so they get no warning.
const FOREIGN_KEYS: [&str; 4] = ["$schema", "api_token", "resources", "prompts"];

/// Keys that are suggested for a typo, besides the fields of [`Settings`].
const EXTRA_SUGGESTIONS: [&str; 7] = ["mcp", "mcpServers", "servers", "plugins", "sandbox", "tool_overrides", "mode"];

type Members = Map<String, Value>;

impl Config {
    /// Reads a config file. One that does not exist is an empty config.
    pub fn load(path: &Path) -> Result<Self, UsageError> {
        let text = files::read_text(path)?;
        Self::parse(path, &text.unwrap_or_default())
    }

    /// Reads a config file that the user named, which must therefore exist.
    pub fn load_named(path: &Path) -> Result<Self, UsageError> {
        if !path.exists() {
            return Err(UsageError(format!("{}: no such config file", path.display())));
        }
        Self::load(path)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, UsageError> {
        Self::parse_up_to(MAX_SERVERS, path, text)
    }

    pub(super) fn parse_up_to(max_servers: usize, path: &Path, text: &str) -> Result<Self, UsageError> {
        let document = Document::parse(path, text)?;
        let mut config = Self { path: path.into(), ..Self::default() };
        let Some(root) = &document.root else { return Ok(config) };

        config.settings = config.read_settings(&document, root)?;
        config.warn_of_missing_toolsets(&document);
        config.servers = config.read_servers(&document, root, max_servers)?;
        config.read_default_sandbox(&document, root);
        Ok(config)
    }

    fn read_settings(&mut self, document: &Document, root: &ast::Object) -> Result<Settings, UsageError> {
        let properties = root
            .properties
            .iter()
            .filter(|property| !is_server_section(property) && property.name.as_str() != "plugins");
        let mut members = document.members(properties, false)?;
        if let Some(sandbox) = members.remove("sandbox") {
            self.read_builtin_sandbox(document, &sandbox);
        }
        let (settings, mut unknown) = document.deserialize(root, members)?;

        if let Some(mcp) = root.get_object("mcp") {
            let keys = mcp.properties.iter().map(|property| property.name.as_str());
            let is_known = |key: &&str| matches!(*key, "servers" | "sandbox" | "registry" | "detach_after");
            unknown.extend(keys.filter(|key| !is_known(key)).map(|key| format!("mcp.{key}")));
            self.registry = mcp.get("registry").and_then(|registry| match registry.value.clone().into() {
                Value::Null => None,
                Value::String(address) => Some(address),
                other => Some(other.to_string()),
            });
            if let Some(property) = mcp.get("detach_after") {
                let delay = read_delay(&property.value.clone().into());
                self.detach_after = delay.map_err(|message| document.error(property.start(), message))?;
            }
        }
        self.warn_of_unknown_keys::<Settings>(document, root, unknown, &EXTRA_SUGGESTIONS);
        Ok(settings)
    }

    fn warn_of_missing_toolsets(&mut self, document: &Document) {
        let Some(oauth) = &self.settings.http.oauth else { return };
        for problem in oauth.missing_toolsets(&self.settings.toolsets) {
            self.warnings.push(document.error_at(&["http", "oauth", "toolsets"], problem).0);
        }
    }

    /// The servers and the plugins, in order of name.
    fn read_servers(
        &mut self,
        document: &Document,
        root: &ast::Object,
        max_servers: usize,
    ) -> Result<Vec<ServerConfig>, UsageError> {
        let mut servers = BTreeMap::new();
        for section in root.properties.iter().filter(|property| is_server_section(property)) {
            for property in servers_under(document, section)? {
                if servers.len() == max_servers {
                    let message =
                        format!("more than the limit of {max_servers} servers; `clotho mcp remove NAME` removes one");
                    return Err(document.error(property.start(), message));
                }
                let mut entry = self.read_entry(document, property);
                if servers.contains_key(property.name.as_str()) {
                    entry = Err(document.error(property.start(), "two servers have this name; rename one"));
                }
                servers.insert(property.name.as_str().to_owned(), entry.map_err(|error| error.0));
            }
        }

        for (index, plugin) in plugins_in(document, root)?.iter().enumerate() {
            let name = plugin.as_object().and_then(|plugin| plugin.get_string("name"));
            let name = name.map_or_else(|| format!("plugin-{}", index + 1), |name| name.value.to_string());
            let mut entry = self.read_plugin(document, plugin);
            if servers.contains_key(&name) {
                entry = Err(document.error(plugin.start(), "a server or another plugin has this name; rename one"));
            }
            servers.insert(name, entry.map_err(|error| error.0));
        }
        Ok(servers.into_iter().map(|(name, entry)| ServerConfig { name, entry }).collect())
    }

    fn read_entry(&mut self, document: &Document, property: &ast::ObjectProp) -> Result<ServerEntry, UsageError> {
        let error = |message: String| document.error(property.start(), message);
        let Some(object) = property.value.as_object() else {
            return Err(error("expected an object with a `command` or a `url`".into()));
        };
        let properties = object.properties.iter().filter(|property| property.name.as_str() != INSTALL_RECORD);
        let mut members = normalize_aliases(document.members(properties, false)?).map_err(error)?;
        self.drop_foreign_sandbox(document, object, &mut members);
        self.prepare_tool_shapes(document, object, &mut members);
        let is_disabled = members.get("enabled") == Some(&Value::Bool(false));

        let checked = self.read_auth(document, object, members.remove("auth")).and_then(|auth| {
            let entry = ServerEntry { auth, ..self.read_known(document, object, members)? };
            check_server_name(property.name.as_str()).map_err(error)?;
            entry.check().map_err(error)?;
            if entry.command.is_some() {
                check_spelling(document, object)?;
            }
            self.warn_of_likely_mistakes(document, object, &entry);
            Ok(entry)
        });
        // Switching a broken entry off is a fair way to silence it.
        if is_disabled && checked.is_err() {
            return Ok(ServerEntry { enabled: Some(false), ..Default::default() });
        }
        checked
    }

    fn warn_of_likely_mistakes(&mut self, document: &Document, object: &ast::Object, entry: &ServerEntry) {
        let mut warn = |key, message| self.warnings.push(document.error(offset_of(object, [key]), message).0);
        if entry.timeout.is_some_and(|seconds| seconds > MAX_LIKELY_TIMEOUT) {
            warn("timeout", "`timeout` is in seconds, and is for connecting; for calls, set `call_timeout`");
        }
        if entry.env_file.is_some() && entry.command.is_none() {
            warn("env_file", "`env_file` is ignored for a remote server; store its variables with `clotho secret set`");
        }
    }

    /// serde neither locates an error nor reports an unknown key inside a tagged enum.
    fn read_auth(
        &mut self,
        document: &Document,
        entry: &ast::Object,
        auth: Option<Value>,
    ) -> Result<Option<Auth>, UsageError> {
        let Some(auth) = auth else { return Ok(None) };
        let (Some(object), Value::Object(mut auth)) = (entry.get_object("auth"), auth) else {
            let message = r#"`auth` must be an object, such as {"type": "oauth"}"#;
            return Err(document.error(offset_of(entry, ["auth"]), message));
        };

        Ok(Some(match auth.remove("type").as_ref().and_then(Value::as_str) {
            Some("token") => Auth::Token(self.read_known(document, object, auth)?),
            Some("oauth") => Auth::Oauth(Box::new(self.read_known(document, object, auth)?)),
            Some("none") => Auth::None,
            _ => {
                let message = r#"`auth.type` must be "token", "oauth" or "none""#;
                return Err(document.error(offset_of(object, ["type"]), message));
            }
        }))
    }

    /// Reads a `T`, and warns of the keys that it does not have.
    fn read_known<T: DeserializeOwned + JsonSchema>(
        &mut self,
        document: &Document,
        object: &ast::Object,
        members: Members,
    ) -> Result<T, UsageError> {
        let (value, unknown) = document.deserialize(object, members)?;
        self.warn_of_unknown_keys::<T>(document, object, unknown, &[]);
        Ok(value)
    }

    fn read_plugin(&mut self, document: &Document, plugin: &ast::Value) -> Result<ServerEntry, UsageError> {
        let error = |message: String| document.error(plugin.start(), message);
        let object =
            plugin.as_object().ok_or_else(|| error("expected an object with a `name` and a `module`".into()))?;
        // `config` belongs to the plugin, so it is passed on without our normalisation.
        let ours = object.properties.iter().filter(|property| property.name.as_str() != "config");
        let mut entry: PluginEntry = self.read_known(document, object, document.members(ours, false)?)?;
        entry.config = object.get("config").map(|config| config.value.clone().into()).unwrap_or_default();
        check_server_name(&entry.name).map_err(error)?;
        check_spelling(document, object)?;
        entry.sandbox.as_ref().map_or(Ok(()), Sandbox::check).map_err(error)?;
        Ok(entry.into())
    }

    fn warn_of_unknown_keys<T: JsonSchema>(
        &mut self,
        document: &Document,
        object: &ast::Object,
        unknown: Vec<String>,
        more: &[&str],
    ) {
        const MAX_WARNINGS: usize = 100;
        let room = MAX_WARNINGS.saturating_sub(self.warnings.len());
        for path in unknown.iter().filter(|key| !FOREIGN_KEYS.contains(&key.as_str())).take(room) {
            let schema = schemars::schema_for!(T);
            let known = schema.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
            let key = path.rsplit('.').next().unwrap_or(path);
            let candidates = known.map(String::as_str).chain(more.iter().copied()).filter(|name| *name != key);
            let hint = text::did_you_mean(key, candidates);
            let warning = format!("the unknown key `{path}` is ignored{hint}");
            self.warnings.push(document.error(offset_of(object, path.split('.')), warning).0);
        }
    }
}

fn is_server_section(property: &ast::ObjectProp) -> bool {
    SERVER_SECTIONS.iter().any(|section| section[0] == property.name.as_str())
}

fn plugins_in<'a>(document: &Document, root: &'a ast::Object<'a>) -> Result<&'a [ast::Value<'a>], UsageError> {
    match root.get("plugins").map(|plugins| &plugins.value) {
        Some(ast::Value::Array(plugins)) if plugins.elements.len() <= MAX_SERVERS => Ok(&plugins.elements),
        Some(ast::Value::NullKeyword(_)) | None => Ok(&[]),
        Some(other) => Err(document.error(other.start(), format!("expected a list of at most {MAX_SERVERS} plugins"))),
    }
}

fn servers_under<'a>(
    document: &Document,
    section: &'a ast::ObjectProp<'a>,
) -> Result<&'a [ast::ObjectProp<'a>], UsageError> {
    match &section.value {
        ast::Value::Object(mcp) if section.name.as_str() == "mcp" => match mcp.get("servers") {
            Some(servers) => servers_under(document, servers),
            None => Ok(&[]),
        },
        ast::Value::Object(servers) => Ok(&servers.properties),
        ast::Value::NullKeyword(_) => Ok(&[]),
        other => Err(document.error(other.start(), r#"expected servers by name: { "NAME": { … } }"#)),
    }
}

fn normalize_aliases(mut members: Members) -> Result<Members, String> {
    for (alias, key) in ALIASES {
        let Some(value) = members.remove(alias) else { continue };
        let kept = members.entry(key).or_insert(value.clone());
        if key == "url" && *kept != value {
            return Err(format!("`{alias}` and `{key}` differ; keep one"));
        }
    }
    if let Some(disabled) = members.remove("disabled")
        && as_boolean(&disabled).ok_or("`disabled` must be true or false")?
    {
        members.insert("enabled".into(), false.into());
    }
    Ok(members)
}

fn as_boolean(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| text::as_boolean(value.as_str()?))
}

fn read_delay(value: &Value) -> Result<Option<Duration>, &'static str> {
    let seconds = match value {
        Value::Null | Value::Bool(false) => return Ok(None),
        Value::String(text) => text::as_seconds(text),
        other => other.as_f64(),
    };
    match seconds.and_then(detach_delay) {
        Some(delay) => Ok(Some(delay)),
        None => Err("`mcp.detach_after` must be a number of seconds above 0 and at most 3600, such as 50"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::config::Transport;

    fn parse(text: &str) -> Result<Config, UsageError> {
        Config::parse(Path::new("c.json"), text)
    }

    fn entry(text: &str) -> Result<ServerEntry, String> {
        parse(&format!("{{\"servers\": {{\n\"a\": {text}}}}}")).unwrap().servers.remove(0).entry
    }

    #[test]
    fn other_clients_spellings_mean_the_same() {
        let read =
            entry(r#"{"type": "streamableHttp", "serverUrl": "http://h", "disabled": true, "auth": null}"#).unwrap();
        let expected = ServerEntry {
            transport: Some(Transport::StreamableHttp),
            url: Some("http://h".into()),
            enabled: Some(false),
            ..Default::default()
        };
        assert_eq!(read, expected);
    }

    #[test]
    fn a_boolean_in_quotes_and_a_keyword_in_capitals_are_read_inside_auth_too() {
        let loose = r#"{"url": "u", "era": "Stateless", "auth": {"type": "OAuth", "dpop": "true", "assertion_audience": "Endpoint"}}"#;
        let exact = r#"{"url": "u", "era": "stateless", "auth": {"type": "oauth", "dpop": true, "assertion_audience": "endpoint"}}"#;
        assert_eq!(entry(loose).unwrap(), entry(exact).unwrap());
    }

    #[test]
    fn a_number_among_the_arguments_keeps_its_digits() {
        assert_eq!(entry(r#"{"command": "x", "args": [1.10, true]}"#).unwrap().args, ["1.10", "true"]);
    }

    #[test]
    fn a_bad_entry_is_located_and_its_values_are_not_quoted() {
        for (text, expected) in [
            (r#"{"command": "x", "args": "--key hunter2"}"#, "c.json:2:23: `args`: expected a list, not text"),
            (
                r#"{"url": "u", "auth": {"type": "oauth", "scopes": "a b"}}"#,
                "c.json:2:45: `scopes`: expected a list, not text",
            ),
            (
                r#"{"url": "u", "auth": {"type": "token", "token_env": "sk-hunter2"}}"#,
                "c.json:2:1: `token_env` takes the name of a variable, not a value; store the value with `clotho secret set NAME`",
            ),
            (r#"{"url": "u", "auth": "oauth"}"#, r#"c.json:2:19: `auth` must be an object, such as {"type": "oauth"}"#),
            (r#"{"url": "u", "auth": {"type": 5}}"#, r#"c.json:2:28: `auth.type` must be "token", "oauth" or "none""#),
            (r#"{"url": "u", "auth": {}}"#, r#"c.json:2:27: `auth.type` must be "token", "oauth" or "none""#),
            (
                r#"{"url": "u", "auth": {"type": "oauth", "dpop": "maybe"}}"#,
                "c.json:2:45: `dpop`: expected a boolean, not text",
            ),
            (
                r#"{"url": "u", "auth": {"type": "oauth", "client_secret": 123456}}"#,
                "c.json:2:45: `client_secret`: expected a string, not a number",
            ),
            (r#"{"command": "x", "env": true}"#, "c.json:2:23: `env`: expected an object, not text"),
            (r#"{"command": {"run": "x"}}"#, "c.json:2:7: `command`: expected a string, not an object"),
            (r#"{"command": "x", "command": "y"}"#, "c.json:2:23: `command` is given twice; keep one"),
            (r#"{"command": "x"}, "a": {"command": "y"}"#, "c.json:2:24: two servers have this name; rename one"),
            (
                r#"{"command": "x", "timeout": -1}"#,
                "c.json:2:1: `timeout` must be a number of seconds above 0, and at most a year",
            ),
        ] {
            assert_eq!(entry(text).unwrap_err(), expected);
        }
    }

    #[test]
    fn a_typo_in_a_key_gets_a_warning_with_the_right_key() {
        let config = parse(r#"{"mcpservers": {}, "permissions": {"tool_override": {}}}"#).unwrap();
        assert_eq!(
            config.warnings,
            [
                "c.json:1:2: the unknown key `mcpservers` is ignored (did you mean mcpServers or servers?)",
                "c.json:1:36: the unknown key `permissions.tool_override` is ignored (did you mean tool_overrides?)",
            ]
        );
    }

    #[test]
    fn a_typo_inside_auth_gets_a_warning_too() {
        let config = parse(r#"{"servers": {"a": {"url": "u", "auth": {"type": "oauth", "scope": ["x"]}}}}"#).unwrap();
        assert_eq!(config.warnings, ["c.json:1:58: the unknown key `scope` is ignored (did you mean scopes?)"]);
    }

    #[test]
    fn what_pasting_does_to_a_file_is_named() {
        for (text, cause) in [
            ("{“servers”: {}}", "c.json:1:2: this is a curly quote"),
            (r#"{"a": “b”}"#, "c.json:1:7: this is a curly quote"),
            (r#""servers": {}"#, "put { and } around it"),
            ("{}\n{}", "c.json:2:1: the file's object has ended"),
        ] {
            let error = parse(text).unwrap_err().0;
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn permissions_that_cannot_be_read_fail_the_file_rather_than_loosen() {
        let error = parse(r#"{"permissions": {"tool_overrides": {"bash": "never"}}}"#).unwrap_err().0;
        assert!(error.starts_with("c.json:1:37: `permissions.tool_overrides.bash`: unknown variant"), "{error}");
    }

    #[test]
    fn deep_nesting_is_refused() {
        let parser = std::thread::Builder::new().stack_size(8 << 20).spawn(|| parse(&"{\"a\":".repeat(100_000)));
        assert!(parser.unwrap().join().unwrap().unwrap_err().0.contains("nesting"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_file_loads_or_is_located(at in 0..80usize, cut in 0..5usize, junk in "[\\[\\]{}\",:é/*\n0a]{0,3}") {
            let mut text = r#"{"mcpServers": {"a": {"command": "x", "args": [1], "env": {"K": "v"}}}, "permissions": {}}"#.to_owned();
            text.replace_range(at..at + cut, &junk);
            if let Err(error) = parse(&text) {
                let place: Vec<_> = error.0.split(':').collect();
                prop_assert!(place[0] == "c.json" && place[1].parse::<u32>().is_ok() && place[2].parse::<u32>().is_ok());
            }
        }
    }
}
