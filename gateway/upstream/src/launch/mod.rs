//! From an entry as written to exactly what is run or connected to.

mod plugin;
mod spec;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_gateway_base::net;
use clotho_gateway_base::process::Reaper;
use clotho_gateway_base::redact::Redactor;
use clotho_shared::config::{Auth, OAuth, TokenSource, Transport};
use clotho_shared::variables::{Environment, ExpandError, expand, is_credential_name};
use clotho_shared::{Home, Secret, files};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

pub(crate) use self::spec::{ClientVariables, Variables};
pub use self::spec::{ServerSpec, StoredVariables};
use crate::auth::TokenSupply;

/// What a child keeps under `inherit_env: false`.
const BASE_VARIABLES: [&str; 15] = [
    "HOME",
    "LANG",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "USER",
    "ALL_PROXY",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

pub(crate) enum Launch {
    Child(Child),
    Remote(Box<Endpoint>),
}

pub(crate) struct Child {
    pub(crate) program: PathBuf,
    pub(crate) args: Vec<String>,
    pub(crate) env: Environment,
    pub(crate) cwd: PathBuf,
}

pub(crate) struct Endpoint {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) signing: Signing,
}

pub(crate) enum Signing {
    Header(String),
    Token(TokenSupply),
    OAuth(OAuth),
}

impl Endpoint {
    pub(crate) fn cleartext_warning(&self, is_logged_in: bool) -> Option<String> {
        let has_credential =
            is_logged_in || !matches!(self.signing, Signing::OAuth(_)) || self.url.password().is_some();
        (has_credential && net::is_cleartext(&self.url))
            .then(|| "its credential travels in cleartext, over http://; use https://".into())
    }

    pub(crate) fn login_file(&self, spec: &ServerSpec, home: &Home) -> PathBuf {
        home.login(&spec.name, (!spec.is_home).then_some(self.url.as_str()))
    }
}

pub(crate) struct Resolver<'a> {
    pub(crate) spec: &'a ServerSpec,
    pub(crate) variables: &'a Variables,
    /// What the command `clotho` means.
    pub(crate) executable: Option<&'a Path>,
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
        let entry = &self.spec.entry;
        let cwd =
            self.base_folder().join(entry.cwd.as_deref().map(|cwd| self.path(cwd)).transpose()?.unwrap_or_default());
        ensure!(cwd.is_dir(), "its folder {} does not exist; mend `cwd`", cwd.display());
        let mut env = self.inherited();
        if let Some(module) = &entry.plugin {
            let secrets = plugin::secrets(self.spec, self.variables)?;
            plugin::hide(&secrets, self.redactor);
            return plugin::host(module, self.spec, secrets, env, cwd);
        }
        for (name, value) in &entry.env {
            env.set(name, self.labelled(name, &with_user_folder(value.expose()))?);
        }
        let command = entry.command.as_deref().unwrap_or_default().trim();
        let mut args = entry.args.iter().map(|argument| self.path(argument)).collect::<Result<Vec<_>>>()?;
        let program = match (self.program(&self.path(command)?, &env, &cwd), shlex::split(command).as_deref()) {
            // Split before expanding, so that a variable's value stays one word.
            (Err(_), Some([program, rest @ ..])) if args.is_empty() && !rest.is_empty() => {
                args = rest.iter().map(|argument| self.path(argument)).collect::<Result<_>>()?;
                self.program(&self.path(program)?, &env, &cwd)?
            }
            (whole, _) => whole?,
        };
        Ok(Child { program, args, env, cwd })
    }

    fn endpoint(&self) -> Result<Endpoint> {
        let entry = &self.spec.entry;
        let url = Url::parse(self.text(entry.url.as_deref().unwrap_or_default())?.trim()).ok();
        let url = url
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .context("its `url` must be like https://host/mcp")?;
        self.redactor.hide(url.password().unwrap_or_default());
        url.query_pairs().filter(|(key, _)| is_credential_name(key)).for_each(|(_, value)| self.redactor.hide(&value));

        let mut headers = HeaderMap::new();
        for (name, value) in &entry.headers {
            let key =
                HeaderName::try_from(name.trim()).map_err(|_| anyhow!("{name:?} cannot be the name of a header"))?;
            let text = self.labelled(name, value.expose())?;
            if key == AUTHORIZATION && matches!(text.trim(), "" | "Bearer") {
                bail!("the token in its `{name}` header is empty; set {}", entry.variables().join(" or "));
            }
            let mut value = HeaderValue::try_from(text.trim())
                .map_err(|_| anyhow!("its `{name}` header must be one line of text"))?;
            value.set_sensitive(true);
            headers.try_insert(key, value)?;
        }
        let signing = match (&entry.auth, entry.headers.keys().find(|name| is_credential_name(name))) {
            (Some(Auth::Token(_) | Auth::Oauth(_)), _) if headers.contains_key(AUTHORIZATION) => {
                bail!("it has both `auth` and an Authorization header; keep one")
            }
            (Some(Auth::Token(source)), _) => Signing::Token(self.token(source)?),
            (Some(Auth::Oauth(oauth)), _) => Signing::OAuth(self.oauth(oauth)?),
            (_, Some(header)) => Signing::Header(header.clone()),
            (_, None) => Signing::OAuth(OAuth::default()),
        };
        Ok(Endpoint { url, headers, signing })
    }

    fn token(&self, source: &TokenSource) -> Result<TokenSupply> {
        if let Some(name) = &source.token_env {
            return Ok(TokenSupply::Variable { name: name.clone(), value: self.named_secret(name)? });
        }
        if let Some(path) = &source.token_file {
            return Ok(TokenSupply::File(self.base_folder().join(self.path(path)?)));
        }
        let mut args = source.token_command.iter().flatten().map(|word| self.path(word)).collect::<Result<Vec<_>>>()?;
        let (env, cwd) = (self.inherited(), self.base_folder());
        let program = self.program(&args.remove(0), &env, &cwd)?;
        Ok(TokenSupply::Command { program, args, env, cwd, reaper: self.reaper.clone() })
    }

    fn oauth(&self, written: &OAuth) -> Result<OAuth> {
        let client_secret = match (&written.client_secret, &written.client_secret_env) {
            (Some(secret), _) => Some(Secret::new(self.text(secret.expose())?)),
            (None, name) => name.as_ref().map(|name| self.named_secret(name)).transpose()?,
        };
        let client_id = written.client_id.as_deref().map(|id| self.text(id)).transpose()?;
        Ok(OAuth { client_id, client_secret, ..written.clone() })
    }

    fn named_secret(&self, name: &str) -> Result<Secret> {
        self.text(&format!("${{{name}}}")).map(Secret::new)
    }

    fn inherited(&self) -> Environment {
        let own = self.spec.entry.credential_variables();
        let is_withheld = |name: &str| {
            let mut withheld = self.variables.stored.withheld.iter().chain(self.spec.withheld.iter());
            withheld.any(|other| other == name) && !own.iter().any(|mine| mine == name)
        };
        let is_wanted = |name: &str| match self.spec.entry.inherit_env {
            Some(false) => BASE_VARIABLES.contains(&name.to_ascii_uppercase().as_str()),
            _ => !is_withheld(name),
        };
        let env: Environment = self.variables.inheritable().iter().filter(|(name, _)| is_wanted(name)).collect();
        env.iter().filter(|(name, _)| is_credential_name(name)).for_each(|(_, value)| self.redactor.hide(value));
        env
    }

    fn program(&self, command: &str, env: &Environment, cwd: &Path) -> Result<PathBuf> {
        if let Some(executable) = self.executable.filter(|_| command == "clotho") {
            return Ok(executable.to_path_buf());
        }
        let path = env.get("PATH").unwrap_or("/usr/bin:/bin");
        which::which_in(command, Some(path), cwd).map_err(|_| match command.contains('/') {
            true => anyhow!("the command {} was not found, or cannot be run", cwd.join(command).display()),
            false => {
                anyhow!("the command `{command}` was not found; install it, or give its full path (PATH was {path})")
            }
        })
    }

    fn base_folder(&self) -> PathBuf {
        self.spec
            .folder
            .clone()
            .or_else(files::user_folder)
            .filter(|folder| folder.is_dir())
            .unwrap_or_else(|| "/".into())
    }

    /// The value of a variable or a header, which is a secret if its name says so.
    fn labelled(&self, name: &str, written: &str) -> Result<String> {
        let value = self.text(written)?;
        if is_credential_name(name) {
            self.redactor.hide(value.trim().trim_start_matches("Bearer "));
        }
        Ok(value)
    }

    fn path(&self, written: &str) -> Result<String> {
        self.text(&with_user_folder(written))
    }

    fn text(&self, written: &str) -> Result<String> {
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
