//! Listing and editing the toolsets in config files. All of it blocks.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::access::AccessTokens;
use crate::config::{Config, Editor, ProjectFile, Toolset};
use crate::text::{did_you_mean, quoted};
use crate::{Home, Selector, UsageError, bail_usage};

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedToolset {
    pub name: String,
    pub tools: Option<Vec<Selector>>,
    pub disallowed_tools: Vec<Selector>,
    pub read_only: bool,
    /// The ids of the tokens that are limited to it.
    pub tokens: Vec<String>,
}

/// Those of the user's config, and over them those of `--mcp-config`.
pub fn list(home: &Home, mcp_config: Option<&Path>) -> Result<Vec<ListedToolset>> {
    let mut toolsets = Config::load(&home.config())?.settings.toolsets;
    if let Some(path) = mcp_config {
        toolsets.extend(Config::load_named(path)?.settings.toolsets);
    }

    let access = AccessTokens::read(home)?;
    let mut listed = Vec::new();
    for (name, Toolset { tools, disallowed_tools, read_only }) in toolsets {
        listed.push(ListedToolset { tokens: access.limited_to(&name), name, tools, disallowed_tools, read_only });
    }
    Ok(listed)
}

pub fn check_exists(name: &str, files: &[PathBuf], command_prefix: &str) -> Result<()> {
    // With a broken file, it is for the daemon to say whether its last good config has that toolset.
    let Ok(configs) = files.iter().map(|path| Config::load(path)).collect::<Result<Vec<_>, _>>() else { return Ok(()) };
    let names: Vec<_> = configs.iter().flat_map(|config| config.settings.toolsets.keys()).map(String::as_str).collect();
    if !names.contains(&name) {
        let hint = did_you_mean(name, names);
        bail_usage!("there is no toolset `{name}`{hint}; `{command_prefix}toolset add` creates one");
    }
    Ok(())
}

pub fn refuse_pattern(selector: &Selector, servers: &[&str]) -> Result<(), UsageError> {
    if let Some(tool) = Toolset::tool_of_pattern(selector, servers) {
        bail_usage!(
            "`{selector}` has a pattern for arguments, which a toolset cannot have; name `{tool}` here, and limit its \
             arguments in permissions.tool_overrides"
        );
    }
    Ok(())
}

/// The config file that an edit to a toolset goes to.
pub struct ToolsetFile {
    pub home: Home,
    pub path: PathBuf,
    /// What is typed before a command that a message suggests.
    pub command_prefix: &'static str,
}

impl ToolsetFile {
    /// `folder` is the client's, whose project may have servers of its own. Returns warnings.
    pub fn add(&self, name: &str, toolset: &Toolset, folder: &Path) -> Result<Vec<String>> {
        let (editor, config) = self.open()?;
        self.refuse_new_patterns(&config, &Toolset::default(), toolset, folder)?;
        if config.settings.toolsets.contains_key(name) {
            let remove = format!("{}toolset remove {}", self.command_prefix, quoted(name));
            bail_usage!("there is already a toolset `{name}`; pick another name, or run `{remove}`");
        }
        let tokens = self.tokens_using(name)?;

        editor.set(&["toolsets", name], &json!({}));
        write_changes(&editor, name, &Toolset::default(), toolset);
        editor.save()?;

        let revived = || format!("these older tokens name it, and work again: {}", tokens.join(", "));
        Ok(Vec::from_iter((!tokens.is_empty()).then(revived)))
    }

    /// Writes the keys in which `edited` differs from `base`. The others stay as the file has them now.
    pub fn change(&self, name: &str, base: &Toolset, edited: &Toolset, folder: &Path) -> Result<()> {
        let (editor, config) = self.open()?;
        if !config.settings.toolsets.contains_key(name) {
            return Err(self.no_such_toolset(name, &config).into());
        }
        self.refuse_new_patterns(&config, base, edited, folder)?;
        write_changes(&editor, name, base, edited);
        // A key in both of its spellings would not load.
        editor.settings()?;
        editor.save()
    }

    /// Returns a warning for each OAuth scope that now grants nothing.
    pub fn remove(&self, name: &str) -> Result<Vec<String>> {
        let editor = Editor::config(&self.path)?;
        if !editor.remove(&["toolsets", name]) {
            return Err(self.no_such_toolset(name, &Config::parse(&self.path, &editor.text())?).into());
        }
        let settings = Config::parse(&self.path, &editor.text()).unwrap_or_default().settings;
        editor.save()?;
        Ok(settings.http.oauth.iter().flat_map(|oauth| oauth.missing_toolsets(&settings.toolsets)).collect())
    }

    /// A warning for each token of a toolset that has been removed.
    pub fn token_warnings(&self, removed: &str) -> Result<Vec<String>> {
        let warning = |id| {
            let revoke = format!("{}token revoke {id}", self.command_prefix);
            format!("the token {id} opens nothing until that toolset is added again; `{revoke}` ends it")
        };
        Ok(self.tokens_using(removed)?.into_iter().map(warning).collect())
    }

    fn open(&self) -> Result<(Editor, Config)> {
        let editor = Editor::config(&self.path)?;
        let config = Config::parse(&self.path, &editor.text())?;
        Ok((editor, config))
    }

    fn no_such_toolset(&self, name: &str, config: &Config) -> UsageError {
        let hint = did_you_mean(name, config.settings.toolsets.keys().map(String::as_str));
        UsageError(format!("there is no toolset `{name}` in {}{hint}", self.path.display()))
    }

    fn refuse_new_patterns(&self, config: &Config, base: &Toolset, edited: &Toolset, folder: &Path) -> Result<()> {
        let project_files = ProjectFile::around(folder, &self.home);
        let projects: Vec<_> = project_files.iter().filter_map(|file| Config::load(&file.path).ok()).collect();
        let servers = projects.iter().chain([config]).flat_map(|config| &config.servers);
        let servers: Vec<_> = servers.map(|server| server.name.as_str()).collect();
        for selector in edited.selectors().filter(|selector| !base.selectors().any(|old| old == *selector)) {
            refuse_pattern(selector, &servers)?;
        }
        Ok(())
    }

    /// Tokens name the toolsets of the user's config, never those of `--mcp-config`.
    fn tokens_using(&self, name: &str) -> Result<Vec<String>> {
        if self.path != self.home.config() {
            return Ok(Vec::new());
        }
        Ok(AccessTokens::read(&self.home)?.limited_to(name))
    }
}

/// Each key keeps the spelling that it has in the file, and a list keeps its comments.
fn write_changes(editor: &Editor, name: &str, base: &Toolset, edited: &Toolset) {
    let written = editor.keys(&["toolsets", name]);
    let spelling = |usual, other| if written.iter().any(|key| key == other) { other } else { usual };

    if edited.tools != base.tools {
        match &edited.tools {
            Some(tools) => editor.update(&["toolsets", name, "tools"], &json!(tools)),
            None => _ = editor.remove(&["toolsets", name, "tools"]),
        }
    }
    if edited.disallowed_tools != base.disallowed_tools {
        let key = spelling("disallowedTools", "disallowed_tools");
        editor.update(&["toolsets", name, key], &json!(edited.disallowed_tools));
    }
    if edited.read_only != base.read_only {
        editor.update(&["toolsets", name, spelling("read_only", "readOnly")], &json!(edited.read_only));
    }
}
