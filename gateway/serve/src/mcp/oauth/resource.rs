//! How a client learns where to log in: the metadata of RFC 9728, and the challenge that leads to it.

use clotho_shared::config::HttpOAuth;
use serde_json::{Value, json};

const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Behind a proxy, the resource's path need not be `/mcp`.
pub(crate) fn is_metadata_path(path: &str, settings: &HttpOAuth) -> bool {
    let rest = path.strip_prefix(METADATA_PATH).map(|rest| rest.trim_end_matches('/'));
    rest.is_some_and(|rest| ["", "/mcp", settings.resource.path()].contains(&rest))
}

pub(crate) fn metadata(settings: &HttpOAuth, issuer_name: &str) -> Value {
    let mut metadata = json!({
        "resource": settings.resource.to_string(),
        "authorization_servers": [issuer_name],
        "bearer_methods_supported": ["header"],
    });
    let scopes = settings.advertised_scopes();
    if !scopes.is_empty() {
        metadata["scopes_supported"] = scopes.into();
    }
    metadata
}

/// The parameters for `WWW-Authenticate`. They come from the config, since anyone can choose a request's `Host`.
pub(crate) fn challenge_parameters(settings: &HttpOAuth) -> Vec<String> {
    let resource = &settings.resource;
    let mut parameters =
        vec![format!(r#"resource_metadata="{}{METADATA_PATH}{}""#, resource.origin(), resource.path())];
    let scopes = settings.advertised_scopes();
    if !scopes.is_empty() {
        parameters.push(format!(r#"scope="{}""#, scopes.join(" ")));
    }
    parameters
}
