//! Expands an entry's variables, and finds its program or builds its endpoint.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_gateway_base::process::Reaper;
use clotho_gateway_base::redact::Redactor;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::new_entry::as_assignment;
use clotho_shared::config::{Auth, OAuth, TokenSource, Transport};
use clotho_shared::dotenv::Dotenv;
use clotho_shared::http_url;
use clotho_shared::variables::{Environment, ExpandError, as_optional, expand, is_credential_name};
use clotho_shared::wire::UPSTREAM_OF;
use clotho_shared::{Home, Secret, files};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::variables::is_base_variable;
use super::{AuthMethod, Child, CommandLine, Endpoint, Launch, ServerSpec, Variables, plugin};
use crate::auth::TokenProvider;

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
            plugin::hide_secrets(&secrets, self.redactor);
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

    fn endpoint(&self) -> Result<Endpoint> {
        let url = self.url()?;
        let headers = self.headers()?;
        let auth = self.auth_method(&headers)?;
        Ok(Endpoint { url, headers, auth })
    }

    fn url(&self) -> Result<Url> {
        let text = self.expand(self.spec.entry.url.as_deref().unwrap_or_default())?;
        let url = http_url::parse(text.trim()).context("its `url` must be like https://host/mcp")?;

        self.redactor.hide(url.password().unwrap_or_default());
        for (key, value) in url.query_pairs() {
            if is_credential_name(&key) {
                self.redactor.hide(&value);
            }
        }
        Ok(url)
    }

    fn headers(&self) -> Result<HeaderMap> {
        let entry = &self.spec.entry;
        let mut headers = HeaderMap::new();
        for (name, value) in &entry.headers {
            let key =
                HeaderName::try_from(name.trim()).map_err(|_| anyhow!("{name:?} cannot be the name of a header"))?;
            let text = self.expand_named(name, value.expose())?;
            if key == AUTHORIZATION && matches!(text.trim(), "" | "Bearer") {
                bail!("the token in its `{name}` header is empty; set {}", entry.variables().join(" or "));
            }
            let mut value = HeaderValue::try_from(text.trim())
                .map_err(|_| anyhow!("its `{name}` header must be one line of text"))?;
            value.set_sensitive(true);
            headers.try_insert(key, value)?;
        }
        Ok(headers)
    }

    fn auth_method(&self, headers: &HeaderMap) -> Result<AuthMethod> {
        let entry = &self.spec.entry;
        match &entry.auth {
            Some(Auth::Token(_) | Auth::Oauth(_)) if headers.contains_key(AUTHORIZATION) => {
                bail!("it has both `auth` and an Authorization header; keep one")
            }
            Some(Auth::Token(source)) => self.token(source).map(AuthMethod::Token),
            Some(Auth::Oauth(oauth)) => self.oauth(oauth).map(Box::new).map(AuthMethod::OAuth),
            Some(Auth::None) | None => match entry.headers.keys().find(|name| is_credential_name(name)) {
                Some(header) => Ok(AuthMethod::Header(header.clone())),
                None => Ok(AuthMethod::OAuth(Box::default())),
            },
        }
    }

    fn token(&self, source: &TokenSource) -> Result<TokenProvider> {
        if let Some(name) = &source.token_env {
            return Ok(TokenProvider::Variable { name: name.clone(), value: self.named_secret(name)? });
        }
        if let Some(path) = &source.token_file {
            return Ok(TokenProvider::File(self.base_folder().join(self.expand_path(path)?)));
        }

        let mut args = self.expand_paths(source.token_command.as_deref().unwrap_or_default())?;
        let env = self.inherited_env();
        let cwd = self.base_folder();
        let program = self.find_program(&args.remove(0), &env, &cwd)?;
        Ok(TokenProvider::Command { program, args, env, cwd, reaper: self.reaper.clone() })
    }

    fn oauth(&self, written: &OAuth) -> Result<OAuth> {
        let expanded = |text: &Option<String>| text.as_deref().map(|text| self.expand(text)).transpose();
        Ok(OAuth {
            client_secret: self.written_or_named(&written.client_secret, &written.client_secret_env)?,
            client_id: expanded(&written.client_id)?,
            private_key: self.written_or_named(&written.private_key, &written.private_key_env)?,
            private_key_file: written.private_key_file.as_deref().map(|path| self.key_file(path)).transpose()?,
            key_id: expanded(&written.key_id)?,
            ..written.clone()
        })
    }

    fn written_or_named(&self, written: &Option<Secret>, variable: &Option<String>) -> Result<Option<Secret>> {
        match (written, variable) {
            (Some(secret), _) => Ok(Some(Secret::new(self.expand(secret.expose())?))),
            (None, Some(name)) => self.named_secret(name).map(Some),
            (None, None) => Ok(None),
        }
    }

    fn key_file(&self, written: &str) -> Result<String> {
        let path = self.expand_path(written)?;
        OAuth::check_key_path(&path).map_err(anyhow::Error::msg)?;
        Ok(self.base_folder().join(path).display().to_string())
    }

    fn named_secret(&self, name: &str) -> Result<Secret> {
        self.expand(&format!("${{{name}}}")).map(Secret::new)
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

    fn find_program(&self, command: &str, env: &Environment, cwd: &Path) -> Result<PathBuf> {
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
    fn expand_named(&self, name: &str, written: &str) -> Result<String> {
        let value = self.expand(written)?;
        if is_credential_name(name) {
            self.redactor.hide(value.trim().trim_start_matches("Bearer "));
        }
        Ok(value)
    }

    fn expand_paths(&self, words: &[String]) -> Result<Vec<String>> {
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
