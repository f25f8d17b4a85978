//! Where each client keeps its files, and whose a named file is.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use clotho_shared::config::ProjectFile;
use clotho_shared::{Home, files};

use super::{OtherClient, is_clotho, shape};

/// A file of servers.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) file: PathBuf,
    pub(crate) client: Option<OtherClient>,
    pub(crate) place: Place,
    /// A file that was only found in a project may have come with a clone, so its servers still need trust.
    pub(crate) is_trusted: bool,
}

/// Which of our configs a server belongs in.
#[derive(Clone, PartialEq)]
pub(crate) enum Place {
    User,
    /// The config of this project.
    Project(PathBuf),
    /// The user's, though it comes from this project and must go on running there.
    UserFrom(PathBuf),
}

impl Place {
    /// The folder whose config the server goes to. The home folder has none but the user's own.
    pub(crate) fn project(&self) -> Option<&Path> {
        match self {
            Self::Project(folder) if !files::user_folder().is_some_and(|user| is_same_file(&user, folder)) => {
                Some(folder)
            }
            _ => None,
        }
    }
}

impl Source {
    pub(crate) fn of_user(client: OtherClient, file: PathBuf) -> Self {
        Self { file, client: Some(client), place: Place::User, is_trusted: true }
    }

    /// Each client's files that exist, the user's before those of the project that the user is in.
    pub(crate) fn find_all(home: &Home) -> Result<Vec<Self>> {
        let projects = open_projects(home)?;
        let mut sources = Vec::new();
        for &client in OtherClient::value_variants() {
            let user_files = client.user_files()?;
            sources.extend(user_files.iter().map(|file| Self::of_user(client, file.clone())));
            for folder in &projects {
                for file in client.project_files().iter().map(|file| folder.join(file)) {
                    if !user_files.iter().any(|user_file| is_same_file(user_file, &file)) {
                        let place = Place::Project(folder.clone());
                        sources.push(Self { file, client: Some(client), place, is_trusted: false });
                    }
                }
            }
        }

        sources.retain(|source| source.file.exists());
        Ok(sources)
    }

    /// Recognises a file by its path. A project's file stays with its project only if the user is in that project.
    pub(crate) fn named(file: PathBuf, home: &Home) -> Result<Self> {
        for &client in OtherClient::value_variants() {
            if client.user_files()?.iter().any(|user_file| is_same_file(user_file, &file)) {
                return Ok(Self::of_user(client, file));
            }
        }

        let path = std::path::absolute(&file)?;
        let source = |client, place| Self { file: file.clone(), client, place, is_trusted: true };
        if let Some(client) = client_of_copy(&path) {
            return Ok(source(Some(client), Place::User));
        }
        if let Some(project) = project_of(&path, ".mcp.json") {
            return Ok(source(Some(OtherClient::ClaudeCode), Place::UserFrom(project)));
        }

        let open = open_projects(home)?;
        for &client in OtherClient::value_variants() {
            if let Some(project) = client.project_files().iter().find_map(|name| project_of(&path, name)) {
                let place = if open.contains(&project) { Place::Project(project) } else { Place::UserFrom(project) };
                return Ok(source(Some(client), place));
            }
        }
        Ok(source(None, Place::User))
    }

    pub(crate) fn label(&self) -> String {
        self.client.map_or_else(|| self.file.display().to_string(), |client| client.label().into())
    }
}

impl OtherClient {
    /// The files with the user's own servers.
    pub(crate) fn user_files(self) -> Result<Vec<PathBuf>> {
        let folders = directories::BaseDirs::new().context("cannot find your home folder")?;
        let user = folders.home_dir();
        let config = folders.config_dir();
        let env = |variable: &str| std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let env_or = |variable: &str, default: PathBuf| env(variable).unwrap_or(default);
        // Some clients use `~/.config` on macOS too.
        let xdg = env_or("XDG_CONFIG_HOME", user.join(".config"));
        let within =
            |folder: PathBuf, names: &[&str]| -> Vec<_> { names.iter().map(|name| folder.join(name)).collect() };

        Ok(match self {
            Self::ClaudeDesktop => vec![config.join("Claude/claude_desktop_config.json")],
            Self::ClaudeCode => vec![env_or("CLAUDE_CONFIG_DIR", user.into()).join(".claude.json")],
            Self::Cursor => vec![user.join(".cursor/mcp.json")],
            Self::Vscode => within(config.join("Code/User"), &["mcp.json", "settings.json"]),
            Self::Windsurf => vec![user.join(".codeium/windsurf/mcp_config.json")],
            Self::Codex => vec![env_or("CODEX_HOME", user.join(".codex")).join("config.toml")],
            Self::Gemini => vec![env_or("GEMINI_CLI_HOME", user.into()).join(".gemini/settings.json")],
            Self::Opencode => {
                let files = within(xdg.join("opencode"), &["opencode.json", "opencode.jsonc", "config.json"]);
                files.into_iter().chain(env("OPENCODE_CONFIG")).collect()
            }
            Self::Zed => vec![xdg.join("zed/settings.json")],
            Self::Goose => vec![xdg.join("goose/config.yaml")],
            Self::Cline => {
                let extension = config.join("Code/User/globalStorage/saoudrizwan.claude-dev");
                let command_line = env_or("CLINE_DIR", user.join(".cline")).join("data");
                [command_line, extension].map(|folder| folder.join("settings/cline_mcp_settings.json")).into()
            }
            Self::Mcporter => {
                let moved = env("XDG_CONFIG_HOME").map(|folder| folder.join("mcporter"));
                let folders = moved.into_iter().chain([user.join(".mcporter")]);
                folders.flat_map(|folder| within(folder, &["mcporter.json", "mcporter.jsonc"])).collect()
            }
        })
    }

    /// Its files in a project, unless clotho reads them itself.
    fn project_files(self) -> &'static [&'static str] {
        match self {
            Self::Cursor => &[".cursor/mcp.json"],
            Self::Vscode => &[".vscode/mcp.json", ".vscode/settings.json"],
            Self::Codex => &[".codex/config.toml"],
            Self::Gemini => &[".gemini/settings.json"],
            Self::Opencode => {
                &[".opencode/opencode.json", ".opencode/opencode.jsonc", "opencode.json", "opencode.jsonc"]
            }
            Self::Zed => &[".zed/settings.json"],
            Self::Mcporter => &["config/mcporter.json"],
            Self::ClaudeDesktop | Self::ClaudeCode | Self::Windsurf | Self::Goose | Self::Cline => &[],
        }
    }

    /// The user's file that has our entry, or else the one that should get it.
    pub(crate) fn file_to_edit(self, our_name: &str) -> Result<PathBuf> {
        let mut files = self.user_files()?;
        // VS Code has moved its servers out of settings.json.
        if self == Self::Vscode || files.len() == 1 {
            return Ok(files.remove(0));
        }

        let has_our_entry = |file: &PathBuf| {
            super::read(file).is_ok_and(|document| is_clotho(&shape::at(&document, self.section(&document))[our_name]))
        };
        let chosen = files.iter().position(has_our_entry).or_else(|| files.iter().position(|file| file.exists()));
        Ok(files.remove(chosen.unwrap_or(0)))
    }
}

/// The working folder and those above it, from the repository's root down.
fn open_projects(home: &Home) -> Result<Vec<PathBuf>> {
    let files = ProjectFile::around(&std::env::current_dir()?, home);
    let mut projects: Vec<_> = files.into_iter().map(|file| file.project).collect();
    projects.dedup();
    Ok(projects)
}

/// The client whose user-wide file this is a copy of, as in a backup or a repository of dotfiles.
fn client_of_copy(path: &Path) -> Option<OtherClient> {
    const ENDINGS: [(&str, OtherClient); 12] = [
        ("claude_desktop_config.json", OtherClient::ClaudeDesktop),
        (".claude.json", OtherClient::ClaudeCode),
        ("User/mcp.json", OtherClient::Vscode),
        ("User/settings.json", OtherClient::Vscode),
        ("windsurf/mcp_config.json", OtherClient::Windsurf),
        ("opencode/opencode.json", OtherClient::Opencode),
        ("opencode/opencode.jsonc", OtherClient::Opencode),
        ("zed/settings.json", OtherClient::Zed),
        ("goose/config.yaml", OtherClient::Goose),
        ("cline_mcp_settings.json", OtherClient::Cline),
        (".mcporter/mcporter.json", OtherClient::Mcporter),
        (".mcporter/mcporter.jsonc", OtherClient::Mcporter),
    ];
    ENDINGS.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, client)| client)
}

/// The folder that `name` is in, if the path ends with it.
fn project_of(path: &Path, name: &str) -> Option<PathBuf> {
    let depth = Path::new(name).components().count();
    path.ancestors().nth(depth).filter(|_| path.ends_with(name))?.canonicalize().ok()
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}
