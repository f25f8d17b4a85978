//! Servers that are reached at an address.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use clotho_gateway_base::net;
use clotho_shared::config::Transport;
use reqwest::header::{AUTHORIZATION, HeaderName};
use url::Url;

use super::format::{Input, Remote};
use super::inputs::Inputs;
use crate::install::plan::{PackageId, Piece, Target, Template};

pub(super) fn target(remote: &Remote, inputs: &mut Inputs) -> Result<(PackageId, Target)> {
    let transport = match remote.kind.as_str() {
        "streamable-http" | "streamable" | "http" => Transport::StreamableHttp,
        "sse" => Transport::Sse,
        other => bail!("its transport {other:?} is unknown"),
    };

    let mut address = Input::default();
    address.value = Some(remote.url.clone());
    address.variables = remote.variables.clone();
    address.is_required = true;
    let url = inputs.template("url", &address)?;
    check_address(&url, inputs)?;

    let mut headers = BTreeMap::new();
    for header in &remote.headers {
        let Ok(name) = HeaderName::try_from(&header.name) else {
            bail!("{:?} cannot be the name of a header", header.name)
        };
        let mut header = header.clone();
        for (key, variable) in
            remote.variables.iter().filter(|(key, _)| header.value.iter().any(|value| value.contains(*key)))
        {
            header.variables.entry(key.clone()).or_insert_with(|| variable.clone());
        }
        header.is_secret |= name == AUTHORIZATION && header.value.is_some() && header.variables.is_empty();
        if name == AUTHORIZATION && header.value.is_none() {
            header.description = format!("The whole header, such as `Bearer TOKEN`. {}", header.description);
        }
        headers.insert(header.name.clone(), inputs.template(&header.name, &header)?);
    }

    let id = PackageId { kind: PackageId::REMOTE.into(), identifier: remote.url.clone(), version: None };
    Ok((id, Target::Remote { transport, url, headers }))
}

/// The defaults are the publisher's text too, so the address is checked with them in it.
fn check_address(url: &Template, inputs: &mut Inputs) -> Result<()> {
    let default_of = |key: &str| inputs.settings.iter().find(|setting| setting.key == key)?.default.first().cloned();
    let fill = |piece: &Piece| match piece {
        Piece::Text(text) => text.clone(),
        Piece::Setting(key) => default_of(key).unwrap_or_else(|| format!("<{key}>")),
    };
    let text: String = url.0.iter().map(fill).collect();

    let after_scheme = text.strip_prefix("https://").or(text.strip_prefix("http://"));
    ensure!(after_scheme.is_some() || text.starts_with('<'), "{text:?} is not a URL");
    let authority = after_scheme.unwrap_or(&text).split(['/', '?', '#']).find(|part| !part.trim().is_empty());
    ensure!(!authority.is_some_and(|part| part.contains('@')), "{text:?} has a user's name before its host");

    // One with a setting for its host or its port cannot be parsed yet.
    if text.starts_with("http://") && Url::parse(&text).ok().is_none_or(|url| net::is_cleartext(&url)) {
        inputs.warnings.push("its address is plain http, so others on the network can read what is sent".into());
    }
    Ok(())
}
