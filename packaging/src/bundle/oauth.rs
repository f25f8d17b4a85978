//! OAuth for a served bundle. It is set by two variables, and never by the manifest: who may log in is for whoever runs
//! the bundle to say, and each deployment has a URL of its own.

use std::path::Path;

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::config::{Document, Settings};
use clotho_shared::variables::Environment;
use serde::de::DeserializeOwned;

use crate::report;

/// It holds what a config has under `http.oauth`.
pub(crate) const OAUTH_VARIABLE: &str = "CLOTHO_OAUTH";
/// It holds what a config has under `toolsets`.
const TOOLSETS_VARIABLE: &str = "CLOTHO_TOOLSETS";
pub(crate) const ACCESS_VARIABLES: [&str; 2] = [OAUTH_VARIABLE, TOOLSETS_VARIABLE];

/// A replica cannot be corrected while it runs, so a toolset that does not exist is an error.
pub(crate) fn access_settings(env: &Environment) -> Result<Settings> {
    let mut settings = Settings { toolsets: read(env, TOOLSETS_VARIABLE)?.unwrap_or_default(), ..Settings::default() };
    settings.http.oauth = read(env, OAUTH_VARIABLE)?;

    let mut missing = settings.http.oauth.iter().flat_map(|oauth| oauth.missing_toolsets(&settings.toolsets));
    if let Some(problem) = missing.next() {
        bail_usage!("{OAUTH_VARIABLE}: {problem}; add it to {TOOLSETS_VARIABLE}");
    }
    if settings.http.oauth.as_ref().is_some_and(|oauth| oauth.toolsets.is_none()) {
        report::warning(format_args!(
            "everyone who can log in has every tool; to limit that, map scopes in the `toolsets` of {OAUTH_VARIABLE}"
        ));
    }
    Ok(settings)
}

fn read<T: DeserializeOwned>(env: &Environment, name: &str) -> Result<Option<T>> {
    let Some(text) = env.get(name).filter(|text| !text.trim().is_empty()) else { return Ok(None) };
    let (value, _) = Document::parse(Path::new(name), text)?.read()?;
    Ok(Some(value))
}
