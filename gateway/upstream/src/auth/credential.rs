//! How requests to a remote server are authenticated, and what to do when the server refuses them.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::process::{ProcessGroup, Reaper, output_of};
use clotho_gateway_base::redact::Redactor;
use clotho_shared::variables::Environment;
use clotho_shared::{Secret, files};
use http::HeaderValue;
use parking_lot::Mutex;
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::process::Command;

use super::dpop::{self, Prover};
use super::{Login, challenge};
use crate::error::AuthError;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_COMMAND_OUTPUT: usize = 1 << 20;
const MAX_MISSING_SCOPES: usize = 100;

#[derive(Clone)]
pub enum Credential {
    /// The config's own header, by name.
    Header(String),
    Token(Arc<FixedToken>),
    Login(Arc<Login>),
    /// A gateway without a home has nowhere to keep a login.
    Absent,
}

pub enum TokenProvider {
    Variable { name: String, value: Secret },
    File(PathBuf),
    Command { program: PathBuf, args: Vec<String>, env: Environment, cwd: PathBuf, reaper: Arc<Reaper> },
}

pub struct FixedToken {
    provider: TokenProvider,
    current: Mutex<Secret>,
    redactor: Redactor,
}

/// What one request is authenticated with.
#[derive(Default)]
pub(crate) struct Access {
    pub(crate) token: Option<Secret>,
    /// For a token that is bound to a key.
    pub(crate) prover: Option<Prover>,
}

impl Access {
    pub(crate) fn authorization(&self) -> Result<Option<HeaderValue>> {
        let Some(token) = &self.token else { return Ok(None) };
        let scheme = if self.prover.is_some() { dpop::SCHEME } else { "Bearer" };
        let header = HeaderValue::try_from(format!("{scheme} {}", token.expose()));
        let mut header = header.context("its token is not one line of text")?;
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

impl Credential {
    pub async fn token(provider: TokenProvider, redactor: Redactor) -> Result<Self> {
        let current = Mutex::new(provider.fetch(&redactor).await?);
        Ok(Self::Token(Arc::new(FixedToken { provider, current, redactor })))
    }

    pub(crate) async fn access(&self) -> Result<Access, AuthError> {
        match self {
            Self::Header(_) | Self::Absent => Ok(Access::default()),
            Self::Token(token) => Ok(Access { token: Some(token.current.lock().clone()), prover: None }),
            Self::Login(login) => {
                let Some(tokens) = login.fresh_tokens().await? else { return Ok(Access::default()) };
                let token = Some(tokens.access_token);
                let key = tokens.dpop_key.filter(|_| tokens.is_bound);
                let prover =
                    key.map(|key| Prover { key, nonce: login.server_nonce.clone(), access_token: token.clone() });
                Ok(Access { token, prover })
            }
        }
    }

    /// The server answered 401 to `sent`. `Ok` means that there is another token to try.
    /// `may_renew` is cleared once that took a renewal, so that a request causes at most one.
    pub(crate) async fn after_401(
        &self,
        sent: Option<Secret>,
        challenge: Option<&str>,
        may_renew: &mut bool,
    ) -> Result<(), AuthError> {
        match self {
            Self::Absent => {
                Err(AuthError::Unavailable("the server wants a credential; give it a token in `auth`".into()))
            }
            Self::Header(name) => Err(AuthError::TokenRefused(format!("the token in its `{name}` header"))),
            Self::Token(token) => {
                let fetched = token.provider.fetch(&token.redactor).await?;
                if Some(&fetched) == sent.as_ref() || !std::mem::take(may_renew) {
                    return Err(AuthError::TokenRefused(format!("the token from {}", token.provider.describe())));
                }
                *token.current.lock() = fetched;
                Ok(())
            }
            Self::Login(login) => {
                login.state.lock().challenge = challenge.map(Into::into);
                if login.current_token() != sent {
                    Ok(())
                } else if std::mem::take(may_renew) {
                    login.renew(sent).await.map(drop)
                } else {
                    Err(login.needs_login(describe_refused_login(login, challenge)))
                }
            }
        }
    }

    /// The server answered 403. If it wants a scope, the next login asks for that too.
    pub(crate) fn after_403(&self, challenge: Option<&str>) -> Option<AuthError> {
        let Self::Login(login) = self else { return None };
        let params = WWWAuthenticateParams::parse(challenge?, &login.settings.url);
        if !params.is_insufficient_scope() {
            return None;
        }
        let scope = params.scope.as_ref()?;

        let granted = login.tokens().map(|tokens| tokens.scopes()).unwrap_or_default();
        let mut state = login.state.lock();
        for wanted in scope.split_whitespace().map(String::from) {
            let is_new = !granted.contains(&wanted) && !state.missing_scopes.contains(&wanted);
            if is_new && state.missing_scopes.len() < MAX_MISSING_SCOPES {
                state.missing_scopes.push(wanted);
            }
        }
        Some(AuthError::NeedsScope { server: login.settings.server.clone(), scope: login.redactor.quote(scope) })
    }
}

fn describe_refused_login(login: &Login, header: Option<&str>) -> &'static str {
    let offers_dpop = header.is_some_and(|header| challenge::offers(header, dpop::SCHEME));
    match login.tokens() {
        Some(tokens) if offers_dpop && tokens.dpop_key.is_none() => {
            r#"the server refused its login, and may need one with "dpop": true in `auth`"#
        }
        Some(tokens) if !offers_dpop && tokens.is_bound => {
            r#"the server refused its login, and may need one with "dpop": false in `auth`"#
        }
        _ => "the server refused its login",
    }
}

impl TokenProvider {
    async fn fetch(&self, redactor: &Redactor) -> Result<Secret> {
        let text = match self {
            Self::Variable { value, .. } => value.expose().to_owned(),
            Self::File(path) => {
                let file = path.clone();
                let text = tokio::task::spawn_blocking(move || files::read_text_or_pipe(&file)).await??;
                text.with_context(|| format!("its token_file {} does not exist", path.display()))?
            }
            Self::Command { program, args, env, cwd, reaper } => {
                let mut command = Command::new(program);
                command.args(args).env_clear().envs(env.iter()).current_dir(cwd);
                run_token_command(command, reaper, redactor).await?
            }
        };

        let token = text.trim();
        let token = token.strip_prefix("Bearer ").unwrap_or(token);
        ensure!(!token.is_empty(), "the token from {} is empty", self.describe());
        ensure!(
            token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the token from {} is not one word of ASCII",
            self.describe()
        );

        redactor.hide_rotating(token);
        Ok(Secret::new(token))
    }

    fn describe(&self) -> String {
        match self {
            Self::Variable { name, .. } => format!("the variable {name} (`clotho secret set {name}` stores one)"),
            Self::File(path) => path.display().to_string(),
            Self::Command { .. } => "its token_command".into(),
        }
    }
}

/// Returns what the command printed.
async fn run_token_command(mut command: Command, reaper: &Arc<Reaper>, redactor: &Redactor) -> Result<String> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (child, _group) = ProcessGroup::spawn(&mut command, reaper).context("cannot run its token_command")?;
    let output = tokio::time::timeout(COMMAND_TIMEOUT, output_of(child, MAX_COMMAND_OUTPUT))
        .await
        .ok()
        .with_context(|| format!("its token_command did not finish within {} s", COMMAND_TIMEOUT.as_secs()))??;

    let stderr = redactor.quote(&String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "its token_command failed ({}): {stderr}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
