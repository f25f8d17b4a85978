//! From a remote server's entry to its address, its headers and its way to authenticate.

use anyhow::{Context, Result, anyhow, bail};
use clotho_shared::config::{Auth, OAuth, TokenSource};
use clotho_shared::variables::{is_credential_name, referenced_by};
use clotho_shared::{Secret, http_url};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::{AuthMethod, Endpoint, Resolver};
use crate::auth::TokenProvider;

impl Resolver<'_> {
    pub(super) fn endpoint(&self) -> Result<Endpoint> {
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
                match referenced_by(value.expose()).as_slice() {
                    [] => bail!("its `{name}` header has no token; add one, or remove the header"),
                    variables => bail!("the token in its `{name}` header is empty; set {}", variables.join(" or ")),
                }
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
}
