//! Expands an entry's variables, and finds its program.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use clotho_gateway_base::process::Reaper;
use clotho_gateway_base::redact::Redactor;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Transport;
use clotho_shared::config::new_entry::as_assignment;
use clotho_shared::dotenv::Dotenv;

use clotho_shared::variables::{Environment, ExpandError, as_optional, expand, is_credential_name};
use clotho_shared::wire::UPSTREAM_OF;
use clotho_shared::{Home, files, texts_in};

use super::variables::is_base_variable;
use super::{Child, CommandLine, Launch, ServerSpec, Variables, plugin};

pub(crate) struct Resolver<'a> {
    pub(crate) spec: &'a ServerSpec,
    pub(crate) variables: &'a Variables,
    /// What the command `clotho` means.
    pub(crate) executable: Option<&'a Path>,
    pub(crate) home: Option<&'a Home>,
    pub(crate) reaper: &'a Arc<Reaper>,
    pub(crate) redactor: &'a Redactor,
}

impl Resolver<'_> {
    pub(crate) fn resolve(&self) -> Result<Launch> {
        for name in self.spec.entry.credential_variables() {
            self.redactor.hide(self.variables.get(&name).unwrap_or_default());
        }
        match self.spec.entry.first_transport() {
            Transport::Stdio => self.child().map(Launch::Child),
            Transport::StreamableHttp | Transport::Sse => self.endpoint().map(Box::new).map(Launch::Remote),
        }
    }

    fn child(&self) -> Result<Child> {
        match &self.spec.entry.sandbox {
            Some(sandbox) if sandbox.is_on() => {
                let confined = run_blocking(|| self.confined(sandbox))?;
                Ok(Child::Confined(Box::new(confined)))
            }
            _ => self.command(self.inherited_env()).map(Child::Unconfined),
        }
    }

    /// `env` is what the child inherits.
    pub(super) fn command(&self, mut env: Environment) -> Result<CommandLine> {
        let entry = &self.spec.entry;
        let relative_cwd = self.expand_path(entry.cwd.as_deref().unwrap_or_default())?;
        let cwd = self.base_folder().join(relative_cwd);
        ensure!(cwd.is_dir(), "its folder {} does not exist; fix `cwd`", cwd.display());

        if let Some(module) = &entry.plugin {
            self.mark_as_upstream(&mut env);
            let secrets = plugin::read_secrets(self.spec, self.variables)?;
            for secret in texts_in(&secrets) {
                self.redactor.hide(secret);
            }
            return plugin::host_command(module, self.spec, secrets, env, cwd);
        }
        if let Some(path) = &entry.env_file {
            self.apply_env_file(path, &mut env)?;
        }
        for (name, value) in &entry.env {
            if as_optional(value.expose()).is_some_and(|variable| self.variables.get(variable).is_none()) {
                continue;
            }
            env.set(name, self.expand_named(name, &with_user_folder(value.expose()))?);
        }

        self.mark_as_upstream(&mut env);
        let (program, args) = self.program_and_args(&env, &cwd)?;
        Ok(CommandLine { program, args, env, cwd })
    }

    /// Lets a child that is `clotho mcp serve` notice that it would call back into this gateway.
    fn mark_as_upstream(&self, env: &mut Environment) {
        let Some(home) = self.home else { return };
        let outer_homes = env.get(UPSTREAM_OF).into_iter().flat_map(std::env::split_paths);
        if let Ok(homes) = std::env::join_paths(outer_homes.chain([home.path().into()])) {
            env.set(UPSTREAM_OF, homes.to_string_lossy());
        }
    }

    fn apply_env_file(&self, written: &str, env: &mut Environment) -> Result<()> {
        let folder = self.spec.workspace.clone().unwrap_or_else(|| self.base_folder());
        let path = folder.join(self.expand_path(written)?);
        let variables = Dotenv::read_over(&path, env).map_err(|error| anyhow!("fix its `env_file`: {error}"))?;
        for (name, value) in variables.iter() {
            if is_credential_name(name) {
                self.redactor.hide(value);
            }
            env.set(name, value);
        }
        Ok(())
    }

    /// A `command` that names no program may hold both, if there are no `args`.
    fn program_and_args(&self, env: &Environment, cwd: &Path) -> Result<(PathBuf, Vec<String>)> {
        let entry = &self.spec.entry;
        let command = entry.command.as_deref().unwrap_or_default().trim();
        let args = self.expand_paths(&entry.args)?;
        let found = self.find_program(&self.expand_path(command)?, env, cwd);

        // The command is split before it is expanded, so that a variable's value stays one word.
        if found.is_err()
            && args.is_empty()
            && let Some([program, rest @ ..]) = shlex::split(command).as_deref()
            && !rest.is_empty()
        {
            let args = self.expand_paths(rest)?;
            let program = self.find_program(&self.expand_path(program)?, env, cwd)?;
            return Ok((program, args));
        }
        Ok((found?, args))
    }

    pub(super) fn inherited_env(&self) -> Environment {
        let own = self.spec.entry.credential_variables();
        let is_withheld = |name: &str| {
            let mut withheld = self.variables.stored.withheld.iter().chain(self.spec.withheld.iter());
            withheld.any(|other| other == name) && !own.iter().any(|mine| mine == name)
        };
        let is_wanted = |name: &str| match self.spec.entry.inherit_env {
            Some(false) => is_base_variable(name),
            _ => !is_withheld(name),
        };

        let env: Environment = self.variables.inheritable().iter().filter(|(name, _)| is_wanted(name)).collect();
        for (name, value) in env.iter() {
            if is_credential_name(name) {
                self.redactor.hide(value);
            }
        }
        env
    }

    pub(super) fn find_program(&self, command: &str, env: &Environment, cwd: &Path) -> Result<PathBuf> {
        if command == "clotho"
            && let Some(executable) = self.executable
        {
            files::check_own_executable(executable)?;
            return Ok(executable.to_path_buf());
        }

        let path = env.get("PATH").unwrap_or("/usr/bin:/bin");
        match which::which_in(command, Some(path), cwd) {
            Ok(program) => Ok(program),
            // The value may be a secret.
            Err(_) if let Some((name, _)) = as_assignment(command) => {
                bail!("its command starts by setting {name}, which only a shell can do; move that to `env`")
            }
            Err(_) if command.contains('/') => {
                bail!("the command {} was not found, or cannot be run", cwd.join(command).display())
            }
            Err(_) => {
                bail!("the command `{command}` was not found; install it, or give its full path (PATH was {path})")
            }
        }
    }

    pub(super) fn base_folder(&self) -> PathBuf {
        let folder = self.spec.folder.clone().or_else(files::user_folder);
        folder.filter(|folder| folder.is_dir()).unwrap_or_else(|| "/".into())
    }

    /// Expands the value of a variable or a header, which is a secret if its name says so.
    pub(super) fn expand_named(&self, name: &str, written: &str) -> Result<String> {
        let value = self.expand(written)?;
        if is_credential_name(name) {
            self.redactor.hide(value.trim().trim_start_matches("Bearer "));
        }
        Ok(value)
    }

    pub(super) fn expand_paths(&self, words: &[String]) -> Result<Vec<String>> {
        words.iter().map(|word| self.expand_path(word)).collect()
    }

    /// Expands a leading `~` as well as variables.
    pub(super) fn expand_path(&self, written: &str) -> Result<String> {
        self.expand(&with_user_folder(written))
    }

    pub(crate) fn expand(&self, written: &str) -> Result<String> {
        let stored = &self.variables.stored;
        let expanded = expand(written, |name| match name {
            "workspaceFolder" => self.spec.workspace.as_ref().map(|folder| folder.display().to_string()),
            "userHome" => files::user_folder().map(|folder| folder.display().to_string()),
            _ => {
                self.redactor.hide(stored.secrets.get(name).unwrap_or_default());
                self.variables.get(name).map(Into::into)
            }
        });
        expanded.map_err(|error| match (&error, &stored.secrets_problem) {
            (ExpandError::Unset(name), _) if name == "workspaceFolder" => {
                anyhow!(r#"${{workspaceFolder}} has no meaning for a shared server; add "scope": "project""#)
            }
            (ExpandError::Unset(name), Some(problem)) => {
                anyhow!("the variable {name} may be a stored secret, but {problem}")
            }
            _ => error.into(),
        })
    }
}

fn with_user_folder(written: &str) -> String {
    match written.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("${{userHome}}{rest}"),
        _ => written.into(),
    }
}
