//! From a manifest's `server` to what is run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::archive::Archive;
use super::manifest::{Server, ServerKind};
use super::variables::Variables;
use crate::install::installer::Installer;
use crate::install::plan::{Target, Template};

pub(super) struct Command {
    pub(super) target: Target,
    /// The name of its runtime in `compatibility`, and the user's program, if that is what runs it.
    pub(super) runtime: Option<(&'static str, PathBuf)>,
}

impl Command {
    /// It runs in the bundle's folder, since manifests have paths that start there.
    pub(super) fn of(
        server: &Server,
        variables: &Variables,
        archive: &mut Archive,
        folder: &Path,
        installer: &Installer,
    ) -> Result<Self> {
        let launch = server.launch();
        let (written, mut words) = match launch.command.filter(|command| !command.is_empty()) {
            Some(command) => (command, Vec::new()),
            None => usual_command(server)?,
        };
        words.extend(launch.args.unwrap_or_default());

        let mut program = variables.text(&written)?;
        let mut runtime = None;
        let own_file = folder.join(&program).strip_prefix(folder).map(PathBuf::from).ok();
        match own_file.filter(|file| program.contains('/') || (server.kind == ServerKind::Binary && archive.has(file)))
        {
            Some(file) => {
                ensure!(archive.has(&file), "its program {file:?} is not in the bundle");
                archive.make_executable(&file);
                program = folder.join(file).display().to_string();
            }
            None => {
                // Many systems have no `python`.
                if program == "python" && installer.find_program("python").is_none() {
                    program = "python3".into();
                }
                let found = installer.find_program(&program);
                let found =
                    found.with_context(|| format!("it is run by {program:?}, which was not found; install that"))?;
                runtime = runtime_of(&program).map(|name| (name, found));
            }
        }

        let env = launch.env.unwrap_or_default().into_iter();
        let target = Target::Local {
            command: Template::text(program),
            args: words.iter().map(|word| variables.argument(word)).collect::<Result<_>>()?,
            env: env.map(|(name, value)| Ok((name, variables.template(&value)?))).collect::<Result<_>>()?,
            cwd: Some(folder.display().to_string()),
        };
        Ok(Self { target, runtime })
    }
}

/// The program and its first arguments, for a manifest that names only an entry point.
fn usual_command(server: &Server) -> Result<(String, Vec<String>)> {
    let entry_point = server.entry_point.as_ref().context("it has neither a `command` nor an `entry_point`")?;
    let entry_point = format!("${{__dirname}}/{entry_point}");
    Ok(match server.kind {
        ServerKind::Node => ("node".into(), vec![entry_point]),
        ServerKind::Python => ("python".into(), vec![entry_point]),
        ServerKind::Uv => ("uv".into(), vec!["run".into(), entry_point]),
        ServerKind::Binary => (entry_point, Vec::new()),
    })
}

fn runtime_of(program: &str) -> Option<&'static str> {
    match program {
        "node" => Some("node"),
        "python" | "python3" => Some("python"),
        _ => None,
    }
}
